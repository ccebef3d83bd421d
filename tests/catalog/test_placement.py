"""An op without inputs must reach the device. torch's `meta` device stands in for a card."""

from harness import ROOT

SCRIPT = """
import torch
from opgate.catalog import Aten, Case, DType, Op, sample
from opgate.catalog.load import built_in
from opgate.worker.torch import TorchRunner, modes

@torch.library.custom_op("acme::noise", mutates_args=())
def noise(count: int, device: torch.device) -> torch.Tensor: return torch.ones(count, device=device)

bindings = {
    "named": "eye",
    "overload": Aten("ones", lambda t, n: t.ops.aten.ones.default([n])),
    "many_sizes": Aten("ones", lambda t, n: t.ones(n, 1, 1, 1, 1, 1, 1)),
    "custom": "acme::noise",
    "on_the_host": Aten("ones", lambda t, n: t.ones(n, device="cpu")),
}
own = [Op(name, lambda n: [1.0] * n, [sample("three", n=3)], torch=binding) for name, binding in bindings.items()]
runner = TorchRunner("card", {"device": "meta"})
places = set()
modes.to_host = lambda tensor: places.add(tensor.device.type) or torch.zeros(1).numpy()
for op in [*built_in(), *own]:
    dtype = DType.INT64 if DType.INT64 in op.dtypes else op.dtypes[0]  # some make only indices
    for drawn in op.samples_for(dtype)[:1] if op.torch else ():
        if not drawn.inputs:
            places.clear()
            runner.mode("eager").prepare(runner.call(Case(op, drawn, dtype), False)).invoke()
            print(op.name, *places)
"""


def test_every_entry_without_inputs_makes_its_result_on_the_device(project, torch):
    ran = project.run(torch, "-c", SCRIPT, PYTHONPATH=str(ROOT / "src"))
    assert ran.code == 0, ran.err
    places = dict(line.split() for line in ran.out.splitlines())
    assert places.keys() >= {"gaussian", "named", "custom"}
    assert [op for op, place in places.items() if place != "meta"] == ["on_the_host"]
