"""The folder through which the recorded processes tell `opgate record` what they did."""

from __future__ import annotations

import json
import os
import threading
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from opgate.model.comparison import Comparing, WrongCall

VARIABLE = "OPGATE_RECORDING"


@dataclass(frozen=True)
class Spool:
    """Each process appends to a file of calls of its own, and all append short notes to one more."""

    folder: Path
    cache: Path
    """Where the compiled recorder is kept."""
    kept_ops: tuple[str, ...] = ()
    """The globs of the ops whose values the user has asked to keep."""
    comparing: Comparing | None = None
    """Given by `opgate compare`, whose processes judge their calls and record none."""

    @classmethod
    def from_environment(cls) -> Spool:
        """Return the spool that the controller has named."""
        return cls.parse(os.environ[VARIABLE])

    @classmethod
    def parse(cls, text: str) -> Spool:
        """Return the spool that a value of the variable names."""
        folder, cache, kept_ops, comparing = json.loads(text)
        return cls(Path(folder), Path(cache), tuple(kept_ops), comparing and Comparing(**comparing))

    def as_environment(self) -> dict[str, str]:
        """Return the variable that names this spool."""
        comparing = self.comparing and asdict(self.comparing)
        return {VARIABLE: json.dumps([str(self.folder), str(self.cache), self.kept_ops, comparing])}

    def calls_file(self) -> Path:
        """Return the file for the calls of this process."""
        return self.folder / f"{os.getpid()}.calls"

    def calls_files(self) -> list[Path]:
        """Return the files of all processes."""
        return sorted(self.folder.glob("*.calls"))

    def report_framework(self, name: str, version: str) -> None:
        """Note that a process has imported a framework."""
        self._note("framework", [name, version])

    def report_problem(self, message: str) -> None:
        """Note why the recording is worthless."""
        self._note("problem", message)

    def report_gap(self, message: str) -> None:
        """Note that some of the workload's calls are not recorded."""
        self._note("gap", message)

    def report_compiled_graph(self) -> None:
        """Note that a graph of `torch.compile` runs op by op, so that it can be recorded."""
        self._note("compiled", None)

    def report_started(self, test: str) -> None:
        """Note that a test has begun."""
        self._note("started", test)

    def report_outcome(self, test: str, outcome: str) -> None:
        """Note that a test has `passed`, `failed` or been `skipped`."""
        self._note(outcome, test)

    def report_wrong(self, call: WrongCall) -> None:
        """Note the first wrong call of a kernel."""
        self._note("wrong", asdict(call))

    def report_first_nan(self, call: WrongCall) -> None:
        """Note the first call that made a NaN of numbers. It has no message if the CPU does the same."""
        self._note("nan", asdict(call))

    def report_unchecked(self, op: str, dtype: str, reason: str) -> None:
        """Note why some calls of a kernel cannot be judged."""
        self._note("unchecked", [op, dtype, reason])

    def report_checked_in_part(self, op: str) -> None:
        """Note that only some rows or columns of an op's call were judged."""
        self._note("in_part", op)

    def report_unknown_device(self) -> None:
        """Note that a framework did not know the device when it was imported."""
        self._note("unknown_device", True)

    def report_prepared(self, folders: list[str], variables: dict[str, str]) -> None:
        """Note what the backend's plugin has added to Python's path and to the environment."""
        self._note("prepared", [folders, variables])

    def ask_for_tolerance(self, framework: str, op: str, dtype: str) -> None:
        """Have the controller ask the backend's plugin."""
        self._note("tolerance_wanted", [framework, op, dtype])

    def report_tolerance(self, framework: str, op: str, dtype: str, relative: float) -> None:
        """Note the plugin's answer."""
        self._note("tolerance", [framework, op, dtype, relative])

    @property
    def crashes_file(self) -> Path:
        """Return the file to which opgate/running_kernel.h writes."""
        return self.folder / "crashes"

    def replace_counts(self, framework: str, text: bytes) -> None:
        """Store this process's list of `Counts`, which is JSON."""
        draft = self.folder / f"{os.getpid()}-{framework}-{threading.get_ident()}.draft"
        draft.write_bytes(text)
        draft.replace(self.folder / f"{os.getpid()}-{framework}.counts")

    def counts_files(self) -> list[Path]:
        """Return the files of all processes that have stored counts."""
        return sorted(self.folder.glob("*.counts"))

    def notes(self, kind: str) -> list[Any]:
        """Return what was reported of one kind, in order."""
        path = self.folder / f"{kind}.notes"
        # A process may be writing the last line, or may have been killed at it.
        return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []

    def _note(self, kind: str, value: object) -> None:
        with (self.folder / f"{kind}.notes").open("a") as file:
            file.write(json.dumps(value) + "\n")
