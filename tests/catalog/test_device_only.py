"""The entries of torch kernels that only a device has, against stand-ins on the CPU."""

from pathlib import Path

import pytest

from harness import ROOT, Project
from opgate.results.files import home


@pytest.fixture(scope="module")
def report(torch, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("stand_ins") / "project")
    script = Path(__file__).with_name("stubs") / "on_stand_ins.py"
    ran = project.run(torch, script, home() / "witness", PYTHONPATH=ROOT / "src")
    assert ran.code == 0, ran.err
    return ran.json


def test_right_kernels_pass_every_case(report):
    assert report["right"]["wrong"] == {}


def test_right_kernels_are_proven(report):
    assert set(report["right"]["proven"]) == set(report["to_prove"])


def test_packed_and_paged_flash_attention_are_proven(report):
    assert report["packed"] == [
        {"wrong": {}, "proven": ["_flash_attention_backward", "_flash_attention_forward"]},
        {"wrong": {}, "proven": ["_flash_attention_forward"]},
    ]


@pytest.mark.parametrize(
    ("plant", "case"),
    [
        ("copy ignores the offset", "_copy_from[fp32-offsets_to_host"),
        ("copy ignores strides", "_copy_from[fp32-from_transposed_to_device"),
        ("copy reinterprets integers", "_copy_from[fp32-from_int64_on_device"),
        ("view ignores the offset", "_reshape_alias[fp32-dense"),
        ("view is a copy", "_reshape_alias[fp32-dense"),
        ("one scalar for all", "_foreach_mul[fp32-ScalarList_in_place_unequal"),
        ("one launch only", "_foreach_add[fp32-List_in_place_many"),
        ("attention ignores the scale", "_scaled_dot_product_flash_attention[fp32-scaled"),
        ("attention ignores the bias", "_scaled_dot_product_fused_attention_overrideable[fp32-biased"),
        ("gradient ignores the mask", "_scaled_dot_product_efficient_attention_grad[fp32-causal"),
        ("biased variance", "miopen_batch_norm[fp32-statistics"),
        ("mask is inverted", "_fused_dropout[fp32-with_mask"),
    ],
)
def test_a_planted_fault_fails_its_case(report, plant, case):
    message = report[plant]["wrong"][f"catalog::{case}-eager]"]
    assert "Error" not in message
