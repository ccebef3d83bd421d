"""What it takes to prove a cell: for each of its outputs alone, a passing test that notices each corruption."""

from __future__ import annotations

import re
from typing import NamedTuple

from opgate.model.cell import Cell
from opgate.model.enums import StrEnum


class Corruption(StrEnum):
    """A way to make an output wrong. `opgate.catalog.corruption` says exactly what each does."""

    ZEROS = "zeros"
    SCALED = "scaled"
    ONE_ELEMENT = "one_element"


CORRUPTIONS = tuple(Corruption)


class Output(NamedTuple):
    """One output of a kernel. A list of tensors is one output."""

    position: int = 0
    implementation: str = ""
    """Which of the cell's kernels gave it, where a cell has several that are proven apart."""

    def __str__(self) -> str:
        return f"{self.position}:{self.implementation}" if self.implementation else str(self.position)


_TRIAL = re.compile(r"(?P<cell>.+)\[(?P<position>\d+):?(?P<implementation>[^]]*)\](?P<marks>([-+?]\w+)*)")


class Trial(NamedTuple):
    """What one test showed of one output. With no corruption at all, it says that the test produced the output."""

    cell: Cell
    output: Output
    noticed: tuple[Corruption, ...] = ()
    missed: tuple[Corruption, ...] = ()
    inconclusive: tuple[Corruption, ...] = ()
    """These changed nothing, or the test then ended in another way than by an assertion."""

    def __str__(self) -> str:
        marks = [f"+{corruption}" for corruption in self.noticed]
        marks += [f"-{corruption}" for corruption in self.missed]
        marks += [f"?{corruption}" for corruption in self.inconclusive]
        return f"{self.cell}[{self.output}]{''.join(marks)}"

    @classmethod
    def parse(cls, text: str) -> Trial:
        """Return the trial in a text such as `cpu/sort/fp32[1]+zeros-scaled?one_element`, or raise ValueError."""
        found = _TRIAL.fullmatch(text)
        if found is None:
            raise ValueError(f"{text!r} is no trial")

        def marked(sign: str) -> tuple[Corruption, ...]:
            return tuple(Corruption(name) for name in re.findall(rf"[{sign}](\w+)", found["marks"]))

        output = Output(int(found["position"]), found["implementation"])
        return cls(Cell.parse(found["cell"]), output, marked("+"), marked("-"), marked("?"))


class Proof:
    """What the trials of one cell add up to. Their order does not matter."""

    def __init__(self) -> None:
        self._noticed: dict[Output, set[Corruption]] = {}
        self._was_tried = False

    def add(self, trial: Trial) -> None:
        """Take a trial of a test that passed."""
        self._noticed.setdefault(trial.output, set()).update(trial.noticed)
        if trial.noticed or trial.missed or trial.inconclusive:
            self._was_tried = True

    def unnoticed(self, output: Output) -> list[Corruption]:
        """Return the corruptions of one output that no test has noticed."""
        noticed = self._noticed.get(output, ())
        return [corruption for corruption in CORRUPTIONS if corruption not in noticed]

    @property
    def open_outputs(self) -> list[Output]:
        """Return the outputs that some test produced, and of which a corruption is unnoticed."""
        return sorted(output for output in self._noticed if self.unnoticed(output))

    @property
    def is_complete(self) -> bool:
        """Return whether the cell is proven."""
        return bool(self._noticed) and not self.open_outputs

    @property
    def survives(self) -> list[Corruption]:
        """Return the corruptions that go unnoticed in any output. There are none if nothing was tried."""
        if not self._was_tried:
            return []
        return [each for each in CORRUPTIONS if any(each not in noticed for noticed in self._noticed.values())]

    @property
    def noticed(self) -> list[Corruption]:
        """Return the corruptions that a test notices in any output."""
        return [each for each in CORRUPTIONS if any(each in noticed for noticed in self._noticed.values())]

    @property
    def implementations(self) -> dict[str, bool]:
        """Return whether each named implementation that gave an output is proven."""
        unproven = {output.implementation for output in self.open_outputs}
        names = sorted({output.implementation for output in self._noticed if output.implementation})
        return {name: name not in unproven for name in names}


def cells_proven_by(trials: tuple[Trial, ...]) -> tuple[Cell, ...]:
    """Return the cells that one test's trials prove with no help from another test."""
    proofs: dict[Cell, Proof] = {}
    for trial in trials:
        proofs.setdefault(trial.cell, Proof()).add(trial)
    return tuple(cell for cell, proof in proofs.items() if proof.is_complete)
