import shutil
from pathlib import Path

SUITE = {"kind": "catalog", "modules": ["kernels.py"], "samples": "ordinary"}
PROVEN = """
    bitsandbytes::quantize_blockwise/fp32 bitsandbytes::dequantize_blockwise/uint8 bitsandbytes::quantize_4bit/fp32
    bitsandbytes::quantize_4bit/bf16 bitsandbytes::dequantize_4bit/bf16 vendor::quantise/bf16 int8_rows/fp32
    int8_product/int8 fp8_product/fp8_e4m3 nf4_linear/bf16 _scaled_mm/fp8_e4m3 _int_mm/int8 _weight_int8pack_mm/fp32
    _weight_int4pack_mm_for_cpu/bf16
"""
FAILED = "vendor::wrong_in_bytes/uint8 wrong_rounding/fp32 wrong_format/fp8_e4m3"

AGAINST_TORCH = """
    import numpy as np
    import torch
    from opgate.catalog import FP8, Tensor
    from opgate.worker.torch.modes import to_device, to_host

    for dtype in FP8:
        theirs = getattr(torch, dtype.long_name)
        every = torch.arange(256, dtype=torch.uint8).view(theirs)
        ours = Tensor.from_framework(to_host(every))
        np.testing.assert_array_equal(ours.values, every.double())
        is_number = ~np.isnan(ours.values)
        assert (ours.storage().view(np.uint8) == np.arange(256))[is_number].all()
        assert to_device(ours.storage(), "cpu").double()[~is_number].isnan().all()
        numbers = np.unique(ours.values[np.isfinite(ours.values)]).astype(np.float32)
        ties = (numbers[1:] + numbers[:-1]) / 2
        between = np.r_[ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), numbers * 1.01, 61440, 1e9]
        between = between.astype(np.float32)
        np.testing.assert_array_equal(Tensor.rounded(between, dtype).values, torch.tensor(between).to(theirs).double())
"""

PADDLE_CAST = """
    from opgate.catalog import FP8, DType, Op, sample, tensor

    OPS = [
        Op("cast", lambda x, to: x, [sample(f"to_{to}", tensor(4, 16), to=to) for to in FP8], dtypes=[DType.FP32],
           out=lambda _, to: to, paddle=lambda p, x, to: p.cast(x, to)),
        Op("cast", lambda x: x, [sample("up", tensor(4, 16))], dtypes=FP8, out=lambda _: DType.FP32,
           paddle=lambda p, x: p.cast(x, "float32")),
        Op("wrong", lambda x: x, [sample("doubled", tensor(4, 16))], dtypes=FP8[:1],
           function=lambda x: (x.astype("float32") * 1.1).astype(x.dtype)),
    ]
"""


def script_error(project, python, op, dtype):
    script = project.write("script.py", project.opgate("explain", "cpu", op, dtype, "--script").out)
    return project.run(python, script).err.partition("AssertionError: ")[2]


def test_quantised_kernels_on_torch_are_proven_and_planted_faults_found(project, torch_with_libraries):
    shutil.copy(Path(__file__).with_name("real_kernels.py"), project.write("pipelines/kernels.py", ""))
    cells = dict.fromkeys(PROVEN.split(), "proven") | dict.fromkeys(FAILED.split(), "failed")
    ops, dtypes = (sorted({cell.split("/")[part] for cell in cells}) for part in (0, 1))
    project.pipeline(
        {"cpu": {"python": torch_with_libraries, "dtypes": dtypes, "ops": ops}},
        framework="torch",
        suites={"catalog": {**SUITE, "preload": ["bitsandbytes", "torch._dynamo"]}},  # or each job would import them
    )
    states = project.opgate("run", "cpu", "--json").states
    assert {cell: states.get(f"cpu/{cell}") for cell in cells} == cells
    assert "fallback" not in states.values()
    assert [cell for cell in states if "dequantize" in cell and states[cell] != "proven"] == []
    assert script_error(project, torch_with_libraries, "wrong_rounding", "fp32").startswith("result 0 is wrong")


def test_fp8_on_paddle_is_proven_and_a_planted_fault_found(project, paddle):
    project.write("pipelines/kernels.py", PADDLE_CAST)
    project.pipeline(
        {"cpu": {"python": paddle, "dtypes": ["fp32", "fp8_e4m3", "fp8_e5m2"], "ops": ["cast", "wrong"]}},
        suites={"catalog": SUITE},
    )
    states = project.opgate("run", "cpu", "--json").states
    assert [states[f"cpu/cast/{dtype}"] for dtype in ("fp32", "fp8_e4m3", "fp8_e5m2")] == ["proven"] * 3
    assert script_error(project, paddle, "wrong", "fp8_e4m3").startswith("result 0 is wrong")


def test_fp8_has_the_bits_and_the_rounding_of_torch(project, torch):
    ran = project.run(torch, project.write("compare.py", AGAINST_TORCH), PYTHONPATH=Path(__file__).parents[2] / "src")
    assert ran.code == 0, ran.err
