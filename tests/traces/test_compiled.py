"""What `record` does with compiled graphs, and with code that it cannot see into."""

from collections import Counter

from opgate.traces.file import read_trace

COMPILED = """
import torch
from torch.nn.attention.flex_attention import flex_attention

if hasattr(torch.compiler, "set_stance"):
    torch.compiler.set_stance("default", force_backend="inductor")

@torch.compile
def decorated(x):
    y = x.erf() * torch.tensor(3.0).lgamma()
    torch._dynamo.graph_break()
    return y.softmax(-1)

class Layer(torch.nn.Module):
    def forward(self, x):
        return torch.nn.functional.mish(x)

module = Layer()
module.compile()
x = torch.ones(4, 8, requires_grad=True)
module(decorated(x)).sum().backward()

q = torch.ones(1, 1, 4, 8)
torch.compile(flex_attention)(q, q, q, score_mod=lambda score, *_: score.tanh())

def chain(x):
    return x.sin().cos()

torch._C._jit_set_te_must_use_llvm_cpu(False)
with torch.jit.fuser("fuser1"):
    scripted = torch.jit.trace(chain, torch.ones(3), check_trace=False)
    for _ in range(5):
        scripted(torch.ones(64))
"""
GENERATED = """
import os
os.environ["TRITON_INTERPRET"] = "1"
import torch, triton, triton.language as tl
from opgate.model.spool import Spool

@triton.jit
def double(x):
    tl.store(x, tl.load(x) * 2)

@torch.library.custom_op("own::double", mutates_args=["x"])
def own(x: torch.Tensor) -> None:
    double[(1,)](x)

own(torch.ones(1))
assert not Spool.from_environment().notes("gap")
double[(1,)](torch.ones(1))
"""
WITH_CINN = """
import paddle

paddle.ones([2]).exp()
try:
    paddle.base.libpaddle.pir.apply_cinn_pass(paddle.static.Program())
except Exception:  # this build has no CINN
    pass
"""


def test_compiled_graphs_are_recorded_op_by_op(project, torch, record):
    trace = record(project, torch, COMPILED)
    counts = Counter()
    for call in trace.calls:
        counts[call.op] += call.count

    assert {"erf", "_softmax", "_softmax_backward_data", "mish", "mish_backward", "tanh"} <= counts.keys()
    assert counts["lgamma"] == 1  # and not once more for the compiler's own constant
    assert counts["cos"] == 6
    assert trace.header.compiled_graphs == 4


def test_a_triton_kernel_outside_a_custom_op_leaves_the_trace_incomplete(project, torch_with_libraries):
    project.write("model.py", GENERATED)

    ran = project.opgate("record", "-o", "model.trace", "--python", torch_with_libraries, "--", "model.py")

    assert ran.code == 3, ran.err
    [gap] = read_trace(project.path / "model.trace").header.gaps
    assert "a Triton kernel" in gap


def test_cinn_leaves_the_trace_incomplete(project, paddle):
    project.write("model.py", WITH_CINN)

    ran = project.opgate("record", "-o", "model.trace", "--python", paddle, "--", "model.py")

    assert ran.code == 3
    assert "CINN" in ran.err
