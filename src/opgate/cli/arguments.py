"""Every command and flag. nox sessions take the same flags as `opgate run`."""

import argparse
import datetime
from itertools import takewhile
from pathlib import Path
from typing import Any, NoReturn

from opgate.model import UsageError


class Parser(argparse.ArgumentParser):
    """A parser whose errors are usage errors."""

    ends_in_workload = False
    """Whether all from `--` or `-m` on is a workload's. After a positional, REMAINDER would take our flags too."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)  # an abbreviation would break when a flag is added

    def parse_known_args(  # type: ignore[override]
        self, args: Any = None, namespace: Any = None
    ) -> tuple[argparse.Namespace, list[str]]:
        if not self.ends_in_workload:
            return super().parse_known_args(args, namespace)
        own = list(takewhile(lambda word: word not in ("--", "-m"), args))
        namespace, unknown = super().parse_known_args(own, namespace)
        namespace.words = [*namespace.words, *args[len(own) :]]
        return namespace, unknown

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`")


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _rounds(text: str) -> int:
    if _count(text) > 1000:
        raise argparse.ArgumentTypeError(f"{text} is more than the limit of 1000")
    return int(text)


def _seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**32:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 to {2**32 - 1}")
    return int(text)


def _shard(text: str) -> tuple[int, int]:
    index, _, count = text.partition("/")
    if not (index.isdecimal() and count.isdecimal() and 1 <= int(index) <= int(count) <= 10_000):
        raise argparse.ArgumentTypeError(f"{text!r} is no shard; write I/N, with I from 1 to N and N up to 10000")
    return int(index), int(count)


def _changed(parser: Parser) -> None:
    parser.add_argument("--changed", metavar="REV", help="select only what the changes since REV touch")


def _out(parser: Parser) -> None:
    parser.add_argument("--out", type=Path, metavar="DIR", help="the result folder (default: opgate-results)")


def _python(parser: Parser) -> None:
    parser.add_argument("--python", metavar="EXE", help="use this interpreter's framework and install nothing")


def _baseline(parser: Parser) -> None:
    parser.add_argument("--baseline", type=Path, metavar="PATH", help="compare with this gate.json or result folder")


def _db(parser: Parser) -> None:
    parser.add_argument("--db", type=Path, metavar="FILE", help="the history (default: the pipeline's `history`)")


def _cell(parser: Parser) -> None:
    parser.add_argument("backend", metavar="BACKEND", help="a backend, or a whole cell as BACKEND/OP/DTYPE")
    parser.add_argument("op", nargs="?", metavar="OP")
    parser.add_argument("dtype", nargs="?", metavar="DTYPE")


def _verbose(parser: Parser) -> None:
    # With no default, a command's parser does not undo a -v that stands before the command.
    help_text = "list every cell and finding, and log what opgate starts and decides"
    parser.add_argument("-v", "--verbose", action="store_true", default=argparse.SUPPRESS, help=help_text)


def add_run_options(parser: Parser, filters: bool = True) -> None:
    """Add the flags of a run. Without `filters`, those that would leave tests out are fixed at their defaults."""
    _python(parser)
    parser.set_defaults(op=[], test=[], rehearse=False, last_failed=False, shard=None)
    if filters:
        parser.add_argument(
            "--op", action="append", default=[], metavar="GLOB", help="only tests that target these ops"
        )
        parser.add_argument("--test", action="append", default=[], metavar="GLOB", help="only tests with these ids")
        parser.add_argument("--rehearse", action="store_true", help="run the catalog on the CPU; it proves no cell")
        parser.add_argument("--last-failed", action="store_true", help="only the tests that failed last time")
        parser.add_argument("--shard", type=_shard, metavar="I/N", help="only this part of each session's jobs")
    wheel = "test this framework build (default: OPGATE_INSTALL, or the pipeline's)"
    parser.add_argument("--install", action="append", default=[], metavar="WHEEL", help=wheel)
    _changed(parser)
    _baseline(parser)
    parser.add_argument(
        "--seed", type=_seed, metavar="N", help="the seed of `fuzz` (default: today's UTC date, as YYYYMMDD)"
    )
    parser.add_argument("--repeat", type=_rounds, default=1, metavar="N", help="run N times, for failure rates")
    parser.add_argument("--max-failures", type=_count, metavar="N", help="stop after N failures that block")
    parser.add_argument("--resume", action="store_true", help="keep what an interrupted run finished")
    parser.add_argument("-j", "--jobs", type=_count, metavar="N", help="jobs at a time (default: by cores or cards)")
    _out(parser)


def task_runner_parser() -> Parser:
    """Return the parser of what follows `--` on the command line of nox or tox."""
    parser = Parser(prog="opgate run")
    add_run_options(parser)
    _verbose(parser)
    parser.set_defaults(command="run", json=False, verbose=False)
    return parser


def build_parser() -> Parser:
    """Return the parser of the `opgate` command."""
    parser = Parser(prog="opgate", description="Counts a deep-learning kernel only when it is proven.")
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")
    _verbose(parser)
    parser.set_defaults(verbose=False)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, pipeline: bool = True, json: bool = True, under: Any = commands) -> Parser:
        sub: Parser = under.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
        if pipeline:
            sub.add_argument(
                "--pipeline", type=Path, metavar="FILE", help="default: OPGATE_PIPELINE, or pipelines/default.yaml"
            )
        if json:
            sub.add_argument("--json", action="store_true", help="print JSON on stdout")
        _verbose(sub)
        return sub

    init = command("init", "write a pipeline and a CI workflow for a project", pipeline=False, json=False)
    init.add_argument("folder", nargs="?", type=Path, default=Path(), metavar="DIR")
    init.add_argument("--framework", type=str.lower, choices=("torch", "paddle"), help="default: the project's")
    init.add_argument("--python", metavar="EXE", help="an interpreter that has the framework")

    check = command("check", "check the kernels in some files, with no pipeline", pipeline=False)
    check.add_argument("files", nargs="+", type=Path, metavar="FILE", help="a Python file with a list `OPS`")
    check.add_argument("--python", metavar="EXE", help="the interpreter (default: the first that has the framework)")
    check.add_argument("--device", default="cpu", metavar="NAME", help="the framework's device name (default: cpu)")
    check.add_argument("--dtype", action="append", default=[], metavar="D", help="only these dtypes")
    check.add_argument("--op", action="append", default=[], metavar="GLOB", help="only these entries")
    check.add_argument("--deep", action="store_true", help="also try the many generated samples and sizes")
    check.set_defaults(rehearse=False, baseline=None)
    _out(check)

    detect = command("detect", "list each backend's devices", pipeline=False)
    detect.add_argument("--sysroot", type=Path, metavar="DIR", help="read /sys, /dev, /proc and /opt under DIR")

    plan = command("plan", "list the sessions that would run, and write plan.json")
    plan.add_argument("sessions", nargs="*", metavar="SESSION", help="sessions or backends (default: all)")
    _changed(plan)
    _out(plan)

    run = command("run", "run sessions, then gate what ran")
    run.add_argument("sessions", nargs="+", metavar="SESSION", help="a session, or a backend for all of its sessions")
    add_run_options(run)

    merge = command("merge", "merge JUnit files into one", pipeline=False)
    merge.add_argument("files", nargs="+", type=Path, metavar="FILE", help="a file, a glob or a folder")
    merge.add_argument("-o", "--output", required=True, type=Path, metavar="FILE", help="the file to write")

    gate = command("gate", "give the verdict over result folders or bare JUnit files")
    gate.add_argument("paths", nargs="*", type=Path, metavar="PATH", help="default: the result folder")
    gate.add_argument("--partial", action="store_true", help="judge only what ran, without floors or `require`")
    gate.add_argument("--ci-junit", action="store_true", help="also write ci-junit-N.xml, for GitLab and Jenkins")
    gate.add_argument("--store-baseline", action="store_true", help="keep a full run in .opgate-baselines/")
    _baseline(gate)
    _out(gate)

    ci = command("ci", "detect, plan, run every session, merge and gate")
    add_run_options(ci, filters=False)
    ci.add_argument("--scheduler", metavar="ADDRESS", help="run the jobs on this Dask cluster")
    ci.add_argument(
        "--wait",
        type=_count,
        default=300,
        metavar="SECONDS",
        help="how long to wait for a suitable worker (default: 300)",
    )
    ci.add_argument("--tls-ca-file", metavar="FILE", help="the certificate authority")
    ci.add_argument("--tls-cert", metavar="FILE", help="the client's certificate")
    ci.add_argument("--tls-key", metavar="FILE", help="the client's key")

    export = command("export", "print a CI configuration, or the pipeline file's JSON Schema", json=False)
    export.add_argument("what", type=str.lower, choices=["github", "gitlab", "schema"])
    export.add_argument(
        "--nightly", action="store_true", help="a workflow that runs each night, and on no pull request"
    )

    baseline = command("baseline", "copy a pull request's stored baseline to opgate-baseline/", json=False)
    baseline.add_argument("revision", metavar="REV", help="the target branch")

    claims = command("claims", "list the cells that a backend claims")
    claims.add_argument("backend", type=str.lower, metavar="BACKEND")
    _python(claims)
    claims.add_argument("--source", type=Path, metavar="DIR", help="read a source tree, with no card and no build")
    claims.add_argument("--arch", type=str.lower, metavar="A", help="the card generation")

    affected = command("affected", "list what the changes since a revision touch")
    affected.add_argument("revision", metavar="REV")

    waive = command(
        "waive", "print waivers for the last run's failures, for flaky tests or for disabled ones", json=False
    )
    waive.add_argument("--reason", required=True, metavar="TEXT", help="why the failures are accepted")
    waive.add_argument(
        "--until", type=datetime.date.fromisoformat, metavar="DATE", help="default: in 90 days, or 30 with --flaky"
    )
    waive.add_argument("--owner", metavar="NAME", help="who is responsible for them")
    waive.add_argument("--issue", metavar="LINK", help="where the fault is tracked")
    waive.add_argument("--disabled", type=Path, metavar="FILE", help="names of tests that must not run, one on a line")
    waive.add_argument("--flaky", type=_count, metavar="N", help="quarantine the history's N flakiest tests")
    _db(waive)
    _out(waive)

    explain = command("explain", "say why a cell has its state, and how to reproduce it")
    _cell(explain)
    explain.add_argument("--script", action="store_true", help="print a stand-alone script for each distinct fault")
    explain.add_argument("--test", action="append", default=[], metavar="GLOB", help="only tests with these ids")
    _python(explain)
    _out(explain)

    record = command("record", "record the kernel calls of a script, a module or a pytest suite", json=False)
    record.add_argument("-o", "--output", required=True, type=Path, metavar="FILE", help="the trace to write")
    _python(record)
    record.add_argument(
        "--keep-values",
        action="append",
        default=[],
        metavar="GLOB",
        help="also keep the inputs of these ops, which may be private",
    )
    record.add_argument("--suite", metavar="NAME", help="record this pytest suite of the pipeline")
    record.add_argument("--test", action="append", default=[], metavar="GLOB", help="only tests with these ids")
    record.add_argument("-j", "--jobs", type=_count, metavar="N", help="test files at a time (default: by cores)")
    record.add_argument(
        "-m", dest="module", nargs=argparse.REMAINDER, metavar="MODULE", help="a module, and its arguments"
    )
    record.add_argument("words", nargs=argparse.REMAINDER, metavar="-- SCRIPT", help="a script, and its arguments")

    compare = command("compare", "run a script on a backend, and name the kernels that give wrong results")
    compare.ends_in_workload = True
    compare.add_argument("backend", type=str.lower, metavar="BACKEND", help="a backend, or the framework's device name")
    _python(compare)
    compare.add_argument("--cards", type=_count, default=1, metavar="N", help="how many cards to lease (default: 1)")
    compare.add_argument("-m", dest="module", metavar="MODULE", help="a module, and its arguments")
    compare.add_argument("words", nargs="*", default=[], metavar="-- SCRIPT", help="a script, and its arguments")

    needs = command("needs", "say whether a recorded workload runs on a backend, and which kernels stop it")
    needs.add_argument("trace", type=Path, metavar="TRACE")
    needs.add_argument("backend", type=str.lower, metavar="BACKEND")
    needs.add_argument("--dtype", metavar="D", help="ask for this precision in place of the recorded one")
    needs.add_argument("--source", type=Path, metavar="DIR", help="read a source tree, with no card and no build")
    needs.add_argument("--arch", type=str.lower, metavar="A", help="with --source, the card generation")
    needs.add_argument("--all", action="store_true", help="list every kernel that it needs, worst first")
    _python(needs)
    _out(needs)

    history = command("history", "keep runs, and ask about them", pipeline=False, json=False)
    actions = history.add_subparsers(dest="action", required=True, metavar="ACTION")
    add = command("add", "add result folders or gate.json files", json=False, under=actions)
    add.add_argument("paths", nargs="*", type=Path, metavar="PATH", help="default: opgate-results")
    add.add_argument("--as-night", action="store_true", help="also add runs that look like a pull request's")
    runs = command("runs", "list the runs, with each backend's coverage", under=actions)
    flaky = command("flaky", "list the tests that flip while their source and build stay the same", under=actions)
    cell = command("cell", "show one cell's states, and since when it has failed", under=actions)
    _cell(cell)
    waivers = command("waivers", "say how old each waiver's fault is, and whether it has stopped", under=actions)
    for action in (add, runs, flaky, cell, waivers):
        _db(action)
    return parser


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print("opgate", version("opgate"))
        parser.exit()
