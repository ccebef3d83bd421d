"""Kernels that no framework registers, through `opgate check`. The tests share one run on each framework."""

import shutil
import signal
from functools import cached_property
from pathlib import Path

import pytest

from harness import Project
from opgate.junit.read import Report

KERNELS = Path(__file__).with_name("kernels")


class Checked:
    def __init__(self, folder, python, *files):
        self.project = Project(folder / "project")
        self.project.env |= {"OPGATE_LEASES": folder / "leases", "TRITON_INTERPRET": 1}
        self.python = python
        shutil.copytree(KERNELS, self.project.path, dirs_exist_ok=True)
        built = self.project.run("c++", "-x", "c", "-O1", "-shared", "-fPIC", "softmax.c", "-o", "softmax.so")
        assert built.code == 0, built.err
        self.ran = self.project.opgate("check", *files, "--python", python, "--json")

    @cached_property
    def results(self):
        return list(Report(self.project.out / "junit.xml"))

    def of(self, op):
        return [result for result in self.results if result.aim.op == op]

    def cell(self, op, dtype="fp32"):
        return next(cell for cell in self.ran.json["cells"] if (cell["op"], cell["dtype"]) == (op, dtype))

    def first_failure(self, op):
        return next(result for result in self.of(op) if result.failed)


@pytest.fixture(scope="module")
def on_torch(tmp_path_factory, torch_with_libraries):
    return Checked(tmp_path_factory.mktemp("torch"), torch_with_libraries, "c_on_torch.py", "in_triton.py", "tricks.py")


@pytest.fixture(scope="module")
def on_paddle(tmp_path_factory, paddle):
    return Checked(tmp_path_factory.mktemp("paddle"), paddle, "c_on_paddle.py")


@pytest.mark.parametrize(
    "op",
    [
        *("c_right", "triton_right", "honest", "scaled_by_torch", "waits_for_its_pool"),
        *("right_backward", "right_backward_grad", "right_cache", "packed"),
    ],
)
def test_a_right_function_is_proven(on_torch, op):
    assert on_torch.cell(op)["state"] == "proven"


@pytest.mark.parametrize("op", ["c_right", "triton_right"])
def test_a_function_gets_the_checks_of_a_registered_kernel(on_torch, op):
    wanted = {"values", "stray_writes", "fully_written", "layouts", "repeats", "widths", "short_axes", "finished"}
    wanted.add("stray_reads")
    assert set(on_torch.cell(op)["checks"]["passed"]) >= wanted


def test_a_triton_kernel_is_proven_in_fp16_against_a_reference_that_casts_to_fp32(on_torch):
    assert on_torch.cell("triton_right", "fp16")["state"] == "proven"


@pytest.mark.parametrize(
    ("op", "case", "words"),
    [
        ("c_no_maximum", "rows+negative-eager", "elements are wrong"),
        ("c_maximum_from_zero", "rows+negative-eager", "elements are wrong"),
        ("c_whole_tiles", "rows-widths", "wrote past the end"),
        ("c_no_tail", "rows-widths", "of length 67"),
        ("c_last_unwritten", "rows-eager", "4 of 64 elements are wrong"),
        ("c_rows_in_16_bits", "rows-long_axes", "of length 75011"),
        ("c_ignores_strides", "rows-layouts", "input 0 transposed"),
        ("c_loads_tiles", "rows-stray_reads", "signal 11"),
        ("wrong_in_training", "rows+training-eager", "got 0"),
        ("checks_itself", "rows-widths", "AssertionError"),
        ("triton_mean_of_block", "rows-widths", "of length 67"),
        ("returns_zeros", "rows-eager", "got 0"),
        ("returns_empty", "rows-eager", "elements are wrong"),
        ("zeroes_its_input", "rows-eager", "changed input 0"),
        ("overwrites_its_input", "rows-eager", "`writes=[0]`"),
        ("caches_by_pointer", "rows-repeats", "in the same buffers"),
        ("tires", "rows-", "got 0"),
        ("computes_in_fp16", "rows-eager", "elements are wrong"),
        ("leaves_a_thread", "rows-eager", "got 0"),
        ("returns_a_subclass", "rows-eager", "must return plain tensors"),
        ("exits", "rows-eager", "exited"),
        ("wrong_backward_grad", "rows-eager", "gradient of input 0"),
        ("rounded_cache", "rows-eager", "elements that must stay have changed"),
    ],
)
def test_a_planted_fault_is_found_by_the_case_that_is_made_for_it(on_torch, op, case, words):
    failure = on_torch.first_failure(op)
    assert on_torch.cell(op)["state"] == "failed"
    assert f"[fp32-{case}" in failure.test
    assert words in failure.message


def test_an_index_may_name_any_of_the_values_that_tie(on_torch):
    assert on_torch.cell("top_three", "bf16")["state"] == "proven"


