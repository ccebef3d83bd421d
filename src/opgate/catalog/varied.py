"""Makes the entries that give an op's arguments other values than its main entry does."""

from collections.abc import Callable, Sequence
from typing import Any

from opgate.catalog.entry import Aten, Binding, Input, Op, Sample, sample
from opgate.model import DType


def settings(*inputs: Input, **attrs_by_name: dict[str, Any]) -> list[Sample]:
    """Return an edge sample of these inputs for each named set of attributes."""
    return [sample(f"with_{name}", *inputs, **attrs).edge() for name, attrs in attrs_by_name.items()]


def varied(name: str, reference: Callable[..., Any], samples: Sequence[Sample], **options: Any) -> Op:
    """Return an entry that gets no generated samples. Integer dtypes leave out the samples that have a float."""

    def for_dtype(dtype: DType) -> list[Sample]:
        return [given for given in samples if dtype.is_float or float not in map(type, given.attrs.values())]

    return Op(name, reference, for_dtype, domain=None, **options)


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
