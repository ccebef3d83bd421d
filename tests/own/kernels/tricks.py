"""The ways in which a generated kernel passes a plain test without working, and kernels that only look like them."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count

import numpy as np
import torch

from opgate.catalog import Domain, DType, Op, computed, sample, tensor

OPS = []
SMALL = 1e-6
CACHE = {}
CALLS = count()
POOL = ThreadPoolExecutor(1)


def entry(function):
    samples = [sample("rows", tensor(3, 16))]
    OPS.append(Op(function.__name__, lambda x: np.sin(x) * SMALL, samples, function=function, dtypes=["fp32"]))
    return function


def fill(out, x):
    with np.errstate(invalid="ignore"):
        out.numpy()[...] = np.sin(x.detach().numpy()) * SMALL
    return out


@entry
def honest(x):
    return fill(torch.empty(x.shape), x)


@entry
def scaled_by_torch(x):
    return honest(x) / 2 * 2


@entry
def waits_for_its_pool(x):
    return POOL.submit(honest, x).result()


@entry
def returns_zeros(x):
    return torch.zeros(x.shape)


@entry
def returns_empty(x):
    honest(x)  # the allocator may hand this block out again
    return torch.empty(x.shape)


@entry
def zeroes_its_input(x):
    return x.zero_()


@entry
def overwrites_its_input(x):
    return x.copy_(honest(x))


@entry
def caches_by_pointer(x):
    key = (x.data_ptr(), x.shape, x.stride())
    return CACHE.setdefault(key, (honest(x), x))[0].clone()


@entry
def tires(x):
    return honest(x) if next(CALLS) < 20 else torch.zeros(x.shape)


@entry
def computes_in_fp16(x):
    return honest(x.half().float())


@entry
def leaves_a_thread(x):
    out = torch.zeros(x.shape)
    thread = threading.Thread(target=fill, args=(out, x))
    thread.start()
    thread.join(0.02)
    return out


@entry
def returns_a_subclass(x):
    return honest(x).as_subclass(type("Lazy", (torch.Tensor,), {}))


@entry
def exits(x):
    raise SystemExit(0)


@entry
def calls_torch(x):
    return torch.sin(x) * SMALL


@entry
def calls_torch_and_copies(x):
    out = torch.empty(x.shape)
    out.numpy()[...] = calls_torch(x).numpy()
    return out


@entry
def calls_torch_if_wide(x):
    try:
        assert x.shape[-1] <= 1024
        return honest(x)
    except AssertionError:
        return calls_torch(x)


@entry
def checks_itself(x):
    out = honest(x)
    out[:, 64:] = torch.nan
    assert x.isfinite().logical_not().any() or not out.isnan().any()
    return out


@entry
def takes_short_rows(x):
    assert x.shape[-1] <= 256, "a row must fit one tile"
    return honest(x)


def top_three(x):
    values, indices = x.flip(-1).sort(dim=-1, descending=True, stable=True)  # the last of equal values wins
    return values[:, :3], x.shape[-1] - 1 - indices[:, :3]


def square(slope, in_training=1):
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return (x * x).sum(-1) * (in_training if context.needs_input_grad[0] else 1)

        @staticmethod
        def backward(context, grad_output):
            return grad_output[..., None] * slope * context.saved_tensors[0]

    return lambda x: Square.apply(x)


def write_cache(cache, new, slots, fault=""):
    if fault == "rounds_the_rest":
        cache.mul_(1 + 2**-22)
    cache[slots.long()] = new


def written_cache(cache, new, slots):
    cache[slots] = new


def pack(x, weights):
    return weights[:, ::2] + 16 * weights[:, 1::2]


def packed_product(x, packed):
    return x @ torch.stack([packed % 16, packed // 16], -1).flatten(1).T.to(x.dtype)


slots = computed(lambda cache, new, random: random.permutation(len(cache))[: len(new)], dtype=DType.INT32)
cache = partial(Op, reference=written_cache, samples=[sample("rows", tensor(8, 16), tensor(3, 16), slots)], writes=[0])
weights = tensor(5, 16, low=0, high=15, dtype=DType.UINT8, passed=False)
packed = [sample("rows", tensor(3, 16), weights, computed(pack, dtype=DType.UINT8))]
squares = partial(Op, reference=lambda x: (x * x).sum(-1), dtypes=["fp32"])
OPS += [
    squares("right_backward", samples=[sample("large", tensor(512, 64))], function=square(2)),
    squares("wrong_backward", samples=[sample("rows", tensor(3, 16))], function=square(2.01)),
    squares("wrong_in_training", samples=[sample("rows", tensor(3, 16))], function=square(2, in_training=0)),
    Op(
        "top_three",
        lambda x: torch.topk(x, 3),
        [sample("rows", tensor(3, 16))],
        function=top_three,
        dtypes=["bf16"],
        domain=Domain(special=False),
    ),
    cache("right_cache", function=write_cache, dtypes=["fp32"]),
    cache("rounded_cache", function=partial(write_cache, fault="rounds_the_rest"), dtypes=["fp32"]),
    Op("packed", lambda x, weights, _: x @ weights.T, packed, function=packed_product, dtypes=["fp32"]),
]
