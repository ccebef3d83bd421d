"""What the torch witness adds to a call, against the same calls unwatched in the same process."""

import json
import subprocess

from measure import ROOT, compare
from opgate.pipeline.load import load_pipeline
from opgate.results.files import home
from opgate.run.backend.runtime import BackendRuntime

# A call is one that the dispatcher sees, so `linear` is several.
TIMING = """
import json, sys, time
from pathlib import Path
sys.path.append(sys.argv[1])
import torch
from opgate.worker.torch import TorchRunner

torch.set_num_threads(1)
x = torch.rand(4, 4)
work = {"add": lambda: x + x, "sort": x.sort, "linear": lambda: torch.nn.functional.linear(x, x, x[0])}
calls = {}
for name, function in work.items():
    with torch.profiler.profile() as profile:
        function()
    calls[name] = len(profile.events())
TorchRunner("cpu", {}).witness(Path(sys.argv[2]))

def microseconds(function, watched):
    torch.autograd._enable_record_function(watched)
    started = time.thread_time()
    for _ in range(2000):
        function()
    return (time.thread_time() - started) / 2000 * 1e6

for name, function in work.items():
    rounds = [(microseconds(function, True), microseconds(function, False)) for _ in range(15)]
    print(json.dumps([name, calls[name], *map(min, zip(*rounds))]))
"""

python = BackendRuntime(load_pipeline(ROOT / "pipelines/torch.yaml"), "cpu").python
done = subprocess.run([python, "-c", TIMING, ROOT / "src", home() / "witness"], stdout=subprocess.PIPE, check=True)
for name, calls, watched, unwatched in map(json.loads, done.stdout.splitlines()):
    compare(f"{name}, watched", watched, "unwatched", unwatched, "µs")
    print(f"  {(watched - unwatched) / calls:.2f} µs for each of its {calls} call(s)")
