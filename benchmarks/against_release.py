"""The commands of the other benchmarks, under this opgate and under another, in turns.

Usage: against_release.py OTHER_CHECKOUT [PADDLE_CHECKOUT], once `pipelines/ci.sh` has run in the other checkout.
Each side runs its own pipeline files. A ratio above 1 says that this opgate costs more.
"""

import os
import statistics
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from junit_reports import write_reports
from measure import ROOT, TOOLS, cost

OTHER = Path(sys.argv[1]).absolute()
SIDES = {ROOT: TOOLS, OTHER: OTHER / ".opgate/controller/bin"}


def side_by_side(what, *arguments, rounds=1, env=None):
    """Print the wall time, CPU time and memory of one command as ratios. `{side}` in it is a checkout's name."""
    costs = {root: [] for root in SIDES}
    for _ in range(rounds):
        for root, tools in SIDES.items():
            words = [str(argument).replace("{side}", root.name) for argument in arguments]
            costs[root].append(cost(tools / "opgate", *words, cwd=root, ok=(0, 1), env=env))
    figures = []
    for quantity in ("wall", "cpu", "peak_mb"):
        ours, theirs = (statistics.median(getattr(run, quantity) for run in costs[root]) for root in SIDES)
        figures.append(f"{quantity} {ours:.3g} / {theirs:.3g} = {ours / theirs:.2f}")
    print(f"{what}: {'; '.join(figures)}", flush=True)


with TemporaryDirectory() as name:
    folder = Path(name)
    out = ("--out", folder / "out-{side}")
    side_by_side("plan", "plan", *out, rounds=15)
    reports = write_reports(folder, 200)
    side_by_side("merge, 200,000 cases", "merge", *reports, "-o", folder / "merged/{side}.xml", rounds=3)
    side_by_side("gate, 200,000 cases", "gate", *reports, *out, rounds=3)
    for root, tools in SIDES.items():
        (folder / root.name).mkdir()
        cost(tools / "python", root / "benchmarks/fleet_scale.py", folder / root.name, 10)
    fleet = folder / "{side}"
    side_by_side("gate, 250,000 results", "gate", fleet / "in", "--pipeline", fleet / "p.yaml", *out, rounds=2)
    side_by_side("one catalog session, one worker", "run", "cpu_fp32", "-j1", *out, rounds=3)
    side_by_side("the default pipeline", "ci", *out)
    if len(sys.argv) > 2:
        source = {"OPGATE_SOURCE": os.fspath(Path(sys.argv[2]).absolute())}
        suite = ("run", "onednn", "--pipeline", "pipelines/paddle.yaml", *out)
        side_by_side("Paddle's oneDNN tests, one file", *suite, "--test", "mkldnn::*/test_scale_*", env=source)
        side_by_side("Paddle's oneDNN tests, proven", *suite, env=source)
