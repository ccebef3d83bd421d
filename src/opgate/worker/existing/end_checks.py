"""Tells whether a project may check, at the end of pytest's session, what the session's tests have done.

If it may, then after a crash or `--resume` the file's last process runs the earlier tests again, so that the check sees
them too. They keep their first results, and a test that ended its process is left out.
"""

from __future__ import annotations

import atexit
import inspect
from types import ModuleType
from typing import Any

import pytest

HOOKS = ("pytest_runtestloop", "pytest_sessionfinish", "pytest_terminal_summary", "pytest_unconfigure")
_OWN_PACKAGES = ("_pytest.", "opgate.")
_TEARDOWNS = {"tearDownModule", "teardown_module"}


def may_check_at_end(session: Any) -> bool:
    """Return whether a hook, an exit handler or a fixture's teardown runs once all of a file's tests have."""
    config = session.config
    hooks = [hook.function for name in HOOKS for hook in getattr(config.hook, name).get_hookimpls()]
    modules = {plugin for plugin in config.pluginmanager.get_plugins() if isinstance(plugin, ModuleType)}
    fixtures: set[Any] = set()
    for item in session.items:
        if isinstance(item, pytest.Function):
            modules.add(item.module)
            fixtures.update(*item._fixtureinfo.name2fixturedefs.values())
    return any(map(_is_of_project, hooks)) or any(map(_runs_code_at_end, modules)) or any(map(_ends_last, fixtures))


def _is_of_project(function: Any) -> bool:
    return not str(getattr(function, "__module__", "")).startswith(_OWN_PACKAGES)


def _runs_code_at_end(module: ModuleType) -> bool:
    if module.__name__.startswith(_OWN_PACKAGES):
        return False
    members = vars(module)
    uses_atexit = any(member is atexit or member is atexit.register for member in members.values())
    return uses_atexit or not _TEARDOWNS.isdisjoint(members)


def _ends_last(fixture: Any) -> bool:
    may_tear_down = inspect.isgeneratorfunction(fixture.func) or "request" in fixture.argnames
    return fixture.scope in ("module", "package", "session") and may_tear_down and _is_of_project(fixture.func)
