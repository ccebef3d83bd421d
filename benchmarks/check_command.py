"""A second `opgate check` of one small op in four dtypes, against importing the framework.

Run it as `check_command.py FRAMEWORK PYTHON`. The file lies in a git checkout with 20,000 other files.
"""

import statistics
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import TOOLS, compare, cost

OPS = """
import {framework}
import numpy as np

from opgate.catalog import Op, sample, tensor

def rms_norm(x, weight, eps):
    cast = lambda tensor, dtype: tensor.to(dtype)
    wide = cast(x, {framework}.float64)
    scale = {framework}.rsqrt((wide * wide).mean(-1, keepdim=True) + eps)
    return cast(wide * scale * cast(weight, {framework}.float64), x.dtype)

def reference(x, weight, eps):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + eps) * weight

OPS = [Op("rms_norm", reference, [sample("rows", tensor(4, 32), tensor(32), eps=1e-6)], function=rms_norm)]
"""
ROUNDS = 5

framework, python = sys.argv[1:]
with TemporaryDirectory() as folder:
    cost("git", "init", cwd=folder)
    for number in range(20_000):
        Path(folder, f"other{number}.py").touch()
    Path(folder, "ops.py").write_text(OPS.format(framework=framework))
    check = (TOOLS / "opgate", "check", "ops.py", "--python", python)
    cost(*check, cwd=folder)
    rounds = [(cost(*check, cwd=folder), cost(python, "-c", f"import {framework}")) for _ in range(ROUNDS)]
for unit in ("wall", "cpu"):
    ours, peer = (statistics.median(getattr(each, unit) for each in side) for side in zip(*rounds, strict=True))
    compare(f"opgate check, {unit} time", ours, f"import {framework}", peer)
    print(f"  difference: {ours - peer:.2f} s")
