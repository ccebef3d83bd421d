"""Each pair of bodies is one test of a project, before and after a change. All of them share two runs."""

import json
import sys
import textwrap

import pytest

from bare import bare_suite
from harness import Project

HEAD = """
import contextlib, functools, math, unittest
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
import shared
from shared import check
case = unittest.TestCase()
def same(limit):
    return limit
def is_near(a, b, limit):
    return abs(a - b).max() < limit
"""
START = "a = np.random.rand(4) + 1\nb = a.copy()\nx = y = float(a[0])\n"
TIGHT = "assert_allclose(a, b, rtol=1e-6)"
SHARED = "LIMIT = {}\ndef check(got, want, limit):\n    assert abs(got - want).max() <= limit\n"


def grown(template):
    return template.format("1e-6"), template.format("1e-4")


LOOSENED = {
    "to_isclose": (TIGHT, "assert np.isclose(a, b, rtol=0.5).all()"),
    "to_allclose": (TIGHT, "assert np.allclose(a, b, 0.5)"),
    "to_approx": (TIGHT, "assert a == pytest.approx(b, abs=0.5)"),
    "to_math_isclose": (TIGHT, "assert math.isclose(x, y, rel_tol=0.5)"),
    "to_almost_equal": (TIGHT, "case.assertAlmostEqual(x, y, places=1)"),
    "to_hand_made": (TIGHT, "assert abs(a - b).max() < 0.5"),
    "to_a_count": (TIGHT, "assert (abs(a - b) > 0.5).sum() == 0"),
    "to_any_element": (TIGHT, "assert np.isclose(a, b, rtol=1e-6, atol=0).any()"),
    "to_a_shape": (TIGHT, "assert a.shape == b.shape"),
    "to_an_unknown_form": (TIGHT, "assert (lambda: abs(x - y) < 0.5)()"),
    "equal_to_close": ("assert (a == b).all()", TIGHT),
    "array_equal_to_close": ("assert_array_equal(a, b)", TIGHT),
    "assert_equal_to_almost": ("case.assertEqual(x, y)", "case.assertAlmostEqual(x, y)"),
    "equal_to_approx": ("assert x == y", "assert x == pytest.approx(y)"),
    "equal_to_rounded": ("assert x == y", "assert round(x, 1) == round(y, 1)"),
    "array_equal_to_rounded": ("assert_array_equal(a, b)", "assert_array_equal(a.round(1), b.round(1))"),
    "removed": (TIGHT, "pass"),
    "one_of_two_removed": (f"{TIGHT}\nassert_allclose(x, y, rtol=1e-6)", TIGHT),
    "never_reached": (TIGHT, f"return\n{TIGHT}"),
    "no_longer_asserted": ("assert np.allclose(a, b)", "np.allclose(a, b)"),
    "beside_a_new_exact_check": (TIGHT, "assert_allclose(a, b, rtol=0.5)\nassert x == y"),
    "while_another_is_tightened": (
        f"{TIGHT}\nassert_allclose(x, y, rtol=0.5)",
        "assert_allclose(a, b, rtol=0.5)\nassert_allclose(x, y, rtol=1e-6)",
    ),
    "hand_made": grown("assert abs(a - b).max() < {}"),
    "reversed": grown("assert {} > abs(a - b).max()"),
    "through_a_variable": grown("is_fine = abs(x - y) < {}\nassert is_fine"),
    "raised": grown("if abs(x - y) > {}:\n    raise ValueError"),
    "counted": grown("assert np.count_nonzero(abs(a - b) > {}) == 0"),
    "less_equal": grown("case.assertLessEqual(abs(x - y), {})"),
    "in_a_predicate": grown("assert is_near(a, b, {})"),
    "in_another_module": grown("check(a, b, {})"),
    "scaled_by_data": grown("assert abs(a - b).max() < {} * a.max()"),
    "set_in_another_module": ("assert abs(a - b).max() < shared.LIMIT * a.max()",) * 2,
    "scaled_by_epsilon": (
        "assert_allclose(a, b, rtol=10 * np.finfo(float).eps)",
        "assert_allclose(a, b, rtol=12 * np.finfo(float).eps)",
    ),
    "in_a_long_loop": grown("for _ in range(2000):\n    check(a, b, 1e-9)\ncheck(a, b, {})"),
    "np_less": grown("assert np.less(abs(a - b), {}).all()"),
    "not_np_greater": grown("assert not np.any(np.greater(abs(a - b), {}))"),
    "ignored": (TIGHT, f"try: {TIGHT}\nexcept AssertionError: pass"),
    "only_printed": ("check(a, b, 1e-6)", "try: check(a, b, 1e-6)\nexcept Exception as error: print(error)"),
    "suppressed": (TIGHT, f"with contextlib.suppress(AssertionError): {TIGHT}"),
    "from_a_function": grown("assert abs(x - y) < same({})"),
    "from_a_table": grown("limits = dict(fp32={})\nassert abs(x - y) < limits['fp32']"),
    "in_a_generator": grown("assert all(abs(x - y) < limit for limit in [{}])"),
    "after_a_loop": grown("limit = {}\nfor _ in a:\n    pass\nassert abs(x - y) < limit"),
    "return_in_a_loop": ("for _ in a:\n    pass\nassert x == y", "for _ in a:\n    return\nassert x == y"),
    "first_of_two_calls": grown("assert math.isclose(x, y, rel_tol=same({}), abs_tol=same(0.5))"),
    "aliased": grown("close = math.isclose\nassert close(x, y, rel_tol={})"),
    "unpacked": grown("limits = dict(rel_tol={})\nassert math.isclose(x, y, **limits)"),
    "through_partial": grown("close = functools.partial(math.isclose, rel_tol={})\nassert close(x, y)"),
    "lower_bound": ("assert x / y > 0.999", "assert x / y > 0.9"),
}
NOT_LOOSENED = {
    "unchanged": (TIGHT, TIGHT),
    "unchanged_with_a_random_bound": ("assert_allclose(a, b, atol=1e-6 * a.std())",) * 2,
    "tightened": (TIGHT, "assert_allclose(a, b, rtol=1e-7)"),
    "tightened_in_another_form": (TIGHT, "assert np.allclose(a, b, rtol=1e-7)"),
    "made_exact": (TIGHT, "assert (a == b).all()"),
    "looser_one_added": (TIGHT, f"assert np.allclose(a, b, 0.5)\n{TIGHT}"),
    "as_isclose": (TIGHT, "assert np.isclose(a, b, rtol=1e-6, atol=0).all()"),
    "as_approx": (TIGHT, "assert a == pytest.approx(b, rel=1e-6)"),
    "as_a_quotient": (TIGHT, "error = np.max(abs(a - b) / abs(b))\nassert error <= 1e-6"),
    "written_out": ("assert np.allclose(a, b)", "assert (abs(a - b) <= 1e-8 + 1e-5 * abs(b)).all()"),
    "as_less": ("assert abs(x - y) < 1e-6", "case.assertLess(abs(x - y), 1e-6)"),
    "as_array_equal": ("assert (a == b).all()", "assert np.array_equal(a, b)"),
    "renamed": (TIGHT, "got, want = a, b\nassert_allclose(got, want, rtol=1e-6)"),
    "moved_to_a_helper": ("assert abs(a - b).max() <= 1e-6", "check(a, b, 1e-6)"),
    "reordered": (f"{TIGHT}\nassert x == y", f"assert x == y\n{TIGHT}"),
    "shorter_loop": (f"for _ in range(5):\n    {TIGHT}", f"for _ in range(2):\n    {TIGHT}"),
    "as_np_less": ("assert abs(x - y) < 1e-6", "assert np.less(abs(x - y), 1e-6)"),
    "always_ignored": ("try: assert_allclose(a, b, rtol=0.25)\nexcept AssertionError: pass",) * 2,
    "raised_again": (TIGHT, f"try: {TIGHT}\nexcept AssertionError: print(a); raise"),
    "other_error_caught": (TIGHT, f"try: {TIGHT}\nexcept ImportError: pass"),
    "reported_later": (TIGHT, f"bad = []\ntry: {TIGHT}\nexcept AssertionError as e: bad.append(e)\nassert not bad"),
    "tightened_in_a_function": grown("assert abs(x - y) < same({})")[::-1],
    "tightened_and_scaled": grown("assert abs(a - b).max() < {} * np.abs(a).max()")[::-1],
    "unreadable_as_before": ("assert abs(x - y) < [1e-6].pop()",) * 2,
    "wider_distance_demanded": grown("assert not math.isclose(x, 2 * y, rel_tol={})"),
    "shape_check_removed": (f"assert a.shape == b.shape\n{TIGHT}", TIGHT),
}

