"""A whole backend. Its cards exist only where OPGATE_EXAMPLE_CARDS says how many there are."""

from collections.abc import Sequence
from typing import Any

from opgate.plugin import (
    BackendSpec,
    Detection,
    Device,
    DType,
    Health,
    Host,
    Install,
    RunnerRef,
    hookimpl,
    hookspec,
    host_install,
)

MODEL = "Example card over host memory, not hardware"


class ExampleSpec(BackendSpec):
    """The hooks of every backend, and the example backend's own."""

    @hookspec(firstresult=True)
    def opgate_example_dtypes(self, arch: str) -> tuple[DType, ...] | None:
        """Return the dtypes of a generation of cards."""


SPEC = ExampleSpec


@hookimpl
def opgate_example_dtypes(arch: str) -> tuple[DType, ...]:
    return DType.FP32, DType.BF16


@hookimpl
def opgate_detect(host: Host, hooks: Any) -> Detection:
    count = host.env.get("OPGATE_EXAMPLE_CARDS")
    if not count:
        return Detection.absent("it is not hardware, and is off unless OPGATE_EXAMPLE_CARDS gives a number of cards")
    if not count.isdecimal() or not 0 < int(count) <= 64:
        return Detection.unusable(f"OPGATE_EXAMPLE_CARDS must be a number from 1 to 64, not {count!r}")
    mask = host.env.get("EXAMPLE_VISIBLE_DEVICES")
    visible = list(range(int(count)))
    if mask is not None:
        visible = [index for index in visible if str(index) in mask.split(",")]
    if not visible:
        return Detection.unusable(f"EXAMPLE_VISIBLE_DEVICES={mask} hides every card")
    devices = []
    for index in visible:
        dtypes = hooks.opgate_example_dtypes(arch="v1")
        devices.append(Device(index, MODEL, arch="v1", memory_mib=256, dtypes=dtypes))
    return Detection.usable(devices)


@hookimpl
def opgate_runner(framework: str) -> RunnerRef | None:
    if framework == "torch":
        return RunnerRef(
            "opgate_example.runner_torch:ExampleTorchRunner",
            {"device": "example", "imports": ["torch_example"]},
            fork=True,
            prepare="opgate_example.runner_install:install_extension",
        )
    if framework != "paddle":
        return None
    return RunnerRef(
        "opgate.worker.paddle:PaddleRunner",
        {"device": "example"},
        fork=True,  # only because this runtime has no threads and no driver
        prepare="opgate_example.runner:prepare",
        device_errors=("example card fault",),
    )


@hookimpl
def opgate_pin(devices: Sequence[Device]) -> dict[str, str | None]:
    return {"EXAMPLE_VISIBLE_DEVICES": ",".join(str(device.index) for device in devices)}


@hookimpl
def opgate_health(host: Host, device: Device) -> Health:
    # Where a real plugin asks its vendor's tool, this reads a file, so that a card can be broken by writing one.
    fault = host.read(f"/proc/example/{device.index}/fault")
    return Health(fit=not fault, reason=fault)


@hookimpl
def opgate_install(framework: str) -> Install:
    return host_install(framework)
