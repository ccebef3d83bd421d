"""The Paddle runner, for plugins to configure or subclass."""

from opgate.worker.paddle.runner import PaddleRunner

__all__ = ["PaddleRunner"]
