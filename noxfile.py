"""The pipeline's sessions, and the project's own checks."""

import importlib
import importlib.util
import os
import shutil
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
LAVAPIPE_PACKAGES = ["mesa-lavapipe=26.2", "libvulkan-loader"]
LAVAPIPE_MANIFEST = "share/vulkan/icd.d/lvp_icd*.json"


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
    # There is one worker more than there are cores, because many tests wait for a timeout, a lock or a download.
    workers = len(os.sched_getaffinity(0)) + 1
    session.run("pytest", f"--numprocesses={workers}", "--dist=worksteal", "--durations=20", *session.posargs)


@nox.session(default=False, reuse_venv=True)
def lint(session: nox.Session) -> None:
    """Run ruff, mypy and the checks of the walls between packages."""
    install(session)
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy", "--strict", "src", *(str(plugin / "src") for plugin in PLUGINS))
    session.run("lint-imports")
    session.run("pytest", "--quiet", "tests/test_walls.py")


def lavapipe(session: nox.Session) -> dict[str, str]:
    """Return the variables that choose lavapipe as the Vulkan driver: the system's, or else conda-forge's."""
    system_driver = next(Path("/usr").glob(LAVAPIPE_MANIFEST), None)
    if system_driver:
        return {"VK_DRIVER_FILES": str(system_driver)}
    prefix = Path(".opgate/lavapipe").absolute()
    loader = prefix / "loader/libvulkan.so.1"  # alone in a folder, so that no other library replaces the system's
    if not loader.exists():
        if not shutil.which("micromamba"):
            session.error("there is no lavapipe; install Debian's mesa-vulkan-drivers, or micromamba")
        shutil.rmtree(prefix, ignore_errors=True)
        create = ["micromamba", "create", "--quiet", "--yes", "--prefix", str(prefix), "--channel", "conda-forge"]
        session.run(*create, *LAVAPIPE_PACKAGES)
        loader.parent.mkdir()
        loader.symlink_to(f"../lib/{loader.name}")
    library_path = os.pathsep.join(filter(None, [str(loader.parent), os.environ.get("LD_LIBRARY_PATH")]))
    return {"VK_DRIVER_FILES": str(next(prefix.glob(LAVAPIPE_MANIFEST))), "LD_LIBRARY_PATH": library_path}


@nox.session(default=False, venv_backend="none")
def vulkan(session: nox.Session) -> None:
    """Install torchvulkan, and gate it on lavapipe or on the driver that VK_DRIVER_FILES names."""
    driver = {} if os.environ.get("VK_DRIVER_FILES") else lavapipe(session)
    command = ["run", "vulkan"] if session.posargs else ["ci"]
    files = ["--pipeline", "pipelines/vulkan.yaml", "--out", ".opgate/vulkan-results"]
    session.run(sys.executable, "-m", "opgate", *command, *files, *session.posargs, env=driver)
