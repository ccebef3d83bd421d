"""What a catalog case costs beyond the framework's own calls.

A whole `opgate run` on one core is timed against the time that the same run spent inside `Prepared.invoke` and
importing the framework. The rest is opgate's: references, checks, the witness, forks, the journal and the gate.
"""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import TOOLS, compare, cost

PLUGIN = """
from opgate.plugin import RunnerRef, hookimpl

@hookimpl
def opgate_runner():
    return RunnerRef("timed_runner:Timed", fork=True)
"""
RUNNER = """
import os, time
from opgate.worker.paddle import PaddleRunner as Timed
from opgate.worker.paddle.prepared import PaddleCall

def invoke(self, untimed=PaddleCall.invoke):
    self.call.operands, self.call.grad_outputs  # drawing them is opgate's cost
    started = time.perf_counter()
    try:
        return untimed(self)
    finally:
        with open(os.environ["TIMES"], "a") as file:
            print(time.perf_counter() - started, file=file)

PaddleCall.invoke = invoke
"""

with TemporaryDirectory() as name:
    folder = Path(name)
    (folder / "timed_plugin.py").write_text(PLUGIN)
    (folder / "timed_runner.py").write_text(RUNNER)
    (folder / "timed-1.dist-info").mkdir()
    (folder / "timed-1.dist-info/METADATA").write_text("Name: timed\nVersion: 1\n")
    (folder / "timed-1.dist-info/entry_points.txt").write_text("[opgate.backends.cpu]\ntimed = timed_plugin\n")
    env = {"PYTHONPATH": name, "TIMES": f"{name}/times"}
    cost(TOOLS / "opgate", "claims", "cpu", env=env)
    start = cost(TOOLS / "opgate", "claims", "cpu", env=env).wall
    whole = cost(TOOLS / "opgate", "run", "cpu", "-j1", "--out", folder / "out", env=env).wall
    cases = json.loads((folder / "out/gate.json").read_text())["totals"]["tests"]
    framework = sum(map(float, (folder / "times").read_text().split()))
compare(
    f"each of {cases} cases, opgate",
    1000 * (whole - start - framework) / cases,
    "Paddle",
    1000 * framework / cases,
    "ms",
)
