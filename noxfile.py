# /// script
# requires-python = ">=3.10"
# dependencies = [
#   "nox>=2025.5.1",
#   "opgate @ file:.",
#   "opgate-cuda @ file:plugins/opgate-cuda",
#   "opgate-dcu @ file:plugins/opgate-dcu",
#   "opgate-example @ file:plugins/opgate-example",
#   "opgate-onednn @ file:plugins/opgate-onednn",
#   "opgate-xpu @ file:plugins/opgate-xpu",
# ]
# ///
"""The pipeline's sessions, and the project's own checks."""

from pathlib import Path

import nox

import opgate.nox

opgate.nox.register("pipelines/default.yaml")

PLUGINS = sorted(Path("plugins").glob("opgate-*"))


def install(session: nox.Session) -> None:
    tools = nox.project.dependency_groups(nox.project.load_toml("pyproject.toml"), "dev")
    session.install(*(f"--editable={path}" for path in [".", *PLUGINS]), *tools)


@nox.session(default=False, reuse_venv=True)
def tests(session: nox.Session) -> None:
    """Run opgate's own tests."""
    install(session)
    session.run("pytest", "--numprocesses=auto", *session.posargs)


@nox.session(default=False, reuse_venv=True)
def lint(session: nox.Session) -> None:
    """Run ruff, mypy and the checks of the walls between packages."""
    install(session)
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy", "--strict", "src", *(str(plugin / "src") for plugin in PLUGINS))
    session.run("lint-imports")
    session.run("pytest", "--quiet", "tests/test_walls.py")
