"""Planted tests on real CPU torch. Each has a kernel to itself."""

import pytest

from harness import Project

KERNELS = """
import numpy as np, torch

def tensor(values): return torch.from_numpy(np.asarray(values, "float32"))

aten = torch.library.Library("aten", "IMPL")
aten.impl("sqrt", lambda x: tensor([np.nan] * 4), "CPU")
aten.impl("max", lambda x: tensor(0), "CPU")
aten.impl("add_.Tensor", lambda x, y, alpha=1: x, "CPU")
aten.impl("expm1_", lambda x: x, "CPU")
aten.impl("log2_", lambda x: tensor(np.log2(x.numpy(), out=x.numpy())) is None or x, "CPU")
aten.impl("log10_", lambda x: x, "CPU")

own = torch.library.Library("own", "DEF")
for name in ("erf", "swiglu", "geglu"):
    own.define(f"{name}(Tensor x) -> Tensor")
    own.impl(name, lambda x: tensor(2 * x.numpy()), "CPU")
for name in ("anywhere", "anywhere_unchecked"):
    own.define(f"{name}(Tensor x) -> Tensor")
    own.impl(name, lambda x: tensor(2 * x.numpy()), "CompositeImplicitAutograd")
own.define("halve(Tensor x, Tensor(a!) out) -> ()")
own.impl("halve", lambda x, out: np.divide(x.numpy(), 2, out=out.numpy()) is None or None, "CPU")
"""
TESTS = """
from concurrent.futures import ThreadPoolExecutor
import numpy as np, pytest, torch
from numpy.testing import assert_allclose
from torch.utils._python_dispatch import TorchDispatchMode

N = np.array([0.7, 0.3, 1.4, 1.1], "float32")
X = torch.from_numpy(N)
OWN_OUTPUT = X.erfc()
MADE_ON_IMPORT = X.sigmoid()

def close(got, wanted, rtol=1e-5): assert_allclose(got.detach().numpy(), wanted, rtol=rtol)

def test_loose(): close(X.cos(), np.cos(N), rtol=0.5)
def test_custom_composite(): close(torch.ops.own.anywhere(X), 2 * N), torch.ops.own.anywhere_unchecked(X)
def test_one_side(): assert (np.arcsinh(N) - X.asinh().numpy()).max() < 1e-5
def test_other_side(): assert (torch.from_numpy(N - 1).asin().numpy() - np.arcsin(N - 1)).max() < 1e-5
def test_blind_to_nan(): assert not (abs(X.log1p().numpy() - np.log1p(N)) > 1e-6).any()
def test_bools(): assert torch.from_numpy(N - 1).signbit().tolist() == [True, True, False, False]
def test_one_overload(): close(X.expm1(), np.expm1(N))
def test_each_overload(): close(X.log2(), np.log2(N)), close(torch.from_numpy(N.copy()).log2_(), np.log2(N))
def test_an_overload_is_not_checked(): close(X.log10(), np.log10(N)), torch.from_numpy(N.copy()).log10_()
def test_against_its_own_output(): close(X.erfc(), OWN_OUTPUT.numpy())
def test_on_an_input_that_it_made(): close(MADE_ON_IMPORT.sigmoid(), 1 / (1 + np.exp(-MADE_ON_IMPORT.numpy())))
def test_first_element(): close(X.tan()[0], np.tan(N[0]))
def test_not_empty(): assert X.sqrt().numpy().any()
def test_one_output(): assert X.sort()[1].tolist() == [1, 0, 3, 2]
def test_values(): close(X.topk(2)[0], [1.4, 1.1])
def test_indices(): assert X.topk(2)[1].tolist() == [2, 3]
def test_by_hand(): assert (X.sin() - torch.from_numpy(np.sin(N))).abs().max().item() < 1e-6
def test_scratch(): close(torch.nn.functional.layer_norm(X, [4], eps=0), (N - N.mean()) / N.std())
def test_bf16(): close(X.bfloat16().exp().float(), np.exp(N), rtol=0.03)
def test_integers(): assert torch.from_numpy(np.arange(3)).neg().tolist() == [0, -1, -2]
def test_list(): assert [each.tolist() for each in torch.unbind(X)] == N.tolist()

def test_view_is_not_read():
    X.view(2, 2)
    close(X, [0.7, 0.3, 1.4, 1.1])

def test_in_a_thread():
    with ThreadPoolExecutor() as pool:
        close(pool.submit(torch.sinh, X).result(), np.sinh(N))

def test_out():
    out = torch.empty(4)
    torch.cosh(X, out=out)
    close(out, np.cosh(N))

def test_out_that_is_not_returned():
    out = torch.empty(4)
    torch.ops.own.halve(X, out)
    close(out, N / 2)

def test_gradient():
    x = X.clone().requires_grad_()
    x.tanh().backward(torch.from_numpy(np.ones_like(N)))
    close(x.grad, 1 - np.tanh(N) ** 2)

def test_wrapped():
    try:
        close(X.atan(), np.arctan(N))
    except AssertionError as error:
        raise Exception("caused by a sample") from error

def test_wrapped_and_wrong():
    try:
        assert False
    except AssertionError as error:
        raise Exception("caused by a sample") from error

def test_custom_ops():
    for op in (torch.ops.own.erf, torch.ops.own.swiglu, torch.ops.own.geglu):
        close(op(X), 2 * N)

def test_composite(): close(torch.nn.functional.linear(X[None], X[None]), [[N @ N]])

@pytest.mark.kernel("square", dtype="fp32")
def test_aimed_at_a_composite(): close(X.square(), N * N)

def test_the_path_is_the_unwatched_one():
    x = torch.ones(4, 2, 3).transpose(0, 1)
    close(torch.nn.functional.linear(x, torch.ones(5, 3), torch.ones(5)), np.full((2, 4, 5), 4))

def test_autocast():
    with torch.autocast("cpu"):
        close(torch.bmm(X[None, None], X[None, :, None]).float(), [[[N @ N]]], rtol=0.03)

def test_a_mode_that_answers_for_the_kernel():
    class Answering(TorchDispatchMode):
        _should_skip_dynamo = classmethod(lambda _: False)
        def __torch_dispatch__(self, op, types, args=(), kwargs=None): return answer
    answer = torch.from_numpy(np.log(N))
    with Answering():
        got = torch.log(X)
    close(got, np.log(N))

@pytest.mark.kernel("_to_sparse", dtype="fp32")
def test_sparse_output(): close(X.to_sparse().to_dense(), N)

def test_raises():
    with pytest.raises(RuntimeError):
        torch.dot(X, X[1:])
"""
EVERY_CORRUPTION = ["zeros", "scaled", "one_element", "too_high", "too_low", "nan"]
SURVIVES = {
    "cos/fp32": ["scaled"],
    "tan/fp32": ["one_element", "too_low", "nan"],
    "asinh/fp32": ["one_element", "too_high"],
    "erfc/fp32": ["scaled"],
    "asin/fp32": ["too_low"],
    "log1p/fp32": ["nan"],
    "sqrt/fp32": EVERY_CORRUPTION[1:],
    "sort/fp32": EVERY_CORRUPTION,
    "max/fp32": ["zeros", "scaled", "one_element", "too_low"],
    "view/fp32": EVERY_CORRUPTION,
    "own::anywhere_unchecked/fp32": EVERY_CORRUPTION,
    "log10/fp32": EVERY_CORRUPTION,
}
PROVEN = [
    *("topk/fp32", "native_layer_norm/fp32", "exp/bf16", "neg/int64", "unbind/fp32", "sinh/fp32"),
    *("cosh/fp32", "own::halve/fp32", "tanh_backward/fp32", "atan/fp32", "own::swiglu/fp32", "geglu/fp32"),
    *("mm/fp32", "bmm/bf16", "signbit/fp32", "sigmoid/fp32", "log2/fp32", "own::anywhere/fp32"),
]
UNENTERED = {
    "expm1/fp32": ["expm1_.default"],
    "pow/fp32": ["pow.Scalar", "pow.Scalar_out", "pow.Tensor_Tensor", "pow.Tensor_Tensor_out", "pow_.Tensor"],
}
UNTESTED = ["erf/fp32", "linear/fp32", "bmm/fp32", "log/fp32", "dot/fp32"]


