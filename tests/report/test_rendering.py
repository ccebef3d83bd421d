import pytest

from opgate.model import Failure, FailureKind
from synthetic import Results, result

NASTY = "</script><img src=x onerror=document.title='owned'> **bold** `tick` [a](b)\n::error::owned \x1b[31m"


@pytest.fixture
def hostile(project):
    claims = {f"op{n}": ("fp32", "bf16") for n in (7, 9999)}
    results = Results(project, {"cpu": {"dtypes": ["fp32", "bf16"]}})
    failure = result("failed", "cpu/op9999/fp32", f"suite::{NASTY}", message=NASTY, detail=NASTY)
    results.session("cpu_fp32", failure, result("proven", "cpu/op7/fp32"), claims=claims)
    results.session("cpu_bf16", result("proven", "cpu/op7/bf16"), claims=claims)
    return project.opgate("gate", GITHUB_STEP_SUMMARY=project.path / "step.md")


def test_the_terminal_and_the_summary_keep_text_as_text(project, hostile):
    summary = (project.out / "summary.md").read_text()
    assert (project.path / "step.md").read_text().strip() == summary.strip()
    for text in (hostile.out, summary):
        assert "owned" in text
        assert not [line for line in text.splitlines() if line.lstrip().startswith("::")]
        assert "\x1b" not in text
    assert "<img" not in "".join(summary.split("``")[::2])


def test_a_passing_run_is_short_however_much_is_waived_and_v_lists_all(project):
    ops = [f"op{n}" for n in range(300)]
    waivers = [{"op": op, "fails": "mismatch", "reason": f"{op} is wrong", "build": "3.3.1"} for op in ops[:100]]
    results = Results(project, {"cpu": {"dtypes": ["fp32"]}, "card": {"dtypes": ["fp32"]}}, waivers=waivers)
    failed = [result("failed", f"cpu/{op}/fp32") for op in ops[:100]]
    weak = [result("reached", f"cpu/{op}/fp32", weak="zeros would pass") for op in ops[100:]]
    results.session("cpu_fp32", *failed, *weak, claims=dict.fromkeys(ops, ("fp32",)))
    ran = project.opgate("gate")
    assert ran.code == 0
    assert len(ran.out.splitlines()) < 15
    assert "and 95 more known faults" in ran.out
    assert "card: absent" in ran.out
    verbose = project.opgate("gate", "-v").out
    assert "op99 is wrong" in verbose
    assert "~ reached" in verbose


def test_a_failing_run_leads_with_its_worst_fault_and_groups_the_dtypes(project):
    crash = Failure(FailureKind.CRASH, "killed by SIGSEGV")
    results = Results(project, {"cpu": {"dtypes": ["fp32", "bf16"]}})
    results.session("cpu_fp32", result("failed", "cpu/relu/fp32", edge=True, failure=crash), result("failed"))
    results.session("cpu_bf16", result("failed", "cpu/add/bf16"))
    out = project.opgate("gate").out
    assert out.strip().startswith("FAILURE cpu/add/")
    assert [line.split()[1].split("/")[1] for line in out.splitlines() if line.startswith("FAILURE")] == ["add", "relu"]
    assert "1 more like it, in bf16, fp32" in out
