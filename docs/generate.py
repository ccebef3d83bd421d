"""Writes the files that follow from the code. A test fails when one has drifted. Run it in the repository's root."""

import argparse
import subprocess
import sys
from pathlib import Path

from opgate.cli.arguments import build_parser

FORMS = {"...": "[{} ...]", "?": "[{}]", "*": "[{}...]", "+": "{}...", None: "{}"}


def leaves(parser, name=""):
    """Yield each command that has no commands under it, with its words."""
    choices = [each.choices for each in parser._actions if isinstance(each, argparse._SubParsersAction)]
    if not choices:
        yield name.strip(), parser
    for word, child in choices[0].items() if choices else ():
        yield from leaves(child, f"{name} {word}")


def commands():
    lines = ["# Commands", "", "`docs/generate.py` writes this page from the command line's own definitions."]
    for name, parser in leaves(build_parser()):
        actions = [each for each in parser._actions if each.dest != "help"]
        places = [FORMS[a.nargs].format(a.metavar or "|".join(a.choices)) for a in actions if not a.option_strings]
        lines += ["", f"## {' '.join(['opgate', name, *places])}", "", parser.description]
        helped = [(f"{', '.join(a.option_strings)} {a.metavar or ''}".strip(), a.help) for a in actions if a.help]
        lines += ["", "| Argument | Meaning |", "|---|---|", *(f"| `{a}` | {b} |" for a, b in helped)] * bool(helped)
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
