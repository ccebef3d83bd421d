"""Refuses a build of Paddle or torch that is too old, without importing it."""

import re
import sys
from importlib.machinery import PathFinder
from pathlib import Path

from opgate.model import UsageError
from opgate.model.release import is_before

OLDEST = {"paddle": "3.0", "torch": "2.4"}
_FILES = ("version.py", "version/__init__.py", "__init__.py")
_VERSION = re.compile(r"""^(?:__version__|full_version)\s*=\s*['"](.+?)['"]""", re.MULTILINE)


def require_supported(framework: str) -> None:
    """Raise a `UsageError` if this interpreter's build is too old. It may not even import, or compile a witness."""
    version = _installed_version(framework)
    if is_before(version, OLDEST[framework]):
        raise UsageError(
            f"{sys.executable} has {framework} {version}, and opgate needs {framework} {OLDEST[framework]} or newer; "
            "install a newer build, or name another interpreter with --python or the backend's `python` key"
        )


def _installed_version(framework: str) -> str:
    spec = PathFinder.find_spec(framework)  # `find_spec` would use up an import hook that fires only once
    if spec is None or not spec.submodule_search_locations:
        return ""
    for name in _FILES:
        path = Path(spec.submodule_search_locations[0], name)
        if path.is_file() and (found := _VERSION.search(path.read_text(encoding="utf-8", errors="replace"))):
            return found[1]
    return ""
