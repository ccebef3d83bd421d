"""Starts a framework's recorder.cc as soon as the framework is imported, and writes its calls to the spool folder."""

from __future__ import annotations

import ctypes
import importlib.util
import os
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from opgate.model.spool import Spool
from opgate.worker.native import compile_for_paddle, compile_for_torch
from opgate.worker.runner import NoWitnessError

COMPILERS = {"paddle": compile_for_paddle, "torch": compile_for_torch}

# Drawn values would be no valid input of these ops, or would be far from the case that the caller meant.
MEANINGFUL = (
    r".*(cholesky|eig|inv|solve|triangular|det|lstsq|svd|qr|householder|ormqr|matrix_(exp|power|rank)).*"
    r"|(linalg_)?(lu|ldl)(_.*)?|searchsorted|bucketize|_?histogram.*|unique.*|_unique.*|mode|isin|multinomial"
    r"|.*(box|roi_|nms|proposals|yolo).*|viterbi_decode|.*ctc.*"
)
MEANINGLESS = (
    r".*_grad"  # Paddle's gradients are replayed from their forward calls
    r"|fill|zero|uniform|normal|random|exponential|cauchy|geometric|log_normal|full_like|empty_like|shape(64)?|numel"
    r"|fetch.*|memcpy.*|contiguous|strided_copy|.*_like|new_.*"
)
"""These only overwrite their input, which may hold anything, or only look at its shape."""


class Recorder:
    """Records the kernel calls of this process, from the moment at which it imports Paddle or torch."""

    def __init__(self, spool: Spool) -> None:
        self.spool = spool
        self._libraries: list[ctypes.CDLL] = []
        for framework in COMPILERS:
            if framework in sys.modules:
                self._start(framework)
            else:
                sys.meta_path.insert(0, _AfterImport(framework, self._start))

    def keep(self) -> None:
        """Write the calls since the last `keep` or `drop`."""
        for library in self._libraries:
            if not library.opgate_write_calls(os.fsencode(self.spool.calls_file())):
                self.spool.report_problem(f"the calls cannot be written to {self.spool.folder}; make room there")

    def drop(self) -> None:
        """Forget the calls since the last `keep` or `drop`."""
        for library in self._libraries:
            library.opgate_write_calls(None)

    def _start(self, framework: str) -> None:
        source = Path(__file__).parents[1] / framework / "recorder.cc"
        try:
            library = ctypes.CDLL(str(COMPILERS[framework](source, self.spool.cache, ["-O1", "-fno-access-control"])))
        except (NoWitnessError, OSError) as error:
            self.spool.report_problem(f"nothing can be recorded: {error}")
            os._exit(1)
        library.opgate_write_calls.restype = ctypes.c_bool
        library.opgate_start_recording.restype = ctypes.c_bool
        if not library.opgate_start_recording(MEANINGFUL.encode(), MEANINGLESS.encode()):
            self.spool.report_problem("this build has more kernels than the recorder can wrap; raise MAX_KERNELS")
        self._libraries.append(library)
        self.spool.report_framework(framework, str(sys.modules[framework].__version__))


class _AfterImport:
    """An import hook that calls a function once a package has been imported."""

    def __init__(self, package: str, then: Callable[[str], None]) -> None:
        self._package = package
        self._then = then
        self._is_searching = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        """Return the package's own spec, with a loader that goes on to the function."""
        if name != self._package or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec is None or spec.origin is None:
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_go_on(module: ModuleType) -> None:
            execute(module)
            self._then(name)

        loader.exec_module = execute_and_go_on
        return spec
