"""How many of the aten ops that have a CPU kernel have a case that runs, in the catalog or in a replay of `op_db`.

    op_db_coverage.py PYTHON [TRACE]

PYTHON holds torch and expecttest. Without TRACE, pipelines/op_db.py is recorded first.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from measure import ROOT, TOOLS, cost
from opgate.junit.read import Report
from opgate.model import Outcome

NAMES = """
import torch
for name in torch._C._dispatch_get_registrations_for_dispatch_key("CPU"):
    if name.startswith("aten::"):
        name = name.removeprefix("aten::").partition(".")[0]
        print(name if name.endswith("__") else name.removesuffix("_"))
"""

python = sys.argv[1]
names = set(subprocess.run([python, "-c", NAMES], capture_output=True, text=True, check=True).stdout.split())
with TemporaryDirectory() as name:
    folder = Path(name)
    trace = Path(sys.argv[2]).absolute() if sys.argv[2:] else folder / "op_db.trace"
    if not trace.exists():
        cost(TOOLS / "opgate", "record", "-o", trace, "--python", python, "--", ROOT / "pipelines/op_db.py")
    suites = {
        "catalog": {"kind": "catalog", "samples": "ordinary"},
        "replay": {"kind": "replay", "traces": [str(trace)], "max_calls": 6},
    }
    backends = {"cpu": {"dtypes": ["fp32", "fp64", "int64", "bool", "complex64"], "python": python}}
    pipeline = folder / "pipeline.yaml"
    pipeline.write_text(yaml.safe_dump({"version": 1, "framework": "torch", "backends": backends, "suites": suites}))
    cost(TOOLS / "opgate", "run", "cpu", "--pipeline", pipeline, "--out", folder / "out", ok=(0, 1))
    ran = [result for result in Report(folder / "out/junit.xml") if result.outcome is not Outcome.SKIPPED]

by_catalog = names & {result.aim.op for result in ran if result.test.startswith("catalog::")}
together = names & {result.aim.op for result in ran}
with_values = names & {result.aim.op for result in ran if not result.evidence.weak}
print(f"of {len(names)} names, the catalog has {len(by_catalog)}, and with replays {len(together)}")
print(f"{len(together - with_values)} of them have only cases that cannot check every value")
print("without a case:", *sorted(names - together))
