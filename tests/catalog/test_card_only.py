"""The bindings of kernels that only cards have, against stubs. A rehearsal puts plain ops in their place."""

from pathlib import Path

import pytest

from harness import ROOT, Project
from opgate.results.files import home

PLANTED = """
from dataclasses import replace

from opgate.catalog import DType, sample, tensor
from opgate.catalog.ops import fusion

GEMM = next(op for op in fusion.OPS if op.name == "fused_gemm_epilogue")

def planted(name, activation="none", **changes):
    narrow = sample(f"planted_{name}", tensor(8, 16), tensor(16, 8), tensor(8), activation=activation)
    return replace(GEMM, samples=[narrow], dtypes=[DType.FP16], **changes)

OPS = [
    planted("narrow", activation="relu"),
    planted("arguments", paddle=lambda p, x, w, bias, activation: p._C_ops.fused_gemm_epilogue(x, w, bias, activation)),
    planted("shape", reference=lambda x, w, bias, activation: x),
    planted("dtype", out=lambda dtype, activation: DType.FP32),
    planted("unreached", paddle=lambda p, x, w, bias, activation: x[:, :8]),
]
"""


@pytest.fixture(scope="module")
def faults(paddle, tmp_path_factory):
    """What is wrong with each test of the catalog and of the planted entries, or None."""
    project = Project(tmp_path_factory.mktemp("stubs") / "project")
    script = Path(__file__).with_name("stubs") / "on_stubs.py"
    ran = project.run(paddle, script, home() / "stubs", project.write("planted.py", PLANTED), PYTHONPATH=ROOT / "src")
    assert ran.code == 0, ran.err
    return ran.json


def test_paddle_takes_every_sample_and_infers_the_shapes_and_dtypes_of_the_reference(faults):
    assert {test: fault for test, fault in faults.items() if fault and "-planted_" not in test} == {}


def test_the_kernels_that_a_cpu_build_lacks_are_found_with_their_gradients(faults):
    kernels = {test.partition("[")[0] for test in faults}
    assert kernels >= {"flash_attn", "flash_attn_grad", "fused_bias_act", "fused_gemm_epilogue", "rms_norm_grad"}
    assert kernels >= {"flash_attn_unpadded", "flash_attn_unpadded_grad", "block_multihead_attention"}


@pytest.mark.parametrize(
    ("test", "words"),
    [
        ("narrow-eager", "multiple of 128"),
        ("narrow-static", "multiple of 128"),
        ("arguments-eager", "argument"),
        ("shape-eager", "infers ['fp16[8, 8]'], and the reference gives ['fp16[8, 16]']"),
        ("dtype-static", "infers ['fp16[8, 8]'], and the reference gives ['fp32[8, 8]']"),
        ("unreached-eager", "does not reach its kernel"),
    ],
)
def test_an_entry_that_would_fail_on_every_card_is_caught(faults, test, words):
    assert words in faults[f"fused_gemm_epilogue[fp16-planted_{test}]"]
