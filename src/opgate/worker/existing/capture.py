"""Sends tests' output straight to the job's log, which is capped, and which outlives a crash."""

import sys
from collections.abc import Generator
from typing import Any

import pytest
from _pytest.capture import DontReadFromInput


class NoCapture:
    """A pytest plugin that turns capture off. Reading stdin still fails wherever capture would have made it fail."""

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: Any) -> Generator[None, Any, None]:
        options = early_config.known_args_namespace
        if getattr(options, "capture", "no") in ("fd", "sys"):
            sys.stdin = DontReadFromInput()
        options.capture = "no"
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_cmdline_main(self, config: Any) -> None:
        config.option.capture = "no"

    def pytest_unconfigure(self) -> None:
        sys.stdin = sys.__stdin__
