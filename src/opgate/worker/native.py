"""Compiles C++ against the headers of the installed Paddle or torch, without importing the framework."""

from __future__ import annotations

import ctypes
import fcntl
import hashlib
import importlib.util
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from opgate.worker.runner import NoWitnessError

COMPILERS = ("c++", "g++", "clang++")
SHARED_HEADERS = Path(__file__).with_name("include")

_IN_SOURCE = re.compile(r":\d+: (fatal )?error")
_MISSING_HEADER = re.compile(r"No such file|file not found")
# It names the standard, or lacks a standard header. Those have neither a folder nor a suffix.
_OLD_COMPILER = re.compile(r"error.*(-std=|[cC]\+\+ ?\d\d)|error: '?\w+('|:) (No such file|file not found)")
_STANDARD = re.compile(r"-std=(c\+\+\d\d)")
_NEW_ABI_SYMBOL = re.compile(rb"_ZNK?3c10\w+B5cxx11")
_DAMAGED_LIBRARY = re.compile(r"file too short|invalid ELF header|ELF load command")


@dataclass(frozen=True)
class _Toolchain:
    """How to compile against one build of a framework."""

    standard: str
    flags: Sequence[str]
    libraries: Sequence[Path]
    """Those that do not exist are left out."""
    version_file: Path


def compile_for_paddle(source: Path, cache: Path, flags: Sequence[str] = ()) -> Path:
    """Compile `source`, and return the path of the shared library, which is alone in its folder.

    The library is compiled once for each build of Paddle, however many runs race.
    """
    paddle = _folder_of("paddle")
    toolchain = _Toolchain(
        "c++17",
        # Paddle's own `cpp_extension` defines the macro, and the headers of 2.6 do not compile without it.
        ["-DPADDLE_WITH_CUSTOM_KERNEL", f"-I{paddle / 'include'}", f"-I{paddle / 'include' / 'third_party'}"],
        [paddle / "libs" / name for name in ("libphi_core.so", "libphi.so", "libcommon.so")],
        paddle / "version" / "__init__.py",
    )
    return _compile_once(source, cache, flags, toolchain)


def compile_for_torch(source: Path, cache: Path, flags: Sequence[str] = ()) -> Path:
    """Do for torch what `compile_for_paddle` does. Import torch before you load the library."""
    torch = _folder_of("torch")
    c10 = torch / "lib" / "libc10.so"
    includes = [torch / "include"]
    if not (torch / "include" / "ATen").exists():
        includes.append(c10.resolve().parents[1] / "include")  # conda-forge keeps both in the environment
    # Without the first macro, some classes have another layout than the wheel's.
    macros = ["-DNDEBUG", f"-D_GLIBCXX_USE_CXX11_ABI={int(_has_new_abi(c10))}"]
    toolchain = _Toolchain(
        _torch_standard(torch),
        [f"-I{folder}" for folder in includes],
        [c10, c10.with_name("libtorch_cpu.so")],
        torch / "version.py",
    )
    return _compile_once(source, cache, [*macros, *flags], toolchain)


def load_library(library: Path) -> ctypes.CDLL:
    """Load what `compile_for_paddle` or `compile_for_torch` gave, or raise a `NoWitnessError` that names the fix."""
    try:
        return ctypes.CDLL(str(library))
    except OSError as error:
        fix = _fix_for_loading(str(error), library.parent)
        raise NoWitnessError(f"{library.name} does not load ({error}); {fix}") from error


def _fix_for_loading(cause: str, folder: Path) -> str:
    if _DAMAGED_LIBRARY.search(cause):
        return f"delete {folder} and run again"
    if "failed to map segment" in cause:
        return "set OPGATE_HOME to a folder that is not mounted `noexec`"
    if re.search(r"version `\w+_[\d.]+' not found", cause):
        return f"its compiler is newer than this interpreter's libraries: set CXX to an older one, and delete {folder}"
    return "opgate does not support this build's libraries; use another build, or set `gate.evidence: none`"


def _torch_standard(torch: Path) -> str:
    """Return the C++ standard with which this build compiles its own extensions. It asks more only for SYCL."""
    builder = torch / "utils" / "cpp_extension.py"
    named: list[str] = _STANDARD.findall(builder.read_text(encoding="utf-8")) if builder.exists() else []
    return max(min(named, default=""), "c++17")


def _has_new_abi(c10: Path) -> bool:
    """Tell whether torch was built with libstdc++'s C++11 ABI, which marks the functions that return a string."""
    return not c10.exists() or bool(_NEW_ABI_SYMBOL.search(c10.read_bytes()))


def _folder_of(package: str) -> Path:
    spec = importlib.util.find_spec(package)
    if spec and spec.origin:
        return Path(spec.origin).parent
    return Path()


def _compile_once(source: Path, cache: Path, flags: Sequence[str], toolchain: _Toolchain) -> Path:
    key = _cache_key(source, flags, toolchain)
    target = cache / f"{source.stem}-{key}" / f"lib{source.stem}.so"
    if target.exists():
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.parent.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if target.exists():
            return target
        draft = target.parent.with_suffix(".tmp")
        _compile(source, draft, flags, toolchain)
        draft.replace(target)
    return target


def _cache_key(source: Path, flags: Sequence[str], toolchain: _Toolchain) -> str:
    """Return a hash of the source, its headers, the flags and the build of the framework."""
    version = toolchain.version_file.read_bytes() if toolchain.version_file.exists() else b""
    library_sizes = [library.stat().st_size for library in toolchain.libraries if library.exists()]
    headers = [*sorted(source.parent.glob("*.h")), *sorted(SHARED_HEADERS.glob("*/*.h"))]
    texts = [path.read_bytes() for path in (source, *headers)]
    described = repr((texts, list(flags), [version, *library_sizes]))
    return hashlib.sha256(described.encode()).hexdigest()[:16]


def _compile(source: Path, output: Path, flags: Sequence[str], toolchain: _Toolchain) -> None:
    command = [*_compiler(), f"-std={toolchain.standard}", "-shared", "-fPIC", "-w", *flags]
    command += [str(source), "-o", str(output), f"-I{SHARED_HEADERS}", *toolchain.flags]
    for library in toolchain.libraries:
        if library.exists():
            command += [f"-L{library.parent}", f"-l:{library.name}"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        cause = _first_error(done.stderr)
        raise NoWitnessError(f"{source.name} does not compile ({cause}); {_fix(command[0], cause, toolchain)}")


def _fix(compiler: str, cause: str, toolchain: _Toolchain) -> str:
    """Return what may help. Only some errors are the compiler's."""
    if _OLD_COMPILER.search(cause) or not _IN_SOURCE.search(cause):
        return f"set CXX to a {toolchain.standard.upper()} compiler in place of {compiler}"
    if _MISSING_HEADER.search(cause):
        return "install a build of the framework that has its C++ headers"
    return "opgate does not support this build's headers; use another version, or set `gate.evidence: none`"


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
