"""The PyTorch runner, for plugins to configure or subclass."""

from opgate.worker.torch.runner import TorchRunner

__all__ = ["TorchRunner"]
