"""Every name that the docs show is still there, and takes the arguments that it took."""

import json
import re
from pathlib import Path

import pytest
import yaml

from harness import ROOT
from opgate.plugin import DType
from release import compatibility

API = yaml.safe_load((Path(__file__).parent / "frozen/api.yaml").read_text())
FRAMEWORKS = {"opgate.worker.paddle": "paddle", "opgate.worker.torch": "torch"}


@pytest.mark.parametrize("module", [module for module in API if module not in FRAMEWORKS])
def test_a_public_module_keeps_its_names_and_parameters(module):
    compatibility.check(module, API[module])


@pytest.mark.parametrize("module", FRAMEWORKS)
def test_a_frameworks_runner_keeps_its_names_and_parameters(project, request, module):
    python = request.getfixturevalue(FRAMEWORKS[module])
    ran = project.run(python, compatibility.__file__, module, json.dumps(API[module]), PYTHONPATH=ROOT / "src")
    assert ran.code == 0, ran.out + ran.err


def test_the_reference_shows_each_pinned_name_and_parameter():
    code = re.findall(r"`.*?`", (ROOT / "docs/api.md").read_text())
    shown = set(re.findall(r"\w+", " ".join(code)))
    pinned = set()
    for entries in API.values():
        for name, signature in entries.items():
            pinned.update(re.findall(r"\w+", f"{name} {signature or ''}"))
    assert pinned - shown - {"self", *DType.__members__} == set()


@pytest.mark.parametrize(
    "changed",
    [lambda a: 0, lambda a, c=2, b=1: 0, lambda a, b: 0, lambda a, *, b=1: 0, lambda a, b=1, *, c: 0],
    ids=["lost", "moved", "required", "keyword only", "new and required"],
)
def test_a_breaking_signature_is_seen(changed):
    with pytest.raises((AssertionError, TypeError)):
        compatibility.check_call(changed, "(a, b=...)")
