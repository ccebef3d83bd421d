"""The pipeline's sessions, and the project's own checks."""

import importlib
import importlib.util
import os
import sys
from pathlib import Path

import nox

PLUGINS = sorted(Path("plugins").glob("opgate-*"))

if not all(importlib.util.find_spec(name) for name in ("opgate", *(each.name.replace("-", "_") for each in PLUGINS))):
    # This nox lacks opgate. The script installs it once, and quietly, and starts its own nox with the same arguments.
    os.environ.setdefault("PYTHON", sys.executable)
    os.execv("pipelines/ci.sh", ["ci.sh", "--noxfile", "noxfile.py", *sys.argv[1:]])

importlib.import_module("opgate.nox").register("pipelines/default.yaml")

UNIT_TESTS = [
    "tests/model",
    "tests/gate",
    "tests/pipeline",
    "tests/catalog/test_checks.py",
    "tests/run/test_leases.py",
]


def install(session: nox.Session) -> None:
    """Install opgate, its plugins and the development tools, unless the session's environment has them already."""
    projects = [Path(), *PLUGINS]
    wanted = str(Path.cwd()) + "".join((project / "pyproject.toml").read_text() for project in projects)
    stamp = Path(session.virtualenv.location, "installed")
    if stamp.exists() and stamp.read_text() == wanted:
        return
    tools = nox.project.dependency_groups(nox.project.load_toml("pyproject.toml"), "dev")
    session.install(*(f"--editable={project}" for project in projects), *tools)
    stamp.write_text(wanted)


@nox.session(default=False, reuse_venv=True)
def unit(session: nox.Session) -> None:
    """Run the quick tests, which need no framework."""
    install(session)
    session.run("pytest", "--quiet", "--numprocesses=auto", *UNIT_TESTS, *session.posargs)


@nox.session(default=False, reuse_venv=True)
def tests(session: nox.Session) -> None:
    """Run opgate's own tests."""
    install(session)
    # Each worker takes an unbroken stretch of the tests, so few files build their fixtures twice, and none idles.
    session.run("pytest", "--numprocesses=auto", "--dist=worksteal", "--durations=20", *session.posargs)


@nox.session(default=False, reuse_venv=True)
def lint(session: nox.Session) -> None:
    """Run ruff, mypy and the checks of the walls between packages."""
    install(session)
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy", "--strict", "src", *(str(plugin / "src") for plugin in PLUGINS))
    session.run("lint-imports")
    session.run("pytest", "--quiet", "tests/test_walls.py")
