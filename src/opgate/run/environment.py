"""The interpreters that hold a framework: one for each list of packages, shared by all sessions."""

import hashlib
import logging
import re
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

from opgate.model import UsageError
from opgate.model.secrets import redact
from opgate.plugin import Install
from opgate.results.files import home

# What each framework imports without declaring it.
COMPANIONS = {"paddle": ("setuptools",), "torch": ("numpy",)}

log = logging.getLogger(__name__)


def is_framework(requirement: str) -> bool:
    """Return whether a requirement or a wheel's path names Paddle or PyTorch itself."""
    return re.match(r"paddlepaddle|torch(?![a-z])", Path(requirement).name, re.IGNORECASE) is not None


def provision(install: Install, framework: str, folder: Path, base: Path | None = None) -> Path:
    """Return the interpreter of an environment that holds `install`, and create the environment if need be.

    Wheel paths are relative to `folder`. The environment has the controller's version of Python. If `base` is given,
    the environment is made from that interpreter instead, and sees that interpreter's system packages.
    """
    packages = [_resolve_wheel(package, folder) for package in install.packages]
    packages.extend(COMPANIONS[framework])
    pip_arguments = list(packages)
    if install.index:
        pip_arguments += ["--extra-index-url", install.index]
    virtualenv_arguments = []
    if base:
        virtualenv_arguments = ["--python", str(base), "--system-site-packages"]

    environment = home() / "envs" / f"{framework}-{_cache_key(virtualenv_arguments, pip_arguments)}"
    python = environment / "bin" / "python"
    stamp_file = environment / "opgate-stamp"
    stamp = _wheel_stamp(packages)
    with FileLock(f"{environment}.lock"):
        if python.exists() and stamp_file.exists() and stamp_file.read_text() == stamp:
            return python
        log.info("installing %s into %s", " ".join(install.packages), environment)
        shutil.rmtree(environment, ignore_errors=True)
        virtualenv = [sys.executable, "-m", "virtualenv", "--no-periodic-update"]
        _run_installer([*virtualenv, *virtualenv_arguments, str(environment)], install)
        # pip and not uv, because pip reads the mirrors and wheel folders that a site has configured.
        pip_install = [str(python), "-m", "pip", "install", "--disable-pip-version-check"]
        _run_installer([*pip_install, *pip_arguments], install)
        stamp_file.write_text(stamp)
    return python


def _cache_key(virtualenv_arguments: list[str], pip_arguments: list[str]) -> str:
    interpreter = virtualenv_arguments or sys.version_info[:2]
    return hashlib.sha256(repr((interpreter, pip_arguments)).encode()).hexdigest()[:12]


def _wheel_stamp(packages: list[str]) -> str:
    """Return the sizes and times of the local wheels, because a wheel that was built again keeps its name."""
    stamps = []
    for package in packages:
        if package.startswith("/"):
            stat = Path(package).stat()
            stamps.append((stat.st_size, stat.st_mtime_ns))
    return repr(stamps)


def _resolve_wheel(package: str, folder: Path) -> str:
    """Return the path of the wheel that a local path or glob names. Any other requirement is returned unchanged."""
    if not package.endswith(".whl") or "://" in package:
        return package
    pattern = folder / package
    wheels = sorted(pattern.parent.glob(pattern.name))
    if len(wheels) != 1:
        raise UsageError(f"`install` needs exactly one wheel at {pattern}, and there are {len(wheels)}")
    return str(wheels[0])


def _run_installer(command: list[str], install: Install) -> None:
    process = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if process.returncode:
        errors = process.stderr.strip().splitlines()
        cause = errors[-1] if errors else "no message"
        fix = "correct the backend's `install`, or name an interpreter with `python`"
        raise UsageError(redact(f"cannot install {' '.join(install.packages)} ({cause}); {fix}"))
