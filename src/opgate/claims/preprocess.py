"""Runs the C++ preprocessor over many files at once, without their includes, and keeps their line numbers."""

import os
import re
import shlex
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from opgate.model import UsageError

SECONDS = 120
_INCLUDE = re.compile(r"^[ \t]*#[ \t]*(include|import)\b.*", re.MULTILINE)
_MACRO = re.compile(r"^[ \t]*#[ \t]*(?:define|undef)[ \t]+(\w+)", re.MULTILINE)
_LINE_MARKER = re.compile(r'^# (\d+) "(.*)".*\n', re.MULTILINE)
_ERROR = re.compile(r"^\./(\d+):(\d+)(?::\d+)?: (?:fatal )?error: (.*)", re.MULTILINE)


def preprocess(texts: Mapping[str, str], defines: Sequence[str]) -> tuple[dict[str, str], list[tuple[str, int, str]]]:
    """Return each file's expansion, line for line, and the preprocessor's errors as file, line and message."""
    if not texts:
        return {}, []
    with TemporaryDirectory() as folder:
        unit = _write_sources(Path(folder), texts.values())
        process = _run_preprocessor(Path(folder), unit, defines)

    names = list(texts)
    errors = []
    for index, line, message in _ERROR.findall(process.stderr):
        errors.append((names[int(index)], int(line), message))
    if process.returncode and (not errors or "fatal error" in process.stderr):
        raise UsageError(f"the preprocessor failed ({process.stderr.strip()[-200:]}); set CXX to a C++ compiler")
    return _split_by_file(process.stdout, names), errors


def _write_sources(folder: Path, texts: Iterable[str]) -> str:
    """Write each text to a file named by its index, and return a translation unit that includes all those files."""
    unit = []
    for index, text in enumerate(texts):
        (folder / str(index)).write_text(_INCLUDE.sub("", text) + "\n\n", encoding="utf-8")
        macros = set(_MACRO.findall(text))  # one file's macros must not reach the next
        for macro in macros:
            unit.append(f'#pragma push_macro("{macro}")')
        unit.append(f'#include "./{index}"')
        for macro in macros:
            unit.append(f'#pragma pop_macro("{macro}")')
    return "\n".join(unit)


def _run_preprocessor(folder: Path, unit: str, defines: Sequence[str]) -> subprocess.CompletedProcess[str]:
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    define_flags = [f"-D{define}" for define in defines]
    try:
        return subprocess.run(
            [*compiler, "-E", "-x", "c++", "-w", "-nostdinc", *define_flags, "-"],
            input=unit,
            cwd=folder,
            env={**os.environ, "LC_ALL": "C"},
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=SECONDS,
        )
    except OSError:
        raise UsageError(f"reading a source tree needs {compiler[0]}; install g++, or set CXX") from None
    except subprocess.TimeoutExpired:
        message = f"the preprocessor took more than the limit of {SECONDS} s; check the source's macros"
        raise UsageError(message) from None


def _split_by_file(output: str, names: Sequence[str]) -> dict[str, str]:
    """Return each file's share of the preprocessor's output, with every line back at its original number."""
    lines_by_file: dict[str, dict[int, str]] = {name: {} for name in names}
    # Each marker gives three parts: its line number, its file, and the output up to the next marker.
    parts = _LINE_MARKER.split(output)[1:]
    for first_line, file, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        index = file.removeprefix("./")
        if not index.isdecimal():
            continue
        lines = lines_by_file[names[int(index)]]
        for number, text in enumerate(body.split("\n"), int(first_line)):
            lines[number] = lines.get(number, "") + text

    expanded = {}
    for name, lines in lines_by_file.items():
        last_line = max(lines, default=0)
        expanded[name] = "\n".join(lines.get(number, "") for number in range(1, last_line + 1))
    return expanded
