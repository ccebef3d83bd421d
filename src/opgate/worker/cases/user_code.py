"""Writes the head of a script that needs a user's code: op modules, and all that they import or load."""

import ast
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from opgate.engine.script import with_imports

INERT = ("numpy", "opgate", *sys.stdlib_module_names)
"""A module that imports only these defines no op and replaces no kernel, unless it loads code in another way."""
LOADS_CODE = re.compile(rb"CDLL|LoadLibrary|import_module|__import__|runpy|exec")

LOADER = """
# The user's own files may define the op. They are run as they are now, from the folder where the test ran.
import functools
import importlib.machinery
import importlib.util
import os
import runpy
import sys

sys.path[:0] = {paths}
for package, folder in {lent}.items():  # op modules import these, which need not be installed
    if spec := importlib.machinery.PathFinder.find_spec(package, [folder]):
        sys.modules[package] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[package])
if os.path.isdir({folder!r}):
    os.chdir({folder!r})


@functools.cache
def op_module(path):
    sys.path.insert(0, os.path.dirname(path))
    return runpy.run_path(path)

"""


def with_user_code(script: str, imports: str, modules: Sequence[str], preload: Sequence[str] = ()) -> str:
    """Return a script that first runs the op modules that it may need. `imports` load the framework and the device."""
    needed = [path for path in modules if f"op_module({path!r})" in script or not _is_inert(path)]
    if not needed and not preload:
        return script
    paths = [str(Path(path).absolute()) for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
    loader = LOADER.format(paths=paths, lent=_lent_packages(), folder=str(Path.cwd()))
    # On another host, the script of one of the framework's own ops still runs.
    loop = f"for path in filter(os.path.exists, {needed}):\n    op_module(path)\n\n"
    preloading = "".join(f"import {module}\n" for module in preload)
    return with_imports(f"{imports}{loader}\n{preloading}{loop}{script}")


def _is_inert(path: str) -> bool:
    imported = []
    source = Path(path).read_bytes()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            imported += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            imported.append(node.module or "")
    return all(name.partition(".")[0] in INERT for name in imported) and not LOADS_CODE.search(source)


def _lent_packages() -> dict[str, str]:
    """Return the folder of each package that `boot.py` has lent to this process."""
    for finder in sys.meta_path:
        if type(finder).__name__ == "Lender":
            return dict(vars(finder)["folders"])
    return {}
