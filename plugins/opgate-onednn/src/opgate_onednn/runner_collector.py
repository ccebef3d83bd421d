"""Compiles collector.cc, and has oneDNN report to it."""

import contextlib
import os
from pathlib import Path
from typing import Any

from opgate.worker import NoWitnessError, compile_for_torch, load_library

SOURCE = Path(__file__).with_name("collector.cc")


def prepare(cache: Path) -> None:
    """Name the collector in the environment, where torch looks for it on import."""
    with contextlib.suppress(NoWitnessError):  # a run may need no witness, and `primitive_counter` says what is wrong
        os.environ["INTEL_LIBITTNOTIFY64"] = str(compile_for_torch(SOURCE, cache))
        os.environ["INTEL_ITTNOTIFY_GROUPS"] = "structure"  # the group of functions that has tasks
        os.environ["ONEDNN_ITT_TASK_LEVEL"] = "1"  # one task for each primitive, in the calling thread


def primitive_counter(cache: Path) -> Any:
    """Return the C function that counts the primitives that oneDNN has executed in the calling thread."""
    return load_library(compile_for_torch(SOURCE, cache)).opgate_onednn_executed
