"""`opgate compare` on a Paddle device, in eager mode and in a program."""

import json

SCRIPT = """
import numpy as np
import paddle
from paddle.nn import functional as F

paddle.set_device("example")
values = np.random.RandomState(0).randn(6, 6).astype("float32")
F.silu(paddle.to_tensor(values).astype("bfloat16"))
paddle.to_tensor(values).cos()

paddle.enable_static()
x = paddle.static.data("x", [6, 6], "float32")
paddle.static.Executor().run(feed={"x": values}, fetch_list=[paddle.tril(F.silu(x), -1)])
"""


def test_the_wrong_kernel_is_named_and_fallbacks_are_listed(project, paddle):
    script = project.write("model.py", SCRIPT)
    ran = project.opgate("compare", "example", "--python", paddle, "--json", "--", script, OPGATE_EXAMPLE_CARDS=1)
    compared = json.loads(ran.out)
    [kernel] = compared["wrong"]
    assert (kernel["op"], kernel["first"]["line"], kernel["note"]) == ("tril", 12, "")
    assert compared["checked"] == 3
    assert {calls["op"] for calls in compared["fallback"]} == {"cast", "cos"}
