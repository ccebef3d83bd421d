"""Where torch runs other kernels on a card than those that it ran on the CPU, where the trace was recorded.

The kernels are patterns for the backend's claims, so a vendor's library needs no entry here.

The routes come from torch's source, and have been compared with no card. Paddle has none here: a function that picks a
fused op on a card, as its attention does, is recorded as the CPU's plain ops.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

from opgate.model import DType
from opgate.model.trace import Argument, Call, Demand


@dataclass(frozen=True)
class Route:
    """The kernels that torch may choose on a card for some recorded ops."""

    recorded: str
    kernels: str
    applies: Callable[[Call], bool] = lambda _: True
    is_certain: bool = False
    """`kernels` is one name, which torch calls whether or not the card has it."""


def _argument(call: Call, position: int) -> Argument:
    """Return an argument, or None if the call's arguments were not recorded."""
    return call.arguments[position] if position < len(call.arguments) else None


def _drops_some(call: Call) -> bool:
    return _argument(call, 1) not in (0, 1) and _argument(call, 2) is not False


def _is_transposed(call: Call) -> bool:
    return _argument(call, 6) is True


def _has_groups(call: Call) -> bool:
    return bool(_argument(call, 8) != 1)


_LIBRARY = r"(?!native|quantized)[a-z]+"
ROUTES = (
    Route("dropout", "native_dropout", _drops_some, is_certain=True),
    Route("native_batch_norm", f"{_LIBRARY}_batch_norm"),
    Route("rms_norm", "_fused_rms_norm"),
    Route("convolution", "convolution_overrideable"),
    Route("convolution", f"{_LIBRARY}_convolution", lambda call: not _is_transposed(call)),
    Route("convolution", f"{_LIBRARY}_convolution_transpose", _is_transposed),
    Route("convolution", f"_?conv_depthwise[23]d|{_LIBRARY}_depthwise_convolution", _has_groups),
    Route(
        "scaled_dot_product_attention|_scaled_dot_product_flash_attention_for_cpu(_backward)?",
        "_scaled_dot_product_[a-z]+_attention(_overrideable)?",
    ),
    Route("lstm|gru|rnn_tanh|rnn_relu|[a-z]+_rnn_layer(_backward)?", f"_?{_LIBRARY}_rnn"),
    Route("lstm|lstm_cell", "_thnn_fused_lstm_cell"),
    Route("gru|gru_cell", "_thnn_fused_gru_cell"),
    Route("_ctc_loss", f"(?!_use_)_?{_LIBRARY}_ctc_loss"),
    Route("grid_sampler_2d", f"{_LIBRARY}_grid_sampler"),
)


@dataclass(frozen=True)
class Detour:
    """A kernel that a card may run in place of some recorded ops."""

    demand: Demand
    recorded: tuple[str, ...]


def detours(calls: Sequence[Call], claimed: Collection[str], dtype: DType | None = None) -> list[Detour]:
    """Return the kernels that a card with these ops may run for a workload. `dtype` takes the place of every float."""
    names = {name.removeprefix("aten::") for name in claimed}
    is_training = any("_backward" in call.op or (call.only_for_cpu and not call.optional) for call in calls)
    counts: dict[tuple[str, DType], Counter[str]] = defaultdict(Counter)
    certain = set()
    for call in calls:
        if call.framework != "torch":
            continue
        its_dtype = dtype if dtype and call.dtype.is_float else call.dtype
        for kernel, is_certain in _kernels_for(call, names, is_training):
            counts[kernel, its_dtype][call.op] += call.count
            if is_certain:
                certain.add(kernel)
    found = []
    for (kernel, its_dtype), by_op in sorted(counts.items()):
        demand = Demand(kernel, its_dtype, max(by_op.values()), optional=kernel not in certain, is_detour=True)
        found.append(Detour(demand, tuple(sorted(by_op))))
    return found


def _kernels_for(call: Call, claimed: Collection[str], is_training: bool) -> Iterator[tuple[str, bool]]:
    """Yield the kernels that may do a call's work, each with whether it is sure to be called."""
    # An optimiser steps one tensor at a time on the CPU, and all at once on a card.
    if call.only_for_cpu and f"_foreach_{call.op}" in claimed:
        yield f"_foreach_{call.op}", False
    if call.op.startswith("_foreach_") and call.op in claimed:  # a composite on the CPU
        yield call.op, False
    for route in ROUTES:
        if not re.fullmatch(route.recorded, call.op) or not route.applies(call):
            continue
        is_certain = route.is_certain and call.op not in claimed  # a card may replace the op that chooses
        kernels = [route.kernels] if is_certain else filter(re.compile(route.kernels).fullmatch, claimed)
        for kernel in kernels:
            yield kernel, is_certain
            if is_training:
                yield from ((gradient, False) for gradient in _gradient_names(kernel) if gradient in claimed)


def _gradient_names(kernel: str) -> set[str]:
    return {
        f"{kernel}_backward",
        f"{kernel}_backward_impl",
        re.sub("(_overrideable)?$", r"_backward\1", kernel, count=1),
    }
