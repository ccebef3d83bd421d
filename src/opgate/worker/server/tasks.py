"""Carries out a request in a forked process."""

import faulthandler
import hashlib
import os
import re
import signal
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from opgate.engine.witness import Witness, can_corrupt
from opgate.model import UsageError, protocol
from opgate.model.own_entry import Bound, OwnEntry
from opgate.model.proof import CORRUPTIONS
from opgate.worker.process.channel import Channel
from opgate.worker.process.reporter import Reporter
from opgate.worker.runner import Runner, UnfitBuildError
from opgate.worker.server.framework import Framework


def perform(framework: Framework, assignment: protocol.Assignment, reporter: Reporter, is_first: bool = True) -> bool:
    """Carry out an assignment, tell the controller how that went, and return whether it is `Done`."""
    channel = reporter.channel
    request = assignment.request
    if isinstance(request, protocol.RunCommand):
        _exec(request, channel)
    try:
        if is_first:
            runner = framework.runner
            runs_tests = isinstance(request, protocol.RunCases | protocol.RunPytest)
            _restore_crash_signals(framework.watching.witness if runs_tests else None)
            runner.attach(assignment.cards)
        _dispatch(framework, request, reporter)
        channel.send(protocol.Done())
        return True
    except UnfitBuildError as error:
        channel.send(protocol.Unfit(str(error), error.may_lack))
    except UsageError as error:
        channel.send(protocol.Refused(str(error)))
    return False


def _dispatch(framework: Framework, request: protocol.Request, reporter: Reporter) -> None:
    # The catalog is imported late, so that a missing framework is reported before a missing NumPy.
    runner = framework.runner
    channel = reporter.channel
    match request:
        case protocol.Describe():
            channel.send(_describe(framework, request))
        case protocol.TryBuild():
            from opgate.worker.cases.self_check import try_build

            try_build(runner)
        case protocol.ProbeDtypes():
            from opgate.worker.cases.dtypes import probe_dtypes

            framework.define_ops(request.modules)
            probe_dtypes(runner, request, reporter)
        case protocol.CheckWitness():
            from opgate.worker.cases.self_check import check_witness

            assert framework.watching.witness
            check_witness(runner, framework.watching.witness, request, reporter)
        case protocol.FindFileNames():
            channel.send(protocol.FileNames(framework.pytest_files.file_names(request)))
        case protocol.RunPytest():
            framework.pytest_files.run(request, reporter, runner.wait)
        case protocol.ListCases() | protocol.RunCases() | protocol.WriteScript() | protocol.ShrinkCase():
            _about_cases(framework, request, reporter)
        case protocol.ListTimings():
            from opgate.worker.cases.timing import list_timings

            channel.send(list_timings(runner, request.kernels))
        case protocol.TimeKernels():
            from opgate.worker.cases.timing import take_turns

            take_turns(runner, framework.watching.witness, request, reporter)
        case _:
            raise UsageError(f"workers do not know the request {type(request).__name__}")


def _about_cases(framework: Framework, request: protocol.Request, reporter: Reporter) -> None:
    from opgate.worker.cases import job

    framework.define_ops(())
    match request:
        case protocol.ListCases():
            reporter.channel.send(job.list_jobs(framework.runner, request))
        case protocol.RunCases():
            job.run_cases(framework.runner, framework.watching.witness, request, reporter)
        case protocol.WriteScript():
            script = job.write_script(framework.runner, framework.watching.witness, request, framework.preloaded)
            reporter.channel.send(script)
        case protocol.ShrinkCase():
            job.shrink(framework.runner, framework.watching.witness, request, reporter)


def _describe(framework: Framework, request: protocol.Describe) -> protocol.Described:
    runner = framework.runner
    witness, no_witness = framework.watching
    if framework.wants_witness:
        framework.define_ops(request.modules)
    entries = _own_entries(runner, request.modules)
    claims = [] if runner.is_check else runner.claims()
    claimed = None if claims is None else sorted(set(claims))
    described = protocol.Described(runner.build(), claimed, no_witness, bool(runner.unfit_advice), entries=entries)
    if not framework.wants_witness:
        return described
    functions = {entry.kernel for entry in entries if entry.bound is Bound.FUNCTION}
    return replace(
        described,
        corruptions=CORRUPTIONS if can_corrupt(witness) else (),
        implementations={key: tuple(names) for key, names in runner.implementations().items()},
        lacking=tuple(op for op in runner.lacking() if op not in functions) if runner.declared else (),
        custom_ops=tuple(runner.custom_ops()),
        imported_ops=tuple(sorted(framework.defined.ops)),
        defining_lines=tuple(sorted(framework.defined.lines)),
        registered=tuple(runner.registered()) if claims is None else (),
        libraries=_loaded_libraries() if claims is None else "",
    )


def _own_entries(runner: Runner, modules: tuple[str, ...]) -> tuple[OwnEntry, ...]:
    if not modules:
        return ()
    from opgate.worker.cases.own import described, entries_on

    return tuple(entry for op in entries_on(runner, modules) for entry in described(runner, op))


def _loaded_libraries() -> str:
    """Return a digest of the paths, sizes and times of the shared libraries in this process."""
    stamps = []
    for path in sorted(set(re.findall(r"/.*\.so[.\d]*$", Path("/proc/self/maps").read_text(), re.MULTILINE))):
        stat = Path(path).stat()
        stamps.append((path, stat.st_size, stat.st_mtime_ns))
    return hashlib.sha256(ascii(stamps).encode()).hexdigest()


def _restore_crash_signals(witness: Witness | None) -> None:
    """Make a crash print Python's stack and end. A framework's own handler allocates, so it hangs on a broken heap."""
    faulthandler.disable()
    for number in (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL):
        signal.signal(number, signal.SIG_DFL)
    log = os.dup(2)
    if witness:
        witness.name_crashes(log)
    faulthandler.enable(log)


def _exec(command: protocol.RunCommand, channel: Channel) -> NoReturn:
    channel.send(protocol.TestStarted(""))
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.chdir(command.cwd)
        os.execvp(command.words[0], list(command.words))
    except OSError as error:
        print(f"cannot start {command.words[0]} in {command.cwd}: {error.strerror}", flush=True)
        os._exit(127)
