"""What the benchmarks share. Each figure is a ratio to a peer that is measured in the same run."""

import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TOOLS = Path(sys.executable).parent
EXPAT = "import sys, pyexpat\nfor name in sys.argv[1:]: pyexpat.ParserCreate().ParseFile(open(name, 'rb'))"
os.environ.setdefault("OPGATE_HOME", str(ROOT / ".opgate"))
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or an editable install is compiled at each start, and its peer is not


@dataclass
class Cost:
    wall: float
    cpu: float
    peak_mb: float


def cost(*command, cwd=ROOT, ok=(0,), env=None):
    """Run a command. CPU time and memory include the children that it waited for."""
    started = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(list(map(str, command)), cwd=cwd, env={**os.environ, **(env or {})}, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in ok:
        sys.exit(f"{command} exited with {process.returncode}")
    return Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def medians(*measures, rounds=9):
    """The median of each, taking turns so that a busy moment hits all alike."""
    return [statistics.median(each) for each in zip(*([f() for f in measures] for _ in range(rounds)), strict=True)]


def compare(what, ours, peer_name, peer, unit="s"):
    print(f"{what}: {ours:.3g} {unit}; {peer_name}: {peer:.3g} {unit}; ratio {ours / peer:.2f}", flush=True)
