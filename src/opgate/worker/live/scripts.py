"""Writes a wrong call out as a script that needs only the framework and NumPy.

A script repeats the call, but restores no other state, and no two of its inputs share memory. If the call did not fail
again, as in a race, the script has the real call's data. Large values lie in a `.npz` file beside the script.
"""

from __future__ import annotations

import os
import re
import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import mkdtemp

import numpy as np

from opgate.engine.reproduce import script_with
from opgate.engine.script import arrays_kept_aside
from opgate.model.comments import comment
from opgate.worker.live.shrinking import Failing

LOAD_DATA = 'data = np.load(__file__.removesuffix(".py") + ".npz")'
LEAST_FOR_A_RACE = 100
MAX_REPEATS = 5000
MAX_REPEATED_ELEMENTS = 1 << 28
NOT_AGAIN = (
    "the call did not fail when it was made again, so the script has the real call's data and may pass: "
    "suspect a race, or state that earlier calls left"
)


def write_script(failing: Failing, folder: Path, earlier_calls: int, providers: Sequence[str]) -> tuple[Path, str]:
    """Write a script into a new folder within `folder`. Return its path, and what its reader must know.

    `earlier_calls` are those of the same op, and `providers` is as in `LiveFramework`.
    """
    checks = defaultdict(list)
    for check, mismatch in failing.found:
        checks[check].append(mismatch)
    with arrays_kept_aside() as arrays:
        *lines, last = script_with(failing.run, checks).splitlines()
    head, body = _split_after_imports(lines)
    repeats = _repeats(failing, earlier_calls)
    if repeats > 1:
        loop = f"for _ in range({repeats}):  # the fault may depend on earlier calls"
        body = f"{loop}\n{textwrap.indent(body, '    ')}"
    parts = [head, *_imports_of(providers), *([LOAD_DATA] if arrays else []), body, last, ""]

    target = failing.run.case.target
    path = new_script(folder, target.op, target.dtype)
    if arrays:
        with open(path.with_suffix(".npz"), "wb", opener=_open_privately) as data:
            np.savez_compressed(data, **arrays)  # type: ignore[arg-type]
    with open(path, "w", encoding="utf-8", opener=_open_privately) as script:
        script.write("\n".join(parts))
    return path, "; ".join(_notes(failing, providers))


def _split_after_imports(lines: list[str]) -> tuple[str, str]:
    """Return a script's text up to the imports of the framework and its device, and the rest."""
    end = next((number for number, line in enumerate(lines) if line in ("import torch", "import paddle")), 0)
    while lines[end].startswith(("import ", "from ")) or not lines[end]:
        end += 1
    return "\n".join(lines[:end]), "\n".join(lines[end:])


def new_script(folder: Path, op: str, dtype: str) -> Path:
    """Return the path for a kernel's script, in a new folder within `folder`."""
    name = re.sub(r"[^\w.]", "_", op)
    return _private_folder(folder) / f"{name}-{dtype}.py"


def _repeats(failing: Failing, earlier_calls: int) -> int:
    wanted = earlier_calls + 1 if failing.laid else max(earlier_calls + 1, LEAST_FOR_A_RACE)
    elements = sum(operand.block.values.size for operand in failing.run.case.call.operands)
    return min(wanted, MAX_REPEATS, MAX_REPEATED_ELEMENTS // (elements + 1))


def _notes(failing: Failing, providers: Sequence[str]) -> Iterator[str]:
    if failing.laid is None:
        yield NOT_AGAIN
    elif failing.laid.value:
        yield f"the call fails again only {failing.laid.value}"
    if getattr(sys.modules["__main__"], "__file__", None) in providers:
        yield "the workload's own script registers this kernel; copy those lines into the script"


def _imports_of(providers: Sequence[str]) -> Iterator[str]:
    """Yield the lines that import the modules in some files, as the workload did."""
    main = getattr(sys.modules["__main__"], "__file__", None)
    own_folders = {str(Path(main).resolve().parent) if main else "", str(Path.cwd())}.intersection(sys.path)
    for name, module in list(sys.modules.items()):
        attributes = getattr(module, "__dict__", {})  # a lazy module would load on `getattr`
        file = attributes.get("__file__", "")
        is_imported_by_name = attributes.get("__name__") == name and name not in ("sitecustomize", "usercustomize")
        if file in providers and file != main and is_imported_by_name:
            for folder in own_folders:
                if Path(file).is_relative_to(Path(folder, name.partition(".")[0])) or file == f"{folder}/{name}.py":
                    yield f"import sys\nsys.path.insert(0, {folder!r})"
            yield f"try:\n    import {name}  {comment('it registers the kernel or the device')}"
            yield 'except ImportError as error:\n    print(f"warning: {error}, so another kernel may run")'


def _private_folder(within: Path) -> Path:
    within.parent.mkdir(0o700, exist_ok=True)
    within.mkdir(0o700, exist_ok=True)
    return Path(mkdtemp(dir=within))


def _open_privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
