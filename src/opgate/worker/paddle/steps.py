"""`opgate.engine.mode.Steps` on Paddle. Scripts get a copy, so this uses nothing of opgate's but `modes`."""

from types import SimpleNamespace

import paddle


def eager_steps() -> SimpleNamespace:
    """Return the steps of a call on the current device."""
    return SimpleNamespace(upload=paddle.to_tensor)
