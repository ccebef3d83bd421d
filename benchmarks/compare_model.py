"""What `opgate compare` finds in real models, and what it adds to 20 steps. The peer is the same script unwatched.

    compare_model.py TORCH_PYTHON PADDLE_PYTHON [plants] [overhead]

TORCH_PYTHON needs torch 2.9 or newer, and `transformers`, which downloads SmolLM2.
"""

import json
import subprocess
import sys

from measure import ROOT, TOOLS, compare, cost

LANGUAGE_MODEL = ROOT / "benchmarks/language_model.py"
VISION_MODEL = ROOT / "benchmarks/vision_model.py"
IN_BOTH = ["pow.Tensor_Scalar", "silu", "_scaled_dot_product_flash_attention_for_cpu", "rsqrt", "mm"]
PLANTS = {
    "generate": [*IN_BOTH, "cos", "neg", "cat"],
    "train": [*IN_BOTH, "silu_backward", "embedding_dense_backward", "addcdiv_"],
}

torch, paddle, *parts = sys.argv[1:]


def watched(python):
    return [TOOLS / "opgate", "compare", "cpu", "--python", python, "--json", "--"]


def show_findings(title, python, *workload):
    found = json.loads(subprocess.run([*watched(python), *workload], capture_output=True, check=False).stdout)
    print(f"{title}: {len(found['wrong'])} wrong kernels, in {found['checked']} checked calls")
    for wrong in found["wrong"]:
        print(f"  {wrong['op']} in {wrong['first']['module']} ({wrong['first']['direction']})", flush=True)


def show_overhead(title, python, *workload):
    cost(*watched(python), *workload, "--steps", "1")  # compiles the watcher, and downloads the model
    ours, peer = cost(*watched(python), *workload), cost(python, *workload)
    compare(f"{title}, 20 steps", ours.wall, "unwatched", peer.wall)
    compare(f"{title}, CPU time", ours.cpu, "unwatched", peer.cpu)
    compare(f"{title}, peak memory", ours.peak_mb, "unwatched", peer.peak_mb, "MB")


if "plants" in parts or not parts:
    for work, planted in PLANTS.items():
        steps = [LANGUAGE_MODEL, work, "--steps", "6"]
        show_findings(f"SmolLM2, {work}, with {', '.join(planted)}", torch, *steps, "--plant", *planted)
        for dtype in ("float32", "bfloat16"):
            show_findings(f"SmolLM2, {work}, no plant, {dtype}", torch, *steps, "--dtype", dtype)
    show_findings("ResNet-18, eight plants", paddle, VISION_MODEL, "train", "--steps", "6", "--faults")
    show_findings("ResNet-18, no plant", paddle, VISION_MODEL, "train", "--steps", "6")
if "overhead" in parts or not parts:
    for work in PLANTS:
        show_overhead(f"SmolLM2, {work}", torch, LANGUAGE_MODEL, work)
    show_overhead("ResNet-18", paddle, VISION_MODEL, "train")