@pytest.fixture(scope="module")
def project(tmp_path_factory, torch):
    project = Project(tmp_path_factory.mktemp("witness") / "project")
    project.write("pipelines/tests/conftest.py", KERNELS)
    project.write("pipelines/tests/test_planted.py", TESTS)
    ops = [cell.split("/")[0] for cell in [*SURVIVES, *PROVEN, *UNENTERED, *UNTESTED, "square/fp32", "_to_sparse/fp32"]]
    project.write("pipelines/claims.yaml", {op: ["fp32", "bf16", "int64"] for op in ops})
    backend = {"dtypes": ["fp32", "bf16", "int64"], "python": torch, "claims": "claims.yaml"}
    project.pipeline({"cpu": backend}, framework="torch", suites={"unit": {"kind": "pytest", "paths": ["tests"]}})
    return project


@pytest.fixture(scope="module")
def ran(project):
    return project.opgate("run", "cpu_unit", "--json")


@pytest.fixture(scope="module")
def cells(ran):
    return {f"{cell['op']}/{cell['dtype']}": cell for cell in ran.json["cells"]}


def test_sound_tests_prove_their_kernels(cells):
    assert {cell: cells[cell]["state"] for cell in PROVEN} == dict.fromkeys(PROVEN, "proven")


def test_weak_tests_leave_corruptions_that_survive(cells):
    assert {cell: cells[cell]["survives"] for cell in SURVIVES} == SURVIVES


