"""What a change to a oneDNN kernel selects among Paddle's oneDNN tests, and whether that finds every failure.

    selection.py PADDLE_CHECKOUT [KERNELS]

The checkout must be a clean git repository. One of its files is changed for a moment. Each of KERNELS kernels (default:
20) then gives zeros in turn, in a whole run of the quickest files. Each test that fails then must have been selected.
"""

import json
import os
import random
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from measure import ROOT, TOOLS, compare, cost
from opgate.driver.gate import Gate
from opgate.junit.read import Report
from opgate.pipeline.load import load_pipeline
from opgate.plan.selection import narrow
from opgate.results.manifest import Manifest, Selection

# A module to preload. It has the process's own witness give zeros from a kernel, whatever opgate asks for.
CORRUPTING = """
import gc, os
from opgate.model import Cell
from opgate.worker import Corruption, Output
from opgate.worker.paddle.witness import PaddleWitness

if os.environ.get("ZEROS_FROM"):
    [witness] = [each for each in gc.get_objects() if isinstance(each, PaddleWitness)]
    witness.corrupt_output(Cell.parse(os.environ["ZEROS_FROM"]), Output(), Corruption.ZEROS)
    witness.stop_corrupting = lambda: None
"""

QUICK_FILES = 48

source = Path(sys.argv[1]).absolute()
os.environ["OPGATE_SOURCE"] = str(source)


def write_pipeline(folder, paths=None):
    config = yaml.safe_load((ROOT / "pipelines/paddle.yaml").read_text())
    suite = config["suites"]["mkldnn"]
    suite["exclude"].append("test_flags_*")  # they only start more interpreters
    suite["pythonpath"].append(str(folder))
    suite["preload"].append("corrupting")
    suite["paths"] = paths or suite["paths"]
    (folder / "corrupting.py").write_text(CORRUPTING)
    config |= {"backends": {"onednn": config["backends"]["onednn"]}, "suites": {"mkldnn": suite}}
    (folder / "pipeline.yaml").write_text(yaml.safe_dump({**config, "gate": {"evidence": "reached"}}))
    return folder / "pipeline.yaml"


def run(pipeline, out, *flags, env=None):
    """Return the results of a run, and the seconds that each of its jobs took."""
    cost(TOOLS / "opgate", "ci", "--pipeline", pipeline, "--out", out, *flags, ok=(0, 1), env=env)
    seconds = json.loads((out / "timings.json").read_text())["seconds"]["onednn_mkldnn"]
    return list(Report(out / "junit.xml")), seconds


def would_run(pipeline_file, full, cell):
    """Return a function that says whether a change to a kernel selects a test."""
    pipeline = load_pipeline(pipeline_file)
    known = Gate(pipeline, full.with_name("unused"), full).known_tests()
    manifest = Manifest.read(full / "onednn_mkldnn")
    selection = known.selection(pipeline.sessions["onednn_mkldnn"], Selection(cells=(cell,)), None)
    spec = replace(manifest.spec, selection=selection)
    jobs = known.narrowed(replace(manifest, spec=spec, jobs=narrow(manifest.jobs, selection, bool)))
    return lambda test: any(test.startswith(job.stand_in) and test not in job.left_out for job in jobs)


with TemporaryDirectory() as name:
    folder = Path(name)
    pipeline = write_pipeline(folder)
    results, all_seconds = run(pipeline, folder / "full")

    stack = source / "paddle/phi/kernels/onednn/stack_kernel.cc"
    text = stack.read_bytes()
    try:
        stack.write_bytes(text + b"// changed\n")
        selected, seconds = run(pipeline, folder / "stack", "--changed", "HEAD", "--baseline", folder / "full")
    finally:
        stack.write_bytes(text)
    compare(f"a change to stack, {len(selected)} tests", sum(seconds.values()), "all", sum(all_seconds.values()))

    quickest = sorted(all_seconds, key=all_seconds.get)[:QUICK_FILES]
    pipeline = write_pipeline(folder, [job.partition("::")[2] for job in quickest])
    results, _ = run(pipeline, folder / "full")
    print(f"the {QUICK_FILES} quickest files have {len(results)} tests", flush=True)
    passed = {result.test for result in results if result.outcome == "passed"}
    entered = {cell for result in results for cell in result.evidence.entered or () if cell.backend == "onednn"}
    for cell in random.Random(0).sample(sorted(entered), min(int(sys.argv[2]) if sys.argv[2:] else 20, len(entered))):
        corrupted, _ = run(pipeline, folder / "zeros", env={"ZEROS_FROM": str(cell)})
        failing = {result.test for result in corrupted if result.failed} & passed
        is_selected = would_run(pipeline, folder / "full", cell)
        missed = sorted(test for test in failing if not is_selected(test))
        print(f"{cell}: {len(failing)} tests fail, of which {len(missed)} were not selected", *missed, flush=True)
