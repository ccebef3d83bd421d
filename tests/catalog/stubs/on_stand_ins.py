"""Runs the catalog on the CPU, with stand-ins for the torch kernels that only a device has.

Usage: on_stand_ins.py CACHE. It prints each wrong case's message and the proven kernels: first with right stand-ins,
and then with each planted fault. Where torch has a meta kernel, that checks the arguments and lays out the outputs.
"""

import json
import re
import sys
from dataclasses import replace
from pathlib import Path

import torch

from opgate.engine.run import Bench, run_case
from opgate.model import DType
from opgate.model.proof import Proof
from opgate.model.protocol import CatalogCases
from opgate.worker.cases.catalog import CatalogSource
from opgate.worker.torch import TorchRunner
from opgate.worker.torch.names import find, op_of

aten = torch.ops.aten
library = torch.library.Library("aten", "IMPL")
stand_ins = set()
planted = ""
SDP = "_scaled_dot_product_"
RIGHT = r"^(?!.*(_alone|_grad.*-(full|scaled|3d|5d)|overrideable.*tile|_foreach.*(empty|strided))).*-eager"
"""The cases to run with right stand-ins. The others cost time, and call nothing new."""
PACKED = r"-(two_sequences|part_full_blocks|unused_slots_nan|fewer_queries|not_causal|window_of_3(_probed)?)-eager"
PLANTS = {
    "copy ignores the offset": ("_copy_from", "offsets"),
    "copy ignores strides": ("_copy_from", "from_transposed"),
    "copy reinterprets integers": ("_copy_from", "from_int64"),
    "view ignores the offset": ("_reshape_alias", "dense"),
    "view is a copy": ("_reshape_alias", "dense"),
    "one scalar for all": ("_foreach_mul", "ScalarList_in_place_unequal"),
    "one launch only": ("_foreach_add", "many"),
    "attention ignores the scale": (f"{SDP}flash_attention", "n.fp32-scaled"),
    "attention ignores the bias": (f"{SDP}fused_attention_overrideable", "biased"),
    "gradient ignores the mask": (f"{SDP}efficient_attention", "causal-eager"),
    "biased variance": ("miopen_batch_norm", "statistics"),
    "mask is inverted": ("_fused_dropout", "with_mask"),
}
"""The job of each fault, and a pattern for the cases to run."""


def stand_in(name, function):
    """Register a function that takes the overload, and then all of its arguments by name."""
    if not hasattr(aten, name.partition(".")[0]):  # an older torch
        return
    overload = find(f"aten::{name}")
    names = [argument.name for argument in overload._schema.arguments]
    defaults = {argument.name: argument.default_value for argument in overload._schema.arguments}

    def kernel(*args, **kwargs):
        return function(overload, {**defaults, **dict(zip(names, args, strict=False)), **kwargs})

    library.impl(name, kernel, "CPU")
    stand_ins.add(op_of(name))


def laid_out(overload, arguments, values):
    """Return the meta kernel's outputs, with `values` in the first ones."""
    on_meta = {name: value.to("meta") if torch.is_tensor(value) else value for name, value in arguments.items()}
    outputs = [torch.zeros_like(out, device="cpu") if torch.is_tensor(out) else out for out in overload(**on_meta)]
    for output, value in zip(outputs, values, strict=False):
        if output is not None and value is not None:
            assert output.shape == value.shape, f"the meta kernel gives {output.shape}, not {value.shape}"
            output.copy_(value)
    return tuple(outputs)


