"""Records an interpreter that a recorded workload starts. Python imports this at start-up, through PYTHONPATH.

Until the interpreter imports a framework, nothing of opgate is imported: it may be a tool that has not even NumPy.
"""

import contextlib
import importlib
import mmap
import os
import runpy
import sys

HERE = os.path.dirname(__file__)  # noqa: PTH120
WORKER = HERE + "/../.."


class Child:
    """Starts the recorder when the first framework has been imported."""

    def __init__(self) -> None:
        self._spool = os.environ["OPGATE_RECORDING"]  # the workload may clear its environment
        self._has_started = False
        with open(__file__, "rb") as file:  # noqa: PTH123
            # This tells the controller, through /proc, that the process is recorded. A fork keeps it; an exec does not.
            self._mark = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        with contextlib.suppress(ImportError):
            import ctypes

            # It must outlast the interpreter's shutdown. Inductor's probes load torch's libraries, and not torch.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._mark))

    def start(self, _framework: str) -> None:
        """Record this process from now on."""
        if self._has_started:
            return
        self._has_started = True
        lender = runpy.run_path(WORKER + "/boot.py")["Lender"]({"opgate": os.path.realpath(WORKER + "/../..")})
        sys.meta_path.insert(0, lender)
        from opgate.model.spool import Spool
        from opgate.worker.recording.comparing import compare_after_import
        from opgate.worker.recording.recorder import Recorder

        sys.meta_path.remove(lender)
        spool = Spool.parse(self._spool)
        if spool.comparing:
            compare_after_import(spool)
        else:
            Recorder(spool, keeps_all=True)


def import_hidden_module() -> None:
    """Import the interpreter's own `sitecustomize`, which this one hides."""
    this = sys.modules.pop(__name__)
    path = list(sys.path)
    sys.path[:] = [entry for entry in path if entry != HERE]
    try:
        importlib.import_module(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)
        sys.path.insert(0, HERE)


if sys.version_info >= (3, 10) and "OPGATE_RECORDING" in os.environ:
    child = Child()
    after_import = runpy.run_path(HERE + "/../after_import.py")["after_import"]
    after_import("paddle", child.start)
    after_import("torch", child.start)
import_hidden_module()
