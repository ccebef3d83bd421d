"""Writes the files that follow from the code. A test fails when one has drifted. Run it in the repository's root."""

import argparse
import subprocess
import sys
from collections import Counter
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from opgate.cli.arguments import build_parser

FORMS = {"...": "[{} ...]", "?": "[{}]", "*": "[{}...]", "+": "{}...", None: "{}"}
INTRODUCTION = """\
# Commands

This page lists every command and flag. `docs/generate.py` writes it from the text of `--help`.

The exit status is 0 for pass, 1 for fail, 2 for bad usage and 3 for incomplete.

## Shared flags

Every command takes `-v`. Each command below lists the other shared flags that it takes.

| Flag | Meaning |
|---|---|"""


class Argument(NamedTuple):
    """A flag or a positional argument. Commands share a flag only if its help is the same too."""

    usage: str
    help: str
    flag: str
    """Its longest spelling. Empty for a positional argument."""


def leaves(parser, name="opgate"):
    """Yield each command that has no commands under it, with its words."""
    groups = [action.choices for action in parser._actions if isinstance(action, argparse._SubParsersAction)]
    if not groups:
        yield name, parser
        return
    for word, child in groups[0].items():
        yield from leaves(child, f"{name} {word}")


def arguments(parser):
    """Yield the arguments of a command that have a help text."""
    for action in parser._actions:
        if action.help and action.dest != "help":
            usage = f"{', '.join(action.option_strings)} {action.metavar or ''}".strip()
            yield Argument(usage, action.help, max(action.option_strings, key=len, default=""))


def section(name, parser, shared):
    """Return the lines that describe one command."""
    words = [name]
    for action in parser._actions:
        if not action.option_strings:
            words.append(FORMS[action.nargs].format(action.metavar or "|".join(action.choices)))
    lines = ["", f"## {' '.join(words)}", "", parser.description]
    own = [f"- `{argument.usage}`: {argument.help}" for argument in arguments(parser) if argument not in shared]
    flags = [argument.flag for argument in arguments(parser) if argument in shared and argument.flag != "--verbose"]
    if flags:
        own.append("- Shared: " + ", ".join(f"`{flag}`" for flag in flags))
    if own:
        lines += ["", *own]
    return lines


def commands():
    """Return docs/commands.md. It describes a flag once if several commands share it."""
    parsers = dict(leaves(build_parser()))
    uses = Counter(argument for parser in parsers.values() for argument in arguments(parser) if argument.flag)
    shared = sorted((argument for argument, count in uses.items() if count > 1), key=attrgetter("flag"))
    lines = [INTRODUCTION, *(f"| `{argument.usage}` | {argument.help} |" for argument in shared)]
    for name, parser in parsers.items():
        lines += section(name, parser, shared)
    return "\n".join(lines) + "\n"


def export(what):
    command = [sys.executable, "-m", "opgate", "export", what, "--pipeline", "pipelines/fleet.yaml"]
    return subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True, check=True).stdout


def files():
    return {
        "docs/commands.md": commands(),
        "pipelines/pipeline.schema.json": export("schema"),
        "pipelines/github.yml": export("github"),
        "pipelines/gitlab.yml": export("gitlab"),
    }


if __name__ == "__main__":
    for name, text in files().items():
        Path(name).write_text(text, encoding="utf-8")
