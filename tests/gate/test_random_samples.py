"""A fault that `fuzz` found stays known under a new seed, for as long as it is about as rare."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from opgate.gate.inputs import gather
from opgate.gate.judge import judge
from opgate.gate.random_samples import is_too_frequent, likely_rate
from opgate.gate.verdict import RandomFault
from opgate.model import Failure, FailureKind
from opgate.results.manifest import Selection
from synthetic import Results, blocking, result

WRONG = Failure(FailureKind.MISMATCH, "output 0: wrong value")
CRASH = Failure(FailureKind.CRASH, "killed by SIGSEGV")
WAIVER = {"op": "add", "test": "*+fuzz*", "fails": str(WRONG), "reason": "One odd shape.", "build": "3.3.1"}


def night(results, seed, failing, failure=WRONG, drawn=20, **values):
    cases = []
    for number in range(drawn):
        for mode in ("eager", "static"):
            test = f"suite::add[fp32-matrix+fuzz{number}-{mode}]"
            cases.append(
                result("failed", test=test, failure=failure) if number in failing else result("reached", test=test)
            )
    results.session("cpu_fp32", *cases, seed=seed, **values)


@pytest.mark.parametrize(
    ("keys", "failing", "blocks"),
    [
        ({}, range(3), set()),
        ({}, range(20), {"frequent_failure"}),
        ({"rate": 0.5}, range(12), set()),
        ({"rate": 0.5}, range(20), {"frequent_failure"}),
        ({"rate": 1}, range(20), set()),
        ({"test": "*-matrix*"}, range(20), set()),
    ],
)
def test_a_waiver_for_random_samples_has_a_rate(project, keys, failing, blocks):
    results = Results(project, waivers=[WAIVER | keys])
    night(results, 1, failing)
    assert blocking(results.judge()) == blocks


def test_samples_that_were_picked_by_name_give_no_rate(project):
    results = Results(project, waivers=[WAIVER])
    night(results, 1, range(5), drawn=5, selection=Selection(tests=("suite::add[fp32-matrix+fuzz0-eager]",)))
    assert results.judge(full=False).verdict == "pass"


NEXT_NIGHTS = [({5, 11, 12}, WRONG, "pass"), (range(20), WRONG, "fail"), ({1}, CRASH, "fail")]


def test_a_written_waiver_holds_under_a_new_seed(project):
    night(Results(project, waivers=[]), 1, {1, 2})
    results = Results(project, waivers=yaml.safe_load(project.opgate("waive", "--reason", "Known.").out))
    for failing, failure, verdict in NEXT_NIGHTS:
        night(results, 2, failing, failure)
        assert results.judge().verdict == verdict, failing


@pytest.mark.parametrize(
    ("seed", "failing", "failure", "verdict"), [*((2, *row) for row in NEXT_NIGHTS), (1, {3}, WRONG, "fail")]
)
def test_a_baseline_holds_under_a_new_seed_and_is_exact_under_its_own(project, seed, failing, failure, verdict):
    results = Results(project)
    night(results, 1, {1, 2})
    baseline = results.judge()
    night(results, seed, failing, failure)
    assert judge(results.pipeline, gather([results.out]), full=True, baseline=baseline).verdict == verdict


@given(st.integers(1, 1000).flatmap(lambda drawn: st.tuples(st.integers(1, drawn), st.just(drawn))))
def test_no_count_is_too_frequent_for_its_own_rate(counts):
    assert not is_too_frequent(*counts, likely_rate(RandomFault(*counts)))
