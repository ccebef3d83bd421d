"""A custom op that nothing gives dtypes still counts, or is named."""

from opgate.model import DType
from opgate.run.backend.claims import with_custom_ops
from synthetic import Results, result

DTYPES = (DType.FP32, DType.BF16, DType.INT32)


def test_an_op_without_an_entry_claims_the_backends_dtypes():
    assert with_custom_ops({}, ["twice_grad", "twice"], DTYPES) == {"twice": DTYPES, "twice_grad": DTYPES[:2]}


def test_a_gradient_follows_the_entry_of_its_op():
    claims = with_custom_ops({"twice": (DType.FP32,)}, ["twice", "twice_grad"], DTYPES)
    assert claims == {"twice": (DType.FP32,), "twice_grad": (DType.FP32,)}


def notes_after_entering(project, cell):
    results = Results(project)
    results.session("cpu_fp32", result("reached", cell, aim=None))
    return [finding.message for finding in results.judge().findings if finding.kind == "unclaimed_op"]


def test_an_op_that_only_a_test_loads_is_named(project):
    [note] = notes_after_entering(project, "cpu/twice/fp32")
    assert "nothing claims: twice;" in note


def test_a_claimed_op_is_not_named(project):
    assert notes_after_entering(project, "cpu/add/fp32") == []
