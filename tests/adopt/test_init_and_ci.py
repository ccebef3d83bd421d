"""`opgate init && opgate ci` gives a true verdict with no edit. test_first_steps.py shows that for a right torch op."""

import os
from pathlib import Path

from harness import ROOT

CACHE = Path(os.environ["OPGATE_HOME"], "witness")
COMPILE = """
import sys
from pathlib import Path
from opgate.worker import compile_for_paddle
print(compile_for_paddle(Path(sys.argv[1]), Path(sys.argv[2])))
"""
PADDLE_PACKAGE = """
import paddle

paddle.utils.cpp_extension.load_op_meta_info_and_register_op("{library}")

def twice(x):
    return paddle._C_ops._run_custom_op("twice", x)[0]
"""
PADDLE_TEST = """
import numpy as np
import paddle
from acme import twice

def test_twice():
    x = np.arange(1, 7, dtype="float32")
    np.testing.assert_allclose(twice(paddle.to_tensor(x)).numpy(), 2 * x)
"""
TORCH_OPS = """
import torch

@torch.library.custom_op("acme::on_card", mutates_args=(), device_types="cuda")
def on_card(x: torch.Tensor) -> torch.Tensor:
    return x + 1

library = torch.library.Library("acme", "FRAGMENT")
for name in ("right", "weak", "forgotten"):
    library.define(f"{name}(Tensor x) -> Tensor")
    library.impl(name, lambda x: x + 1, "CPU")

def double(x):
    return x + x
"""
TORCH_TESTS = """
import pytest
import torch
import acme

@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a card")
def test_on_card():
    assert acme.on_card(torch.ones(1).cuda()).item() == 2

def test_right():
    assert torch.ops.acme.right(torch.ones(3)).tolist() == [2, 2, 2]

def test_weak():
    assert torch.ops.acme.weak(torch.ones(3)).shape == (3,)
"""
LATER_OPS = """
import not_installed
import torch

@torch.library.custom_op("other::later", mutates_args=())
def shift(x: torch.Tensor) -> torch.Tensor:
    return x + 1

shift.register_autograd(lambda context, gradient: 2 * gradient)
"""
WRAPPER = """
import torch

library = torch.library.Library("third", "DEF")

def register(function, device="CPU"):
    library.define(f"{function.__name__}(Tensor x) -> Tensor")
    library.impl(function.__name__, function, device)
"""
WRAPPED_OPS = """
from wrapper import register

@register
def computed(x):
    return x + 1

def for_cards(x):
    return x + 1

register(for_cards, "CUDA")

if False:  # as on a host without a card
    register(guarded)
"""
ENTRIES = """
from acme import double
from opgate.catalog import Op, sample, tensor

OPS = [Op("double", lambda x: 2 * x, [sample("matrix", tensor(4, 8))], function=double)]
"""


def test_a_compiled_paddle_op_is_proven_and_its_fault_fails(project, paddle_with_pytest):
    source = Path(__file__).with_name("twice.cc")
    library = project.run(paddle_with_pytest, "-c", COMPILE, source, CACHE, PYTHONPATH=ROOT / "src").out.strip()
    project.write("csrc/twice.cc", source.read_text())
    project.write("src/acme/__init__.py", PADDLE_PACKAGE.format(library=library))
    project.write("test/test_twice.py", PADDLE_TEST)
    assert project.opgate("init", "--python", paddle_with_pytest).code == 0

    right = project.opgate("ci", "--json")
    assert right.code == 0, right.err
    assert right.states == {"cpu/twice/fp32": "proven"}
    wrong = project.opgate("ci", "--json", PLANT_FAULT="1")
    assert wrong.code == 1
    assert wrong.named("failure") == {"test_twice"}


def test_each_torch_op_without_a_proof_keeps_the_run_from_passing(project, torch):
    project.write("acme.py", TORCH_OPS)
    project.write("tests/test_acme.py", TORCH_TESTS)
    project.write("checks/entries.py", ENTRIES)
    assert project.opgate("init", "--python", torch).code == 0
    project.write("later.py", LATER_OPS)
    project.write("wrapper.py", WRAPPER)
    project.write("computed.py", WRAPPED_OPS)
    project.write("csrc/unbuilt.cc", 'TORCH_LIBRARY(EXTENSION_NAME, m) { m.def("unbuilt(Tensor x) -> Tensor"); }')
    ran = project.opgate("ci", "--json")
    assert ran.code == 3, ran.err
    assert ran.states == {
        "cpu/acme::forgotten/fp32": "untested",
        "cpu/acme::on_card/fp32": "untested",
        "cpu/acme::right/fp32": "proven",
        "cpu/acme::weak/fp32": "reached",
        "cpu/double/fp32": "proven",
        "cpu/other::later/fp32": "untested",
        "cpu/third::computed/fp32": "untested",
        "cpu/third::for_cards/fp32": "untested",
    }
    guarded, unnamed = sorted(finding["message"] for finding in ran.findings("unproven") if not finding.get("cell"))
    assert guarded.startswith("an op of computed.py is not proven: third::* in line 13 is unknown")
    assert unnamed.startswith("an op of csrc/unbuilt.cc is not proven: *::unbuilt is unknown")
    unproven = {finding["message"].split()[0] for finding in ran.findings("unproven") if finding.get("cell")}
    assert unproven == {cell.split("/")[1] for cell, state in ran.states.items() if state != "proven"}
    [note] = ran.findings("skipped_check")
    assert note["message"].startswith("the gradient of other::later is not checked")
    assert "grad=True" in project.opgate("explain", "cpu", "other::later", "fp32").out
