"""Whose fault it is on a torch device, when a helper falls back or a copy crashes."""

import pytest

from harness import Project

OPS = ("neg", "abs", "silu", "tanh", "relu", "sin", "cos", "exp")
PLANTS = """
import ctypes
import os
import numpy as np
import torch
from opgate.catalog import Op, sample, tensor

def arange(start, end, step=1, *, out):
    values = torch.arange(start, end, step, dtype=out.dtype, device="cpu")
    return out.resize_(values.shape).copy_(values)

def neg(x):
    torch.arange(x.numel(), device=x.device)
    return torch.add(x, x, alpha=-2)

def abs_by_hand(x):
    torch.arange(x.numel(), device=x.device)
    return x.cpu().abs().to(x.device)

torch.kept = aten = torch.library.Library("aten", "IMPL")
aten.impl("arange.start_out", arange, "PrivateUse1")
aten.impl("neg", neg, "PrivateUse1")
aten.impl("abs", abs_by_hand, "PrivateUse1")

if os.environ.get("CRASH"):
    aten.impl("_copy_from", lambda *_: os.abort(), "PrivateUse1")

def mapped(x):
    if x.is_cpu:
        return x
    memory = (ctypes.c_char * x.untyped_storage().nbytes()).from_address(x.untyped_storage().data_ptr())
    return torch.frombuffer(memory, dtype=x.dtype).as_strided(x.shape, x.stride(), x.storage_offset())

def copy_only_dense(source, target, non_blocking=False):
    mapped(target).copy_(mapped(source) * source.is_contiguous())
    return target

def by_columns(x):
    return torch.empty_strided(x.shape, [1, len(x)], device=x.device)

def sound_tanh(x):
    out = by_columns(x)
    mapped(out).numpy()[...] = np.tanh(mapped(x).numpy())
    return out

def wrong_relu(x):
    out = by_columns(x)
    mapped(out).numpy()[...] = 1
    return out

def by_numpy(function, x):
    out = torch.empty(x.shape, device=x.device)
    mapped(out).numpy()[...] = function(mapped(x).numpy())
    return out

aten.impl("sin", lambda x: by_numpy(np.ones_like, x), "PrivateUse1")
aten.impl("cos", lambda x: torch.sin(by_numpy(lambda values: values + np.pi / 2, x)), "PrivateUse1")
aten.impl("exp", torch.sin, "PrivateUse1")

if os.environ.get("STRIDES"):
    aten.impl("_copy_from", copy_only_dense, "PrivateUse1")
    aten.impl("tanh", sound_tanh, "PrivateUse1")
    aten.impl("relu", wrong_relu, "PrivateUse1")
OPS = [Op("neg", np.negative, [sample("mine", tensor(3))], torch="neg")]
"""


@pytest.fixture(scope="module")
def ran(tmp_path_factory, torch):
    """One run, with a variant in which every copy crashes, and one in which strided copies are wrong."""
    folder = tmp_path_factory.mktemp("blame")
    project = Project(folder / "project")
    project.env["OPGATE_LEASES"] = str(folder / "leases")
    project.write("pipelines/planted.py", PLANTS)
    project.write("pipelines/claims.yaml", {op: ["fp32"] for op in OPS})
    backend = {"dtypes": ["fp32"], "python": torch, "claims": "claims.yaml", "env": {"OPGATE_EXAMPLE_CARDS": "1"}}
    backend["variants"] = {"crashing": {"env": {"CRASH": "1"}, "ops": ["silu"]}}
    backend["variants"]["strides"] = {"env": {"STRIDES": "1"}, "ops": ["tanh", "relu"]}
    suite = {"kind": "catalog", "modules": ["planted.py"]}
    project.pipeline({"example": backend}, framework="torch", suites={"catalog": suite})
    tests = [word for op in OPS for word in ("--test", f"*::{op}[fp32-matrix-eager]*")]
    return project.opgate("run", "example", *tests, "--json")


def finding_of(ran, cell, variant=""):
    [finding] = [each for each in ran.json["findings"] if each.get("cell") == cell and variant in each["test"]]
    return finding


def test_an_index_helper_that_falls_back_holds_up_its_caller(ran):
    assert ran.states["example/neg/fp32"] == "held_up"
    assert finding_of(ran, "example/arange/int64")["holds_up"] == ["example/neg/fp32"]


def test_no_kernel_is_said_to_have_run_that_did_not(ran):
    assert "cpu/neg/fp32" not in finding_of(ran, "example/arange/int64")["kernels"]


def test_a_fallback_by_hand_does_not_hide_behind_a_helper(ran):
    assert ran.states["example/abs/fp32"] == "fallback"


def test_a_copy_that_crashes_holds_up_the_kernel_under_test(ran):
    assert finding_of(ran, "example/_copy_from/fp32", "crashing")["holds_up"] == ["example/silu/fp32"]


def test_a_wrong_download_of_a_strided_output_holds_up_a_sound_kernel(ran):
    assert finding_of(ran, "example/_copy_from/fp32", "strides")["holds_up"] == ["example/tanh/fp32"]


def test_a_wrong_helper_holds_up_a_sound_caller(ran):
    assert finding_of(ran, "example/sin/fp32")["holds_up"] == ["example/cos/fp32"]


def test_a_wrong_caller_does_not_hide_behind_a_wrong_helper(ran):
    assert ran.states["example/exp/fp32"] == "failed"


def test_a_wrong_kernel_does_not_hide_behind_that_download(ran):
    assert ran.states["example/relu/fp32"] == "failed"
