"""Runs Kunlunxin's torch, which poses as a CUDA build."""

from __future__ import annotations

import hashlib
import importlib
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from opgate.worker import Build, UnfitBuildError
from opgate.worker.torch import TorchRunner
from opgate_xpu.runner import UNFIT_ADVICE, refuse_simulator


class XpuTorchRunner(TorchRunner):
    """Runs the kernels of Kunlunxin's torch, and refuses any other build."""

    unfit_advice = UNFIT_ADVICE

    def __init__(self, backend: str, options: Mapping[str, Any]) -> None:
        refuse_simulator()
        # Nothing in torch itself tells this build from one whose `cuda` is another vendor's card.
        try:
            self._xmlir = importlib.import_module("torch_xmlir")
        except ImportError as error:
            raise UnfitBuildError(f"torch {torch.__version__} is not Kunlunxin's build: {error}") from None
        super().__init__(backend, options)

    def attach(self, cards: int) -> None:
        if (self.device_count() or 0) > cards and "XPU_VISIBLE_DEVICES" in os.environ:
            # This build counts cards as stock torch does, by CUDA's variable. The runtime obeys that one too.
            # Only one is kept, since nobody says whether the second would number the cards that the first leaves.
            os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.pop("XPU_VISIBLE_DEVICES")
            torch.cuda._cached_device_count = None
        super().attach(cards)

    def build(self) -> Build:
        """Return torch's build, with an id that also covers torch_xmlir, where the kernels are."""
        build = super().build()
        sizes = []
        for folder in getattr(self._xmlir, "__path__", ()):
            for library in Path(folder).rglob("*.so"):
                sizes.append((library.name, library.lstat().st_size))
        version = getattr(self._xmlir, "__version__", "")
        described = f"{build.id} {version} {sorted(sizes)}"
        return replace(build, id=hashlib.sha256(described.encode()).hexdigest())
