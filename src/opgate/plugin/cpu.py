"""The built-in backend: the framework's plain CPU kernels. It loads through the same hooks as any other."""

from opgate.plugin import Detection, Device, DType, Host, Install, RunnerRef, Source, hookimpl, host_install


@hookimpl
def opgate_detect(host: Host) -> Detection:
    cpu = Device(0, host.cpu_model, host.machine, host.memory_mib, tuple(DType), shared=True)
    return Detection.usable([cpu])


@hookimpl
def opgate_runner(framework: str) -> RunnerRef:
    return RunnerRef(f"opgate.worker.{framework}:{framework.title()}Runner", fork=True)


@hookimpl
def opgate_install(framework: str) -> Install:
    return host_install(framework)


@hookimpl
def opgate_source() -> Source:
    return Source(("CPU",), ("PADDLE_WITH_MKLML",))
