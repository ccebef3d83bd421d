"""Runs the C++ preprocessor over many files at once, without their includes, and keeps their line numbers."""

import os
import re
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from opgate.model import UsageError

SECONDS = 120
_INCLUDE = re.compile(r"^[ \t]*#[ \t]*(include|import)\b.*", re.MULTILINE)
_MACRO = re.compile(r"^[ \t]*#[ \t]*(?:define|undef)[ \t]+(\w+)", re.MULTILINE)
_MARKER = re.compile(r'^# (\d+) "(.*)".*\n', re.MULTILINE)
_ERROR = re.compile(r"^\./(\d+):(\d+)(?::\d+)?: (?:fatal )?error: (.*)", re.MULTILINE)


def preprocess(texts: Mapping[str, str], defines: Sequence[str]) -> tuple[dict[str, str], list[tuple[str, int, str]]]:
    """Each file's expansion, line for line, and the errors with their file and line."""
    names, unit = list(texts), []
    if not names:
        return {}, []
    with TemporaryDirectory() as folder:
        for n, text in enumerate(texts.values()):
            Path(folder, str(n)).write_text(_INCLUDE.sub("", text) + "\n\n", encoding="utf-8")
            macros = set(_MACRO.findall(text))  # one file's must not reach the next
            unit += [*(f'#pragma push_macro("{each}")' for each in macros), f'#include "./{n}"']
            unit += [f'#pragma pop_macro("{each}")' for each in macros]
        done = _run(Path(folder), "\n".join(unit), defines)
    errors = [(names[int(n)], int(line), message) for n, line, message in _ERROR.findall(done.stderr)]
    if done.returncode and (not errors or "fatal error" in done.stderr):
        raise UsageError(f"the preprocessor failed ({done.stderr.strip()[-200:]}); set CXX to a C++ compiler")
    lines: dict[str, dict[int, str]] = {name: {} for name in names}
    _, *parts = _MARKER.split(done.stdout)
    for start, file, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        if (number := file.removeprefix("./")).isdecimal():
            own = lines[names[int(number)]]
            for at, part in enumerate(body.split("\n"), int(start)):
                own[at] = own.get(at, "") + part
    expanded = {
        name: "\n".join(own.get(at, "") for at in range(1, max(own, default=0) + 1)) for name, own in lines.items()
    }
    return expanded, errors


def _run(folder: Path, unit: str, defines: Sequence[str]) -> subprocess.CompletedProcess[str]:
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    command = [*compiler, "-E", "-x", "c++", "-w", "-nostdinc", *(f"-D{each}" for each in defines), "-"]
    text = {"encoding": "utf-8", "errors": "replace", "env": {**os.environ, "LC_ALL": "C"}}
    try:
        return subprocess.run(command, input=unit, cwd=folder, capture_output=True, timeout=SECONDS, **text)  # type: ignore[call-overload,no-any-return]
    except OSError:
        raise UsageError(f"reading a source tree needs {compiler[0]}; install g++, or set CXX") from None
    except subprocess.TimeoutExpired:
        raise UsageError(
            f"the preprocessor took more than the limit of {SECONDS} s; check the source's macros"
        ) from None
