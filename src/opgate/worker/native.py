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
    """Compile `source`, and return the path of the shared library, which is alone in its folder.

    The library is compiled once for each build of Paddle, however many runs race.
    """
    paddle = _paddle_folder()
    key = _cache_key(source, flags, paddle)
    target = cache / f"{source.stem}-{key}" / f"lib{source.stem}.so"
    if target.exists():
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.parent.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if target.exists():
            return target
        draft = target.parent.with_suffix(".tmp")
        _compile(source, draft, flags, paddle)
        draft.replace(target)
    return target


def _paddle_folder() -> Path:
    spec = importlib.util.find_spec("paddle")
    if spec and spec.origin:
        return Path(spec.origin).parent
    return Path()


def _paddle_libraries(paddle: Path) -> list[Path]:
    candidates = [paddle / "libs" / name for name in LIBRARIES]
    return [library for library in candidates if library.exists()]


def _cache_key(source: Path, flags: Sequence[str], paddle: Path) -> str:
    """Return a hash of the source, the headers beside it, the flags and the build of Paddle."""
    version_file = paddle / "version" / "__init__.py"
    version = version_file.read_bytes() if version_file.exists() else b""
    library_sizes = [library.stat().st_size for library in _paddle_libraries(paddle)]
    headers = sorted(source.parent.glob("*.h"))
    texts = [path.read_bytes() for path in (source, *headers)]
    described = repr((texts, list(flags), [version, *library_sizes]))
    return hashlib.sha256(described.encode()).hexdigest()[:16]


def _compile(source: Path, output: Path, flags: Sequence[str], paddle: Path) -> None:
    include = paddle / "include"
    command = [*_compiler(), "-std=c++17", "-shared", "-fPIC", "-w", *flags, str(source), "-o", str(output)]
    command += [f"-I{include}", f"-I{include / 'third_party'}", f"-L{paddle / 'libs'}"]
    command += [f"-l:{library.name}" for library in _paddle_libraries(paddle)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        cause = _first_error(done.stderr)
        raise NoWitnessError(f"{source.name} does not compile ({cause}); set CXX to a C++17 compiler")


def _first_error(stderr: str) -> str:
    for line in stderr.splitlines():
        if "error" in line:
            return line.strip()
    return stderr[-200:].strip()


def _compiler() -> list[str]:
    from_environment = shlex.split(os.environ.get("CXX", ""))
    candidates = [[name] for name in COMPILERS]
    if from_environment:
        candidates = [from_environment]
    for command in candidates:
        if shutil.which(command[0]):
            return command
    looked_for = ", ".join(command[0] for command in candidates)
    raise NoWitnessError(
        f"no C++ compiler was found (looked for {looked_for}); "
        "install one, with `apt-get install g++` or `dnf install gcc-c++`, or set CXX"
    )
