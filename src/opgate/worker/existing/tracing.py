"""The one trace function through which a running test is watched. It only looks: nothing is wrapped or rewritten."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from opgate.worker.existing.caught import CaughtErrors
from opgate.worker.existing.checks.helpers import Helpers
from opgate.worker.existing.checks.stack import is_library
from opgate.worker.existing.checks.statements import StatementTracer, is_own_profile, plan_statements

Trace = Callable[[FrameType, Any, Any], Any]
Follow = Callable[[FrameType], Trace | None]
"""Takes a frame that begins, and returns its trace function if it needs one."""

# Takes any arguments and returns None. It runs no Python code, so a compiler finds nothing in it to compile.
_IGNORE: Any = (0).__init__  # type: ignore[misc]


class Tracer:
    """Hands each frame that matters to whatever follows it. A coverage tool's trace function still sees every frame."""

    def __init__(self, helpers: Helpers) -> None:
        self._helpers = helpers
        self._caught = CaughtErrors("", ())
        self._followers: dict[int, Follow | None] = {}
        """By the identity of a code object, which is quicker to find than its hash."""
        self._codes: list[CodeType] = []
        """Kept alive, so that no identity is used twice."""
        self._others: tuple[Any, Any] | None = None
        """While tracing is on, the trace functions that were set before: for this thread, and for new ones."""

    def start(self, caught: CaughtErrors) -> None:
        """Begin to trace, also in the threads that start from now on."""
        self.stop()
        self._caught = caught
        self._others = (sys.gettrace(), threading.gettrace())
        sys.settrace(self._beside(sys.gettrace()))
        threading.settrace(self._beside(threading.gettrace()))

    def stop(self) -> None:
        """Stop tracing."""
        if self._others:
            sys.settrace(self._others[0])
            threading.settrace(self._others[1])
            self._others = None

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Trace | None:
        try:
            follow = self._followers[id(frame.f_code)]
        except KeyError:
            follow = None
            with contextlib.suppress(Exception):  # whatever the source is, the test must go on
                follow = self._choose_follower(frame)
            self._followers[id(frame.f_code)] = follow
            self._codes.append(frame.f_code)
        return follow(frame) if follow else None

    def _choose_follower(self, frame: FrameType) -> Follow | None:
        code = frame.f_code
        module = str(frame.f_globals.get("__name__"))
        if id(code) in self._helpers.followers:
            return self._helpers.followers[id(code)]
        if not is_library(module, code.co_filename):
            plan = plan_statements(frame, self._helpers)
            if plan.statements:
                return lambda frame: StatementTracer(self._helpers, self._caught.follow(frame)).follow(frame, plan)
            return lambda frame: self._caught.follow(frame)
        if any(name.endswith("set_eval_frame") for name in code.co_names):
            return _stand_aside
        if self._helpers.may_call_native(module, code):
            return lambda frame: StatementTracer(self._helpers, _IGNORE).follow_whole(frame)
        if code.co_name.startswith("test"):  # an installed test
            return lambda frame: self._caught.follow(frame)
        return None

    def _beside(self, other: Trace | None) -> Trace:
        """Return a trace function that serves another tool's too."""
        if other is None:
            return self._on_call

        def on_call(frame: FrameType, event: str, argument: Any) -> Trace | None:
            theirs = other(frame, event, argument)
            if sys.gettrace() is not on_call:  # coverage.py sets itself again at each call
                sys.settrace(self._beside(sys.gettrace()))
            return _both(frame, self._on_call(frame, event, argument), theirs)

        return on_call


def _both(frame: FrameType, ours: Trace | None, theirs: Trace | None) -> Trace | None:
    if ours is None or theirs is None:
        return ours or theirs
    wants_lines = frame.f_trace_lines
    frame.f_trace_lines = True

    def on_event(frame: FrameType, event: str, argument: Any) -> Trace:
        nonlocal wants_lines
        theirs(frame, event, argument)
        if wants_lines or event != "line":
            frame.f_trace_lines = wants_lines
            ours(frame, event, argument)
            wants_lines = frame.f_trace_lines
            frame.f_trace_lines = True
        return on_event

    return on_event


def _stand_aside(frame: FrameType) -> Trace:
    """Pause until a compiler's frame ends. `torch.compile` and `to_static` would compile a trace function too."""
    trace = sys.gettrace()
    profile = sys.getprofile() if is_own_profile() else None
    frame.f_trace_lines = False
    sys.settrace(_IGNORE)
    if profile:
        sys.setprofile(None)

    def resume(frame: FrameType, event: str, argument: Any) -> None:
        if event == "return":
            sys.settrace(trace)
            if profile:
                sys.setprofile(profile)

    return resume
