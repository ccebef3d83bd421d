"""A warm default pipeline: its time and memory, two workers against one, and whether the runs agree."""

import json
import subprocess
import time
from pathlib import Path

from measure import ROOT, TOOLS, compare, cost, medians


def states():
    cells = json.loads((ROOT / "opgate-results/gate.json").read_text())["cells"]
    return frozenset((cell["backend"], cell["op"], cell["dtype"], cell["state"]) for cell in cells)


def memory_mb(root):
    """The proportional set size of a process and its descendants, so that shared pages count once."""
    parents, sizes = {}, {}
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            parents[int(folder.name)] = int((folder / "stat").read_text().rpartition(")")[2].split()[1])
        except OSError:
            continue
    family = [root]
    for pid in family:
        family += [child for child, parent in parents.items() if parent == pid]
        try:
            lines = Path(f"/proc/{pid}/smaps").read_text().splitlines()
        except OSError:
            continue
        sizes[pid] = sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
    return sum(sizes.values()) / 1024


# This run also warms the caches.
watched, peak = subprocess.Popen([ROOT / "pipelines/ci.sh"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL), 0
while watched.poll() is None:
    peak = max(peak, memory_mb(watched.pid))
    time.sleep(1)
seen = {states()}


def timed(*command):
    seconds = cost(*command).wall
    seen.add(states())
    return seconds


two, one = medians(lambda: timed(ROOT / "pipelines/ci.sh"), lambda: timed(TOOLS / "opgate", "ci", "-j1"), rounds=3)
print(f"warm ci.sh: {two:.0f} s, {peak:.0f} MB in all; seven runs gave {len(seen)} set(s) of states")
compare("one worker", one, "two workers", two)
