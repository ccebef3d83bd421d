"""Every public name of the release is still there, and takes the arguments that it took."""

import importlib
import json
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from harness import ROOT
from release import compatibility

API = yaml.safe_load((Path(__file__).parent / "frozen/api.yaml").read_text())
FRAMEWORKS = {"opgate.worker.paddle": "paddle", "opgate.worker.torch": "torch"}


@pytest.mark.parametrize("module", [module for module in API if module not in FRAMEWORKS])
def test_a_public_module_keeps_its_names_and_parameters(module):
    assert list(compatibility.breaks(importlib.import_module(module), API[module])) == []


@pytest.mark.parametrize("module", FRAMEWORKS)
def test_a_frameworks_runner_keeps_its_names_and_parameters(project, request, module):
    python = request.getfixturevalue(FRAMEWORKS[module])
    ran = project.run(python, compatibility.__file__, module, json.dumps(API[module]), PYTHONPATH=ROOT / "src")
    assert ran.json == []


def test_the_check_sees_a_lost_name():
    module = SimpleNamespace(Kept=object)
    entries = {"Lost": None, "Kept": None, "Kept.method": "(self)"}
    assert list(compatibility.breaks(module, entries)) == ["Lost is gone", "Kept.method is gone"]


@pytest.mark.parametrize(
    ("old", "new", "complaints"),
    [
        ("(a, b=...)", lambda a, b=1, c=2, *, d=3: None, []),
        ("(a, *, b=...)", lambda a, b=1: None, []),
        ("(a, b=...)", lambda a: None, ["f: b is gone"]),
        ("(a, b=...)", lambda a, c=2, b=1: None, ["f: b has moved"]),
        ("(a, b=...)", lambda a, b: None, ["f: b has lost its default"]),
        ("(a, b=...)", lambda a, *, b=1: None, ["f: b is now keyword-only"]),
        ("(a)", lambda a, b: None, ["f: b is new and has no default"]),
        ("(*a)", lambda b=1, *a: None, ["f: b is new and takes another's argument"]),
        ("(a, **b)", lambda a: None, ["f: **b is gone"]),
    ],
    ids=["extended", "widened", "lost", "moved", "required", "narrowed", "new", "before varargs", "lost varargs"],
)
def test_the_check_tells_a_breaking_signature_from_a_compatible_one(old, new, complaints):
    assert list(compatibility.breaks(SimpleNamespace(f=new), {"f": old})) == complaints
