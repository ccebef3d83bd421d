"""Paddle's `OpTest` lists every registered kernel as each class ends, which takes longer than most of its tests."""

import functools
import sys

LISTING = "_get_all_register_op_kernels"


def cache_kernel_listing() -> None:
    """Make Paddle list its kernels only once. This is for proof, where each run of a test ends its class."""
    core = sys.modules.get("paddle.base.core")
    if not hasattr(core, LISTING):
        return
    cached = functools.cache(getattr(core, LISTING))

    def listing(*args: str, **kwargs: str) -> dict[str, list[str]]:
        return {op: list(keys) for op, keys in cached(*args, **kwargs).items()}

    setattr(core, LISTING, listing)
