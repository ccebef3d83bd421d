"""The exported workflows, run step by step."""

import sys
from copy import deepcopy

import pytest

from bare import TORCH
from ci_services import GitHub, GitLab

DEFAULT_BRANCH = "line/$(exit)"
OPS = """
import runpy
from pathlib import Path

from opgate.catalog import Op, sample, tensor

def kernel(name):
    return runpy.run_path(str(Path(__file__).parents[1] / "kernels" / f"{name}.py"))["kernel"]

OPS = [
    Op("twice", lambda x: 2 * x, [sample("row", tensor(8))], function=kernel("twice")),
    Op("thrice", lambda x: 3 * x, [sample("row", tensor(8))], function=kernel("thrice")),
]
"""
COMMAND = """
import sys
from pathlib import Path

environment = Path({workspace!r}, ".opgate/envs/one")
environment.mkdir(parents=True, exist_ok=True)
(environment / "installed.py").touch()
Path(sys.argv[1]).write_text("<testsuite><testcase name='one'/></testsuite>")
"""

services = pytest.mark.parametrize("kind", [GitHub, GitLab])


def start_repository(project):
    project.write(".gitignore", "__pycache__\n")
    project.git("init", "--quiet", "--initial-branch", DEFAULT_BRANCH)
    project.commit()


def branch_with(project, name, file, text, start=DEFAULT_BRANCH):
    project.git("checkout", "--quiet", "-b", name, start)
    project.write(file, text)
    project.commit()
    project.git("checkout", "--quiet", DEFAULT_BRANCH)
    return name


def stored(service, ending):
    return {name for cache in service.shared_caches.values() for name in cache if name.endswith(ending)}


def quick_project(project, **ci):
    """Write a project whose one test is a command on a scripted framework, which leaves an environment behind."""
    script = COMMAND.format(workspace=str(project.path.with_name("workspace")))
    suite = {"kind": "command", "run": [sys.executable, "-c", script, "{junit}"]}
    project.write("scripted/torch/__init__.py", TORCH)
    backend = {"dtypes": ["fp32"], "python": sys.executable, "env": {"PYTHONPATH": project.path / "scripted"}, "ci": ci}
    keys = {"suites": {"one": suite}, "gate": {"evidence": "none"}, "history": "history.db"}
    project.pipeline({"cpu": backend}, framework="torch", **keys)
    project.env["OPGATE_HOME"] = ""
    start_repository(project)


@services
def test_a_pull_request_that_breaks_a_kernel_fails_names_it_and_runs_less(project, paddle, kind):
    project.write("pipelines/ops.py", OPS)
    project.write("kernels/twice.py", "def kernel(x): return x * 2\n")
    project.write("kernels/thrice.py", "def kernel(x): return x * 3\n")
    project.pipeline(
        {"cpu": {"dtypes": ["fp32"], "ops": ["twice", "thrice"], "python": paddle, "ci": {"shards": 2}}},
        suites={"catalog": {"kind": "catalog", "samples": "ordinary", "modules": ["ops.py"]}},
        changes=[{"paths": ["kernels/twice.py"], "ops": ["twice"]}],
        history="history.db",
    )
    start_repository(project)
    service = kind(project)

    main = service.push()
    assert set(main.jobs.values()) == {"success"}, main.log
    assert main.gate["scope"] == "full"
    assert {cell["op"]: cell["state"] for cell in main.gate["cells"]} == {"twice": "proven", "thrice": "proven"}
    assert stored(service, "history.db")
    kept = deepcopy(service.shared_caches)

    request = service.pull_request(branch_with(project, "break", "kernels/twice.py", "def kernel(x): return x * 2.5\n"))
    assert request.jobs["gate"] == "failure", request.log
    assert request.gate["changed_since"] == main.gate["origin"]["commit"]
    assert 0 < request.gate["totals"]["tests"] < main.gate["totals"]["tests"]
    assert {finding["cell"] for finding in request.gate["findings"] if finding["blocking"]} == {"cpu/twice/fp32"}
    assert "New failures" in request.summary
    assert "cpu/twice/fp32" in request.summary
    assert service.shared_caches == kept


@services
def test_a_pull_request_runs_everything_until_there_is_a_baseline_and_keeps_the_one_it_began_with(project, kind):
    quick_project(project)
    service = kind(project)
    service.is_child = True
    docs = branch_with(project, "docs", "README.md", "Words.\n")

    first = service.pull_request(docs)
    assert set(first.jobs.values()) == {"success"}, first.log
    assert first.gate["scope"] == "full"
    assert "there is no baseline, so everything ran" in first.summary
    assert service.shared_caches == {}

    service.push()
    assert stored(service, "installed.py")
    service.is_maintainer = kind is GitHub
    # The stored baselines expire once the plan has chosen one. The restored environment must not count as a change.
    service.after_plan = lambda: [service.caches.pop(key) for key in list(service.caches) if "baselines" in key[1]]
    second = service.pull_request(docs)
    assert set(second.jobs.values()) == {"success"}, second.log
    assert second.gate["baseline"]
    assert second.gate["totals"]["tests"] == 0
    assert "Nothing affected" in second.summary


@services
def test_a_run_job_that_fails_before_its_tests_fails_the_gate_and_stores_no_baseline(project, kind):
    quick_project(project, setup=["false"])
    service = kind(project)
    run = service.push()
    assert list(run.jobs.values()) == ["success", "failure", "failure"]
    assert run.gate["verdict"] == "incomplete"
    assert not stored(service, ".json")


def test_a_failed_job_fails_the_required_check_even_if_the_change_needs_none_of_its_results(project):
    quick_project(project)
    service = GitHub(project)
    for job in service.workflow["jobs"].values():
        job["steps"] = [step for step in job["steps"] if "run" in step or "checkout" in step["uses"]]
        [own] = [step for step in job["steps"] if step.get("id") == "opgate"]
        own["run"] = 'test -z "$SHARD"'
    run = service.pull_request(branch_with(project, "docs", "README.md", "Words.\n"))
    assert run.jobs == {"plan": "success", "run-cpu": "failure", "gate": "failure"}


@services
def test_a_failed_plan_fails_the_gate(project, kind):
    quick_project(project)
    service = kind(project)
    run = service.pull_request(branch_with(project, "typo", "pipelines/default.yaml", "version: one\n"))
    assert run.jobs == {"plan": "failure", "run-cpu": "skipped", "gate": "failure"}


@services
def test_a_push_to_another_branch_runs_nothing_and_leaves_no_check_named_gate(project, kind):
    quick_project(project)
    run = kind(project).push(branch_with(project, "docs", "README.md", "Words.\n"))
    assert set(run.jobs.values()) <= {"skipped"}
    assert "gate" not in run.jobs


@services
def test_a_night_keeps_the_history_and_no_pull_request_starts_one(project, kind):
    quick_project(project)
    service = kind(project, "--nightly")
    assert not service.pull_request(branch_with(project, "docs", "README.md", "Words.\n")).jobs
    assert set(service.start("schedule", DEFAULT_BRANCH).jobs.values()) == {"success"}
    assert stored(service, "") == {"pipelines/history.db"}