def test_an_overload_with_a_kernel_of_its_own_that_nothing_entered_keeps_its_cell_from_proof(cells):
    assert {cell: cells[cell]["unentered"] for cell in UNENTERED} == UNENTERED


def test_the_test_to_tighten_is_named(cells):
    assert cells["cos/fp32"]["tighten"].endswith("::test_loose")


def test_a_kernel_that_did_not_run_earns_nothing(cells):
    assert {cell: cells[cell]["state"] for cell in UNTESTED} == dict.fromkeys(UNTESTED, "untested")


def test_a_test_that_aims_at_a_composite_op_only_reaches_it(cells):
    assert cells["square/fp32"]["state"] == "reached"


def test_a_sparse_output_is_no_fallback(cells):
    assert cells["_to_sparse/fp32"]["state"] == "reached"


def test_what_fails_unwatched_fails_watched(ran):
    assert ran.named("failure") == {"test_the_path_is_the_unwatched_one", "test_wrapped_and_wrong"}


def test_a_wrapped_assertion_is_a_mismatch(ran):
    assert {finding["failure"]["kind"] for finding in ran.findings("failure")} == {"mismatch"}


def test_an_op_that_the_tests_define_is_not_reported_as_lacking(ran):
    assert ran.findings("unknown_claim") == []


def test_explain_lists_the_overloads_that_nothing_entered(project, ran):
    assert "nothing entered: cosh.default, cosh_.default" in project.opgate("explain", "cpu", "cosh", "fp32").out


OPS_TESTS = """
import torch
from torch.testing._internal.common_device_type import instantiate_device_type_tests, ops
from torch.testing._internal.common_methods_invocations import unary_ufuncs
from torch.testing._internal.common_utils import TestCase

class TestUnary(TestCase):
    @ops([op for op in unary_ufuncs if op.name in {names}], allowed_dtypes=[torch.float32])
    def test_reference(self, device, dtype, op):
        for sample in op.sample_inputs(device, dtype):
            self.compare_with_reference(op, op.ref, sample)

instantiate_device_type_tests(TestUnary, globals(), only_for="cpu")
"""


def test_tests_on_torchs_own_machinery_prove_their_kernels(tmp_path, torch):
    names = ["sin", "cos", "tanh", "exp", "atan", "log"]
    project = Project(tmp_path / "project")
    project.write("pipelines/tests/test_unary.py", OPS_TESTS.format(names=names))
    project.write("pipelines/claims.yaml", {name: ["fp32"] for name in names})
    suite = {"kind": "pytest", "paths": ["tests"], "preload": ["torch.testing._internal.common_methods_invocations"]}
    backend = {"dtypes": ["fp32"], "python": torch, "claims": "claims.yaml"}
    project.pipeline({"cpu": backend}, framework="torch", suites={"unit": suite})
    assert project.opgate("run", "cpu", "--json").states == {f"cpu/{name}/fp32": "proven" for name in names}
