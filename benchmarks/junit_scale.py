"""Merging and gating large JUnit sets, against a bare expat parse. With `junitparser` as argument, against it too."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from junit_reports import write_reports
from measure import EXPAT, TOOLS, compare, cost, medians

for files in (200, 2000):
    with TemporaryDirectory() as name:
        paths, costs = write_reports(Path(name), files), {}
        commands = {
            "expat": [sys.executable, "-c", EXPAT, *paths],
            "merge": [TOOLS / "opgate", "merge", *paths, "-o", f"{name}/out/merged.xml"],
            "gate": [TOOLS / "opgate", "gate", *paths, "--out", f"{name}/out"],
        }

        def cpu(key):
            costs[key] = cost(*commands[key], ok=(0, 1))  # noqa: B023
            return costs[key].cpu  # noqa: B023

        floor, *ours = medians(*(lambda key=key: cpu(key) for key in commands), rounds=3 if files == 200 else 1)
        for key, seconds in zip(("merge", "gate"), ours, strict=True):
            compare(f"{key}, {files},000 cases, {costs[key].peak_mb:.0f} MB, CPU", seconds, "expat", floor)
        if files == 200 and "junitparser" in sys.argv:
            peer = cost(sys.executable, "-m", "junitparser", "merge", *paths, f"{name}/out/peer.xml").cpu
            compare("merge, CPU", ours[0], "junitparser merge", peer)
