"""Shows which corruptions the reference of a case notices."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from opgate.engine.corruption import corrupted_list
from opgate.engine.reference import Reference
from opgate.engine.tensors import Tensor, last_part
from opgate.engine.witness import Sighting, Witness, can_corrupt, evidence_of
from opgate.model import Cell
from opgate.model.proof import CORRUPTIONS, Corruption, Output, Proof, Trial

PAST_A_TIE = 3
"""In steps. The kernel may be one below the reference, where one above is allowed too."""


class CaseProver:
    """Makes the trials of one job's cases."""

    def __init__(self, witness: Witness) -> None:
        self._witness = witness
        self._can_corrupt = can_corrupt(witness)
        self._proofs: dict[Cell, Proof] = defaultdict(Proof)

    def trials(
        self,
        cell: Cell,
        calls: Sequence[Sighting],
        reference: Reference,
        outputs: Sequence[Tensor],
        run: Callable[[], Sequence[Tensor]],
    ) -> list[Trial]:
        """Return which corruptions of a cell's `calls` a passing case notices. `run` gives the outputs again."""
        if len({call.kernel for call in calls}) == 1 and all(call.outputs is None for call in calls):
            return self.on_host(cell, calls[0].kernel, reference, reference.last_parts(outputs))
        if not self._can_corrupt:
            return []
        produced = {trial.output for trial in evidence_of(calls, cell.backend).trials}
        produced.update(Output(0, call.kernel) for call in calls if call.outputs is None)
        return [self.on_device(Trial(cell, output), reference, outputs, run) for output in sorted(produced)]

    def on_host(self, cell: Cell, kernel: str, reference: Reference, actual: Sequence[Tensor]) -> list[Trial]:
        """Return trials for a kernel whose outputs are simply those that the case got. Nothing runs again."""
        groups = [list(range(len(actual)))]  # the witness has said that there is one output
        if not self._can_corrupt:
            groups = [[position] for position in range(len(actual))]
        return _trials_on_host(cell, kernel, reference, actual, groups)

    def on_device(
        self, produced: Trial, reference: Reference, outputs: Sequence[Tensor], run: Callable[[], Sequence[Tensor]]
    ) -> Trial:
        """Return the trial of a list, or of one of several outputs. Only the witness can tell where those go."""
        proof = self._proofs[produced.cell]
        noticed: dict[Corruption, bool | None] = {}
        for corruption in proof.unnoticed(produced.output):
            self._witness.changed()
            self._witness.corrupt_output(produced.cell, produced.output, corruption)
            try:
                is_wrong = _rejects(reference, reference.last_parts(outputs), reference.last_parts(run()), corruption)
                noticed[corruption] = is_wrong if self._witness.changed() else None
            except Exception:  # a later kernel choked on the wrong value, which is no check
                noticed[corruption] = None
            finally:
                self._witness.stop_corrupting()
        trial = _trial(produced.cell, produced.output, noticed)
        proof.add(trial)
        return trial


def trials_of_function(cell: Cell, reference: Reference, outputs: Sequence[Tensor]) -> list[Trial]:
    """Return which corruptions of each of a function's outputs a passing case notices. It needs no witness."""
    each_alone = [[position] for position in range(len(outputs))]
    return _trials_on_host(cell, "", reference, reference.last_parts(outputs), each_alone)


def _trials_on_host(
    cell: Cell, kernel: str, reference: Reference, actual: Sequence[Tensor], groups: Sequence[list[int]]
) -> list[Trial]:
    """Return a trial for each of a kernel's outputs. A group has the positions of one output's tensors."""
    trials = []
    for number, group in enumerate(groups):
        positions = [position for position in group if actual[position].values.size]
        if positions:
            noticed = {each: _is_noticed(reference, actual, positions, each) for each in CORRUPTIONS}
            trials.append(_trial(cell, Output(number, kernel), noticed))
    return trials


def _is_noticed(
    reference: Reference, actual: Sequence[Tensor], positions: list[int], corruption: Corruption
) -> bool | None:
    """Return whether a reference notices a corruption of the tensors at some positions, or None if none changes."""
    tensors = corrupted_list([actual[position] for position in positions], corruption)
    if tensors is None:
        return None
    wrong = dict(zip(positions, tensors, strict=True))
    return _rejects(
        reference, actual, [wrong.get(position, right) for position, right in enumerate(actual)], corruption
    )


def _rejects(reference: Reference, right: Sequence[Tensor], wrong: Sequence[Tensor], corruption: Corruption) -> bool:
    """Return whether a reference rejects corrupted outputs.

    A single quantised integer may lie near a tie, where a step is no fault. So its move is made larger.
    """
    if corruption in (Corruption.ZEROS, Corruption.SCALED) or reference.verify:
        return not reference.accepts(wrong)
    moved = list(wrong)
    for position, expected in enumerate(reference.outputs):
        if not expected.dtype.is_float and expected.allowance(last_part(expected.values)).steps is not None:
            before = right[position].values
            moved[position] = Tensor(before + PAST_A_TIE * (wrong[position].values - before), expected.dtype)
    return not reference.accepts(moved)


def _trial(cell: Cell, output: Output, noticed: dict[Corruption, bool | None]) -> Trial:
    def with_answer(answer: bool | None) -> tuple[Corruption, ...]:
        return tuple(corruption for corruption in noticed if noticed[corruption] is answer)

    return Trial(cell, output, with_answer(True), with_answer(False), with_answer(None))
