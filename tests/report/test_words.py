"""The words that the terminal, the summary, `explain` and the page share."""

import pytest

from opgate.model.input_classes import input_class
from opgate.model.shortening import shortened
from opgate.report.summary import summary
from synthetic import Results, against_baseline, result


@pytest.mark.parametrize(
    ("sample", "name"),
    [
        ("matrix+nan_short0", "NaN or infinity"),
        ("with_reduction_mean", "other attribute values"),
        ("with_large_rates+layouts", "other input layouts"),
        ("matrix+approximate1", "other attribute values"),
        ("matrix+out_targets", "other output layouts"),
        ("matrix_strided", "other input layouts"),
        ("Scalar_in_place_empty", "empty tensors"),
        ("matrix+longest16", "large sizes"),
        ("matrix+large_counts", "large sizes"),
        ("matrix+large_input1", "large values"),
        ("same_shape+bf16_input1", "mixed dtypes"),
        ("nano", "the sample nano"),
        ("", "unusual input"),
    ],
)
def test_a_sample_has_a_class_of_input(sample, name):
    assert input_class(sample) == name


def test_every_report_names_the_class_of_input(project):
    results = Results(project)
    results.session("cpu_fp32", result("proven"), result("failed", edge=True, sample="matrix_channels_last"))
    words = "only on the channels-last layout"
    assert words in summary(results.judge())
    assert f"1 {words};" in project.opgate("gate").out
    assert [finding.input_class for finding in results.judge().findings if finding.edge] == ["the channels-last layout"]
    assert words in project.opgate("explain", "cpu", "add", "fp32").out


@pytest.mark.parametrize(
    ("ops", "share"), [(["add"], "1 of 1 proven (100.0% of the selected cells)"), (["*"], "(50.0%)")]
)
def test_a_share_says_if_it_is_of_a_selection(project, ops, share):
    results = Results(project, {"cpu": {"dtypes": ["fp32"], "ops": ops}})
    results.session("cpu_fp32", result("proven"), claims={"add": ("fp32",), "relu": ("fp32",)})
    assert share in summary(results.judge())


@pytest.mark.parametrize("state", ["failed", "fallback"])
def test_a_lost_proof_names_the_test_that_goes_wrong(project, state):
    passes = result("proven", test="suite::passes")
    text = summary(against_baseline(project, [passes], [passes, result(state, test="suite::wrong")]))
    assert f"was proven, and is {state}: see suite::wrong" in text
    assert "suite::passes" not in text


@pytest.mark.parametrize(
    ("text", "short"),
    [
        ("one two three", "one two three"),
        ("eleven, twelve thirteen", "eleven..."),
        ("a " + "b" * 20, "a " + "b" * 11 + "..."),
    ],
)
def test_text_is_cut_between_words(text, short):
    assert shortened(text, 13) == short
