"""Detects what oneDNN can do on this CPU."""

from typing import Any

from opgate.plugin import (
    BackendSpec,
    Detection,
    Device,
    DType,
    Host,
    Install,
    RunnerRef,
    Source,
    hookimpl,
    hookspec,
    host_install,
)
from opgate_onednn import isa


class OneDnnSpec(BackendSpec):
    """The hooks of every backend, and the oneDNN backend's own."""

    @hookspec(firstresult=True)
    def opgate_onednn_dtypes(self, arch: str, flags: frozenset[str]) -> tuple[DType, ...] | None:
        """Return the dtypes of an instruction set, such as `avx512_core` or `aarch64`, on a CPU with `flags`."""


SPEC = OneDnnSpec


@hookimpl
def opgate_detect(host: Host, hooks: Any) -> Detection:
    note = ""
    x86_flags = host.field("/proc/cpuinfo", "flags")
    if x86_flags:
        flags = frozenset(x86_flags.split())
        cap = isa.requested_cap(host.env)
        arch = isa.effective(flags, cap)
        if cap in isa.ISAS:
            note = f"capped at {cap}"
        elif cap and cap != "default":
            note = f"the cap {cap!r} is unknown, and oneDNN ignores it"
    else:
        flags = frozenset(host.field("/proc/cpuinfo", "Features").split())
        arch = "aarch64" if "asimd" in flags else None
    if arch is None:
        return Detection.absent("looked in /proc/cpuinfo for an x86-64 CPU with SSE4.1, or an AArch64 one")
    dtypes = hooks.opgate_onednn_dtypes(arch=arch, flags=flags)
    return Detection.usable([Device(0, host.cpu_model, arch, host.memory_mib, dtypes, shared=True)], note)


@hookimpl
def opgate_onednn_dtypes(arch: str, flags: frozenset[str]) -> tuple[DType, ...]:
    if arch == "aarch64":
        has_fp16 = "fphp" in flags
        has_bf16 = "bf16" in flags
    else:
        # AVX2_VNNI_2 has both for inference only, and a dtype counts here when its gradients run too.
        instruction_sets = isa.implied(arch)
        has_fp16 = "avx512_core_fp16" in instruction_sets
        has_bf16 = "avx512_core" in instruction_sets
    floats = [DType.FP32]
    if has_fp16:
        floats.append(DType.FP16)
    if has_bf16:
        floats.append(DType.BF16)
    return (*floats, DType.INT8, DType.UINT8)


@hookimpl
def opgate_runner(framework: str) -> RunnerRef | None:
    if framework == "torch":
        return RunnerRef(
            "opgate_onednn.runner_torch:OneDnnTorchRunner",
            fork=True,
            prepare="opgate_onednn.runner_collector:prepare",
        )
    if framework != "paddle":
        return None
    return RunnerRef("opgate_onednn.runner:OneDnnRunner", {"keys": ["ONEDNN"]}, fork=True)


@hookimpl
def opgate_install(framework: str) -> Install:
    return host_install(framework)


@hookimpl
def opgate_source() -> Source:
    lists = (
        "paddle/phi/ops/yaml/inconsistent/onednn_ops_extra.yaml",
        "paddle/fluid/pir/dialect/operator/ir/ops_onednn_extra.yaml",
    )
    return Source(("OneDNN", "ONEDNN"), ("PADDLE_WITH_DNNL", "PADDLE_WITH_MKLML"), generic=False, op_yaml=lists)
