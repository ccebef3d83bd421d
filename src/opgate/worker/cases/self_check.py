"""Tries the build and the witness on the device, before anything is made of what they say."""

from collections.abc import Iterator, Sequence

from opgate.catalog import Case, Tensor
from opgate.catalog.load import built_in
from opgate.engine.mode import Prepared
from opgate.engine.witness import Route, Witness, can_corrupt, cells_by
from opgate.model import Cell, protocol
from opgate.model.proof import Corruption, Output
from opgate.worker.process.reporter import Reporter
from opgate.worker.runner import Runner, UnfitBuildError

SIMPLE_OPS = ("relu", "multiply", "add", "tanh", "abs")
"""These are tried first."""
MAX_KERNELS = 5
MAX_CAUSE = 300


def try_build(runner: Runner) -> None:
    """Raise `UnfitBuildError` if the build cannot run a kernel on the card. Every test would fail for that."""
    try:
        total = runner.add(1.5, 2.25)
        cause = "" if total == 3.75 else f"1.5 + 2.25 gave {total}"  # a launch can fail in silence
    except Exception as error:
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:MAX_CAUSE]}"
    if cause:
        raise UnfitBuildError(f"{runner.build()} cannot run a kernel on this card ({cause}); {runner.unfit_advice}")


def check_witness(runner: Runner, witness: Witness, request: protocol.CheckWitness, reporter: Reporter) -> None:
    """Try known kernels until the witness passes on one. A kernel may itself be broken, so one is not enough."""
    tried = set(request.tried)
    for op, aim, prepared in _candidates(runner, request):
        if op in tried:
            continue
        if len(tried) >= MAX_KERNELS:
            return
        reporter.start(op)
        checked = _check(witness, aim, prepared)
        reporter.channel.send(checked or protocol.WitnessChecked())
        if checked is None:
            continue
        tried.add(op)
        if checked.passed:
            return


def _candidates(runner: Runner, request: protocol.CheckWitness) -> Iterator[tuple[str, Cell, Prepared]]:
    """Yield an entry's name, its cell and a call for each claimed kernel that the catalog knows."""
    for op in sorted(built_in(), key=lambda op: op.name not in SIMPLE_OPS):
        kernel = runner.kernel(op, False)
        if kernel is None or op.pattern or op.verify or op.traits.indirect:
            continue
        for dtype in request.dtypes:
            aim = Cell(runner.backend, kernel, dtype)
            if aim in request.claimed and dtype in op.dtypes:
                call = runner.call(Case(op, op.samples_for(dtype)[0], dtype), False)
                for mode in runner.modes(call, False):
                    yield op.name, aim, runner.mode(mode).prepare(call)


def _check(witness: Witness, aim: Cell, prepared: Prepared) -> protocol.WitnessChecked | None:
    """Return how the witness does on one call, or None if the kernel raises, as for a dtype that it does not take."""
    witness.look()
    try:
        right = prepared.invoke().outputs
    except Exception:
        return None
    seen = witness.look()
    if not seen:
        return protocol.WitnessChecked(fault=f"the witness saw nothing while {aim} ran")
    if aim not in cells_by(seen, Route.NATIVE) or not _any_nonzero(right[:1]):
        return protocol.WitnessChecked()
    if not can_corrupt(witness):
        return protocol.WitnessChecked(passed=True)

    outputs = [output for call in seen if call.cell == aim for output in call.outputs or ()]
    witness.corrupt_output(aim, min(outputs, default=Output()), Corruption.ZEROS)
    try:
        wrong = prepared.invoke().outputs
    except Exception as error:
        return protocol.WitnessChecked(fault=f"the witness cannot corrupt {aim}: {type(error).__name__}: {error}")
    finally:
        witness.stop_corrupting()
    if not witness.changed() or _any_nonzero(wrong[:1]):
        return protocol.WitnessChecked(fault=f"the witness cannot corrupt {aim}: its output did not become zeros")
    if not _any_nonzero(prepared.invoke().outputs[:1]):
        return protocol.WitnessChecked(fault=f"the witness goes on corrupting {aim} after `stop_corrupting`")
    return protocol.WitnessChecked(passed=True)


def _any_nonzero(tensors: Sequence[Tensor]) -> bool:
    return any(tensor.values.any() for tensor in tensors)
