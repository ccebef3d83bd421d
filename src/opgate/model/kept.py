"""The arguments that decide a call's shapes or structure. Only these keep their values in a trace.

Each table has, for each framework, the positions of the arguments under a glob of ops.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

ALL = -1
"""Stands for every position."""
Table = Mapping[str, Mapping[str, Sequence[int]]]

TENSORS: Table = {
    "torch": {
        "_ctc_loss": (2, 3),
        "_ctc_loss_backward": (3, 4),
        "_embedding_bag": (2,),
        "_embedding_bag_forward_only": (2,),
        "_embedding_bag_dense_backward": (2, 3),
        "_embedding_bag_per_sample_weights_backward": (3, 4),
        "_grouped_mm": (2,),
        "_pack_padded_sequence": (1,),
        "_segment_reduce_backward": (4, 5),
        "segment_reduce": (2, 4),
        "repeat_interleave": (0,),  # the overload that has a kernel takes only the repeats
    },
    "paddle": {
        "*_interp": (1, 2, 3),
        "adam": (9,),  # whether the step is skipped
        "adamw": (9,),
        "lamb": (8,),
        "arange_tensor": (0, 1, 2),
        "range": (0, 1, 2),
        "linspace": (2,),
        "logspace": (2,),
        "repeat_interleave_with_tensor_index": (1,),
        "chunk_eval": (2,),
        "crf_decoding": (3,),
        "ctc_align": (1,),
        "edit_distance": (2, 3),
        "rnn": (3,),
        "viterbi_decode": (2,),
        "warpctc": (2, 3),
        "warprnnt": (2, 3),
        "collect_fpn_proposals": (2,),
        "distribute_fpn_proposals": (1,),
        "multiclass_nms3": (2,),
        "psroi_pool": (2,),
        "roi_align": (2,),
        "roi_pool": (2,),
    },
}
"""Sizes, lengths, offsets and counts that are passed as tensors."""

MASKS: Table = {
    "torch": dict.fromkeys(
        ["index", "index_put", "_index_put_impl", "masked_select", "masked_scatter", "masked_scatter_backward"], (1,)
    ),
    "paddle": {"index_put": (1,), "masked_select": (1,), "masked_scatter": (1,), "restrict_nonzero": (0,)},
}
"""Masks of which the number of true elements is kept. It is the length of a result."""

NUMBERS: Table = {
    "torch": dict.fromkeys(["arange", "range", "upsample_*", "_upsample_*"], (ALL,)),
    "paddle": {
        **dict.fromkeys(["arange", "range_v2", "eye", "*_interp", "prior_box", "anchor_generator"], (ALL,)),
        **dict.fromkeys(["argmax", "argmin", "concat", "cumsum", "max_with_index", "min_with_index"], (1,)),
        **dict.fromkeys(["multinomial", "one_hot", "one_hot_raw", "sequence_mask_scalar", "topk", "topk_v1"], (1,)),
        **dict.fromkeys(["bincount", "gather", "split", "split_strided", "split_with_num*"], (2,)),
    },
}
"""Floats and scalars that are axes or sizes. A plain integer needs no entry: its type says that it is one."""


def is_listed(table: Table, framework: str, op: str, position: int) -> bool:
    """Return whether a table has one of an op's arguments."""
    for glob, positions in table[framework].items():
        if (ALL in positions or position in positions) and fnmatchcase(op, glob):
            return True
    return False
