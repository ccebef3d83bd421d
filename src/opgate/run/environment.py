"""The interpreters that hold a framework: one for each list of packages, shared by all sessions."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from opgate.model import UsageError
from opgate.plugin import Install
from opgate.results.files import home
from opgate.run.secrets import redact

# What each framework imports without declaring it.
COMPANIONS = {"paddle": ("setuptools",), "torch": ("numpy",)}


def is_framework(requirement: str) -> bool:
    return re.match(r"paddlepaddle|torch(?![a-z])", Path(requirement).name, re.IGNORECASE) is not None


def provision(
    install: Install, framework: str, folder: Path, say: Callable[[str], None], base: Path | None = None
) -> Path:
    """Give the interpreter that holds `install`, making it if need be. Wheel paths are relative to `folder`.

    It is the controller's version of Python, or else `base`, whose system packages it then sees.
    """
    over = ["--python", str(base), "--system-site-packages"] if base else []
    packages = [*(_locate(each, folder) for each in install.packages), *COMPANIONS[framework]]
    arguments = [*packages, *(["--extra-index-url", install.index] if install.index else [])]
    key = hashlib.sha256(repr((over or sys.version_info[:2], arguments)).encode()).hexdigest()[:12]
    environment = home() / "envs" / f"{framework}-{key}"
    python, stamp = environment / "bin" / "python", environment / "opgate-stamp"
    # A wheel that was built again keeps its name.
    state = repr([(stat.st_size, stat.st_mtime_ns) for each in packages if (stat := _stat(each))])
    with FileLock(f"{environment}.lock"):
        if not (python.exists() and stamp.exists() and stamp.read_text() == state):
            say(redact(f"installing {' '.join(install.packages)} into {environment}"))
            shutil.rmtree(environment, ignore_errors=True)
            _call([sys.executable, "-m", "virtualenv", "--no-periodic-update", *over, str(environment)], install)
            # pip and not uv, because pip reads the mirrors and wheel folders that a site has configured.
            _call([str(python), "-m", "pip", "install", "--disable-pip-version-check", *arguments], install)
            stamp.write_text(state)
    return python


def _stat(package: str) -> os.stat_result | None:
    return Path(package).stat() if package.startswith("/") else None


def _locate(package: str, folder: Path) -> str:
    if not package.endswith(".whl") or "://" in package:
        return package
    pattern = folder / package
    wheels = sorted(pattern.parent.glob(pattern.name))
    if len(wheels) != 1:
        raise UsageError(f"`install` needs exactly one wheel at {pattern}, and there are {len(wheels)}")
    return str(wheels[0])


def _call(command: list[str], install: Install) -> None:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        cause = (done.stderr.strip().splitlines() or ["no message"])[-1]
        fix = "correct the backend's `install`, or name an interpreter with `python`"
        raise UsageError(redact(f"cannot install {' '.join(install.packages)} ({cause}); {fix}"))
