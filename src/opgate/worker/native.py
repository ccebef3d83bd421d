"""Compiles C++ against the headers of the installed Paddle, without importing it."""

from __future__ import annotations

import fcntl
import hashlib
import importlib.util
import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from opgate.worker.runner import NoWitnessError

COMPILERS = ("c++", "g++", "clang++")
LIBRARIES = ("libphi_core.so", "libphi.so", "libcommon.so")


def compile_for_paddle(source: Path, cache: Path, flags: Sequence[str] = ()) -> Path:
    """Give a shared library, alone in its folder. It is compiled once for each build, however many runs race."""
    spec = importlib.util.find_spec("paddle")
    paddle = Path(spec.origin if spec and spec.origin else "").parent
    include, libraries = paddle / "include", paddle / "libs"
    links = [libraries / name for name in LIBRARIES if (libraries / name).exists()]
    version = paddle / "version" / "__init__.py"
    build = [version.read_bytes() if version.exists() else b"", *(each.stat().st_size for each in links)]
    texts = [each.read_bytes() for each in (source, *sorted(source.parent.glob("*.h")))]
    key = hashlib.sha256(repr((texts, list(flags), build)).encode()).hexdigest()[:16]
    target = cache / f"{source.stem}-{key}" / f"lib{source.stem}.so"
    if target.exists():
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.parent.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if target.exists():
            return target
        draft = target.parent.with_suffix(".tmp")
        command = [*_compiler(), "-std=c++17", "-shared", "-fPIC", "-w", *flags, str(source), "-o", str(draft)]
        command += [f"-I{include}", f"-I{include / 'third_party'}", f"-L{libraries}", *(f"-l:{n.name}" for n in links)]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if done.returncode:
            cause = next((line for line in done.stderr.splitlines() if "error" in line), done.stderr[-200:])
            raise NoWitnessError(f"{source.name} does not compile ({cause.strip()}); set CXX to a C++17 compiler")
        draft.replace(target)
    return target


def _compiler() -> list[str]:
    chosen = shlex.split(os.environ.get("CXX", ""))
    for command in [chosen] if chosen else [[name] for name in COMPILERS]:
        if shutil.which(command[0]):
            return command
    raise NoWitnessError(
        f"no C++ compiler was found (looked for {chosen[0] if chosen else ', '.join(COMPILERS)}); "
        "install one, with `apt-get install g++` or `dnf install gcc-c++`, or set CXX"
    )