def packed_attention(overload, arguments):
    """Follow FlashAttention 2: the mask ends at the bottom right, and a window counts the keys before the query's."""
    q, k, v = (arguments[key].double() for key in ("query", "key", "value"))
    cu_q, cu_k, table = arguments["cum_seq_q"], arguments["cum_seq_k"], arguments.get("block_table")
    assert cu_q.dtype == cu_k.dtype == torch.int32, "a card would refuse these offsets"
    assert table is None or k.shape[1] % 256 == 0, "a card would refuse these blocks"
    assert cu_q.diff().max() <= arguments["max_q"] and cu_k.diff().max() <= arguments["max_k"], "a bound is too low"
    outputs, gradients = [], []
    for row in range(len(cu_q) - 1):
        spans = [slice(cu_q[row], cu_q[row + 1]), *[slice(cu_k[row], cu_k[row + 1])] * 2]
        parts = [x[span] for x, span in zip((q, k, v), spans, strict=True)]
        if table is not None:
            parts[1:] = [x[table[row]].flatten(0, 1)[: arguments["seqused_k"][row]] for x in (k, v)]
        queries, keys, values = (x.repeat_interleave(q.shape[1] // x.shape[1], 1).transpose(0, 1) for x in parts)
        columns = torch.arange(keys.shape[1])
        distance = columns[-queries.shape[1] :, None] - columns
        scores = queries @ keys.mT * arguments["scale"]
        if arguments["is_causal"]:
            scores = scores.masked_fill(
                (distance < 0) | (distance > (arguments["window_size_left"] or 1e9)), -torch.inf
            )
        outputs.append((scores.softmax(-1) @ values).transpose(0, 1))
        if "grad_out" in arguments:
            weights, flowing = scores.softmax(-1), arguments["grad_out"][spans[0]].double().transpose(0, 1)
            to_scores = weights * (flowing @ values.mT - (flowing * (weights @ values)).sum(-1, keepdim=True))
            to_scores = to_scores * arguments["scale"]
            by_head = [to_scores @ keys, to_scores.mT @ queries, weights.mT @ flowing]
            grouped = (x.unflatten(0, (part.shape[1], -1)) for x, part in zip(by_head, parts, strict=True))
            gradients.append([x.sum(1).transpose(0, 1) for x in grouped])
    if gradients:
        return tuple(torch.cat(pieces).to(arguments["query"].dtype) for pieces in zip(*gradients, strict=True))
    return laid_out(overload, arguments, [torch.cat(outputs)])


def attention(overload, arguments):
    if arguments["query"].ndim == 3:
        return packed_attention(overload, arguments)
    name = overload.name()
    turned = (lambda x: x) if SDP in name else (lambda x: x.transpose(1, 2))
    q, k, v = (turned(arguments[key]) for key in ("query", "key", "value"))
    bias = arguments.get("attn_bias", arguments.get("bias"))
    assert all(x.shape[3] == 64 and x.stride(3) == 1 and x.shape[2] > 1 for x in (q, k, v)), "a card would refuse this"
    assert bias is None or all(stride % 16 == 0 for stride in bias.stride()[:3]), "the bias is not aligned"
    is_backward = name.endswith("backward")
    scale = arguments["scale"] if arguments["scale"] and planted != "attention ignores the scale" else 1 / 8
    scores = q.double() @ k.double().mT * scale
    if bias is not None and planted != "attention ignores the bias":
        scores += bias
    is_causal = arguments.get("is_causal") or arguments.get("custom_mask_type")
    if is_causal and not (is_backward and planted == "gradient ignores the mask"):
        assert q.shape[2] == k.shape[2], "cards align this mask in different ways"
        scores = scores.masked_fill(torch.ones_like(scores).triu(1) > 0, -torch.inf)
    weights = scores.softmax(-1)
    if not is_backward:
        return laid_out(overload, arguments, [turned(weights @ v.double())])
    flowing = turned(arguments.get("grad_out", arguments.get("grad_out_"))).double()
    to_weights = flowing @ v.double().mT
    to_scores = weights * (to_weights - (to_weights * weights).sum(-1, keepdim=True))
    gradients = [to_scores @ k.double() * scale, to_scores.mT @ q.double() * scale, weights.mT @ flowing]
    outputs = [turned(gradient).to(q.dtype) for gradient in gradients]
    wants_bias = arguments.get("bias_requires_grad") or arguments.get("grad_input_mask", [False])[-1]
    return (*outputs, to_scores.to(q.dtype) if wants_bias else None)[: len(overload._schema.returns)]


def batch_norm(overload, arguments):
    x, weight, bias, mean, variance, training, factor, epsilon = arguments.values()
    assert weight.dtype == torch.promote_types(x.dtype, torch.float32), "a card would refuse this weight"
    assert x.is_contiguous() or ("cudnn" in overload.name() and x.is_contiguous(memory_format=torch.channels_last))
    before = variance.clone()
    outputs = aten.native_batch_norm(x, weight, bias, mean, variance, training, factor, epsilon)
    if planted == "biased variance" and training:
        variance.copy_(before.lerp(x.transpose(0, 1).flatten(1).var(1, correction=0), factor))
    return laid_out(overload, arguments, outputs if training else outputs[:1])


def batch_norm_backward(overload, arguments):
    x, flowing, *statistics, epsilon = list(arguments.values())[:8]
    return aten.native_batch_norm_backward(flowing, x, *statistics, True, epsilon, [True] * 3)


def dropout(overload, arguments):
    x, kept = arguments["self"], arguments["p"]
    mask = torch.rand(x.shape) < kept
    return x * mask / kept, (~mask if planted == "mask is inverted" else mask).byte()


def copy_from(overload, arguments):
    source = arguments["self"]
    if planted == "copy ignores the offset":
        source = source.as_strided(source.shape, source.stride(), 0)
    if planted == "copy ignores strides":
        source = source.as_strided(source.shape, torch.empty(source.shape).stride())
    if planted == "copy reinterprets integers" and source.dtype == torch.int64:
        source = source.view(torch.float64)
    return arguments["dst"].copy_(source)


def reshape_alias(overload, arguments):
    x, size, stride = arguments.values()
    offset = 0 if planted == "view ignores the offset" else x.storage_offset()
    if planted == "view is a copy":
        x = torch.empty(0, dtype=x.dtype).set_(x.untyped_storage().clone())
    return x.as_strided(size, stride, offset)


def foreach(overload, arguments):
    """Run torch's own loop over the tensors, which a device with no such kernel gets."""
    if planted == "one scalar for all" and isinstance(arguments.get("scalars"), list):
        arguments["scalars"] = arguments["scalars"][:1] * len(arguments["self"])
    if planted == "one launch only":
        arguments = {name: value[:110] if isinstance(value, list) else value for name, value in arguments.items()}
    options = {each.name: arguments.pop(each.name) for each in overload._schema.arguments if each.kwarg_only}
    return overload._op_dk(torch._C.DispatchKey.CompositeExplicitAutograd, *arguments.values(), **options)


def register():
    for kind in ("flash_attention", "efficient_attention", "cudnn_attention", "fused_attention_overrideable"):
        stand_in(f"{SDP}{kind}", attention)
        stand_in(f"{SDP}{kind}_backward", attention)
    for kind in ("_flash_attention", "_efficient_attention"):
        stand_in(f"{kind}_forward", attention)
        stand_in(f"{kind}_backward", attention)
    for vendor in ("cudnn", "miopen"):
        stand_in(f"{vendor}_batch_norm", batch_norm)
        stand_in(f"{vendor}_batch_norm_backward", batch_norm_backward)
    stand_in("_fused_dropout", dropout)
    stand_in("_masked_scale", lambda _, given: given["self"] * given["mask"] * given["scale"])
    stand_in("_copy_from", copy_from)
    stand_in("_copy_from_and_resize", lambda _, given: given["dst"].resize_as_(given["self"]).copy_(given["self"]))
    stand_in("_reshape_alias", reshape_alias)
    for name in torch._C._dispatch_get_all_op_names():
        if name.startswith("aten::_foreach_") and torch.Tag.generated not in find(name).tags:
            stand_in(name.removeprefix("aten::"), foreach)


def run(runner, witness, jobs, pattern="", usual_dtype=DType.FP32):
    wrong, proofs = {}, {}
    for job in jobs:
        dtype = DType.FP16 if "cudnn_attention" in job else usual_dtype
        suite = CatalogCases(
            suite="catalog", framework="torch", dtype=dtype, modules=(), samples="all", fuzz=0, seed=0, rehearse=False
        )
        bench = Bench(witness)
        for case in CatalogSource(runner, suite, {}).cases(job):
            if not re.search(pattern, case.id):
                continue
            # The checks that call again say nothing of an entry, and take most of the time.
            result = run_case(replace(case, checks=[check for check in case.checks if not check.calls_again]), bench)
            if result.failure:
                wrong[case.id] = result.message
            for trial in result.evidence.trials:
                if trial.cell == case.target:
                    proofs.setdefault(trial.cell.op, Proof()).add(trial)
    return {"wrong": wrong, "proven": sorted(op for op, proof in proofs.items() if proof.is_complete)}


if __name__ == "__main__":
    register()
    runner = TorchRunner("cpu", {})
    # No check can tell zeros from zeros.
    report = {"to_prove": sorted(stand_ins - {"_foreach_zero"})}
    witness = runner.witness(Path(sys.argv[1]))
    report["right"] = run(runner, witness, sorted(stand_ins), RIGHT)
    packed_jobs = ["_flash_attention_forward", "paged_flash_attention"]
    report["packed"] = [run(runner, witness, [job], PACKED, DType.FP16) for job in packed_jobs]
    for planted, (job, pattern) in PLANTS.items():
        report[planted] = run(runner, None, [job], pattern)
    print(json.dumps(report))
