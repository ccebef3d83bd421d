"""A workload for `opgate compare`: a Paddle vision model infers or trains, if asked with faults in CPU kernels."""

import argparse
import ctypes
import hashlib
import os
import sys
from pathlib import Path

import numpy as np
import paddle
from paddle import nn
from paddle.vision import models

CLASSES = 10
IGNORED_CLASS = 0


class Small(nn.Layer):
    """It has the ops of a ResNet."""

    def __init__(self, num_classes):
        super().__init__()
        block = models.resnet.BasicBlock
        shortcut = nn.Sequential(nn.Conv2D(8, 16, 1, 2), nn.BatchNorm2D(16))
        self.stem = nn.Sequential(nn.Conv2D(3, 8, 3, 2, 1), nn.BatchNorm2D(8), nn.ReLU(), nn.MaxPool2D(3, 2, 1))
        self.blocks = nn.Sequential(block(8, 16, 2, shortcut), block(16, 16))
        self.pool = nn.AdaptiveAvgPool2D(1)
        self.fc = nn.Linear(16, num_classes)

    def forward(self, images):
        return self.fc(self.pool(self.blocks(self.stem(images))).flatten(1))


def planted():
    """Load vision_faults.cc, and return its number of the step."""
    here = Path(__file__).resolve().parent
    sys.path.append(str(here.parent / "src"))
    from opgate.worker.native import compile_for_paddle

    cache = Path(os.environ.get("OPGATE_HOME", ".opgate")) / "witness"
    library = compile_for_paddle(here / "vision_faults.cc", cache, ["-fno-access-control"])
    return ctypes.c_int.in_dll(ctypes.CDLL(str(library)), "vision_step")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["infer", "train"])
    parser.add_argument("--model", default="resnet18", help="`small`, or a name in paddle.vision.models")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--size", type=int, default=64)
    parser.add_argument("--to-static", action="store_true")
    parser.add_argument("--faults", action="store_true")
    options = parser.parse_args()

    step = planted() if options.faults else ctypes.c_int()
    paddle.seed(0)
    random = np.random.RandomState(0)
    model = (Small if options.model == "small" else getattr(models, options.model))(num_classes=CLASSES)
    optimiser = paddle.optimizer.Momentum(0.01, parameters=model.parameters(), use_nesterov=True)
    model.train() if options.task == "train" else model.eval()
    if options.to_static:
        model = paddle.jit.to_static(model, full_graph=True, backend=None)
    digest = hashlib.sha256()
    for step.value in range(1, options.steps + 1):
        images = paddle.to_tensor(random.randn(options.batch, 3, options.size, options.size).astype("float32"))
        labels = paddle.to_tensor((np.arange(options.batch) + step.value - 1) % CLASSES)
        with paddle.set_grad_enabled(options.task == "train"):
            scores = model(images)
            loss = nn.functional.cross_entropy(scores, labels, ignore_index=IGNORED_CLASS)
        if options.task == "train":
            loss.backward()
            optimiser.step()
            optimiser.clear_grad()
        digest.update(scores.numpy().tobytes())
    digest.update(paddle.rand([4]).numpy().tobytes())
    print(f"loss {float(loss):.4f}, results {digest.hexdigest()[:16]}")


main()
