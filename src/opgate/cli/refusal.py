"""Finds what a refused command would have written, even if its flags cannot be parsed, and withdraws that."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path

from opgate.cli.arguments import Parser
from opgate.driver.refusal import withdraw, withdraw_merged
from opgate.model import UsageError
from opgate.report.text import say
from opgate.results import files
from opgate.traces.file import set_aside

RUNS = ("run", "ci", "check")


def result_folder(flags: Namespace) -> Path:
    """Return the folder in which a run or a gate writes."""
    if flags.command != "gate":
        out: Path = flags.out or files.DEFAULT_OUT
        return out / files.REHEARSAL if flags.rehearse else out
    if flags.out is None and len(flags.paths) == 1 and flags.paths[0].is_dir():
        return Path(flags.paths[0])
    return Path(flags.out or files.DEFAULT_OUT)


@contextmanager
def withdrawing(flags: Namespace) -> Iterator[None]:
    """Withdraw the command's last output if the command is refused in this block."""
    try:
        yield
    except (UsageError, OSError):
        _withdraw(flags)
        raise


def withdraw_command_line(words: Sequence[str]) -> None:
    """Withdraw the last output of a command line that cannot be parsed. The command's name may be misspelt."""
    flags = _read_leniently(words)
    if flags.paths:
        typed = str(flags.paths.pop(0))
        nearest = get_close_matches(typed.lower(), (*RUNS, "gate", "merge", "record"), n=1, cutoff=0.65)
        if nearest:
            flags.command = nearest[0]
            _withdraw(flags)


def withdraw_steps(words: Sequence[str], root: Path, with_results: bool) -> None:
    """Withdraw the last output of nox or tox, whose steps would run in `root` with these flags."""
    flags = _read_leniently(words)
    withdraw(root / result_folder(flags), flags.baseline and root / flags.baseline, with_results)


def was_refused(words: Sequence[str]) -> bool:
    """Return whether the last run into the folder that these flags name was refused."""
    return (result_folder(_read_leniently(words)) / files.SUPERSEDED).exists()


def _withdraw(flags: Namespace) -> None:
    if flags.command not in ("merge", "record"):
        withdraw(result_folder(flags), flags.baseline, with_results=flags.command in RUNS)
    elif flags.output and flags.command == "merge":
        withdraw_merged(flags.output)
    elif flags.output and (previous := set_aside(flags.output)):
        say(f"opgate: the earlier trace is now {previous}")


def _read_leniently(words: Sequence[str]) -> Namespace:
    """Return the flags that say where a command writes. Each may lack its value, and unknown flags are passed over."""
    parser = Parser(add_help=False)
    for names in (["--out"], ["--baseline"], ["--pipeline"], ["-o", "--output"]):
        parser.add_argument(*names, type=Path, nargs="?")
    flags, rest = parser.parse_known_args(words)
    flags.command = "run"
    flags.rehearse = "--rehearse" in rest
    flags.paths = [Path(word) for word in rest if not word.startswith("-")]
    return flags
