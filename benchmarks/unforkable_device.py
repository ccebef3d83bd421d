"""What a run costs on a device that cannot fork. Usage: PYTHON, an interpreter with torch and torchvulkan.

All figures are CPU seconds with children. The first is one op's run with an empty OPGATE_HOME, so it includes
compiling the witness and probing. The others are for the whole fp32 catalog with one job at a time, on `vulkan` and
on `cpu`. The CPU time inside `Prepared.invoke`, in all threads, is the device's. All the rest is opgate's: imports,
processes, references, checks, the journal and the gate.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import TOOLS, compare, cost

# An op module is loaded by each process that runs cases. Its entry has no binding, and never runs.
TIMER = """
import os, time
from opgate.catalog import Op, sample, tensor
from opgate.worker.torch.prepared import TorchCall

def invoke(self, *arguments, untimed=TorchCall.invoke, log=open(os.environ["TIMES"], "a", buffering=1), **keywords):
    self.call.operands, self.call.grad_outputs  # drawing them is opgate's cost
    started = time.process_time()
    try:
        return untimed(self, *arguments, **keywords)
    finally:
        print(time.process_time() - started, file=log)

TorchCall.invoke = invoke
OPS = [Op("unused", abs, [sample("one", tensor(1))])]
"""

with TemporaryDirectory() as name:
    folder = Path(name)
    (folder / "pipelines").mkdir()
    (folder / "pipelines/timer.py").write_text(TIMER)
    backend = {"dtypes": ["fp32"], "python": str(Path(sys.argv[1]).absolute())}
    suites = {"catalog": {"kind": "catalog", "modules": ["timer.py"]}}
    pipeline = {"version": 1, "framework": "torch", "backends": {"vulkan": backend, "cpu": backend}, "suites": suites}
    (folder / "pipelines/default.yaml").write_text(json.dumps(pipeline))
    times = folder / "times"
    env = {"OPGATE_HOME": f"{name}/home", "TIMES": str(times)}

    def seconds(*arguments):
        return cost(TOOLS / "opgate", *arguments, cwd=folder, env=env, ok=(0, 1)).cpu

    def for_each_case(backend):
        """Return opgate's own milliseconds."""
        print(f"{backend}: probing all ops takes {seconds('claims', backend):.3g} s", flush=True)
        times.unlink()
        whole = seconds("run", backend, "-j1")
        cases = json.loads((folder / "opgate-results/gate.json").read_text())["totals"]["tests"]
        device = sum(map(float, times.read_text().split()))
        print(f"{backend}: {cases} cases take {whole:.3g} s, of which {device:.3g} s are the device's", flush=True)
        (folder / "opgate-results").rename(folder / f"{backend}-results")
        return 1000 * (whole - device) / cases

    print(f"vulkan: one op with empty caches takes {seconds('run', 'vulkan', '--op', 'exp'):.3g} s", flush=True)
    compare("opgate's cost for a case on vulkan", for_each_case("vulkan"), "on cpu", for_each_case("cpu"), "ms")
