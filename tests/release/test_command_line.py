"""Every command and flag of the release is still accepted."""

import re
from pathlib import Path

import pytest
import yaml

HERE = Path(__file__).parent
COMMANDS = yaml.safe_load((HERE / "frozen/commands.yaml").read_text())


def flags_in(text):
    """Return the flags that a help text defines, and not those that its descriptions mention."""
    definitions = re.findall(r"^ {2}(-\S.*?)(?: {2}|$)", text, re.MULTILINE)
    return set(re.findall(r"(?:^|, )(-[\w-]+)", ", ".join(definitions)))


@pytest.mark.parametrize("command", COMMANDS)
def test_an_old_command_has_all_of_its_flags(project, command):
    ran = project.opgate(command, "--help", NO_COLOR=1)
    assert ran.code == 0, ran.err
    assert flags_in(ran.out) >= set(COMMANDS[command])


def test_version_names_the_program(project):
    assert project.opgate("--version").out.startswith("opgate ")


@pytest.mark.parametrize("what", ["github", "gitlab", "schema"])
def test_an_old_export_is_still_offered(project, what):
    ran = project.opgate("export", what, "--pipeline", HERE / "frozen/pipelines/fleet.yaml")
    assert ran.code == 0, ran.err
    assert yaml.safe_load(ran.out)
