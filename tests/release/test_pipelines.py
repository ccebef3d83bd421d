"""The release's pipeline files still load, and still mean the same."""

import json
from pathlib import Path

import pytest
import yaml

FROZEN = Path(__file__).with_name("frozen")
PLANS = yaml.safe_load((FROZEN / "plans.yaml").read_text())
KEYS = ("name", "backend", "dtype", "suites")


@pytest.mark.parametrize("name", PLANS)
def test_an_old_pipeline_has_the_same_sessions_and_digest(project, name):
    ran = project.opgate("plan", "--pipeline", FROZEN / "pipelines" / name, "--json")
    assert ran.code == 0, ran.err
    assert [{key: session[key] for key in KEYS} for session in ran.json["sessions"]] == PLANS[name]["sessions"]
    plan = json.loads((project.out / "plan.json").read_text())
    assert plan["origin"]["pipeline"] == PLANS[name]["digest"]
