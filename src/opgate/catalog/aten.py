"""Makes the entries of ops that only torch has."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from opgate.catalog.entry import Aten, Binding, Op, Sample
from opgate.model import DType

Samples = Sample | Sequence[Sample] | Callable[[DType], Iterable[Sample]]


def aten_op(
    name: str,
    reference: Callable[..., Any],
    samples: Samples,
    call: Binding | None = None,
    *,
    grad: str | None = None,
    **options: Any,
) -> Op:
    """Return the entry of an op, or of an overload such as `max.dim` that a device with the op may lack.

    `call` and `grad` are `Aten`'s, and `options` are `Op`'s. The gradient is checked only if it has a kernel.
    """
    packet, _, overload = name.partition(".")
    kernel = packet if packet.endswith("__") else packet.removesuffix("_")
    return Op(
        name.replace(".", "_"),
        reference,
        [samples] if isinstance(samples, Sample) else samples,
        torch=Aten(kernel, call, grad),
        grad=grad is not None,
        form=name if overload else "",
        **options,
    )


def giving(*dtypes: DType | None) -> Callable[..., Any]:
    """Return an entry's `out` for outputs of these dtypes. None stands for the case's dtype."""
    return lambda dtype, /, **_: [given or dtype for given in dtypes]
