"""A build that is too old is refused, and a sample that came after a build is not held against it."""

import sys

import pytest

from opgate.catalog.releases import SINCE
from opgate.engine.mode import Mode
from opgate.engine.run import Bench, run_case
from opgate.model import Build, DType, Outcome
from opgate.model.protocol import CatalogCases
from opgate.model.release import is_before
from opgate.worker import Runner
from opgate.worker.cases.catalog import CatalogSource


@pytest.mark.parametrize("version", ["2.3.1", "2.3.0a0+git63d5e92", "2.1.0+das.opt1.dtk24043", "1.13.1+cu117"])
def test_an_old_version_is_known_by_its_numbers(version):
    assert is_before(version, "2.4")


@pytest.mark.parametrize("version", ["2.4.0a0+07cecf4", "2.4.1+das.opt2", "2.10.0", "3.0.0b1", "0.0.0", "unknown", ""])
def test_suffixes_and_develop_builds_are_not_old(version):
    assert not is_before(version, "2.4")


def test_a_prerelease_is_before_its_release_and_a_vendors_build_is_not():
    assert is_before("2.8.0a0+5228986", "2.8.0")
    assert not is_before("2.8.0+das.opt1", "2.8.0")
    assert is_before("3.1.0", "3.1.1")


@pytest.mark.parametrize(
    ("framework", "file", "text", "named"),
    [
        ("torch", "version.py", "__version__ = '2.3.1+cpu'", "has torch 2.3.1+cpu, and opgate needs torch 2.4"),
        ("paddle", "version/__init__.py", "full_version   = '2.6.2'", "has paddle 2.6.2, and opgate needs paddle 3.0"),
    ],
)
def test_an_old_build_is_refused_before_it_is_imported(project, framework, file, text, named):
    project.write(f"old/{framework}/__init__.py", "raise RuntimeError('built for another NumPy')")
    project.write(f"old/{framework}/{file}", text)
    backend = {"dtypes": ["fp32"], "python": sys.executable, "env": {"PYTHONPATH": project.path / "old"}}
    project.pipeline({"cpu": backend}, framework=framework)
    assert named in project.opgate("ci").error


def test_an_old_build_is_not_recorded(project):
    project.write("torch/__init__.py", "__version__ = '2.3.1'")
    ran = project.opgate("record", "-o", "a.trace", "--", project.write("step.py", "import torch"))
    assert "has torch 2.3.1, and opgate needs torch 2.4" in ran.error


class Refusing(Runner):
    """A device on which every call raises."""

    def build(self):
        return self.options["build"]

    def kernel(self, op, gradient):
        return op.name if getattr(op, self.build().framework) or op.old_ir else None

    def modes(self, call, every):
        return ["eager"]

    def mode(self, name, passes=()):
        return Mode(name, self.refuse)

    def refuse(self, *_):
        raise RuntimeError("gather(): Expected dtype int64 for index")

    claims = witness = refuse


def cases(framework, version, entry, dtype=DType.FP32, fuzz=0):
    runner = Refusing("card", {"build": Build(framework, version, "")})
    keys = {"modules": (), "samples": "all", "fuzz": fuzz, "seed": 1, "rehearse": False}
    suite = CatalogCases(suite="catalog", framework=framework, dtype=dtype, **keys)
    return list(CatalogSource(runner, suite, {}).cases(entry))


def outcomes(version):
    ran = cases("torch", version, "take_along_axis", fuzz=2)
    return {(case.evidence.sample, run_case(case, Bench()).outcome) for case in ran if not case.follows}


def test_only_the_samples_that_came_later_are_skipped_and_none_passes():
    found = outcomes("2.7.1+vendor")
    not_errors = {(sample, outcome) for sample, outcome in found if outcome is not Outcome.ERROR}
    later = ("first_axis", "first_axis+fuzz1", "first_axis+repeated_indices")
    assert not_errors == {(sample, Outcome.SKIPPED) for sample in later}
    assert ("columns", Outcome.ERROR) in found


@pytest.mark.parametrize("version", ["2.8.0", "2.13.0+cpu", "0.0.0"])
def test_the_same_refusal_is_an_error_on_a_build_that_takes_the_sample(version):
    assert {outcome for _, outcome in outcomes(version)} == {Outcome.ERROR}


@pytest.mark.parametrize("framework", SINCE)
def test_each_entry_in_the_table_of_releases_has_such_a_case(framework):
    for since in SINCE[framework]:
        for entry in since.entries.split():
            dtypes = [dtype for dtype in (DType.FP32, DType.FP16, DType.INT64) if dtype in since.dtypes]
            listed = (case for dtype in dtypes for case in cases(framework, "1.0", entry, dtype))
            assert any(since.is_needed_by(case) for case in listed), (entry, since)
