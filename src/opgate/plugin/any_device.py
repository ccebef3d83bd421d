"""The backend of a device that has no plugin. All that is known of it is the framework's name for it."""

from dataclasses import dataclass

from opgate.plugin import Detection, Device, DType, RunnerRef, hookimpl


@dataclass(frozen=True)
class AnyDevice:
    """One card, which the runner looks for once the framework is loaded."""

    name: str
    card: int

    @hookimpl
    def opgate_detect(self) -> Detection:
        return Detection.usable([Device(self.card, f"{self.name}:{self.card}", self.name, None, tuple(DType))])

    @hookimpl
    def opgate_runner(self, framework: str) -> RunnerRef:
        options = {"device": self.name, "card": self.card}
        return RunnerRef(f"opgate.worker.{framework}.any_device:AnyDeviceRunner", options)
