"""What a worker is told in order to run a job."""

from collections.abc import Collection, Sequence
from typing import Any

from opgate.model import Cell, Device, Filter, Outcome, Tolerance
from opgate.pipeline.schema import CatalogSuite, Evidence, PytestSuite
from opgate.plugin import loader
from opgate.run.job import JobRun
from opgate.run.planning import catalog_request


def _common(run: JobRun) -> dict[str, Any]:
    return {"suffix": run.job.suffix, "holds": [(waiver.filter, waiver.reason) for waiver in run.holds()]}


def catalog_job(run: JobRun, tests: Sequence[str]) -> dict[str, Any]:
    assert isinstance(run.suite, CatalogSuite)
    own: dict[str, Any] = {"task": "run", "target": run.job.target, "tests": tests, "tolerances": _tolerances(run)}
    own["failed"] = [test for test, result in run.results().items() if result.failed]
    return own | _common(run) | catalog_request(run.bench, run.manifest, run.job.suite, run.suite)


def _tolerances(run: JobRun) -> dict[str, Tolerance | None]:
    """The vendor's or the pipeline's, by op. A rehearsal uses them too, for a card of the pipeline's `arch`."""
    manifest, pipeline = run.manifest, run.bench.pipeline
    config, hooks = pipeline.backend(manifest.backend), loader.load(manifest.backend)
    devices = manifest.devices and (run.bench.devices_under(run.job.variant) or manifest.devices)
    device = devices[0] if devices else Device(0, "", config.arch or "", None, config.dtypes)
    cells = {Cell(manifest.backend, aim.op, manifest.dtype or aim.dtype) for aim in run.job.tests.values() if aim}

    def widest(cell: Cell) -> Tolerance | None:
        own = (each for each in config.tolerances if Filter(each.op, each.dtype).selects("", cell))
        given = [hooks.tolerance(cell, device, pipeline.config.framework)]
        given += [Tolerance(each.relative, each.reason) for each in own]
        return max(filter(None, given), key=lambda each: each.relative, default=None)

    return {cell.op: widest(cell) for cell in cells}


def pytest_job(
    run: JobRun, done: Collection[str], only: str | None, tried: Sequence[tuple[str, Cell]], prove: bool
) -> dict[str, Any]:
    assert isinstance(run.suite, PytestSuite)
    bench, manifest, config = run.bench, run.manifest, run.bench.pipeline.config
    prove = prove and only is None and run.job.round == 1 and config.gate.evidence is Evidence.PROVEN
    claimed = {cell for cell in bench.claimed if cell.dtype in bench.config.dtypes} if prove else set()
    passed = (each for each in run.results().values() if each.outcome is Outcome.PASSED and "flaky" not in each.notes)
    return _common(run) | {
        "task": "pytest",
        "path": str(bench.pipeline.locate(run.job.target)),
        "file_id": run.job.stand_in,
        "args": [*run.suite.args, *(["-k", run.suite.select[manifest.dtype]] if manifest.dtype else [])],
        "framework": config.framework,
        "backend": manifest.backend,
        "dtype": manifest.dtype,
        "device_dtypes": manifest.devices[0].dtypes,
        "selection": Filter(manifest.selection.ops, tests=manifest.selection.tests),
        "exclude": run.suite.exclude,
        "only": only,
        "done": list(done),
        # For proof by corruption: what an earlier process of this job found, and what is still to be proven.
        "passed": {each.test: (each.seconds, each.entered) for each in passed if each.entered},
        "tried": tried,
        "claimed": claimed,
        "wanted": claimed - run.journal.proven[run.job.suite],
    }
