"""Every blocking finding says what to do next, and the commands that it gives work."""

import io
import re
import shlex
from dataclasses import replace
from pathlib import Path

import msgspec
import pytest

from bare import bare_suite
from harness import ROOT
from opgate.cli.arguments import build_parser
from opgate.gate.commands import Commands, Invocation
from opgate.gate.inputs import gather
from opgate.gate.judge import judge
from opgate.gate.next_steps import with_next_steps
from opgate.gate.scope import Scope
from opgate.gate.verdict import Finding, Judgement, Verdict
from opgate.model import FindingKind
from opgate.report.summary import summary
from opgate.report.terminal import show
from opgate.results.manifest import Selection, SessionStatus, Shard
from synthetic import Results, result

PARSER = build_parser()
TWO_DTYPES = {"cpu": {"dtypes": ["fp32", "bf16"]}}
REPRODUCE = "opgate run cpu_fp32 --test 'a b'"


def flags_of(command):
    return PARSER.parse_args(shlex.split(command)[1:])


def steps_of(results, kind, **invocation):
    invocation = Invocation(out=results.out, **invocation)
    judgement = judge(results.pipeline, gather([results.out]), full=True, invocation=invocation)
    [finding] = [finding for finding in judgement.findings if finding.kind == kind]
    return finding.next_steps


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"session": "cpu_fp32"},
        {"cell": "cpu/add/fp32"},
        {"test": "a b", "report": "other.xml"},
        {"test": "a b", "session": "cpu_fp32", "reproduce": REPRODUCE},
        {"test": "a b", "session": "cpu_fp32", "reproduce": REPRODUCE, "cell": "cpu/my::op/fp32"},
    ],
)
def test_no_kind_can_block_without_a_command_that_parses(project, fields):
    results = Results(project)
    results.session("cpu_fp32", result("proven"))
    inputs = gather([results.out])
    scope = Scope([folder.manifest for folder in inputs.sessions], None, None, True, True, [], {})
    commands = Commands(Invocation(out=Path("-a b"), baseline=Path("it's")), results.pipeline, inputs, scope)
    for kind in FindingKind:
        steps = with_next_steps(Finding(kind, True, "it blocks", Verdict.FAIL, **fields), commands).next_steps
        assert not re.match("or |add a waiver", steps[0].advice), kind
        for step in steps:
            assert flags_of(step.command).command, kind


def test_a_missing_shard_runs_with_the_settings_of_the_others(project):
    results = Results(project)
    settings = {"python": "/a b/python", "seed": 7, "install": ("new.whl",)}
    results.session("cpu_fp32", result("proven"), folder="cpu_fp32.1of2", shard=Shard(1, 2, "x"), **settings)
    run, gate = (flags_of(step.command) for step in steps_of(results, "missing_shard", baseline=Path("main's")))
    assert (run.sessions, run.shard, run.out) == (["cpu_fp32"], (2, 2), results.out)
    assert (run.python, run.seed, run.install) == ("/a b/python", 7, ["new.whl"])
    assert (run.pipeline, run.baseline) == (results.pipeline.path, Path("main's"))
    assert (gate.command, gate.out, gate.baseline) == ("gate", results.out, Path("main's"))


def test_an_interrupted_session_resumes(project):
    results = Results(project)
    results.session("cpu_fp32", result("proven"), status=SessionStatus.STARTED)
    assert flags_of(steps_of(results, "interrupted")[0].command).resume


@pytest.mark.parametrize(("folder", "shard"), [("cpu_fp32", None), ("cpu_fp32.1of1", Shard(1, 1, "x"))])
def test_every_run_that_follows_a_refused_one_keeps_the_old_results(project, folder, shard):
    results = Results(project, gate={"require": ["cpu"]})
    (results.session("cpu_fp32", result("proven"), folder=folder, shard=shard, python="py") / "superseded").touch()
    judgement = judge(results.pipeline, gather([results.out], current_only=True), full=True)
    commands = [flags_of(step.command) for finding in judgement.findings for step in finding.next_steps]
    runs = {(flags.resume, flags.python, flags.shard) for flags in commands if flags.command != "gate"}
    assert runs == {(True, "py", (1, 1) if shard else None)}


def test_a_filtered_session_runs_without_its_filter(project):
    results = Results(project)
    results.session("cpu_fp32", result("proven"), selection=Selection(ops=("add",)))
    assert flags_of(steps_of(results, "filtered")[0].command).op == []