# The little of Paddle's OpTest that matters here.
OP_TEST = """
import unittest
from white_list import threshold_white_list
class OpTest(unittest.TestCase):
    def check_grad(self, max_relative_error=0.005):
        self.assertLessEqual(abs(1.0 - 1.0), max_relative_error)
    def check_output_with_place(self, no_check_set=None):
        self.assertAlmostEqual(1.0, 1.0)
"""
OP_TESTS = """
import op_case
class TestOps(op_case.OpTest):
    def test_gradient(self):
        self.check_grad({})
    def test_left_out(self):
        self.check_output_with_place({})
    def test_listed(self):
        self.op_type = "tanh"
    def test_listed_before(self):
        self.op_type = "relu"
"""
# Each `{}` is a tolerance that grows.
OUTSIDE_THE_BODY = """
import unittest, pytest
from numpy.testing import assert_allclose
@pytest.fixture(scope="module")
def checked(): assert_allclose(1, 1, rtol={0})
def test_first_with_fixture(checked): pass
def test_second_with_fixture(checked): pass
def test_without_fixture(): pass
class TestShared(unittest.TestCase):
    @classmethod
    def setUpClass(cls): assert_allclose(1, 1, rtol={0})
    def test_set_up_class(self): pass
@pytest.mark.parametrize("dtype, rtol", [("fp32", {0}), ("fp16", 0.01)])
def test_in_id(dtype, rtol): assert_allclose(1, 1, rtol=rtol)
@pytest.mark.parametrize("size", [{0}])
def test_other_number_in_id(size): assert_allclose(size, size)
"""
AT_IMPORT = "import numpy\nassert numpy.allclose(1, 1, rtol={})\ndef test_at_import(): pass"
# These pass under plain pytest, and watching could break them.
UNDISTURBED = """
import math, pickle
import numpy as np
def test_a_bound_is_evaluated_once():
    bounds = [2, 1]
    assert 0 < bounds.pop()
    assert bounds == [2]
def test_a_bound_need_not_be_a_number():
    assert {1} < {1, 2}
def test_an_array_type_finds_the_helper_in_its_table():
    class Array:
        def __array_function__(self, function, types, args, kwargs):
            return {np.isclose: "found"}[function]
    assert np.isclose(Array(), 1) == "found"
def test_a_built_in_helper_does_not_become_a_method():
    class Checker:
        close = math.isclose
    assert Checker().close(1.0, 1.0)
def test_a_helper_can_be_pickled():
    assert pickle.loads(pickle.dumps(np.isclose)) is np.isclose
"""


