"""What an entry declares about its op, so that samples can be generated for it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

Shape = tuple[int, ...]
Bounds = tuple[float, float]
Choices = Sequence[Any] | Callable[[Shape], Sequence[Any]]


@dataclass(frozen=True, kw_only=True)
class Domain:
    """The inputs and attributes on which an op is defined. `samples: deep` and `fuzz` draw from it."""

    values: Sequence[Bounds | None] = ()
    """The least and the greatest value of each input, in order. None keeps an input as the samples have it.

    An input that is not listed may hold any number, unless its sample's `low` is not negative. It then stays
    positive, and at most 1 if the sample's `high` is.
    """
    special: bool = True
    """Whether the op and its reference are defined on NaN and the infinities."""
    shapes: Literal["fixed", "sizes", "any"] = "fixed"
    """With `sizes`, the dimensions that have one size in a sample may take another together. With `any`, the inputs
    that have the first one's shape may also take any other shape. A `pointwise` op always takes any shape. The
    checks of size grow the axes of a `fixed` op too, where its reference and its kernel let them."""
    attrs: Mapping[str, Choices] = field(default_factory=dict)
    """The values that each attribute may take, its corners included, or a function of the first input's shape that
    lists them."""
    where: Callable[[Any], bool] | None = None
    """Says whether a generated `Case` is valid. One on which the reference raises never is."""
    corners: Callable[[Any], Iterable[Any]] | None = None
    """Takes the first `Case`, and gives more samples for `deep`: those in which several attributes or shapes must
    change together, as for a large window. A sample keeps the attributes that it does not name."""
    negative_indices: Sequence[str] = ()
    """The frameworks in which the op's integer inputs may count from the end of an axis."""
    repeated_indices: bool = False
    """Whether the op's first input of indices may be far longer, and name each place hundreds of times."""
    promotes: bool = False
    """Whether its operands may have different dtypes in torch, which promotes them. aten's arithmetic always may."""
    accuracy: Literal["absolute", "relative", "exact"] = "absolute"
    """With `absolute`, a result below 1 may be as far off as 1 may. With `relative`, small results keep their digits,
    as in `sin`. With `exact`, nothing is rounded, as in `floor`."""
    conventions: Sequence[Callable[..., Any]] = ()
    """More references, for points at which several answers can be defended. An element may agree with any.
    Unless the op is pointwise, its gradient must follow the same one as its forward pass."""

    def __post_init__(self) -> None:
        for name, choices in (("shapes", ("fixed", "sizes", "any")), ("accuracy", ("absolute", "relative", "exact"))):
            if getattr(self, name) not in choices:
                raise ValueError(f"Domain's `{name}` must be one of {', '.join(choices)}, not {getattr(self, name)!r}")
        for bounds in self.values:
            is_pair = isinstance(bounds, tuple | list) and len(bounds) == 2 and bounds[0] <= bounds[1]
            if bounds is not None and not is_pair:
                raise ValueError("Domain's `values` must list a pair for each input, as in [(-1, 1)]")
        for name, values in self.attrs.items():
            if isinstance(values, str) or not (callable(values) or isinstance(values, Sequence)):
                raise ValueError(f"Domain's `attrs` must give {name} a list of values, or a function that lists them")
