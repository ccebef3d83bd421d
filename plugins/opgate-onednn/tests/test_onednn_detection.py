"""The CPU flag lists here are synthetic."""

import pytest

from opgate.plugin import Host, loader

AVX2 = "sse4_1 avx avx2"
AVX512 = f"{AVX2} avx512f avx512bw avx512vl avx512dq avx512_vnni avx512_bf16"
AMX = f"{AVX512} avx_vnni avx512_fp16 amx_tile amx_int8 amx_bf16"


def detect(root, line, **env):
    (root / "proc").mkdir()
    (root / "proc" / "cpuinfo").write_text(f"model name\t: Synthetic\n{line}\n")
    return loader.detect("onednn", Host(root, env))


@pytest.mark.parametrize(
    ("line", "cap", "arch", "narrow_floats"),
    [
        (f"flags: {AVX2}", "", "avx2", set()),
        (f"flags: {AVX512}", "", "avx512_core_bf16", {"bf16"}),
        (f"flags: {AMX}", "", "avx512_core_amx", {"bf16", "fp16"}),
        (f"flags: {AMX}", "AVX2", "avx2", set()),
        (f"flags: {AMX}", "avx512_core", "avx512_core", {"bf16"}),
        (f"flags: {AVX512}", "AVX2_VNNI", "avx2", set()),
        (f"flags: {AVX2}", "AVX512_CORE_AMX", "avx2", set()),
        (f"flags: {AVX512}", "AVX3", "avx512_core_bf16", {"bf16"}),
        ("Features: fp asimd fphp", "", "aarch64", {"fp16"}),
    ],
)
def test_capabilities_follow_the_flags_and_the_cap(tmp_path, line, cap, arch, narrow_floats):
    (device,) = detect(tmp_path, line, ONEDNN_MAX_CPU_ISA=cap).devices
    assert device.arch == arch
    assert set(device.dtypes) == {"fp32", "int8", "uint8", *narrow_floats}


def test_another_kind_of_cpu_has_no_onednn(tmp_path):
    assert detect(tmp_path, "isa: rv64imafdc").status == "absent"
