"""Instruments the hand-made checks of a project's modules as they are imported. No source file is changed."""

from __future__ import annotations

import ast
import builtins
import contextlib
import importlib
import re
import sys
import zlib
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import Any

from opgate.model.checks import Check, CheckKind
from opgate.worker.existing.checks import handmade
from opgate.worker.existing.checks.recorder import Recorder, as_number
from opgate.worker.existing.checks.stack import is_library

_MAY_CHECK = re.compile(rb"assert|Assert|fail\(")


class _Hook:
    """What instrumented code reports its checks to."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    def __call__(self) -> None:
        """Do nothing. `torch.compile` refuses a built-in that is neither a constant nor callable."""

    def __getitem__(self, report: tuple[Any, ...]) -> Any:
        meaning, text, bound, *terms = report
        if self._recorder.is_compiling() or not self._recorder.is_on:
            return bound
        with contextlib.suppress(Exception):  # whatever the bound is, the test must go on
            check = _check_of(meaning, bound, terms)
            self._recorder.add(check, sys._getframe(1), lambda _: [ast.parse(text, mode="eval").body])
        return bound


def _check_of(meaning: str, bound: Any, terms: list[Any]) -> Check:
    if meaning == handmade.LOWER:
        return Check(CheckKind.ABOVE, as_number(bound, min))
    if meaning == handmade.LINEAR:
        return Check(absolute=as_number(terms[0]), relative=as_number(terms[1]))
    if meaning == handmade.RELATIVE:
        return Check(relative=as_number(bound))
    return Check(absolute=as_number(bound))


def watch_imports(recorder: Recorder) -> None:
    """Instrument the test files and the project's other modules that are imported from now on."""
    setattr(builtins, handmade.HOOK, _Hook(recorder))
    _instrument_test_files()
    _instrument_other_modules()


def _instrument_test_files() -> None:
    rewrite: Any = importlib.import_module("_pytest.assertion.rewrite")
    rewrite_asserts = rewrite.rewrite_asserts

    def instrument_and_rewrite(tree: ast.Module, *args: Any, **kwargs: Any) -> None:
        handmade.instrument(tree)
        rewrite_asserts(tree, *args, **kwargs)

    rewrite.rewrite_asserts = instrument_and_rewrite
    # Plain pytest must never load instrumented bytecode from its cache, nor the reverse.
    version = 0
    for path in sorted(Path(__file__).parent.glob("*.py")):
        version = zlib.crc32(path.read_bytes(), version)
    rewrite.PYC_TAIL = f".opgate-{version:08x}{rewrite.PYC_TAIL}"


def _instrument_other_modules() -> None:
    get_code = SourceFileLoader.get_code

    def get_instrumented_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
        if not is_library(loader.name, str(loader.path)):
            text = loader.get_data(loader.path)
            if _MAY_CHECK.search(text):
                tree = ast.parse(text, loader.path)
                if handmade.instrument(tree):
                    return compile(tree, loader.path, "exec", dont_inherit=True)
        return get_code(loader, fullname)

    setattr(SourceFileLoader, "get_code", get_instrumented_code)  # noqa: B010
