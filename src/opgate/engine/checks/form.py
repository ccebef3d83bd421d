"""The call gives the right number of outputs, each with the right dtype and shape."""

from collections.abc import Iterator, Sequence

from opgate.engine.bits import stored_as
from opgate.engine.case import Check, Mismatch, Run
from opgate.engine.reference import Expected, Reference
from opgate.engine.tensors import Array, Tensor, as_real


class Form(Check):
    """It comes first: the other checks look only at the outputs that pass it."""

    def mismatches(self, run: Run) -> Iterator[Mismatch]:
        return wrong_forms(run.reference, run.observation.outputs)

    def script(self, run: Run, mismatches: Sequence[Mismatch]) -> Iterator[str]:
        outputs = run.reference.outputs
        yield f"assert len(got) == {len(outputs)}, got"
        for position in positions_to_check(run, mismatches):
            wanted = outputs[position]
            got = f"got[{position}]"
            if wanted.exact_dtype:
                name = wanted.exact_dtype.long_name
                stored = stored_as(name)
                right = f"np.dtype({stored})" if stored.names else f'"{stored}"'
                yield f'assert {got}.dtype == {right}, f"result {position} is {{{got}.dtype}}, not {name}"'
            else:
                kinds = {"f": "fcuV", "i": "iu"}.get(wanted.values.dtype.kind, "b")  # some floats come as bits
                yield f'assert {got}.dtype.kind in "{kinds}", f"result {position} is {{{got}.dtype}}"'
            shape = wanted.values.shape[:-1] if wanted.is_complex else wanted.values.shape
            yield f'assert {got}.shape == {shape}, f"result {position} has the shape {{{got}.shape}}"'


def wrong_forms(reference: Reference, actual: Sequence[Tensor]) -> Iterator[Mismatch]:
    """Yield what is wrong with the number of some outputs, or with their dtypes and shapes."""
    expected = reference.outputs
    if len(actual) != len(expected):
        yield Mismatch("wrong number of outputs", f"{len(actual)} outputs, expected {len(expected)}")
        return
    for position, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        label = wanted.label
        if not _has_dtype(got, wanted):
            message = f"{label}: dtype is {got.dtype}, expected {wanted.exact_dtype or wanted.dtype}"
            yield Mismatch(f"{label}: wrong dtype", message, output=position)
        elif as_real(got).values.shape != wanted.values.shape:
            message = f"{label}: shape is {list(as_real(got).values.shape)}, expected {list(wanted.values.shape)}"
            yield Mismatch(f"{label}: wrong shape", message, output=position)


def well_formed(reference: Reference, actual: Sequence[Tensor]) -> Iterator[tuple[int, Array]]:
    """Yield the position and the values of each output whose dtype and shape are right."""
    if len(actual) == len(reference.outputs):
        for position, (got, wanted) in enumerate(zip(actual, reference.outputs, strict=True)):
            values = as_real(got).values
            if _has_dtype(got, wanted) and values.shape == wanted.values.shape:
                yield position, values


def positions_to_check(run: Run, mismatches: Sequence[Mismatch]) -> Sequence[int]:
    """Return the outputs that some mismatches name, or else all."""
    named = [mismatch.output for mismatch in mismatches if mismatch.output is not None]
    return named or range(len(run.reference.outputs))


def _has_dtype(got: Tensor, wanted: Expected) -> bool:
    kind = got.values.dtype.kind.replace("c", "f")
    return got.dtype is wanted.exact_dtype or (wanted.exact_dtype is None and kind == wanted.values.dtype.kind)
