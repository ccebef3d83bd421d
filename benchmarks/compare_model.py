"""What `opgate compare` finds in SmolLM2, and what it adds to 20 steps. The peer is the same script unwatched.

    compare_model.py PYTHON [plants] [overhead]

PYTHON needs torch 2.9 or newer, and `transformers`, which downloads the model.
"""

import json
import subprocess
import sys

from measure import ROOT, TOOLS, compare, cost

WORKLOAD = ROOT / "benchmarks/language_model.py"
IN_BOTH = ["pow.Tensor_Scalar", "silu", "_scaled_dot_product_flash_attention_for_cpu", "rsqrt", "mm"]
PLANTS = {
    "generate": [*IN_BOTH, "cos", "neg", "cat"],
    "train": [*IN_BOTH, "silu_backward", "embedding_dense_backward", "addcdiv_"],
}

python, *parts = sys.argv[1:]
watched = [TOOLS / "opgate", "compare", "cpu", "--python", python, "--json", "--", WORKLOAD]


def show_findings(work, dtype, planted):
    arguments = [work, "--steps", "6", "--dtype", dtype, "--plant", *planted]
    found = json.loads(subprocess.run([*watched, *arguments], capture_output=True, check=False).stdout)
    named = {wrong["op"] for wrong in found["wrong"]}
    ops = {name.partition(".")[0].rstrip("_") for name in planted}
    print(f"{work} in {dtype}: {len(named & ops)} of {len(ops)} plants named, and {len(named - ops)} other kernels")
    for wrong in found["wrong"]:
        print(f"  {wrong['op']} in {wrong['first']['module']} ({wrong['first']['direction']})", flush=True)


for work, planted in PLANTS.items():
    if "plants" in parts or not parts:
        for dtype, faults in (("float32", planted), ("float32", []), ("bfloat16", [])):
            show_findings(work, dtype, faults)
    if "overhead" in parts or not parts:
        cost(*watched, "generate", "--steps", "1")  # compiles the watcher, and downloads the model
        ours, peer = cost(*watched, work), cost(python, WORKLOAD, work)
        compare(f"{work}, 20 steps", ours.wall, "unwatched", peer.wall)
        compare(f"{work}, CPU time", ours.cpu, "unwatched", peer.cpu)
        compare(f"{work}, peak memory", ours.peak_mb, "unwatched", peer.peak_mb, "MB")
