import shutil
from dataclasses import replace

import pytest

from opgate.model import Outcome, Result
from synthetic import CARD, CLAIMS, Results, result

PROVEN = [result("proven"), result("proven", "cpu/relu/fp32")]
FAILING = [result("failed"), PROVEN[1]]


def loose(tolerance):
    return [result("proven", tolerance=float(tolerance)), PROVEN[1]]


def compare(project, before, after, baseline="main", fields=None, **keys):
    Results(project).session("cpu_fp32", *before)
    project.opgate("gate")
    shutil.move(project.out, project.path / "main")
    Results(project, **keys).session("cpu_fp32", *after, **fields or {})
    return project.opgate("gate", "--baseline", baseline, "--json")


CHANGES = {
    "lost_proof": (PROVEN, [result("reached"), PROVEN[1]], {}),
    "unproven_claim": (PROVEN, PROVEN, {"claims": {**CLAIMS, "exp": ("fp32",)}}),
    "lost_claim": (PROVEN, PROVEN[1:], {"claims": {"relu": ("fp32",)}}),
    "loosened_tolerance": (loose("1e-5"), loose("1e-3"), {}),
    "new_failure": (PROVEN[1:], FAILING, {}),
}


@pytest.mark.parametrize("kind", CHANGES)
@pytest.mark.parametrize("waived", [False, True])
def test_each_change_blocks_unless_a_waiver_accepts_it(project, kind, waived):
    before, after, fields = CHANGES[kind]
    fails = "mismatch" if kind == "new_failure" else kind
    waivers = [{"op": ["add", "exp"], "fails": fails, "reason": "Agreed.", "until": "2999-01-01"}] * waived
    ran = compare(project, before, after, "main/gate.json", fields, waivers=waivers)
    if waived:
        assert ran.code == 0
        assert ran.blocking == set()
    else:
        assert ran.code == 1
        assert ran.blocking == {kind}


@pytest.mark.parametrize(
    ("before", "after", "note"),
    [(FAILING, FAILING, "old_failure"), (FAILING, PROVEN, "fixed"), (loose("1"), loose("0.1"), "")],
)
def test_what_was_already_there_or_got_better_does_not_block(project, before, after, note):
    ran = compare(project, before, after)
    assert ran.code == 0
    # The synthetic results do not say which corruptions were tried, which gets a note of its own.
    assert [each["kind"] for each in ran.json["findings"] if each["kind"] != "zeros_only"] == note.split()
    assert (project.out / "summary.md").read_text().split("\n")[2] == "### This change"


def test_narrowing_the_pipeline_loses_a_claim(project):
    ran = compare(project, PROVEN, PROVEN[1:], backends={"cpu": {"dtypes": ["fp32"], "ops": ["relu"]}})
    assert ran.blocking == {"lost_claim"}
    assert "another pipeline" in ran.findings("other_baseline")[0]["message"]


def test_a_baseline_from_another_device_is_named_and_excuses_nothing(project):
    ran = compare(project, FAILING, FAILING, fields={"devices": (replace(CARD, arch="gen2"),)})
    assert ran.blocking == {"new_failure"}
    assert "another device" in ran.findings("other_baseline")[0]["message"]


@pytest.mark.parametrize("file", ["gate.json", "cpu_fp32/junit.xml"])
def test_a_damaged_baseline_is_refused(project, file):
    assert compare(project, PROVEN, PROVEN).code == 0
    (project.path / "main/gate.json").unlink()
    project.write(f"main/{file}", '{"format": 1, "verd')
    assert "give --baseline" in project.opgate("gate", "--baseline", "main").error


def test_a_first_runs_failures_and_a_disable_list_become_waivers(project):
    Results(project, waivers=[]).session("cpu_fp32", *FAILING)
    project.write("pipelines/waivers.yaml", project.opgate("waive", "--reason", "Adopted: see #1").out)
    assert project.opgate("gate").code == 0
    project.write("disabled.txt", "\ufeff^test_a$|\\\r\n^test_b$ # hangs\r\n\r\n")
    project.write(
        "pipelines/waivers.yaml", project.opgate("waive", "--reason", "Off.", "--disabled", "disabled.txt").out
    )
    unused = [each["message"] for each in project.opgate("gate", "--json").findings("unused_waiver")]
    assert [each.split()[3].split(",")[0] for each in unused] == ["*/test_a.py*", "*/test_b.py*"]


@pytest.mark.parametrize(("hits", "code"), [(1, 0), (0, 1), (None, 3)])
def test_changed_lines_are_covered_by_all_backends_together(project, hits, code):
    results = Results(project, gate={"changed_lines": {"reports": ["../a.xml", "../b.info"], "since": "HEAD"}})
    project.write("kernel.cc", "int a;\n")
    project.commit()
    project.write("kernel.cc", "int a;\nint b;\nint c;\n")
    lines = '<line number="2" hits="1"/><line number="3" hits="0"/>'
    project.write(
        "a.xml", f'<coverage><classes><class filename="kernel.cc"><lines>{lines}</lines></class></classes></coverage>'
    )
    if hits is not None:
        project.write("b.info", f"SF:kernel.cc\nDA:2,0\nDA:3,{hits}\nend_of_record\n")
    results.session("cpu_fp32", *PROVEN)
    ran = project.opgate("gate", "opgate-results", "--json")
    assert ran.code == code
    assert ran.blocking == ({"changed_lines"} if code else set())


def test_a_changed_file_that_no_report_measures_is_named(project):
    results = Results(project, gate={"changed_lines": {"reports": ["../b.info"], "since": "HEAD"}})
    project.commit()
    for name in ("measured.cc", "other.cc"):
        project.write(name, "int a;\n")
    project.write("b.info", "SF:measured.cc\nDA:1,1\nend_of_record\nSF:/build/other.cc\nDA:1,0\nend_of_record\n")
    results.session("cpu_fp32", *PROVEN)
    assert "line of other.cc;" in project.opgate("gate", "--json").findings("unmeasured")[0]["message"]


@pytest.mark.parametrize(("ending", "code"), [("exited with status 8", 0), ("was killed by signal 11", 1)])
def test_a_commands_old_exit_status_excuses_only_itself(project, ending, code):
    def ended(message):
        own = Result("suite::(command)", Outcome.ERROR, 0, message, is_exit_status=True)
        return [*PROVEN, own]

    assert compare(project, ended("exited with status 8"), ended(ending)).code == code


def test_an_op_that_a_run_did_not_probe_is_no_lost_claim(project):
    fields = {"claims": {"relu": ("fp32",)}, "unprobed": ("add",)}
    assert not compare(project, PROVEN, PROVEN[1:], fields=fields).findings("lost_claim")
