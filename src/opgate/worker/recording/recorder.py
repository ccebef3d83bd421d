"""Starts a framework's recorder.cc as soon as the framework is imported, and writes its calls to the spool folder."""

from __future__ import annotations

import atexit
import ctypes
import os
import sys
from pathlib import Path

from opgate.model import UsageError, kept
from opgate.model.spool import Spool
from opgate.worker.custom_libraries import wrap_when_loaded
from opgate.worker.native import compile_for_paddle, compile_for_torch, load_library
from opgate.worker.recording.after_import import after_import
from opgate.worker.recording.compiled import record_compiled_graphs
from opgate.worker.runner import NoWitnessError
from opgate.worker.versions import require_supported

COMPILERS = {"paddle": compile_for_paddle, "torch": compile_for_torch}
STARTUP = Path(__file__).with_name("startup")
"""Holds the `sitecustomize` through which a child interpreter records itself."""

MEANINGLESS = (
    r"fill|zero|uniform|normal|random|exponential|cauchy|geometric|log_normal|full_like|empty_like|shape(64)?|numel"
    r"|fetch.*|memcpy.*|contiguous|strided_copy|.*_like|new_.*"
)
"""These only overwrite their input, which may hold anything, or only look at its shape."""


def follow_children() -> None:
    """Have the interpreters that this process starts watch their own calls."""
    inherited = os.environ.get("PYTHONPATH")
    os.environ["PYTHONPATH"] = f"{STARTUP}{os.pathsep}{inherited}" if inherited else str(STARTUP)
    sys.path.insert(0, str(STARTUP))  # some programs make a child's PYTHONPATH of this


class Recorder:
    """Records the kernel calls of this process, from the moment at which it imports Paddle or torch."""

    def __init__(self, spool: Spool, keeps_all: bool) -> None:
        """With `keeps_all`, every call is written. Otherwise the caller must `keep` them. A fork always keeps all."""
        self.spool = spool
        self._libraries: list[ctypes.CDLL] = []
        self._keeps_all = False
        if keeps_all:
            self._keep_all()
        os.register_at_fork(after_in_child=self._keep_all)
        for framework in COMPILERS:
            after_import(framework, self._start)

    def keep(self) -> None:
        """Write the calls since the last `keep` or `drop`."""
        for library in self._libraries:
            if not library.opgate_write_calls(os.fsencode(self.spool.calls_file())):
                self.spool.report_problem(f"the calls cannot be written to {self.spool.folder}; make room there")

    def drop(self) -> None:
        """Forget the calls since the last `keep` or `drop`."""
        for library in self._libraries:
            library.opgate_write_calls(None)

    def _keep_all(self) -> None:
        for library in self._libraries:
            library.opgate_write_at_once(os.fsencode(self.spool.calls_file()))
        if self._keeps_all:
            return
        self._keeps_all = True
        atexit.register(self.keep)
        real_exit = os._exit

        def keep_and_exit(status: int) -> None:
            self.keep()
            real_exit(status)

        os._exit = keep_and_exit  # type: ignore[assignment]  # a forked process ends without its exit handlers

    def _start(self, framework: str) -> None:
        source = Path(__file__).parents[1] / framework / "recorder.cc"
        try:
            require_supported(framework)
            library = load_library(COMPILERS[framework](source, self.spool.cache, ["-O1", "-fno-access-control"]))
        except (NoWitnessError, OSError, UsageError) as error:
            self.spool.report_problem(f"nothing can be recorded: {error}")
            os._exit(1)
        library.opgate_write_calls.restype = ctypes.c_bool
        library.opgate_start_recording.restype = ctypes.c_bool
        asked_for = dict.fromkeys(self.spool.kept_ops, (kept.ALL,))
        for glob, positions in {**kept.TENSORS[framework], **asked_for}.items():
            for position in positions:
                library.opgate_keep_values(glob.encode(), position)
        if self._keeps_all:
            library.opgate_write_at_once(os.fsencode(self.spool.calls_file()))
        if not library.opgate_start_recording(MEANINGLESS.encode()):
            self.spool.report_problem("this build has more kernels than the recorder can wrap; raise MAX_KERNELS")
        if framework == "paddle":
            wrap_when_loaded(library, library.opgate_wrap_custom_ops)
        record_compiled_graphs(self.spool, framework)
        self._libraries.append(library)
        self.spool.report_framework(framework, str(sys.modules[framework].__version__))
