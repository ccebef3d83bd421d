"""`opgate needs`."""

import filecmp
import sys
from argparse import Namespace
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from opgate.cli.claims import source_claims
from opgate.cli.common import pipeline_to_judge
from opgate.gate.inputs import gather
from opgate.gate.judge import judge
from opgate.gate.verdict import CellReport, Judgement, State
from opgate.gate.workloads import failed_tests
from opgate.model import Build, DType, FindingKind, Status, UsageError
from opgate.pipeline.load import pipeline_path
from opgate.pipeline.pipeline import Pipeline
from opgate.pipeline.schema import BackendConfig, Config
from opgate.plugin import loader
from opgate.report.needs import show_needs
from opgate.report.text import print_json, say
from opgate.report.workload import notes_on_compiling
from opgate.results.files import DEFAULT_OUT, GATE, read_json
from opgate.results.packed import unpack
from opgate.run.backend.runtime import BackendRuntime
from opgate.run.workers.process import UnfitError
from opgate.traces.answer import answer_for
from opgate.traces.file import Trace, read_trace
from opgate.traces.needs import (
    Kernel,
    Standing,
    blind_spots,
    demands_of,
    needs_of,
    other_routes,
    replay_name,
    replayed_calls,
    suspected,
    unreplayed,
    untested,
    untested_detours,
    with_detours,
)
from opgate.traces.reach import FailedTest
from opgate.traces.routes import Detour, detours


def main(arguments: Namespace) -> int:
    """Say whether a recorded workload runs on a backend, and which kernels stop it."""
    if arguments.source and arguments.python:
        raise UsageError("--source and --python exclude each other; keep one")
    dtype = DType.parse(arguments.dtype) if arguments.dtype else None
    if dtype and not dtype.is_float:
        raise UsageError(f"--dtype takes the place of a workload's floats, and {dtype} is none; name one such as bf16")
    trace = read_trace(arguments.trace)
    try:
        standing, remarks = _standing(arguments, trace, dtype)
    except UnfitError as error:
        say(f"opgate: the claims of {arguments.backend} cannot be read here: {error}; --source reads a checkout")
        return 3
    others = _detours(arguments.backend, trace, standing.claims, dtype)
    demands = demands_of(trace.calls, dtype)
    needs = needs_of(with_detours(demands, others), standing)
    unknown = blind_spots(trace, standing, others) + untested(trace, standing, dtype)
    unknown += untested_detours(others, standing) + unreplayed(trace, standing, dtype) + suspected(needs, standing)
    answer = answer_for(needs, trace.calls, others, standing, dtype, unknown)
    # Beside a no, a line that begins with "Not known" would read as a second answer.
    remarks += [text.replace("Not known:", "Note:", 1) if answer.stopping else text for text in answer.unknowns]
    remarks += [*other_routes(others, standing), *notes_on_compiling(trace)]
    if arguments.json:
        listed = {(need.op, need.dtype) for need in needs}
        unneeded = [demand for demand in demands if (standing.name_of(demand.op), demand.dtype) not in listed]
        print_json(
            {
                "answer": answer.verdict,
                "stopping": [row.need for row in answer.stopping],
                "kernels": [row.need for row in answer.rows],
                "optional": unneeded,
                "remarks": remarks,
            }
        )
    else:
        show_needs(answer, trace.header.workload, arguments.backend, remarks, arguments.all)
    return answer.exit_status


def _detours(backend: str, trace: Trace, claimed: Collection[str], dtype: DType | None) -> list[Detour]:
    # Results can be read without their plugin. A backend that has none here is a vendor's.
    runs_on_host = backend in loader.installed() and loader.load(backend).runs_on_host(trace.header.framework)
    return [] if runs_on_host else detours(trace.calls, claimed, dtype)


def _standing(arguments: Namespace, trace: Trace, dtype: DType | None) -> tuple[Standing, list[str]]:
    """Return what is known of the backend, and sentences on where that comes from."""
    name = arguments.backend
    framework = trace.header.framework
    if arguments.source:
        if framework != "paddle":
            raise UsageError(f"--source reads a Paddle checkout, and the trace is of {framework}; drop --source")
        return _of_source(arguments), [f"This is by the source in {arguments.source}. Nothing was run."]
    pipeline = _pipeline(arguments, framework)
    out: Path = arguments.out or DEFAULT_OUT
    judgement = _judged(pipeline, out, name)
    if judgement is None and arguments.out:
        raise UsageError(f"{out} holds no results of {name} on {framework}; correct --out, or name its --pipeline")
    if judgement is None:
        standing, build = _of_build(pipeline, arguments)
        return standing, [
            f"This is by the claims of {build}. Nothing was run. For results, run a suite of `kind: replay`."
        ]
    report = judgement.backends[name]
    if arguments.python:
        standing, build = _of_build(pipeline, arguments)
        if build != report.build:
            return standing, [f"This is by the claims of {build}. The results in {out} are of another build."]
    cells = {(cell.op, cell.dtype): cell for cell in judgement.cells if cell.backend == name}
    states = {kernel: cell.state.value for kernel, cell in cells.items()}
    notes = {kernel: _note(cell) for kernel, cell in cells.items()}
    unchecked = [
        finding.test
        for finding in judgement.findings
        if finding.kind is FindingKind.UNCHECKED and finding.session.startswith(f"{name}_")
    ]
    claims: Mapping[str, Collection[DType]] = report.claims
    ops = {call.op for call in trace.calls}
    ops.update(detour.demand.op for detour in _detours(name, trace, report.unprobed, dtype))
    if not ops.isdisjoint(report.unprobed):
        claims = {**_of_build(pipeline, arguments)[0].claims, **claims}
    failures = failed_tests(judgement.findings, cells)
    not_run = _kept_from_running(out, name)
    failing = {kernel: cell.failing for kernel, cell in cells.items() if cell.state is not State.UNTESTED}
    standing = Standing(claims, states, notes, True, unchecked, failures, not_run, failing)
    failed = {replay_name(test.id) for tests in failures.values() for test in tests if not test.is_edge}
    passing = [test for test in _passed_tests(judgement, name) if replay_name(test) not in failed]
    files = _as_replayed(pipeline, judgement, name, arguments.trace)
    if files:
        lacking = _unreplayed(judgement, name, files, trace, standing, dtype)
        standing = replace(standing, replays=set(map(replay_name, passing)), unreplayed=lacking)
    passed, claimed = replayed_calls(trace, standing, dtype, passing)
    replays = f"Of the trace's {claimed} distinct calls of claimed kernels, {passed} passed a replay there."
    return standing, [f"This is by the results in {out}, of {report.build}.", replays]


