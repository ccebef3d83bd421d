"""A build that is too old is refused, and a sample that came after a build is not held against it."""

import pytest

from opgate.model.release import is_before


@pytest.mark.parametrize("version", ["2.3.1", "2.3.0a0+git63d5e92", "2.1.0+das.opt1.dtk24043", "1.13.1+cu117"])
def test_an_old_version_is_known_by_its_numbers(version):
    assert is_before(version, "2.4")


@pytest.mark.parametrize("version", ["2.4.0a0+07cecf4", "2.4.1+das.opt2", "2.10.0", "3.0.0b1", "0.0.0", "unknown", ""])
def test_suffixes_and_develop_builds_are_not_old(version):
    assert not is_before(version, "2.4")
