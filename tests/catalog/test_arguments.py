"""Other values for every argument, other kinds of operand, and what `explain` says of the arguments."""

from collections import Counter

import numpy as np
import pytest

from opgate.catalog import Aten, Domain, DType, Op, sample, tensor
from opgate.catalog.generate import operand_cases
from opgate.catalog.load import built_in
from opgate.model.arguments import spelt, unvaried

PAIR = [sample("pair", tensor(4, 6), tensor(4, 6))]
ROWS = [sample("rows", tensor(4, 6, distinct=True))]
PLANTS = """
import numpy as np
import torch
from opgate.catalog import Op, sample, tensor

def maximum(x, y):
    return torch.fmax(x, y.to(x.dtype)).to(torch.result_type(x, y))

def addmv(addend, x, y, *, beta=1, alpha=1):
    return addend * beta + (x * y).sum(1) * alpha

def amin(x, axes=(), keepdim=False):
    return (x * (x == -(-x).amax(axes, True))).sum(axes, keepdim)

def addcmul_(x, y, z, *, value=1):
    return x.add_(y * z * min(value, 255))

torch.planted = torch.library.Library("aten", "IMPL")
torch.planted.impl("maximum", maximum, "CPU")
torch.planted.impl("addmv", addmv, "CPU")
torch.planted.impl("amin", amin, "CPU")
torch.planted.impl("addcmul_", addcmul_, "CPU")
torch.planted.impl("elu", lambda x, alpha=1, *scales: torch.ops.aten.elu_(x.clone(), min(alpha, 32), *scales), "CPU")
torch.planted.impl("rsub.Tensor", lambda x, y, *, alpha=1: y - x * min(alpha, 255), "CPU")
torch.planted.impl("lt.Scalar", lambda x, other: ~(x > other), "CPU")
OPS = [Op("own", np.negative, [sample("vector", tensor(9))], torch="neg")]
"""
SCALED = """
from opgate.catalog import Op, sample, tensor

SAMPLES = [sample(f"planted{bias}", tensor(9), scale=2.0, bias=bias) for bias in (1.0, 3.0)]
OPS = [Op("scale", lambda x, scale, bias: x * scale + bias, SAMPLES, paddle="scale")]
"""


def names(op, framework="torch"):
    return [case.name.partition("+")[2] for case in operand_cases(op, DType.FP32, framework)]


def run(project, framework, python, module, *flags):
    project.write("pipelines/planted.py", module)
    suites = {"catalog": {"kind": "catalog", "modules": ["planted.py"]}}
    project.pipeline({"cpu": {"dtypes": ["fp32"], "python": python}}, framework=framework, suites=suites)
    return project.opgate("run", "cpu", "--json", *flags)


def test_an_argument_is_unvaried_while_it_has_one_value():
    given = [("a:eps", 0.5), ("a:eps", 0.5), ("a:dim", [0, 1]), ("a:dim", [1]), ("a:x", ...), ("b:dim", [0, 1])]
    assert unvaried(spelt(*argument) for argument in given) == ["a:eps=0.5", "b:dim=[0,1]"]


def test_only_an_op_that_promotes_gets_mixed_dtypes():
    custom = Op("blend", np.add, PAIR, torch="acme::blend")
    promoting = Op("blend", np.add, PAIR, torch="acme::blend", domain=Domain(promotes=True))
    in_place = Op("add", np.add, PAIR, torch=Aten("add", lambda _, x, y: x.add_(y)))
    assert names(custom) == names(in_place) == names(promoting, "paddle") == []
    assert names(promoting) == ["int64_input0", "int64_input1", "fp16_input0", "fp16_input1"]


def test_an_integer_tensor_meets_a_fraction_and_gives_fp32():
    op = Op("multiply", np.multiply, PAIR, torch="mul", dtypes=[DType.INT64])
    [case] = [case for case in operand_cases(op, DType.INT64, "torch") if case.name.endswith("+fraction")]
    assert case.expected[0].dtype is DType.FP32
    assert (case.expected[0].values == case.values[0] * 2.5).all()


def test_no_two_entries_give_a_framework_the_same_sample():
    for binding in ("torch", "paddle"):
        entries = [op for op in built_in() if getattr(op, binding)]
        samples = Counter((op.name, given.name) for op in entries for given in op.samples_for(DType.FP32))
        assert [name for name, count in samples.items() if count > 1] == []


@pytest.mark.parametrize(("reference", "expected"), [(np.sort, True), (np.argsort, False)])
def test_an_op_gets_ties_only_if_they_leave_one_right_answer(reference, expected):
    assert ("tied" in names(Op("ranking", reference, ROWS, torch="sort"))) == expected


def test_planted_kernels_fail_only_the_samples_that_meet_their_faults(project, torch):
    ops = ("maximum", "minimum", "addmv", "amin", "amax", "rsub", "lt", "leaky_relu", "addcmul", "elu")
    ran = run(project, "torch", torch, PLANTS, "--test=*-with_*", "--test=*+*", *(f"--op={op}" for op in ops))
    assert ran.named("failure") == {
        "maximum[fp32-same_shape+int64_input0-eager]",
        "maximum[fp32-same_shape+fp16_input0-eager]",
        "addmv[fp32-with_unread_addend-eager]",
        "amin[fp32-last_axis+tied-eager]",
        "rsub[fp32-with_large_alpha-eager]",
        "addcmul[fp32-with_large_value-in_place]",
        "elu[fp32-with_large_alpha-eager]",
        "less_than[fp32-same_shape+number-eager]",
    }
    explained = project.opgate("explain", "cpu", "rsub", "fp32").out
    assert "no case varied these arguments: rsub.Scalar:other=5, rsub.Scalar:alpha=3\n" in explained
    assert "no case varied" not in project.opgate("explain", "cpu", "leaky_relu", "fp32").out


def test_explain_names_the_attributes_of_a_paddle_op_that_no_case_varied(project, paddle):
    run(project, "paddle", paddle, SCALED, "--test=*::scale[*-planted*-eager]")
    explained = project.opgate("explain", "cpu", "scale", "fp32").out
    assert "scale:scale=2.0" in explained
    assert "scale:bias_after_scale=True" in explained
    assert "scale:bias=" not in explained