def _as_replayed(pipeline: Pipeline, judgement: Judgement, backend: str, trace: Path) -> set[str]:
    """Return the names under which a backend was to replay a trace. Another pipeline's are known only by name."""
    suites = {suite for session in pipeline.sessions.values() if session.backend == backend for suite in session.suites}
    files = {file for suite in suites for file in pipeline.suite(suite).replayed_traces()}
    files.update(workload.name for workload in judgement.workloads if workload.backend == backend)

    def is_the_trace(path: Path) -> bool:
        return filecmp.cmp(path, trace, shallow=False) if path.is_file() else path.name == trace.name

    return {file for file in files if is_the_trace(pipeline.folders.locate(file))}


def _unreplayed(
    judgement: Judgement, backend: str, files: Collection[str], trace: Trace, standing: Standing, dtype: DType | None
) -> Collection[str]:
    """Return the ops that the gate has not seen replayed in full. With no replay in that dtype, those are all."""
    floats = {call.dtype for call in trace.calls if call.dtype.is_float}
    wanted = {None, *floats} if len(floats) == 1 else {None}
    for workload in judgement.workloads:
        for answer in workload.answers if workload.backend == backend and workload.name in files else ():
            if answer.dtype in ({dtype} if dtype and floats else wanted):
                return answer.unreplayed
    return {standing.name_of(call.op) for call in trace.calls}


def _kept_from_running(out: Path, backend: str) -> dict[Kernel, list[FailedTest]]:
    """Return the tests that a `run: false` waiver has skipped. They leave their cell's state as it is."""
    tests = defaultdict(list)
    for folder in gather([out]).sessions:
        for result in folder.results(None) if folder.manifest.spec.backend == backend else ():
            if result.skipped_by_waiver and result.aim:
                tests[result.aim.op, result.aim.dtype].append(FailedTest(result.test, is_edge=True))
    return dict(tests)


def _passed_tests(judgement: Judgement, backend: str) -> Iterator[str]:
    for session, packed in judgement.passed.items():
        if session.startswith(f"{backend}_"):
            yield from unpack(packed)


def _of_source(arguments: Namespace) -> Standing:
    claims: dict[str, list[DType]] = defaultdict(list)
    for op, dtype in source_claims(arguments, arguments.source).cells:
        claims[op] += [dtype] if dtype else DType
    return Standing(dict(claims))


def _pipeline(arguments: Namespace, framework: Any) -> Pipeline:
    """Return the pipeline if it has the backend on the trace's framework, or else one that has nothing more."""
    name = arguments.backend
    if arguments.pipeline or pipeline_path().exists():
        pipeline = pipeline_to_judge(arguments)
        if pipeline.config.framework == framework and name in pipeline.config.backends:
            return pipeline
        if arguments.pipeline:
            raise UsageError(f"{pipeline.path} has no backend {name} on {framework}; add it, or drop --pipeline")
    loader.load(name)
    backend = BackendConfig(dtypes=(DType.FP32,), python=sys.executable)  # a question must install nothing unasked
    return replace(Pipeline.empty(), config=Config(version=1, framework=framework, backends={name: backend}))


def _judged(pipeline: Pipeline, out: Path, backend: str) -> Judgement | None:
    """Return the judgement of a backend's results. For those of another pipeline, that is the last verdict."""
    if not out.is_dir():
        return None
    inputs = gather([out])
    # The CPU's results say whether the references of the backend's replays are proven.
    inputs.sessions = [folder for folder in inputs.sessions if folder.manifest.spec.backend in (backend, "cpu")]
    judgement = judge(pipeline, inputs, full=False)
    if backend not in judgement.backends and (out / GATE).exists():
        judgement = read_json(out / GATE, Judgement)
    report = judgement.backends.get(backend)
    is_of_framework = report and report.build and report.build.framework == pipeline.config.framework
    return judgement if report and report.claims and is_of_framework else None


def _of_build(pipeline: Pipeline, arguments: Namespace) -> tuple[Standing, Build | str]:
    with closing(BackendRuntime(pipeline, arguments.backend, arguments.python)) as runtime:
        if runtime.hardware.detection.status is Status.USABLE:
            return Standing(runtime.claims), runtime.described.build
        if not runtime.config.claims:
            raise UnfitError(runtime.hardware.detection.reason)
        return Standing(runtime.claims), runtime.config.claims


def _note(cell: CellReport) -> str:
    if cell.severity is None:
        return ""
    waived = ", waived" if cell.waived else ""
    return f"{cell.cases.failed} of {cell.cases.failed + cell.cases.passed} cases{waived}"
