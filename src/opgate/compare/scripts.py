"""The folder that holds the script of each wrong kernel. A script has some of the workload's data, so it is private.

The folder is in `.opgate/compare/`, or under `OPGATE_HOME`. opgate never deletes or publishes it.
"""

import os
import re
import shlex
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import mkdtemp

from opgate.compare.target import Target
from opgate.model.comments import heading
from opgate.model.compared import Compared, WrongKernel
from opgate.model.secrets import is_named_like_a_secret, redact, secrets_in
from opgate.model.spool import Spool
from opgate.results.files import home
from opgate.run.builds.variables import steering_variables


@dataclass(frozen=True)
class Setting:
    """What a script needs to meet the kernels that the workload met."""

    python: Path
    variables: Mapping[str, str]
    prepared: Sequence[tuple[list[str], dict[str, str]]]
    """The folders that the plugin has added to Python's path, and the variables that it has set."""

    @classmethod
    def of(cls, target: Target, spool: Spool) -> "Setting":
        """Return the setting of a workload that has run."""
        variables = {**dict(steering_variables(target.backend)), **target.config.env}
        return cls(target.python, variables, spool.notes("prepared"))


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


def with_kept_scripts(compared: Compared, drafts: Path, workload: str, setting: Setting) -> Compared:
    """Move the script of each kernel's first wrong call into a new folder, and give it its head."""
    if not any(kernel.script for kernel in compared.wrong):
        return compared
    name = re.sub(r"[^\w.-]", "_", workload)[:80]
    folder = Path(mkdtemp(prefix=f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-", dir=drafts.parent))
    (folder / ".gitignore").write_text("*\n")
    wrong = []
    for kernel in compared.wrong:
        if kernel.script:
            draft = Path(kernel.script)
            draft.write_bytes(_head(kernel, compared.backend, setting).encode() + draft.read_bytes())
            for file in draft.parent.iterdir():  # its data may lie beside it
                file.rename(folder / file.name)
            kernel = replace(kernel, script=str(folder / draft.name))
        wrong.append(kernel)
    return replace(compared, wrong=wrong)


def _head(kernel: WrongKernel, backend: str, setting: Setting) -> str:
    first = kernel.first
    variables = [f"{name}={shlex.quote(value)}" for name, value in _without_secrets(setting.variables).items()]
    command = " ".join([*variables, shlex.quote(str(setting.python)), Path(kernel.script).name])
    comments = [
        f"{kernel.op} is wrong in {kernel.dtype} on {backend}. This script holds some of the workload's values.",
        f"First seen at {first.file}:{first.line}, in {first.module or 'no module'} ({first.direction})",
        *([f"Note: {kernel.note}"] if kernel.note else []),
        f"Run it in the workload's environment: {command}",
    ]
    secrets = secrets_in({**os.environ, **setting.variables})
    lines = []
    for folders, prepared in setting.prepared:
        lines += ["import sys", f"sys.path += {folders!r}"] if folders else []
        lines += ["import os", f"os.environ.update({_without_secrets(prepared)!r})"] if prepared else []
    return heading([secrets.redact(text) for text in comments]) + "".join(f"{redact(line)}\n" for line in lines)


def _without_secrets(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if not is_named_like_a_secret(name)}
