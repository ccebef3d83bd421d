"""The files from which this process has loaded the framework and all that may change its kernels."""

import re
import sys
from collections import defaultdict
from pathlib import Path
from types import ModuleType

_LIBRARY = re.compile(r"/.*\.so[.\d]*$", re.MULTILINE)
_OF_PYTHON = re.compile(r"/lib-dynload/|/libpython[^/]*$")
_INSTALLED = re.compile(r"/(?:site|dist)-packages/([^/.]+)")


def loaded_code(framework: str) -> dict[str, list[str]]:
    """Return the paths of the loaded modules and shared libraries, by the name of each.

    Python itself is left out. So is an installed package that does not use the framework, such as NumPy: two
    environments with one build of the framework often differ in those.
    """
    paths = defaultdict(list)
    imported = set()
    users = {framework}
    for name, module in list(sys.modules.items()):
        package = name.partition(".")[0]
        if not isinstance(module, ModuleType) or package in sys.stdlib_module_names or name.startswith("_sysconfig"):
            continue
        imported.add(package)
        members = object.__getattribute__(module, "__dict__")  # a lazy module would load on any other access
        if isinstance(members.get("__file__"), str):
            paths[name].append(members["__file__"])
        if package not in users and any(_is_from(value, framework) for value in list(members.values())):
            users.add(package)
    for path in sorted(set(_LIBRARY.findall(Path("/proc/self/maps").read_text(errors="replace")))):
        if not _OF_PYTHON.search(path):
            paths[Path(path).name].append(path)

    unrelated = imported - users
    code = {}
    for name, files in paths.items():
        kept = [file for file in files if unrelated.isdisjoint(_INSTALLED.findall(file))]
        if kept:
            code[name] = kept
    return code


def _is_from(value: object, framework: str) -> bool:
    """Return whether a value is a module of the framework, or an instance of one of its classes."""
    kind = type(value)
    name = object.__getattribute__(value, "__dict__").get("__name__") if kind is ModuleType else kind.__module__
    return str(name).partition(".")[0] == framework
