"""The folder that holds the script of each wrong kernel. A script has some of the workload's data, so it is private."""

import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp

from opgate.model.compared import Compared, WrongKernel
from opgate.results.files import home


@contextmanager
def drafts_folder() -> Iterator[Path]:
    """Yield a folder, not yet made, in which any process may write scripts. Only those that are kept outlive it."""
    drafts = home() / "compare" / f".drafts-{time.time_ns()}"
    try:
        yield drafts
    finally:
        shutil.rmtree(drafts, ignore_errors=True)
        with suppress(OSError):  # it holds scripts, or was never made
            drafts.parent.rmdir()


def with_kept_scripts(compared: Compared, drafts: Path, workload: str) -> Compared:
    """Move the script of each kernel's first wrong call into a new folder."""
    if not any(kernel.script for kernel in compared.wrong):
        return compared
    name = re.sub(r"[^\w.-]", "_", workload)[:80]
    folder = Path(mkdtemp(prefix=f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-", dir=drafts.parent))
    (folder / ".gitignore").write_text("*\n")
    return replace(compared, wrong=[_moved(kernel, folder) for kernel in compared.wrong])


def _moved(kernel: WrongKernel, folder: Path) -> WrongKernel:
    if not kernel.script:
        return kernel
    draft = Path(kernel.script)
    for file in draft.parent.iterdir():  # its data lies beside it
        file.rename(folder / file.name)
    return replace(kernel, script=str(folder / draft.name))
