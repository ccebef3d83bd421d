"""An entry always runs: each way in which a user's entry could be left out, on synthetic results."""

from dataclasses import replace

import pytest

from opgate.model import DType, Failure, FailureKind
from opgate.model.own_entry import Bound, OwnEntry
from opgate.results.manifest import Selection
from opgate.run.backend.claims import with_entries
from synthetic import CLAIMS, Results, blocking, result

FP32, BF16, FP16 = DType.FP32, DType.BF16, DType.FP16
TEST = "catalog::mine[fp32-m-eager]"
MINE = OwnEntry(
    name="mine",
    place="ops.py:0",
    kernel="mine",
    bound=Bound.FUNCTION,
    dtypes=(FP32,),
    names_dtypes=True,
    suite="catalog",
    tests=(TEST,),
)
STOCK = replace(MINE, kernel="relu", bound=Bound.OTHER, dtypes=(FP32, BF16), names_dtypes=False)
ADD = result("proven", "cpu/add/fp32")


def judged(project, entry, backend=None, own=None, waivers=None, **values):
    results = Results(project, {"cpu": {"dtypes": ["fp32"], **(backend or {})}}, waivers=waivers)
    own = own or result("proven", f"cpu/{entry.kernel}/fp32", TEST)
    results.session("cpu_fp32", ADD, own, entries=(entry,), claims=with_entries(CLAIMS, [entry]), **values)
    return results.judge(full=not values)


def notes(judgement):
    return [finding.message for finding in judgement.findings if finding.kind == "unused_entry"]


@pytest.mark.parametrize("entry", [MINE, STOCK])
def test_an_entry_that_runs_gets_no_finding(project, entry):
    judgement = judged(project, entry)
    assert (judgement.verdict, notes(judgement)) == ("pass", [])


@pytest.mark.parametrize(
    ("entry", "backend", "words"),
    [
        (replace(MINE, bound=Bound.NOTHING), {}, "no binding for paddle"),
        (replace(STOCK, kernel="reluu"), {}, "did you mean 'relu'"),
        (replace(MINE, dtypes=(FP16,)), {}, "in fp16"),
        (replace(MINE, tests=()), {}, "no case"),
        (MINE, {"ops": ["a*"]}, "nothing in `ops` matches mine"),
        (replace(MINE, bound=Bound.NOTHING), {"ops": ["a*"]}, "nothing in `ops` matches mine"),
        (replace(STOCK, kernel="vned::mine"), {"ops": ["a*"]}, "nothing in `ops` matches vned::mine"),
        (replace(MINE, kernel="own_mine"), {"ops": ["add", "mine"]}, "nothing in `ops` matches own_mine"),
    ],
)
def test_an_entry_that_never_runs_fails(project, entry, backend, words):
    judgement = judged(project, entry, backend)
    assert blocking(judgement) == {"unused_entry"}
    assert words in notes(judgement)[0]


@pytest.mark.parametrize(
    ("entry", "backend"),
    [
        (MINE, {"ops": ["add"]}),
        (STOCK, {"ops": ["a*"]}),
        (replace(MINE, dtypes=(FP32, BF16)), {}),
        (replace(MINE, bound=Bound.NEWER), {}),
        (replace(MINE, is_gradient=True, tests=()), {"gradients": False}),
    ],
)
def test_what_the_pipeline_leaves_out_on_purpose_is_a_note(project, entry, backend):
    judgement = judged(project, entry, backend)
    assert (judgement.verdict, len(notes(judgement))) == ("pass", 1)


def test_an_entry_whose_cases_are_all_skipped_fails_unless_it_is_waived(project):
    skipped = result("untested", "cpu/mine/fp32", TEST)
    assert blocking(judged(project, MINE, own=skipped)) == {"unused_entry"}
    for keys in ({"fails": "unused_entry"}, {"run": False}):
        waivers = [{"op": "mine", "reason": "known", "until": "2999-01-01", **keys}]
        assert judged(project, MINE, own=skipped, waivers=waivers).verdict == "pass"


def test_a_filter_for_another_op_does_not_fail_on_the_entry(project):
    assert judged(project, replace(STOCK, kernel="reluu"), selection=Selection(ops=("add",))).verdict == "pass"


@pytest.mark.parametrize(("names_dtypes", "verdict"), [(False, "pass"), (True, "fail")])
def test_a_stock_kernel_may_lack_only_a_default_dtype(project, names_dtypes, verdict):
    entry = replace(STOCK, names_dtypes=names_dtypes)
    results = Results(project, {"cpu": {"dtypes": ["fp32", "bf16"]}})
    results.session("cpu_fp32", result("proven", "cpu/relu/fp32", TEST), entries=(entry,))
    results.session("cpu_bf16", result("proven", "cpu/add/bf16"), entries=(entry,))
    assert results.judge().verdict == verdict


@pytest.mark.parametrize(("other_claims", "verdict"), [(CLAIMS, "pass"), ({"add": (FP32,)}, "fail")])
def test_one_backend_of_several_may_lack_a_stock_kernel(project, other_claims, verdict):
    results = Results(project, {"cpu": {"dtypes": ["fp32"]}, "acme": {"dtypes": ["fp32"]}})
    results.session("cpu_fp32", result("proven", "cpu/relu/fp32", TEST), entries=(STOCK,), claims=other_claims)
    results.session("acme_fp32", result("proven", "acme/add/fp32"), entries=(STOCK,), claims={"add": (FP32,)})
    judgement = results.judge()
    assert judgement.verdict == verdict
    assert "on acme" in notes(judgement)[-1]


@pytest.mark.parametrize(("kind", "hints"), [(FailureKind.ERROR, 1), (FailureKind.MISMATCH, 0)])
def test_a_kernel_that_raises_in_a_dtype_gets_the_hint_to_narrow(project, kind, hints):
    failed = result("failed", "cpu/mine/fp32", TEST, failure=Failure(kind, "no"))
    findings = judged(project, replace(MINE, dtypes=(FP32, BF16)), own=failed).findings
    assert sum("`dtypes=`" in finding.message for finding in findings) == hints


def test_only_the_default_dtypes_of_a_custom_op_give_way_to_other_claims():
    custom = replace(MINE, bound=Bound.CUSTOM, dtypes=(FP32, BF16), names_dtypes=False)
    narrow = {"mine": (FP32,)}
    assert with_entries(narrow, [custom]) == narrow
    assert with_entries({}, [custom]) == {"mine": (FP32, BF16)}
    for entry in (replace(custom, names_dtypes=True), replace(custom, bound=Bound.FUNCTION)):
        assert with_entries(narrow, [entry]) == {"mine": (FP32, BF16)}
    assert with_entries({}, [STOCK]) == {}


@pytest.mark.parametrize(
    ("selection", "blocks"), [(Selection(), True), (Selection(jobs=("other",)), True), (Selection(ops=("add",)), False)]
)
def test_a_claimed_op_that_the_build_lacks_is_unknown(project, selection, blocks):
    entry = replace(MINE, kernel="nothing_like_it", bound=Bound.MISSING, tests=())
    gradient = replace(entry, place="ops.py:0_grad", is_gradient=True)
    results = Results(project, {"cpu": {"dtypes": ["fp32"], "own_ops": []}})
    claims = with_entries(CLAIMS, [entry], claim_all=True)
    results.session("cpu_fp32", ADD, entries=(entry, gradient), claims=claims, selection=selection)
    judgement = results.judge(full=not selection)
    [note] = notes(judgement)
    assert "unknown op 'nothing_like_it'" in note
    assert "`preload`" in note
    assert blocking(judgement) == ({"unused_entry"} if blocks else set())
