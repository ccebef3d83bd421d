"""`opgate record`."""

import os
import shutil
import sys
from argparse import Namespace
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from opgate.cli.common import pipeline_to_run, workload_name, workload_words
from opgate.document.types import Name
from opgate.driver.driver import Driver
from opgate.model import DType, Status, UsageError, unknown
from opgate.model.secrets import secrets_in
from opgate.model.spool import Spool
from opgate.pipeline.load import pipeline_path
from opgate.pipeline.pipeline import Pipeline
from opgate.pipeline.schema import BackendConfig, EvidenceLevel, GateConfig
from opgate.report.text import plural, say
from opgate.report.workload import show_trace
from opgate.results.files import home
from opgate.results.manifest import Selection
from opgate.run.backend.runtime import BackendRuntime
from opgate.run.cards.hardware import Hardware
from opgate.run.options import RunOptions
from opgate.run.recording.unrecorded import watching_for_gaps
from opgate.run.recording.workload import run_recorded
from opgate.traces.file import set_aside, write_trace
from opgate.traces.spool import trace_of

CPU = Name("cpu")
RAN_ALL_TESTS = (0, 1, 5)
"""pytest's statuses for all passed, some failed, and none left after a crash."""


def main(arguments: Namespace) -> int:
    """Record a workload's kernel calls, and write them as a trace."""
    output: Path = arguments.output
    previous = set_aside(output)  # first of all, so that no ending leaves the last trace to be read as this one
    try:
        return _record(arguments, output)
    finally:
        if previous and output.exists():
            previous.unlink()
        elif previous:
            say(f"opgate: the earlier trace is now {previous}")


def _record(arguments: Namespace, output: Path) -> int:
    words = _workload(arguments)
    if output.is_dir() or (words and output.resolve() == Path(words[0]).resolve()):
        raise UsageError(f"the trace cannot replace {output}; give -o the name of a file, such as model.trace")
    output.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix="opgate-record-", ignore_cleanup_errors=True) as folder:
        spool = Spool(Path(folder), home() / "witness", tuple(arguments.keep_values))
        if arguments.suite:
            name = arguments.suite
            status = 0
            _run_suite(arguments, spool)
        else:
            name = workload_name(words)
            python = _interpreter(arguments)
            with watching_for_gaps(spool):
                status = run_recorded(python, words, spool)
        for problem in spool.notes("problem"):
            raise UsageError(problem)
        if (arguments.suite or spool.notes("started")) and not spool.notes("passed"):
            say(f"opgate: no test of {name} passed, so there is no trace")
            return 1
        if status and not spool.notes("started"):
            ending = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
            say(f"opgate: {name} {ending}, so there is no trace: it would lack the calls that did not come")
            if not spool.notes("framework"):
                say("opgate: it imported neither Paddle nor torch; name an interpreter that holds one with --python")
            return 1
        if words and status not in RAN_ALL_TESTS:
            spool.report_gap(f"the tests ended early, with status {status}")
        trace = trace_of(spool, name, secrets_in(os.environ))
    write_trace(output, trace)
    show_trace(trace, output)
    return 3 if trace.header.gaps else 0


def _workload(arguments: Namespace) -> list[str]:
    """Return what would follow `python` on the workload's command line, or nothing for a suite."""
    words = workload_words(arguments)
    if bool(words) == bool(arguments.suite) or words == ["-m"]:
        raise UsageError("name one workload: `-- SCRIPT ARG…`, `-m MODULE ARG…` or `--suite NAME`")
    if words and (arguments.test or arguments.jobs):
        raise UsageError("--test and --jobs are for --suite; drop them")
    return words


def _interpreter(arguments: Namespace) -> Path:
    """Return the interpreter of --python, or else the pipeline's for the CPU, or else opgate's own."""
    if arguments.python:
        return Path(shutil.which(arguments.python) or arguments.python).absolute()
    if not arguments.pipeline and not pipeline_path().exists():
        return Path(sys.executable)
    pipeline = pipeline_to_run(arguments)
    with closing(BackendRuntime(pipeline, _host_backend(pipeline))) as runtime:
        return runtime.python


def _host_backend(pipeline: Pipeline) -> str:
    """Return the backend whose build runs the workload: `cpu`, or else the first that this host has."""
    if CPU not in pipeline.config.backends:
        for name, config in pipeline.config.backends.items():
            if Hardware(name, config).detection.status is Status.USABLE:
                return name
    return CPU


def _run_suite(arguments: Namespace, spool: Spool) -> None:
    """Run one of the pipeline's suites on the CPU, as isolated as in any run."""
    pipeline = pipeline_to_run(arguments)
    name = Name(arguments.suite.lower())
    if name not in pipeline.config.suites:
        raise UsageError(f"{pipeline.path}: {unknown('suite', name, pipeline.config.suites)}")
    suite = replace(pipeline.suite(name).recorded(name, spool), backends=())
    host = pipeline.config.backends.get(Name(_host_backend(pipeline)), BackendConfig(dtypes=()))
    cpu = BackendConfig(
        dtypes=tuple(DType), install=host.install, python=host.python, prefer_python=host.prefer_python, env=host.env
    )
    gate = GateConfig(evidence=EvidenceLevel.NONE)
    alone = replace(pipeline, config=replace(pipeline.config, backends={CPU: cpu}, suites={name: suite}, gate=gate))
    selection = Selection(tests=tuple(arguments.test))
    options = RunOptions(
        out=spool.folder / "results", python=arguments.python, selection=selection, slots=arguments.jobs
    )
    with Driver(alone, options) as driver:
        plan = driver.plan(list(alone.sessions.values()))
        with watching_for_gaps(spool):
            manifests = driver.run(plan)
        driver.check_filters(manifests)
    for manifest in manifests:
        if manifest.progress.unfinished:
            spool.report_gap(f"{plural(len(manifest.progress.unfinished), 'test file')} did not run to the end")