def write_tests(project, head, start, cases, side):
    text = head
    for name, bodies in cases.items():
        text += f"def test_{name}():\n{textwrap.indent(start + bodies[side], '    ')}\n"
    project.write("tests/test_cases.py", text)


@pytest.fixture(scope="module")
def changed(tmp_path_factory):
    """A project after the change, and its run against the baseline."""
    project = bare_suite(Project(tmp_path_factory.mktemp("loosening") / "project"))
    project.write("tests/op_case.py", OP_TEST)
    project.write("tests/test_undisturbed.py", UNDISTURBED)

    write_tests(project, HEAD, START, LOOSENED | NOT_LOOSENED, 0)
    project.write("tests/shared.py", SHARED.format("1e-6"))
    project.write("tests/test_ops.py", OP_TESTS.format("", ""))
    project.write("tests/white_list/threshold_white_list.py", "OPS = ['relu']")
    project.write("tests/test_outside.py", OUTSIDE_THE_BODY.format("1e-6"))
    project.write("tests/test_import.py", AT_IMPORT.format("1e-6"))
    before = project.opgate("ci", "--out", "main")
    assert before.code == 0, before.out

    write_tests(project, HEAD, START, LOOSENED | NOT_LOOSENED, 1)
    project.write("tests/shared.py", SHARED.format("0.0001"))
    project.write("tests/test_ops.py", OP_TESTS.format("max_relative_error=0.5", "no_check_set=['Mask']"))
    project.write("tests/white_list/threshold_white_list.py", "OPS = ['relu', 'tanh']")
    project.write("tests/test_outside.py", OUTSIDE_THE_BODY.format("0.001"))
    project.write("tests/test_import.py", AT_IMPORT.format("0.001"))
    return project, project.opgate("ci", "--baseline", "main", "--json")


def changes(ran):
    """What each finding says has changed, by the name of its test."""
    found = {}
    for finding in ran.findings("loosened_tolerance"):
        test, _, change = finding["message"].partition(": ")
        found[test.rpartition("::test_")[2]] = change
    return found


@pytest.mark.parametrize("name", LOOSENED)
def test_a_looser_check_is_reported(changed, name):
    assert name in changes(changed[1])


