"""Compiles and loads witness.cc."""

from __future__ import annotations

import ctypes
import fcntl
import hashlib
import os
import shlex
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy as np

from opgate.model import Cell
from opgate.worker.runner import NoWitnessError, Witness

SOURCE = Path(__file__).with_name("witness.cc")
COMPILERS = ("c++", "g++", "clang++")


class PaddleWitness(Witness):
    def __init__(self, paddle: Path, cache: Path, cell: Callable[[str, str], Cell | None]) -> None:
        self._cell = cell
        target = cache / f"witness-{hashlib.sha256(SOURCE.read_bytes()).hexdigest()[:16]}.so"
        try:
            compile_library(SOURCE, target, paddle, ["-fno-access-control"])
            self._library = ctypes.CDLL(str(target))
        except OSError as error:
            raise NoWitnessError(f"the witness does not load ({error}); delete {cache} and run again") from error
        self._library.opgate_name.restype = ctypes.c_char_p
        self._library.opgate_entered.restype = ctypes.POINTER(ctypes.c_ubyte)
        if (count := self._library.opgate_install()) < 0:
            raise NoWitnessError("this build has more kernels than the witness can wrap; raise MAX_KERNELS")
        self._entered = np.ctypeslib.as_array(self._library.opgate_entered(), (count,))

    def take(self) -> set[Cell]:
        indices = np.flatnonzero(self._entered)
        self._entered[indices] = 0
        cells = (self._cell(*self._library.opgate_name(int(n)).decode().split(" ", 1)) for n in indices)
        return {cell for cell in cells if cell}


def compile_library(source: Path, target: Path, paddle: Path, flags: list[str]) -> None:
    """Compile against the headers of the Paddle in the folder `paddle`, once, however many runs race."""
    if target.exists():
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if target.exists():
            return
        include, libraries = paddle / "include", paddle / "libs"
        links = [
            f"-l:{name}" for name in ("libphi_core.so", "libphi.so", "libcommon.so") if (libraries / name).exists()
        ]
        draft = target.with_suffix(".tmp")
        command = [*_compiler(), "-std=c++17", "-shared", "-fPIC", "-w", *flags, f"-I{include}"]
        command += [f"-I{include / 'third_party'}", str(source), f"-L{libraries}", *links, "-o", str(draft)]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if done.returncode:
            cause = next((line for line in done.stderr.splitlines() if "error" in line), done.stderr[-200:])
            raise NoWitnessError(f"{source.name} does not compile ({cause.strip()}); set CXX to a C++17 compiler")
        draft.replace(target)


def _compiler() -> list[str]:
    chosen = shlex.split(os.environ.get("CXX", ""))
    for command in [chosen] if chosen else [[name] for name in COMPILERS]:
        if shutil.which(command[0]):
            return command
    raise NoWitnessError(
        f"no C++ compiler was found (looked for {chosen[0] if chosen else ', '.join(COMPILERS)}); "
        "install one, with `apt-get install g++` or `dnf install gcc-c++`, or set CXX"
    )
