"""How often the speed suite calls a build slower than itself, and how often it catches a kernel that is 30% slower.

    speed_suite.py FRAMEWORK PYTHON [RUNS [RUNS_AGAINST_ITSELF]]

A build is held against itself alone, and then with a busy neighbour on each core but one.
"""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from measure import TOOLS, cost

SHARED = "abs add sigmoid tanh exp log sqrt sin cos erf floor relu silu gelu elu mean sum cumsum tril flip where"
OPS = {
    "paddle": f"{SHARED} multiply subtract divide maximum softmax layer_norm conv2d pool2d concat cast scale",
    "torch": f"{SHARED} mul sub div maximum _softmax native_layer_norm convolution avg_pool2d cat neg clamp",
}
# After the real call, this waits for three tenths of the time that the call took.
SLOWED = """
import time, {framework}

def slowed(function):
    def call(*arguments, **keywords):
        started = time.perf_counter()
        result = function(*arguments, **keywords)
        end = started + 1.3 * (time.perf_counter() - started)
        while time.perf_counter() < end:
            pass
        return result
    return call
"""
PLANTED = {
    "paddle": "paddle._C_ops.gelu = slowed(paddle._C_ops.gelu)",
    "torch": "torch.nn.functional.gelu = slowed(torch.nn.functional.gelu)",
}
NEIGHBOUR = "while True: bytes(bytearray(1 << 24))"

framework, python = sys.argv[1:3]
runs = int(sys.argv[3]) if sys.argv[3:] else 10
own_runs = int(sys.argv[4]) if sys.argv[4:] else runs


def statuses(folder, ops, site):
    """Run the suite, with `site` on the path of the build under test. Return each timed kernel's status."""
    own = folder / "python"
    own.write_text(f'#!/bin/sh\nPYTHONPATH={site} exec {python} "$@"\n')
    own.chmod(0o755)
    (folder / "claims.yaml").write_text(yaml.safe_dump({op: ["fp32"] for op in ops}))
    backends = {"cpu": {"dtypes": ["fp32"], "python": str(own), "claims": "claims.yaml"}}
    suites = {"speed": {"kind": "speed", "ops": ops, "against": {"python": python}}}
    config = {"version": 1, "framework": framework, "backends": backends, "suites": suites}
    (folder / "pipeline.yaml").write_text(yaml.safe_dump(config))
    cost(TOOLS / "opgate", "ci", "--pipeline", folder / "pipeline.yaml", "--out", folder / "out", ok=(0, 1, 3))
    return [speed["status"] for speed in json.loads((folder / "out/gate.json").read_text())["speed"]]


with TemporaryDirectory() as name:
    folder = Path(name)
    (folder / "site").mkdir()
    (folder / "site/sitecustomize.py").write_text("# opgate does not time a build against the very same files\n")
    for label, neighbours in (("alone", 0), ("with a busy neighbour", max(os.cpu_count() - 1, 1))):
        busy = [subprocess.Popen([sys.executable, "-c", NEIGHBOUR]) for _ in range(neighbours)]
        try:
            ops = OPS[framework].split()
            counts = Counter(each for _ in range(own_runs) for each in statuses(folder, ops, folder / "site"))
        finally:
            for process in busy:
                process.kill()
        print(f"against itself, {label}, in {own_runs} runs: {dict(counts)}", flush=True)
    (folder / "site/sitecustomize.py").write_text(SLOWED.format(framework=framework) + PLANTED[framework])
    counts = Counter(each for _ in range(runs) for each in statuses(folder, ["gelu"], folder / "site"))
    print(f"with gelu 30% slower, in {runs} runs: {dict(counts)}")
