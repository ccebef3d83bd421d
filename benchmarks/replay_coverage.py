"""How many of the cells that the cards claim in a Paddle tree have a case that passes a rehearsal.

    replay_coverage.py PADDLE_CHECKOUT TRACE

The trace is that of the tree's test/legacy_test, as pipelines/paddle.yaml records it.
"""

import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from measure import TOOLS
from opgate.junit.read import Report
from opgate.model import Outcome

DTYPES = "fp64 fp32 fp16 bf16 int64 int32 int16 int8 uint8 bool complex64 complex128".split()  # noqa: SIM905
CARDS = {"KL3": ["xpu", "--arch", "kl3"], "CUDA": ["cuda"], "DCU": ["dcu"]}


def claimed(tree, words):
    """Return a backend's cells. A kernel that is registered for any dtype is one cell, with None for its dtype."""
    done = subprocess.run([TOOLS / "opgate", "claims", *words, "--source", tree, "--json"], capture_output=True)
    return {(cell["op"], cell["dtype"]) for cell in json.loads(done.stdout)["cells"]}


def rehearsed(folder, trace):
    """Return the cells that have a passing case, by suite."""
    suites = {
        "catalog": {"kind": "catalog", "samples": "ordinary"},
        "replay": {"kind": "replay", "traces": [str(trace)], "max_calls": 4},
    }
    backends = {"cpu": {"dtypes": ["fp32"], "install": ["paddlepaddle==3.3.1"]}, "cuda": {"dtypes": DTYPES}}
    pipeline = folder / "pipeline.yaml"
    pipeline.write_text(yaml.safe_dump({"version": 1, "framework": "paddle", "backends": backends, "suites": suites}))
    command = [TOOLS / "opgate", "run", "cuda", "--rehearse", "--pipeline", pipeline, "--out", folder / "out"]
    subprocess.run(command, stdout=subprocess.DEVNULL)
    cells = {suite: set() for suite in suites}
    for dtype in DTYPES:
        for report in folder.glob(f"out/*/cuda_{dtype}/junit.xml"):
            for result in Report(report):
                if result.outcome is Outcome.PASSED and not result.fault:
                    cells[result.test.partition("::")[0]].update({(result.aim.op, dtype), (result.aim.op, None)})
    return cells


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        cases = rehearsed(Path(name), Path(sys.argv[2]).absolute())
    for card, words in CARDS.items():
        cells = claimed(sys.argv[1], words)
        by_catalog = len(cells & cases["catalog"])
        together = len(cells & (cases["catalog"] | cases["replay"]))
        shares = f"the catalog has {by_catalog / len(cells):.1%}, and with replays {together / len(cells):.1%}"
        print(f"{card}: of {len(cells)} cells, {shares}")
