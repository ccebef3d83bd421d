"""What it takes to prove a cell: for each of its outputs alone, a passing test that notices each corruption."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from opgate.model.cell import Cell
from opgate.model.enums import StrEnum


class Corruption(StrEnum):
    """A way to make an output wrong. `opgate.engine.corruption` says exactly what each does."""

    ZEROS = "zeros"
    SCALED = "scaled"
    ONE_ELEMENT = "one_element"
    TOO_HIGH = "too_high"
    TOO_LOW = "too_low"
    NAN = "nan"


CORRUPTIONS = tuple(Corruption)
FORMAT_2_CORRUPTIONS = (Corruption.ZEROS, Corruption.SCALED, Corruption.ONE_ELEMENT)


class Output(NamedTuple):
    """One output of a kernel. A list of tensors is one output."""

    position: int = 0
    implementation: str = ""
    """Which of the cell's kernels gave it, where a cell has several that are proven apart.

    A kernel of torch is named by the overloads that share it, with commas between.
    """

    def __str__(self) -> str:
        return f"{self.position}:{self.implementation}" if self.implementation else str(self.position)


_TRIAL = re.compile(r"(?P<cell>.+)\[(?P<position>\d+):?(?P<implementation>[^]]*)\](?P<marks>(?:[-+?]\w+)*)")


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

        output = Output(int(found["position"]), found["implementation"])
        return cls(Cell.parse(found["cell"]), output, *_marked(found["marks"]))


@lru_cache(maxsize=1024)
def _marked(marks: str) -> list[tuple[Corruption, ...]]:
    """Return the noticed, the missed and the inconclusive corruptions."""
    return [tuple(map(Corruption, re.findall(rf"[{sign}](\w+)", marks))) for sign in "+-?"]


def required_of(trial: Trial, known: tuple[Corruption, ...] | None) -> tuple[Corruption, ...]:
    """Return the corruptions that a proof needed when a stored trial was made. `known` are its witness's."""
    if known == CORRUPTIONS:
        return CORRUPTIONS
    mentioned = {*trial.noticed, *trial.missed, *trial.inconclusive}  # the catalog needs no witness to corrupt
    return FORMAT_2_CORRUPTIONS if mentioned.issubset(FORMAT_2_CORRUPTIONS) else CORRUPTIONS


class Proof:
    """What the trials of one cell add up to. Their order does not matter."""

    def __init__(self) -> None:
        self._noticed: dict[Output, set[Corruption]] = {}
        self._required: tuple[Corruption, ...] = ()
        self._was_tried = False

    def add(self, trial: Trial, required: tuple[Corruption, ...] = CORRUPTIONS) -> None:
        """Take a trial of a test that passed. Of trials under several rules, the strictest rule holds for all."""
        if len(required) > len(self._required):
            self._required = required
        self._noticed.setdefault(trial.output, set()).update(trial.noticed)
        if trial.noticed or trial.missed or trial.inconclusive:
            self._was_tried = True

    def unnoticed(self, output: Output) -> list[Corruption]:
        """Return the corruptions of one output that no test has noticed."""
        noticed = self._noticed.get(output, ())
        return [corruption for corruption in self._required or CORRUPTIONS if corruption not in noticed]

    @property
    def open_outputs(self) -> list[Output]:
        """Return the outputs that some test produced, and of which a corruption is unnoticed."""
        return sorted(output for output in self._noticed if self.unnoticed(output))

    @property
    def is_complete(self) -> bool:
        """Return whether the cell is proven."""
        return bool(self._noticed) and not self.open_outputs

    @property
    def meets_format_2(self) -> bool:
        """Return whether the rule of format 2 is met. It had three corruptions, and took all overloads for one."""
        pooled: dict[Output, set[Corruption]] = {}
        for output, noticed in self._noticed.items():
            names_overloads = "." in output.implementation
            pooled.setdefault(Output(output.position) if names_overloads else output, set()).update(noticed)
        return bool(pooled) and all(noticed.issuperset(FORMAT_2_CORRUPTIONS) for noticed in pooled.values())

    @property
    def survives(self) -> list[Corruption]:
        """Return the corruptions that go unnoticed in any output. There are none if nothing was tried."""
        if not self._was_tried:
            return []
        return [each for each in self._required if any(each not in noticed for noticed in self._noticed.values())]

    @property
    def noticed(self) -> list[Corruption]:
        """Return the corruptions that a test notices in any output."""
        return [each for each in CORRUPTIONS if any(each in noticed for noticed in self._noticed.values())]

    @property
    def implementations(self) -> dict[str, bool]:
        """Return whether each named implementation or overload whose kernel gave an output is proven."""
        proven: dict[str, bool] = {}
        for output in self._noticed:
            for name in filter(None, output.implementation.split(",")):
                proven[name] = proven.get(name, True) and not self.unnoticed(output)
        return proven


def cells_proven_by(trials: tuple[Trial, ...]) -> tuple[Cell, ...]:
    """Return the cells that one test's trials prove with no help from another test."""
    proofs: dict[Cell, Proof] = {}
    for trial in trials:
        proofs.setdefault(trial.cell, Proof()).add(trial)
    return tuple(cell for cell, proof in proofs.items() if proof.is_complete)