def test_a_size_that_a_function_refuses_is_reported_with_its_words(on_torch):
    notes = [note["message"] for note in on_torch.ran.findings("skipped_check") if "takes_short_rows" in note["test"]]
    assert on_torch.cell("takes_short_rows")["state"] == "proven"
    assert "a row must fit one tile" in notes[0]


def test_the_script_of_a_stray_read_crashes(on_torch):
    [finding] = [each for each in on_torch.ran.findings("failure") if "/c_loads_tiles/" in each["cell"]]
    assert on_torch.project.run(on_torch.python, finding["script"]).code == -signal.SIGSEGV


@pytest.mark.parametrize("op", ["calls_torch", "calls_torch_and_copies"])
def test_a_function_whose_work_torch_does_is_said_to_be_one(on_torch, op):
    evidence = on_torch.of(op)[0].evidence
    assert evidence.delegated
    assert {"sin", "mul"} <= set(evidence.called)


def test_a_function_that_hands_only_some_sizes_to_torch_is_noticed(on_torch):
    delegated = [result.test for result in on_torch.of("calls_torch_if_wide") if result.evidence.delegated]
    assert [test.rpartition("-")[2] for test in delegated] == ["widths]", "long_axes]"]


@pytest.mark.parametrize("op", ["c_right", "triton_right", "honest", "scaled_by_torch"])
def test_a_function_that_does_work_of_its_own_is_not_said_to_delegate(on_torch, op):
    assert not any(result.evidence.delegated for result in on_torch.of(op))


def test_a_large_sample_has_its_gradient_checked_whole_in_a_smaller_size_and_probed_in_its_own(on_torch):
    passed = {result.test.partition("[")[2] for result in on_torch.of("right_backward_grad") if not result.failed}
    assert {"fp32-large+small-eager]", "fp32-large-eager]"} <= passed


@pytest.mark.parametrize(
    ("op", "words"),
    [("c_whole_tiles", "wrote past the end"), ("rounded_cache", "must stay"), ("leaves_a_thread", "is wrong")],
)
def test_the_script_of_a_check_of_functions_shows_the_fault(on_torch, op, words):
    findings = on_torch.ran.json["findings"]
    script = next(finding["script"] for finding in findings if finding.get("script") and f"/{op}/" in finding["cell"])
    ran = on_torch.project.run(on_torch.python, script)
    assert words in ran.err.rpartition("AssertionError")[2]


def test_functions_are_checked_on_paddle(on_paddle):
    states = {cell["op"]: cell["state"] for cell in on_paddle.ran.json["cells"]}
    assert states == {
        **dict.fromkeys(["c_right", "never_falls_back", "only_paddle", "cube"], "proven"),
        **dict.fromkeys(["c_no_tail", "c_whole_tiles", "cube_grad"], "failed"),
    }


def test_only_the_function_whose_work_paddle_does_is_said_to_be_one(on_paddle):
    delegating = {result.aim.op for result in on_paddle.results if result.evidence.delegated}
    assert delegating == {"only_paddle"}
    assert on_paddle.of("only_paddle")[0].evidence.called == ("tanh",)


def test_a_script_finds_its_entry_after_another_was_put_before_it_and_passes_once_that_is_mended(on_paddle):
    project = on_paddle.project
    script = next(each["script"] for each in on_paddle.ran.findings("failure") if "/c_no_tail/" in each["cell"])
    assert "is wrong" in project.run(on_paddle.python, script).err
    mended = 'OPS = [entry("other", abs), entry("c_no_tail", right)]'
    project.write("c_on_paddle.py", f"{(KERNELS / 'c_on_paddle.py').read_text()}\n{mended}")
    assert project.run(on_paddle.python, script).code == 0


def test_a_reference_that_calls_the_kernel_is_refused(project, torch):
    project.write(
        "ops.py",
        """
        import torch
        from opgate.catalog import Op, sample, tensor

        def kernel(x):
            return x * 3

        OPS = [Op("twice", lambda x: kernel(x), [sample("row", tensor(4))], function=kernel)]
        """,
    )
    assert "the reference of twice calls its kernel" in project.opgate("check", "ops.py", "--python", torch).error


def test_a_custom_op_is_not_proven_by_itself(project, torch):
    project.write(
        "ops.py",
        """
        import torch
        from opgate.catalog import Op, sample, tensor

        library = torch.library.Library("vendor", "DEF")
        library.define("twice(Tensor x) -> Tensor")
        library.impl("twice", lambda x: x * 3, "CPU")
        OPS = [Op("twice", torch.ops.vendor.twice, [sample("row", tensor(4))], torch="vendor::twice", dtypes=["fp32"])]
        """,
    )
    ran = project.opgate("check", "ops.py", "--python", torch, "--json")
    assert ran.states == {"cpu/vendor::twice/fp32": "reached"}
    assert ran.code != 0