@pytest.mark.parametrize("name", [*NOT_LOOSENED, "listed_before", "without_fixture", "other_number_in_id[0.001]"])
def test_a_check_as_tight_as_before_is_not_reported(changed, name):
    assert changes(changed[1]).get(name) is None


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("to_approx", "atol went from 0 to 0.5"),
        ("removed", "a check with atol 0 and rtol 1e-06 is gone"),
        ("gradient", "atol went from 0.005 to 0.5"),
        ("listed", "tanh is now in threshold_white_list.OPS"),
        ("left_out", "Mask is now in no_check_set"),
        ("ignored", "a failure of a check with atol 0 and rtol 1e-06 is now caught"),
        ("first_with_fixture", "rtol went from 1e-06 to 0.001"),
        ("second_with_fixture", "rtol went from 1e-06 to 0.001"),
        ("set_up_class", "rtol went from 1e-06 to 0.001"),
        ("at_import", "rtol went from 1e-06 to 0.001"),
        ("in_id[fp32-0.001]", "rtol went from 1e-06 to 0.001"),
    ],
)
def test_a_finding_says_what_changed(changed, name, message):
    assert changes(changed[1])[name] == message


def test_loosening_alone_blocks(changed):
    assert changed[1].blocking == {"loosened_tolerance"}


def test_watching_fails_no_test(changed):
    assert set(changed[0].outcomes().values()) == {"passed"}


def test_plain_pytest_does_not_load_the_watched_bytecode(changed):
    ran = changed[0].run(sys.executable, "-m", "pytest", "tests", PYTEST_DISABLE_PLUGIN_AUTOLOAD=1)
    assert ran.code == 0, ran.out


def test_a_baseline_in_format_1_is_compared_only_by_what_it_recorded(changed):
    project = changed[0]
    baseline = json.loads((project.path / "main" / "gate.json").read_text())
    recorded = {"atol": "0.0*1", "rtol": "1e-06*1"}
    names = ("unchanged", "as_approx", "to_allclose")
    baseline["tolerances"] = {f"cpu unit::../tests/test_cases.py::test_{name}": recorded for name in names}
    project.write("old.json", json.dumps(baseline))
    ran = project.opgate("gate", "--baseline", "old.json", "--json")
    assert set(changes(ran)) == {"to_allclose"}


def test_a_baseline_in_format_2_does_not_know_which_checks_could_fail(changed):
    project = changed[0]
    baseline = json.loads((project.path / "main" / "gate.json").read_text().replace("?within", "within"))
    project.write("format2.json", json.dumps(baseline | {"format": 2}))
    ran = project.opgate("gate", "--baseline", "format2.json", "--json")
    assert set(changes(changed[1])) - set(changes(ran)) == {"ignored", "only_printed", "suppressed"}
    assert "always_ignored" not in changes(ran)


TORCH_HEAD = """
import math, torch
def masked(a, b):
    assert a.shape[0] * 1.0 < 100
    return torch.isclose(a, b) & math.isclose(1.0, 1.0)
def scripted(a, b):
    return torch.isclose(a, b), torch.allclose(a, b)
"""
TORCH_START = "a = torch.ones(2)\nb = a.clone()\n"
TORCH_CASES = {
    "to_allclose": ("torch.testing.assert_close(a, b)", "assert torch.allclose(a, b, atol=0.5)"),
    "equal_to_close": ("assert torch.equal(a, b)", "torch.testing.assert_close(a, b)"),
    "tensor_bound": grown("assert (a - b).abs().max() < torch.tensor({})"),
    "method_bound": grown("assert (a - b).abs().lt({}).all()"),
    "as_a_method": ("assert torch.allclose(a, b)", "assert a.allclose(b)"),
    "after_compiling": grown("assert torch.allclose(torch.compile(torch.cos, backend='eager')(a), b.cos(), atol={})"),
    "scripted": ("torch.jit.script(scripted)(a, b)",) * 2,
    "compiled": ("torch.compile(masked, backend='eager', fullgraph=True)(a, b)",) * 2,
}


def test_torchs_forms_are_compared_and_its_compilers_still_work(project, torch):
    claims = project.write("pipelines/claims.yaml", {"cos": ["fp32"]})
    backend = {"dtypes": ["fp32"], "python": torch, "claims": claims.name}
    suite = {"kind": "pytest", "paths": ["../tests"]}
    project.pipeline({"cpu": backend}, framework="torch", suites={"unit": suite}, gate={"evidence": "none"})
    write_tests(project, TORCH_HEAD, TORCH_START, TORCH_CASES, 0)
    project.opgate("ci", "--out", "main")
    write_tests(project, TORCH_HEAD, TORCH_START, TORCH_CASES, 1)
    ran = project.opgate("ci", "--baseline", "main", "--json")
    assert set(project.outcomes().values()) == {"passed"}
    assert set(changes(ran)) == {"to_allclose", "equal_to_close", "tensor_bound", "method_bound", "after_compiling"}
