"""Makes the entries that give an op's arguments other values than its main entry does."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from opgate.catalog.entry import Aten, Binding, Input, Op, Sample, sample
from opgate.model import DType


def settings(*inputs: Input, **attrs_by_name: dict[str, Any]) -> list[Sample]:
    """Return an edge sample of these inputs for each named set of attributes."""
    samples = [sample(f"with_{name}", *inputs, **attrs).edge() for name, attrs in attrs_by_name.items()]
    return [replace(given, varies_arguments=True) for given in samples]


def varied(name: str, reference: Callable[..., Any], samples: Sequence[Sample], **options: Any) -> Op:
    """Return an entry that gets no generated samples."""
    return Op(name, reference, partial(_taken_by, samples), domain=None, **options)


def changed(entry: Op, *inputs: Input, **changes_by_name: dict[str, Any]) -> Op:
    """Return a copy of an entry whose samples are its first one with each set of changes, and with any `inputs`."""

    def for_dtype(dtype: DType) -> list[Sample]:
        first = entry.samples_for(dtype)[0]
        attrs = {name: first.attrs | changes for name, changes in changes_by_name.items()}
        return _taken_by(settings(*inputs or first.inputs, **attrs), dtype)

    return replace(entry, samples=for_dtype, domain=None)


def forward_only(entry: Op) -> Op:
    """Return a copy of an entry whose gradient is not checked."""
    return replace(entry, grad=False)


def only_deep(*entries: Op) -> list[Op]:
    """Return copies of entries that only `samples: deep` runs."""

    def for_dtype(entry: Op, dtype: DType) -> list[Sample]:
        return [replace(given, only_deep=True) for given in entry.samples_for(dtype)]

    return [replace(entry, samples=partial(for_dtype, entry)) for entry in entries]


def by_schema(
    overload: str,
    reference: Callable[..., Any],
    samples: Sequence[Sample],
    call: Binding | None = None,
    *,
    entry: str = "",
    grad: str | None = None,
    **options: Any,
) -> Op:
    """Return such an entry for torch. The attributes have the schema's names, and `entry` is the main entry's name."""
    kernel, _, suffix = overload.partition(".")
    aten = Aten(kernel, call or f"ops.aten.{overload}", grad)
    form = overload if suffix else ""
    return varied(entry or kernel, reference, samples, torch=aten, grad=bool(grad), form=form, **options)


def _taken_by(samples: Sequence[Sample], dtype: DType) -> list[Sample]:
    """An integer dtype leaves out the samples that have a float."""
    return [given for given in samples if dtype.is_float or float not in map(type, given.attrs.values())]
