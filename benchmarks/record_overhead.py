"""What recording adds to the first training step of three models, and the size of their traces.

    record_overhead.py PADDLE_PYTHON TORCH_PYTHON

The second interpreter needs `transformers`, which downloads distilbert/distilgpt2.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import TOOLS, compare, cost, medians

RESNET = """
import paddle
model = paddle.vision.models.resnet18()
optimizer = paddle.optimizer.Momentum(0.01, parameters=model.parameters())
def loss():
    return paddle.nn.functional.cross_entropy(model(paddle.randn([2, 3, 224, 224])), paddle.to_tensor([1, 2]))
"""
TRANSFORMER = """
import paddle
model = paddle.nn.Transformer()
optimizer = paddle.optimizer.AdamW(0.001, parameters=model.parameters())
def loss():
    mask = model.generate_square_subsequent_mask(32)
    return model(paddle.randn([2, 32, 512]), paddle.randn([2, 32, 512]), tgt_mask=mask).square().mean()
"""
GPT = """
import torch, transformers
model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").train()
optimizer = torch.optim.AdamW(model.parameters(), 1e-4)
def loss():
    ids = torch.randint(0, 50257, (1, 32))
    return model(ids, labels=ids).loss
"""
STEP = """
import pathlib, time
started = time.perf_counter()
loss().backward()
optimizer.step()
pathlib.Path(__file__).with_suffix(".seconds").write_text(str(time.perf_counter() - started))
"""


def measure(label, python, model, folder):
    script = folder / "step.py"
    script.write_text(model + STEP)
    trace = folder / "step.trace"
    recorded = (TOOLS / "opgate", "record", "-o", trace, "--python", python, "--", script)

    def step_seconds(*command):
        cost(*command)
        return float(script.with_suffix(".seconds").read_text())

    cost(*recorded)  # compiles the recorder, and downloads the model
    ours, peer = medians(lambda: step_seconds(*recorded), lambda: step_seconds(python, script), rounds=3)
    compare(f"{label}, the step, into {trace.stat().st_size / 1000:.0f} kB", ours, "unrecorded", peer)
    ours, peer = medians(lambda: cost(*recorded).wall, lambda: cost(python, script).wall, rounds=3)
    compare(f"{label}, the whole command", ours, "unrecorded", peer)


with TemporaryDirectory() as name:
    measure("ResNet-18", sys.argv[1], RESNET, Path(name))
    measure("Transformer", sys.argv[1], TRANSFORMER, Path(name))
    measure("distilgpt2", sys.argv[2], GPT, Path(name))
