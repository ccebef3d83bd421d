"""Splitting 100,000 jobs into 64 shards, and gating four backends with 25,000 cells and 250,000 results.

The jobs have Pareto-distributed timings. The split is compared with sorting them, and its slowest shard with the lower
bound.
"""

import random
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import EXPAT, TOOLS, compare, cost
from opgate.junit.write import write_session
from opgate.model import Build, Cell, Device, DType, Evidence, Job, Outcome, Result
from opgate.pipeline.load import load_pipeline
from opgate.plan.shards import split
from opgate.results import files
from opgate.results.manifest import Manifest, Platform, Progress, SessionSpec, SessionStatus
from opgate.results.plan import Origin

DTYPES = (DType.FP64, DType.FP32, DType.FP16, DType.BF16, DType.INT8)
OPS = [f"op{n}" for n in range(1250)]


def shards():
    draw, jobs = random.Random(0), [Job("unit", f"test_{n}.py", {}) for n in range(100_000)]
    seconds = {job.id: min(draw.paretovariate(1.1), 3600) for job in jobs}
    started = time.perf_counter()
    slowest = max(sum(seconds[job.id] for job in shard) for shard in split(jobs, seconds, 64))
    taken, started = time.perf_counter() - started, time.perf_counter()
    sorted(jobs, key=lambda job: seconds[job.id])
    compare("100,000 jobs into 64 shards", taken, "only sorting them", time.perf_counter() - started)
    compare("the slowest shard", slowest, "the lower bound", max(sum(seconds.values()) / 64, *seconds.values()))


def write_results(folder):
    """Write ten results for each cell, each with evidence of its own."""
    backends = "".join(f"  {name}: {{dtypes: [{', '.join(DTYPES)}]}}\n" for name in "abcd")
    (folder / "p.yaml").write_text(f"version: 1\nframework: paddle\nbackends:\n{backends}")
    pipeline = load_pipeline(folder / "p.yaml")
    origin = Origin(pipeline.digest, "", "")
    platform = Platform(
        build=Build("paddle", "1", "1"),
        devices=(Device(0, "Synthetic", "1", None, DTYPES),),
        claims=dict.fromkeys(OPS, DTYPES),
    )
    for session in pipeline.sessions.values():
        jobs = []
        results = []
        for op in OPS:
            cell = Cell(session.backend, op, session.dtype)
            tests = {f"catalog::{op}[{cell.dtype}-{n}]": cell for n in range(10)}
            jobs.append(Job("catalog", op, tests))
            for number, test in enumerate(tests):
                tolerance = 1e-5 * (1 + number)
                keys = {"mode": "eager", "sample": f"sample{number}", "tolerance": tolerance, "steps": 0}
                evidence = Evidence(entered=(cell,), proves=(cell,), **keys)
                results.append(Result(test, Outcome.PASSED, aim=cell, evidence=evidence))
        path = folder / "in" / session.name
        write_session(path / files.JUNIT, session.name, results)
        spec = SessionSpec(session=session.name, backend=session.backend, dtype=session.dtype, origin=origin)
        progress = Progress(status=SessionStatus.FINISHED, junit_sha256=files.checksum(path / files.JUNIT))
        Manifest(spec, platform, progress, tuple(jobs)).write(path)


if len(sys.argv) > 1:  # in a process of its own, whose memory the gate would otherwise inherit
    write_results(Path(sys.argv[1]))
    sys.exit()
with TemporaryDirectory() as name:
    cost(sys.executable, Path(__file__).absolute(), name)
    ours = cost(TOOLS / "opgate", "gate", f"{name}/in", "--pipeline", f"{name}/p.yaml", "--out", f"{name}/out")
    floor = cost(sys.executable, "-c", EXPAT, *Path(name).glob("in/*/junit.xml"))
    compare(f"gate, 250,000 results, {ours.peak_mb:.0f} MB, CPU", ours.cpu, "expat", floor.cpu)
shards()
