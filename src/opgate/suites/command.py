"""`kind: command`: a command that writes JUnit. Neither its exit status nor its report is believed alone."""

from __future__ import annotations

import os
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from opgate.document.types import Seconds
from opgate.model import DType, Job
from opgate.suites.base import Problem, Suite, working_folder

if TYPE_CHECKING:  # reading a pipeline must stay quick, so these are imported where they are used
    from opgate.model.protocol import Listed
    from opgate.suites.context import JobContext, SuiteContext


@dataclass(frozen=True, kw_only=True)
class CommandSuite(Suite):
    """One command, which is one job. docs/suites.md explains the keys."""

    kind: Literal["command"] = "command"
    run: tuple[str, ...]
    junit: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    cwd: str | None = None
    timeout: Seconds = 3600

    needs_framework = False

    def problems(self, dtypes: Collection[DType]) -> Iterator[Problem]:
        if len(self.run) == 1 and " " in self.run[0] and "/" not in self.run[0].split()[0]:
            yield Problem(("run",), 'no shell reads `run`; write it as a list: [ctest, --output-junit, "{junit}"]')
        names_report = self.junit or any("{junit}" in word for word in self.run)
        if not self.run or not names_report:
            yield Problem(("run",), 'say where the report is: pass "{junit}" in `run`, or give a `junit` glob')

    def variables(self) -> Mapping[str, str]:
        return self.env

    def list_jobs(self, context: SuiteContext) -> Listed:
        from opgate.model.protocol import Listed

        working_folder(context.folders, self.cwd)  # a wrong folder is refused before anything runs
        return Listed([Job(context.name, "", {}, open=True)])

    def inputs(self, context: SuiteContext, jobs: Sequence[Job]) -> list[Path]:
        folder = working_folder(context.folders, self.cwd)
        paths = [folder]
        for word in self.run:
            value = word.replace("{backend}", context.backend).rpartition("=")[2]
            if value.strip("/") and os.path.exists(folder / value):  # noqa: PTH110
                paths.append(folder / value)
        found = shutil.which(self.run[0], path=self.env.get("PATH")) if "/" not in self.run[0] else None
        program = Path(found or folder / self.run[0])
        if any("{python}" in word for word in self.run):
            paths += context.installed()
        elif program.name.startswith("python"):
            paths += context.installed(program)
        return [*paths, program]

    def run_job(self, context: JobContext) -> None:
        from opgate.suites.command_job import run_command

        run_command(context, self.run, self.junit, working_folder(context.folders, self.cwd))
