"""Merging and gating large JUnit sets, against a bare expat parse. With `junitparser` as argument, against it too."""

import random
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import EXPAT, TOOLS, compare, cost, medians

STACK = "  File &quot;kernels/check.py&quot;, line 12, in compare\n    assert error &lt; limit\n" * 10


def write_reports(folder, files):
    """1,000 cases each, with three properties. One in 50 fails and one in 33 is skipped."""
    draw, paths = random.Random(0), [folder / f"shard{n}.xml" for n in range(files)]
    for path in paths:
        cases = []
        for n in range(1000):
            ending = f'<failure message="too far off">{STACK}</failure>' if n % 50 == 0 else ""
            ending = ending or '<skipped message="no kernel"/>' * (n % 33 == 0)
            facts = {"backend": "card", "dtype": "bf16", "max_diff": f"{draw.random():.3e}"}
            properties = "".join(f'<property name="{key}" value="{value}"/>' for key, value in facts.items())
            opening = f'classname="tests.{path.stem}.test_op{n // 50}" name="test_{n}[bf16]" time="{draw.random():.3f}"'
            cases.append(f"<testcase {opening}><properties>{properties}</properties>{ending}</testcase>\n")
        path.write_text(f'<testsuites><testsuite name="{path.stem}">{"".join(cases)}</testsuite></testsuites>')
    return paths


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
