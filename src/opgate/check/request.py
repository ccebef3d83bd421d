"""Turns the arguments of `opgate check` into a `Check`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from opgate.check.framework import framework_of, interpreter_with
from opgate.model import Device, DType, Status, UsageError, matches, unknown
from opgate.model.own_entry import Bound, OwnEntry
from opgate.pipeline.check import Check
from opgate.plugin import Host, loader


def requested(files: Sequence[Path], python: str | None, device: str, deep: bool) -> Check:
    """Return the check of all the entries in some files."""
    for file in files:
        if not file.is_file():
            raise UsageError(f"there is no file {file}; name a Python file that has a list `OPS`")
    parts = re.fullmatch(r"([a-z]\w*)(?::(\d{1,4}))?", device.lower())
    if not parts:
        raise UsageError(f"{device!r} is no device; write the framework's name for it, as in `cpu` or `NAME:1`")
    framework = framework_of(files)
    interpreter = interpreter_with([framework], python)
    plugin = plugin_for(parts[1], framework)
    return Check(
        files=tuple(dict.fromkeys(str(file.resolve()) for file in files)),
        framework=framework,
        python=str(interpreter),
        backend=plugin or parts[1],
        has_plugin=bool(plugin),
        card=int(parts[2] or 0),
        deep=deep,
    )


def plugin_for(device: str, framework: str) -> str | None:
    """Return the installed backend that has cards on this host, and gives them this name in the framework."""
    if device == "cpu":
        return device
    for name in sorted(loader.installed(), key=lambda name: name != device):
        detection = loader.detect(name, Host())
        if detection.status is Status.USABLE and device_name(name, framework, detection.devices[0]) == device:
            return name
    return None


def device_name(backend: str, framework: str, card: Device) -> str | None:
    """Return the framework's name for a backend's device, or None if the backend has no runner for the framework."""
    try:
        runner = loader.load(backend).runner(framework, card)
    except UsageError:
        return None
    return str(runner.options.get("device", "cpu")).partition(":")[0]


def narrowed(check: Check, entries: Sequence[OwnEntry], ops: Sequence[str], dtypes: Sequence[DType]) -> Check:
    """Return the check of those entries and dtypes that --op and --dtype select. An op's gradient goes with it."""
    for pattern in ops:
        if not any(_is_named(entry, [pattern]) for entry in entries):
            raise UsageError(f"--op matches nothing: {unknown('op', pattern, dict.fromkeys(e.name for e in entries))}")
    entries = [entry for entry in entries if not ops or _is_named(entry, ops)]
    for entry in entries:
        _require_runnable(entry, check)
    declared = [dtype for dtype in DType if any(dtype in entry.dtypes for entry in entries)]
    for dtype in dtypes:
        if dtype not in declared:
            raise UsageError(f"no entry takes {dtype}; add it to an entry's `dtypes=`, or use {', '.join(declared)}")
    kept = tuple(dtype for dtype in declared if not dtypes or dtype in dtypes)
    kernels = [entry.kernel for entry in entries if not set(entry.dtypes).isdisjoint(kept)]
    return replace(check, dtypes=kept, ops=tuple(dict.fromkeys(kernels)))


def _is_named(entry: OwnEntry, patterns: Sequence[str]) -> bool:
    forward = entry.name.removesuffix("_grad") if entry.is_gradient else entry.name
    return any(matches(name, patterns) for name in (entry.name, entry.kernel, forward))


def _require_runnable(entry: OwnEntry, check: Check) -> None:
    framework = check.framework
    problems = {
        Bound.NOTHING: f"has nothing to call in {framework}; give it `function=` or `{framework}=`",
        Bound.NEWER: f"is for a later release of {framework}; use one, or leave the entry out with --op",
        Bound.MISSING: (
            f"is for the unknown op {entry.kernel}, which {framework} lacks; "
            "correct the name, or import what defines it in the entry's file"
        ),
    }
    if entry.bound in problems:
        raise UsageError(f"the entry {entry.name} {problems[entry.bound]}")
