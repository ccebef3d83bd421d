import re
import runpy
import shutil
import sys

import pytest
import yaml

from harness import ROOT
from opgate.cli.export import workflow_text
from opgate.pipeline.load import load_pipeline


def check_schema(project, *arguments):
    return project.run(sys.executable, "-m", "check_jsonschema", *arguments)


def test_the_generated_files_have_not_drifted():
    for name, text in runpy.run_path(str(ROOT / "docs/generate.py"))["files"]().items():
        assert (ROOT / name).read_text() == text, "run docs/generate.py"


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on PATH")
def test_the_workflow_passes_actionlint(project):
    labels = project.write("actionlint.yaml", {"self-hosted-runner": {"labels": ["kl3", "dcu", "gpu"]}})
    ran = project.run("actionlint", "-config-file", labels, ROOT / "pipelines/github.yml")
    assert ran.code == 0, ran.out


@pytest.mark.parametrize(("schema", "file"), [("github-workflows", "github.yml"), ("gitlab-ci", "gitlab.yml")])
def test_the_examples_pass_their_published_schemas(project, schema, file):
    ran = check_schema(project, "--builtin-schema", f"vendor.{schema}", ROOT / "pipelines" / file)
    assert ran.code == 0, ran.out


def test_the_pipelines_schema_takes_the_shipped_files_and_refuses_a_misspelt_key(project):
    schema = ("--schemafile", ROOT / "pipelines/pipeline.schema.json")
    shipped = [path for path in ROOT.glob("pipelines/*.yaml") if "\nframework:" in path.read_text()]
    assert len(shipped) == 9
    assert check_schema(project, *schema, *shipped).code == 0
    assert check_schema(project, *schema, project.pipeline({"cpu": {"dtypes": ["fp32"], "opps": []}})).code == 1


@pytest.mark.parametrize(("retries", "status"), [(100, 0), (101, 1)])
def test_the_pipelines_schema_has_the_readers_upper_bounds(project, retries, status):
    file = project.pipeline({"cpu": {"dtypes": ["fp32"]}}, suites={"all": {"kind": "catalog", "retries": retries}})
    assert check_schema(project, "--schemafile", ROOT / "pipelines/pipeline.schema.json", file).code == status


def test_a_timeout_reaches_the_jobs_and_leaves_the_digest_alone(project):
    before = load_pipeline(project.pipeline({"cpu": {"dtypes": ["fp32"]}})).digest
    pipeline = load_pipeline(project.pipeline({"cpu": {"dtypes": ["fp32"], "ci": {"timeout": 90}}}, ci={"timeout": 5}))
    assert pipeline.digest == before
    github = yaml.safe_load(workflow_text("github", pipeline))["jobs"]
    assert [job["timeout-minutes"] for job in github.values()] == [5, 90, 5]
    assert yaml.safe_load(workflow_text("gitlab", pipeline))["run-cpu"]["timeout"] == "90 minutes"


def test_a_wheel_that_was_just_built_takes_the_place_of_the_pipelines(project, tmp_path):
    project.write("wheel/pyproject.toml", '[project]\nname = "paddlepaddle"\nversion = "9"\n')
    project.write("wheel/paddle.py", "raise ImportError('the new wheel')")
    assert project.run(sys.executable, "-m", "build", "--wheel", "wheel").code == 0
    project.pipeline({"cpu": {"dtypes": ["fp32"], "install": ["paddlepaddle==3.3.1"]}})
    ran = project.opgate("run", "cpu", OPGATE_INSTALL="wheel/dist/*.whl", OPGATE_HOME=tmp_path / "home")
    assert "cannot import paddle (the new wheel)" in ran.err


def test_jobs_that_install_nothing_come_with_a_note(small):
    assert "expect opgate on PATH" in small().opgate("export", "github").err
    assert small(ci={"setup": ["pip install ."]}).opgate("export", "github").err == ""


@pytest.mark.parametrize("backend", ["xpu", "dcu", "cuda"])
def test_the_examples_containers_share_their_leases(backend):
    mount = "-v /tmp/opgate-leases:/tmp/opgate-leases"
    github = yaml.safe_load((ROOT / "pipelines/github.yml").read_text())
    gitlab = (ROOT / "pipelines/gitlab.yml").read_text()
    assert mount in github["jobs"][f"run-{backend}"]["container"]["options"]
    assert re.search(f"^# The runner of run-{backend} .*{mount}", gitlab, re.MULTILINE)


@pytest.mark.parametrize(
    ("mount", "noted"),
    [("", True), ("-v /tmp/opgate-leases:/tmp/opgate-leases", False), ("-v /l:/l -e OPGATE_LEASES=/l", False)],
)
def test_a_container_with_cards_and_no_lease_folder_comes_with_a_note(project, mount, noted):
    project.pipeline({"cuda": {"dtypes": ["fp32"], "ci": {"image": "own", "options": f"--gpus all {mount}"}}})
    assert ("must share leases" in project.opgate("export", "github").err) is noted