def test_a_new_run_leaves_the_results_of_another_pipeline_alone(project):
    results = Results(project)
    results.session("cpu_fp32", result("proven"), origin=replace(results.origin, pipeline="other"))
    [step] = steps_of(results, "mismatch")
    assert flags_of(step.command).out not in (None, results.out)


@pytest.mark.parametrize("use", ["none", "named", "baseline"])
def test_a_new_run_replaces_stale_results_that_have_no_other_use(project, use):
    results = Results(project)
    results.session("cpu_fp32", result("proven"))
    inputs = replace(gather([results.out]), checkout=replace(results.origin, commit="d"), must_be_of_checkout=True)
    uses = {"none": {}, "named": {"paths": (results.out,)}, "baseline": {"baseline": results.out / "gate.json"}}
    judgement = judge(results.pipeline, inputs, full=True, invocation=Invocation(out=results.out, **uses[use]))
    [step] = [step for finding in judgement.findings for step in finding.next_steps]
    assert (flags_of(step.command).out == results.out) is (use == "none")


def test_a_fix_for_an_expired_waiver_needs_a_new_run(project):
    results = Results(project, waivers=[{"op": "add", "reason": "Known.", "until": "2001-01-01"}])
    results.session("cpu_fp32", result("proven"))
    assert [flags_of(step.command).command for step in steps_of(results, "expired_waiver")] == ["ci", "gate"]


def test_a_partial_run_names_the_sessions_that_can_prove_a_cell(project):
    results = Results(project, TWO_DTYPES)
    results.session("cpu_bf16", result("proven", "cpu/add/bf16"))
    inputs = gather([results.out])
    scope = Scope([folder.manifest for folder in inputs.sessions], None, None, False, False, [], {})
    commands = Commands(Invocation(full=False), results.pipeline, inputs, scope)
    finding = Finding(FindingKind.UNPROVEN_CLAIM, True, "it is new", Verdict.FAIL, cell="cpu/relu/fp32")
    assert flags_of(with_next_steps(finding, commands).next_steps[0].command).sessions == ["cpu_fp32"]


def test_a_failure_is_printed_before_the_coverage_that_it_costs(project):
    results = Results(project, gate={"coverage": 90})
    results.session("cpu_fp32", result("failed"))
    stream = io.StringIO()
    show(results.judge(), stream)
    assert stream.getvalue().index("FAILURE") < stream.getvalue().index("[coverage]")


def test_the_summary_does_not_cut_a_command(project):
    results = Results(project, TWO_DTYPES)
    results.session("cpu_fp32", result("proven"), python="/long" * 60)
    judgement = results.judge()
    [missing] = [finding for finding in judgement.findings if finding.blocking]
    assert missing.next_steps[0].command in summary(judgement)


def test_a_gate_json_without_steps_still_opens():
    old = msgspec.json.decode((ROOT / "tests/release/format2/whole/gate.json").read_bytes(), type=Judgement)
    assert not any(finding.next_steps for finding in old.findings)


def printed_commands(ran):
    """Return the words of each command that the terminal gives as a next step."""
    commands = re.findall(r"^  next: .*?: \S*opgate (.*)$", ran.out, re.MULTILINE)
    return [shlex.split(command) for command in commands]


def test_the_printed_commands_lead_from_an_incomplete_run_to_a_pass(project):
    project.write("tests/test_a.py", "def test_a(): pass")
    project.write("tests/test_b.py", "def test_b(): assert 0")
    bare_suite(project, waivers=[])
    pipeline = (project.path / "pipelines/default.yaml").rename(project.path / "pipelines/it's mine.yaml")
    flags = ["--pipeline", pipeline, "--out", "my results"]
    project.opgate("run", "cpu_unit", "--shard", "1/2", *flags)
    *_, run, gate = [words for words in printed_commands(project.opgate("gate", *flags)) if words[0] != "waive"]
    project.opgate(*run)
    failed = project.opgate(*gate)
    assert "missing_shard" not in failed.out
    [waive] = printed_commands(failed)
    project.write("pipelines/waivers.yaml", project.opgate(*waive).out)
    assert project.opgate(*gate).code == 0

    (project.path / "my results/cpu_unit.2of2/manifest.json").write_text("{")
    run, gate = printed_commands(project.opgate(*gate))
    project.opgate(*run)
    assert project.opgate(*gate).code == 0
