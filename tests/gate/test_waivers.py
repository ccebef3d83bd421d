import pytest

from opgate.model import UsageError
from synthetic import Results, blocking, result, states

WAIVER = {"op": "add", "reason": "Known fault.", "build": "3.3.1"}


@pytest.mark.parametrize("kind", ["failed", "fallback"])
def test_a_waiver_excuses_a_failure_and_proves_nothing(project, kind):
    results = Results(project, waivers=[WAIVER])
    results.session("cpu_fp32", result("proven"), result(kind))
    judgement = results.judge()
    assert judgement.verdict == "pass"
    assert states(judgement)["cpu/add/fp32"] == kind
    assert judgement.backends["cpu"].proven == 0
    assert judgement.backends["cpu"].waived == 1


@pytest.mark.parametrize("selector", [{"dtype": "bf16"}, {"backend": "card"}, {"build": "3.0.*"}])
def test_a_waiver_for_another_host_or_build_excuses_nothing_and_is_not_called_unused(project, selector):
    results = Results(project, waivers=[{**WAIVER, **selector}])
    results.session("cpu_fp32", result("failed"))
    assert [(each.kind, each.blocking) for each in results.judge().findings] == [("failure", True)]


@pytest.mark.parametrize("selector", [{"op": "relu"}, {"test": "*other*"}])
def test_every_selector_must_match(project, selector):
    results = Results(project, waivers=[{**WAIVER, **selector}])
    results.session("cpu_fp32", result("failed"))
    assert [(each.kind, each.blocking) for each in results.judge().findings] == [
        ("failure", True),
        ("unused_waiver", False),
    ]


def test_an_expired_waiver_fails_the_run_by_itself(project):
    results = Results(project, waivers=[{**WAIVER, "until": "2020-01-01"}])
    results.session("cpu_fp32", result("proven"))
    assert results.judge().verdict == "fail"
    assert blocking(results.judge()) == {"expired_waiver"}


def test_a_waiver_never_excuses_a_missing_result(project):
    results = Results(project, waivers=[WAIVER])
    results.session("cpu_fp32", result("proven"), result("not_run"))
    assert results.judge().verdict == "incomplete"


def test_a_test_that_was_held_back_is_missing_once_its_waiver_is_gone(project):
    results = Results(project, waivers=[{**WAIVER, "run": False}])
    results.session("cpu_fp32", result("proven", "cpu/relu/fp32"), result("untested", skipped_by_waiver=True))
    assert results.judge().verdict == "pass"
    assert blocking(Results(project, waivers=[]).judge()) == {"missing_results"}


@pytest.mark.parametrize(
    ("key", "complaint"), [("op", "selects nothing"), ("reason", "lacks the key 'reason'"), ("build", "has no end")]
)
def test_a_waiver_needs_a_target_a_reason_and_an_end(project, key, complaint):
    with pytest.raises(UsageError, match=rf"waivers.yaml:1: .*{complaint}"):
        Results(project, waivers=[{name: value for name, value in WAIVER.items() if name != key}])


@pytest.mark.parametrize("key", ["backend", "dtype", "test"])
def test_an_empty_selector_does_not_select_everything(project, key):
    with pytest.raises(UsageError, match=f"`{key}` is empty"):
        Results(project, waivers=[{**WAIVER, key: []}])


def stale_notes(project, waivers, backend=None, **keys):
    waivers = [{"reason": "known", "until": "2999-01-01", **waiver} for waiver in waivers]
    results = Results(project, {"cpu": {"dtypes": ["fp32"], **(backend or {})}}, waivers=waivers, **keys)
    results.session("cpu_fp32", result("proven", test="catalog::add[fp32-eager-plain]"))
    return [finding for finding in results.judge().findings if finding.kind == "unused_waiver"]


@pytest.mark.parametrize(
    ("waiver", "backend", "samples"),
    [
        ({"op": "relu"}, {"ops": ["add"]}, "all"),
        ({"test": "catalog::relu[fp32-eager-plain]"}, {"ops": ["add"]}, "all"),
        ({"test": "catalog::add[bf16-eager-plain]"}, {}, "all"),
        ({"op": "add", "test": "*-static-*"}, {"modes": ["eager"]}, "all"),
        ({"op": "add", "test": "*-grad*"}, {"gradients": False}, "all"),
        ({"op": "add"}, {}, "ordinary"),
        ({"op": "add", "test": "*+fuzz*"}, {}, "all"),
    ],
)
def test_a_waiver_whose_tests_the_pipeline_leaves_out_is_not_stale(project, waiver, backend, samples):
    assert not stale_notes(project, [waiver], backend, suites={"catalog": {"kind": "catalog", "samples": samples}})


@pytest.mark.parametrize(
    "waiver", [{"op": "add"}, {"op": "gone"}, {"test": "catalog::add[fp32-eager-plain]"}, {"test": "*/test_gone.py*"}]
)
def test_a_stale_waiver_is_noted_in_a_narrow_pipeline(project, waiver):
    assert len(stale_notes(project, [waiver], {"ops": ["add"]})) == 1


def test_many_stale_waivers_share_one_note(project):
    [note] = stale_notes(project, [{"op": f"gone{number}"} for number in range(9)])
    assert len(note.detail.splitlines()) == 9
