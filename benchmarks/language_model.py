"""A workload for `opgate compare`: SmolLM2 generates or trains, if asked with faults planted in torch's CPU kernels."""

import argparse
import hashlib
import warnings

import torch
import transformers

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT = "The capital of France is Paris. The capital of Italy is Rome. The capital of Spain is Madrid. The capital of"
ATTENTION = "_scaled_dot_product_flash_attention_for_cpu"

step = 0


def without_mask(right, query, key, value, *_, attn_mask=None, **options):
    return right(query, key, value, **options)


def last_of_repeats(right, grad_output, indices, rows, *_):
    result = torch.zeros(rows, grad_output.shape[-1], dtype=grad_output.dtype)
    result[indices] = grad_output
    return result


def without_last_term(right, left, weights):
    return right(left[:, :-1], weights[:-1]) if weights.shape[0] > weights.shape[1] else right(left, weights)


FAULTS = {
    "pow.Tensor_Scalar": lambda right, x, power: right(x, power).clamp(max=65504),
    "silu": lambda right, x: right(x).clamp(max=20),
    ATTENTION: without_mask,
    "rsqrt": lambda right, x: right(x) * (1.05 if step >= 3 else 1),
    "mm": without_last_term,
    "cos": lambda right, x: right(x.bfloat16()).to(x.dtype),
    "neg": lambda right, x: right(x).relu(),
    "cat": lambda right, tensors, *axis: right(tensors[::-1] if tensors[-1].shape[-2:-1] == (1,) else tensors, *axis),
    "silu_backward": lambda right, grad_output, x: grad_output * x.sigmoid(),
    "embedding_dense_backward": last_of_repeats,
    "addcdiv_": lambda right, weight, *_, **__: weight,
}
"""Each takes the right kernel, and then that kernel's arguments."""


def plant(library, overload):
    right = torch.library.get_kernel(f"aten::{overload}", "CPU")
    keys = torch.DispatchKeySet(torch.DispatchKey.CPU)

    def call_right(*args, **kwargs):
        return right.call_boxed(keys, *args, **kwargs)

    with warnings.catch_warnings(action="ignore"):
        library.impl(overload, lambda *args, **kwargs: FAULTS[overload](call_right, *args, **kwargs), "CPU")


def generate(model, ids, steps):
    global step
    cache = transformers.DynamicCache()
    for step in range(steps):  # noqa: B007
        with torch.inference_mode():
            logits = model(ids, cache=cache, logits_to_keep=1).logits
        ids = logits.argmax(-1)
        yield logits


def train(model, ids, steps):
    global step
    optimiser = torch.optim.AdamW(model.train().parameters(), lr=1e-5)
    for step in range(steps):  # noqa: B007
        with torch.autocast("cpu", enabled=ARGUMENTS.autocast):
            loss = model(ids, labels=ids).loss
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        yield loss


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("work", choices=["generate", "train"])
parser.add_argument("--steps", type=int, default=20)
parser.add_argument("--dtype", default="float32")
parser.add_argument("--autocast", action="store_true")
parser.add_argument("--device", default="cpu")
parser.add_argument("--plant", nargs="*", default=[], choices=FAULTS)
ARGUMENTS = parser.parse_args()

LIBRARY = torch.library.Library("aten", "IMPL")
for name in ARGUMENTS.plant:
    plant(LIBRARY, name)
prompt = transformers.AutoTokenizer.from_pretrained(MODEL)(TEXT, return_tensors="pt").input_ids
loaded = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=ARGUMENTS.dtype).to(ARGUMENTS.device)
results = globals()[ARGUMENTS.work](loaded, prompt.to(ARGUMENTS.device), ARGUMENTS.steps)
print(hashlib.sha256(b"".join(result.detach().cpu().float().numpy().tobytes() for result in results)).hexdigest())
