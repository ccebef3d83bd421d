"""Judges the calls of this process from the moment at which it imports Paddle or torch, and tells the spool."""

from __future__ import annotations

import atexit
import ctypes
import importlib
import json
import os
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from opgate.engine.errors import NoReferenceError
from opgate.model import UsageError
from opgate.model.comparison import WrongCall
from opgate.model.spool import Spool
from opgate.worker.live.capture import Handed
from opgate.worker.live.framework import LiveFramework
from opgate.worker.live.interrupts import ENDINGS, keep_interrupts, raise_later
from opgate.worker.live.judge import UNINITIALISED, Judge, Outcome, Verdict
from opgate.worker.live.scripts import new_script, write_script
from opgate.worker.live.shrinking import Shrinker
from opgate.worker.live.tolerances import Tolerances
from opgate.worker.runner import NoWitnessError, UnfitBuildError
from opgate.worker.versions import require_supported

SECONDS_BETWEEN_COUNTS = 0.1
"""A process that is killed loses the counts of about so long. It loses no finding."""


class Comparer:
    """Watches one framework in one process."""

    def __init__(self, spool: Spool, name: str) -> None:
        assert spool.comparing
        self._spool = spool
        self._name = name
        self._reported: set[tuple[str, ...]] = set()
        self._counted_at = 0.0
        self._lock = threading.RLock()
        try:
            require_supported(name)
            self._framework: LiveFramework = importlib.import_module(f"opgate.worker.{name}.live").Live(spool)
            self._judge = Judge(self._framework, spool.comparing.backend, Tolerances(spool, name).widened)
            self._framework.start(self._on_call)
        except (NoWitnessError, OSError, UnfitBuildError, UsageError) as error:
            spool.report_problem(f"nothing can be compared: {error}")
            os._exit(1)
        self._framework.library.opgate_note_crashes_in(os.fsencode(spool.crashes_file))
        self._framework.library.opgate_counts.restype = ctypes.c_char_p
        spool.report_framework(name, str(importlib.import_module(name).__version__))
        keep_interrupts()
        os.register_at_fork(after_in_child=self._after_fork)
        atexit.register(self._write_counts)
        real_exit = os._exit

        def count_and_exit(status: int) -> None:
            self._write_counts()
            real_exit(status)

        os._exit = count_and_exit  # type: ignore[assignment]  # a forked process ends without its exit handlers

    def _after_fork(self) -> None:
        self._lock = threading.RLock()

    def _on_call(self, text: bytes) -> int:
        """Return a call's `Outcome`. Nothing may be raised from here: the caller is C++."""
        with self._lock, np.errstate(all="ignore"):  # the workload may have NumPy raise
            handed = Handed.parse(text)
            try:
                verdict = self._judge.verdict(handed.captured())
                self._report(handed, verdict)
            except NoReferenceError as error:
                verdict = Verdict(Outcome.NEVER_CHECKED, str(error))
                self._report(handed, verdict)
            except ENDINGS as error:
                raise_later(error)  # it was meant for the workload
                verdict = Verdict(Outcome.UNCHECKED)
            except Exception as error:
                verdict = Verdict(Outcome.NEVER_CHECKED, f"opgate failed to judge it: {error!r}")
                self._report(handed, verdict)
            if time.monotonic() > self._counted_at + SECONDS_BETWEEN_COUNTS:
                self._write_counts()
            if verdict.outcome is Outcome.WRONG:
                self._counted_at = 0  # the watcher counts this call once it has the outcome
            return int(verdict.outcome)

    def _report(self, handed: Handed, verdict: Verdict) -> None:
        if handed.makes_nan and verdict.message != UNINITIALISED and self._is_new("nan"):
            self._spool.report_first_nan(self._finding(handed, verdict))
        if verdict.outcome is Outcome.WRONG:
            if self._is_new("wrong", handed.op, handed.dtype, *handed.helpers):
                finding = self._finding(handed, verdict)
                self._spool.report_wrong(finding)  # first, since calling the device again may crash
                self._write_counts()
                self._spool.report_wrong(self._with_script(finding, handed, verdict))
        elif verdict.is_in_part and self._is_new("in part", handed.op):
            self._spool.report_checked_in_part(handed.op)
        elif verdict.message and self._is_new("unchecked", handed.op, handed.dtype):
            self._spool.report_unchecked(handed.op, handed.dtype, verdict.message)

    def _finding(self, handed: Handed, verdict: Verdict) -> WrongCall:
        site = self._framework.site(handed.origin)
        finding = WrongCall(handed.op, handed.dtype, site, "", time.time(), tuple(handed.helpers))
        if verdict.outcome is Outcome.WRONG:
            return replace(finding, message=verdict.message)
        return replace(finding, is_checked=verdict.outcome is Outcome.RIGHT)

    def _with_script(self, finding: WrongCall, handed: Handed, verdict: Verdict) -> WrongCall:
        assert self._spool.comparing
        if verdict.write_script:
            try:
                path = new_script(Path(self._spool.comparing.scripts), handed.op, handed.dtype)
                return replace(finding, note=verdict.write_script(path), script=str(path))
            except (UsageError, OSError) as error:
                return replace(finding, note=str(error))
        if verdict.replay is None:
            return replace(finding, note="this call cannot be written out")
        counts = json.loads(self._framework.library.opgate_counts())
        earlier_calls = sum(kernel["calls"] for kernel in counts if kernel["op"] == handed.op)
        try:
            failing = Shrinker(self._framework, self._judge).smallest(handed.captured(), verdict.replay)
            providers = self._framework.providers(verdict.replay.recorded)
            path, note = write_script(failing, Path(self._spool.comparing.scripts), earlier_calls, providers)
        except Exception as error:
            return replace(finding, note=f"writing it failed: {type(error).__name__}: {error}".partition("\n")[0])
        return replace(finding, script=str(path), note=note)

    def _is_new(self, *key: str) -> bool:
        is_new = key not in self._reported
        self._reported.add(key)
        return is_new

    def _write_counts(self) -> None:
        self._counted_at = time.monotonic()
        self._spool.replace_counts(self._name, self._framework.library.opgate_counts())
