"""A vendor's `configure` adds to the runner's own set-up, and need not call it."""

from pathlib import Path

import opgate

PROGRAM = """
import numpy as np, paddle
from opgate.catalog import Case, Op, sample, tensor
from opgate.model import DType
from opgate.worker.paddle import PaddleRunner

class Acme(PaddleRunner):
    def flags(self):
        return {"FLAGS_check_nan_inf_level": 3}

    def configure(self, module):
        module.set_flags({"FLAGS_low_precision_op_list": 1})

runner = Acme("cpu", {})
op = Op("exp", np.exp, [sample("row", tensor(4))], paddle="exp")
prepared = runner.mode("eager").prepare(runner.call(Case(op, op.samples[0], DType.FP32), False))
flags = {"FLAGS_check_nan_inf_level": 3, "FLAGS_low_precision_op_list": 1}
for use in (prepared.invoke, prepared.timer):
    paddle.set_flags(dict.fromkeys(flags, 0))
    use()
    assert paddle.get_flags(list(flags)) == flags
assert all(text in prepared.script(()) for text in ("set_device", *flags))
"""


def test_running_timing_and_the_script_get_both(project, paddle):
    source = Path(opgate.__file__).parents[1]
    ran = project.run(paddle, project.write("program.py", PROGRAM), PYTHONPATH=str(source))
    assert ran.code == 0, ran.err
