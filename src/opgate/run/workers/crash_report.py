"""Reads what a process printed as it crashed or hung."""

import re

_KERNEL = re.compile(r"^opgate: last kernel: (.+)\n?", re.MULTILINE)
_DUMP = re.compile(r"^(.+) \(most recent call first\):\n((?:  .*\n?)+)", re.MULTILINE)
_MODULES = re.compile(r"^Extension modules: .*\n?", re.MULTILINE)


def last_kernel(output: str) -> str:
    """Return the kernel that the witness named as the process crashed, or nothing."""
    names = _KERNEL.findall(output)
    return names[-1] if names else ""


def innermost_last(output: str) -> str:
    """Return the output with Python's stacks in the usual order, so that its end shows where the test was."""

    def turned(dump: re.Match[str]) -> str:
        frames = reversed(dump[2].splitlines())
        return "\n".join([f"{dump[1]} (most recent call last):", *frames, ""])

    return _DUMP.sub(turned, _MODULES.sub("", _KERNEL.sub("", output))).strip()
