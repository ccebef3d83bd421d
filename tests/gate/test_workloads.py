"""Whether a replayed workload runs, as far as the results alone can say."""

from dataclasses import replace

import pytest

from opgate.model import DType, Outcome
from opgate.model.trace import Demand
from opgate.report.summary import summary
from synthetic import Results, result

ADD = Demand("add", DType.FP32, 7, False)
RELU = Demand("relu", DType.FP32, 1, False)
PASSES = result("proven")
UNCHECKED = result("untested", unchecked="its arguments were not recorded")


def judged(project, demands, *tests, **values):
    results = Results(project, {"cpu": {"dtypes": ["fp32", "bf16"]}})
    results.session("cpu_fp32", *tests, workloads={"model.trace": demands}, **values)
    results.session("cpu_bf16", result("failed", "cpu/add/bf16"), workloads={"model.trace": demands})
    return results.judge()


@pytest.mark.parametrize(
    ("demands", "tests", "answer", "reason"),
    [
        ([ADD], [PASSES], "yes", "has passed a test"),
        ([ADD, replace(RELU, needs_test=False)], [PASSES], "yes", "has passed a test"),
        ([ADD, RELU], [PASSES], "not known", "no test has checked relu"),
        ([ADD], [PASSES, UNCHECKED], "not known", "some calls were not checked for add"),
        ([ADD], [PASSES, replace(UNCHECKED, aim=None, outcome=Outcome.SKIPPED)], "not known", "a trace is incomplete"),
        ([ADD], [result("failed", edge=True, sample="empty")], "not known", "whether it reaches the faults of add"),
        ([ADD, Demand("mkl", DType.FP32, 1, True, False, True)], [PASSES], "not known", "take the place of mkl"),
        ([ADD], [result("fallback")], "no", "fall back (add)"),
        ([Demand("conv", DType.FP32, 9, False), ADD], [result("failed")], "no", "fail (add) and are missing (conv)"),
    ],
)
def test_a_workload_runs_only_if_all_that_it_needs_has_passed(project, demands, tests, answer, reason):
    in_fp32, in_bf16 = judged(project, demands, *tests).workloads[0].answers
    assert (in_fp32.dtype, in_fp32.answer) == ("fp32", answer)
    assert reason in in_fp32.reason
    assert (in_bf16.dtype, in_bf16.answer) == ("bf16", "no")


def test_a_trace_that_lacks_calls_gives_no_yes(project):
    in_fp32, _ = judged(project, [ADD], PASSES, incomplete_workloads=("model.trace",)).workloads[0].answers
    assert (in_fp32.answer, in_fp32.reason) == ("not known", "its trace lacks some calls")


def test_a_workload_of_mixed_precision_also_has_an_answer_as_recorded(project):
    judgement = judged(project, [ADD, replace(ADD, dtype=DType.BF16)], PASSES)
    answers = [(answer.dtype, answer.answer) for answer in judgement.workloads[0].answers]
    assert answers == [(None, "no"), ("fp32", "yes"), ("bf16", "no")]


def test_the_terminal_and_the_summary_give_the_answers(project):
    line = "does model.trace run on cpu in bf16? no: it needs kernels that fail (add)"
    assert line in summary(judged(project, [ADD], PASSES))
    assert line in project.opgate("gate").out
