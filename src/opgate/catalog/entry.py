"""One entry says all about an op: its reference, its samples, and how each framework calls it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from opgate.catalog.domain import Domain
from opgate.engine.traits import Traits
from opgate.model import DType

FLOATS = (DType.FP64, DType.FP32, DType.FP16, DType.BF16)
DEFAULT_DTYPES = (*FLOATS,)
"""Not the same object as `FLOATS`, so that an entry which names its dtypes can be told from one that does not."""
QUANTISED = (DType.INT8, DType.UINT8)
INTS = (DType.INT64, DType.INT32, DType.INT16, *QUANTISED)
NUMBERS = (*FLOATS, *INTS)
REALS = (*NUMBERS, DType.BOOL)

Binding = str | Callable[..., Any]
"""A dotted name under the framework's module, or a function that takes that module first. The inputs follow
in order, and the sample's attributes by keyword."""


@dataclass(frozen=True)
class Aten:
    """Binds an op to torch. A plain string is short for `Aten(string)`."""

    kernel: str
    """The aten op that the dispatcher reaches: `mm`, and not the composite `matmul`."""
    call: Binding | None = None
    """By default `torch.ops.aten.KERNEL`, given the inputs and then the attributes' values, in order."""
    grad: str | None = None
    """The aten op that computes its gradient, if it has one of its own. Otherwise a gradient case aims at `kernel`,
    which it can fail and cannot prove."""
    since: str = "2.0"
    """The first release of torch in which the op takes these arguments."""


@dataclass(frozen=True)
class Input:
    """The description of an input tensor. `tensor` makes one, and explains the fields."""

    shape: tuple[int, ...]
    low: float | None
    high: float | None
    dtype: DType | None
    values: ArrayLike | None
    distinct: bool
    grad: bool
    passed: bool = True
    compute: Callable[..., ArrayLike] | None = None


def tensor(
    *shape: int,
    low: float | None = None,
    high: float | None = None,
    dtype: DType | None = None,
    values: ArrayLike | None = None,
    distinct: bool = False,
    grad: bool = True,
    passed: bool = True,
) -> Input:
    """Describe an input, in the case's dtype unless `dtype` is given.

    The input is drawn from `low` to `high` (-2 to 2 for floats, -9 to 9 or 0 to 9 for integers), or holds `values`.
    `distinct` spaces the values evenly and shuffles them, so that nothing ties. `grad=False` leaves the input out of
    gradient checks. With `passed=False` the kernel does not get the input, as with weights before they are packed.
    """
    return Input(shape, low, high, dtype, values, distinct, grad and passed, passed)


def computed(function: Callable[..., ArrayLike], *, dtype: DType | None = None, grad: bool = False) -> Input:
    """Describe an input that follows from the others, such as a block table or packed weights.

    `function` takes the values of all the inputs that are not computed, as arrays. By keyword it gets each attribute
    that it names, and a seeded `RandomState` if it names `random`. It runs again whenever the other inputs change.
    """
    return Input((), None, None, dtype, None, False, grad, compute=function)


def shape_of(spec: Input) -> tuple[int, ...]:
    """Return the shape of an input, which its values give if it states none."""
    return spec.shape if spec.shape or spec.values is None else np.shape(spec.values)


class Generated(Enum):
    """What is unusual about a generated sample. Its tolerance follows from that."""

    LAYOUT = auto()
    """Shapes, attributes or indices, with values of about 1."""
    VALUES = auto()
    LENGTH = auto()
    SIZE = auto()
    """One axis is long, and the values are as in the plain sample."""


@dataclass(frozen=True)
class Sample:
    """A named set of inputs and attributes with which to call an op."""

    name: str
    inputs: tuple[Input, ...]
    attrs: dict[str, Any]
    is_edge: bool = False
    has_gradient: bool = True
    is_strided: bool = False
    in_main_modes: bool = True
    varies_arguments: bool = False
    """It runs in torch's `out=` and in-place forms too, which are other kernels that may ignore an argument."""
    only_deep: bool = False
    in_training: bool = False
    """The inputs need gradients, although only the outputs are checked."""
    generated: Generated | None = None
    tail: int = 0
    """This many elements at the end repeat the first ones, so that a vector loop and its tail get the same work."""
    long_axis: int = 0
    """The length of an axis whose drawn values must end in their extremes."""
    cotangent: float | None = None
    """The value of every element of the gradient that flows in, if that is not drawn."""
    seed: int | None = None
    """The run's seed, for a sample of `fuzz`."""

    def edge(self, main_modes: bool = False) -> Sample:
        """Return a copy that `samples: ordinary` leaves out, and that runs in one mode or in the `main_modes`."""
        return replace(self, is_edge=True, in_main_modes=main_modes)

    def strided(self) -> Sample:
        """Return an edge sample whose inputs are not contiguous. Only eager modes have such tensors."""
        return replace(self.edge(), name=f"{self.name}_strided", is_strided=True, has_gradient=False)

    def given(self, *inputs: Input, **attrs: Any) -> Sample:
        """Return a copy of the sample with more inputs and attributes."""
        return replace(self, inputs=(*self.inputs, *inputs), attrs={**self.attrs, **attrs})

    def forward_only(self) -> Sample:
        """Return a copy of the sample that is left out of gradient checks."""
        return replace(self, has_gradient=False)


def sample(name: str, /, *inputs: Input, **attrs: Any) -> Sample:
    """Return an ordinary sample with these inputs and attributes."""
    return Sample(name, inputs, attrs)


class Source(NamedTuple):
    """Where a user's entry stands: the path of its op module, and its position in `OPS`."""

    path: str
    position: int
    name: str = ""
    namesakes: int = 0
    """How many earlier entries have its name. A script finds it by these two, also after others were added."""


@dataclass(frozen=True)
class Op:
    """An entry of the catalog: an op's reference, its samples, and its binding to each framework."""

    name: str
    """Paddle's name for the kernel, or torch's for an op that only torch has."""
    reference: Callable[..., Any]
    """Takes float64, int64 or bool arrays, then the attributes; gives an array or a tuple of them. In an op module it
    may take and give torch's tensors instead."""
    samples: Sequence[Sample] | Callable[[DType], Iterable[Sample]]
    """The first runs in every mode, other ordinary ones in the runner's main modes, and edge samples in one."""
    _: KW_ONLY
    dtypes: Sequence[DType] = DEFAULT_DTYPES
    """A user's entry must run in each that it names, and a `function` also in each of the default ones."""
    function: Callable[..., Any] | None = None
    """A kernel that is registered nowhere. It takes the framework's tensors, and then the attributes by keyword."""
    writes: Sequence[int] = ()
    """The positions of the inputs that are written in place. Their final values count as the last outputs, so the
    reference returns them too. It may write to its arguments, which are copies."""
    paddle: Binding | None = None
    torch: Aten | str | None = None
    old_ir: Callable[..., Any] | None = None
    """For kernels that only Paddle's old IR reaches: see `old_op`."""
    grad: bool | str | None = None
    """Whether to check the gradient kernel too, or its name if that is not `NAME_grad`. By default it is checked only
    for a `function` that has a backward of its own."""
    grad_outputs: int | None = None
    """A gradient flows only into that many of the first outputs. By default into all that are floats."""
    pointwise: bool = False
    """Each output element depends on one element of each input, which makes the gradient's reference cheap."""
    out: DType | Sequence[DType] | Callable[..., DType | Sequence[DType]] | None = None
    """The outputs' dtypes, or a function of the case's dtype and the attributes. By default bool stays bool,
    integers from a float or bool case are int64, and all else has the case's dtype."""
    slack: float = 1
    """Multiplies the dtype's tolerance. Say why in a comment."""
    steps: int = 0
    """How far an integer output may be off near a tie: 1 where it is rounded from a float."""
    skip_modes: Sequence[str] = ()
    """The modes in which the framework, by design, does not use this kernel: `static`, `cpu:static`, `paddle:eager`."""
    verify: Callable[..., str | None] | None = None
    """For a random op, whose reference gives only shapes and dtypes. It takes the list of outputs, then the inputs and
    attributes, and says what is wrong with them. The framework is seeded first. With `Traits(ties=True)` the op is
    not random, and has several right answers."""
    unfused: Binding | None = None
    """The same function from plain Paddle ops, for a rehearsal on a host that lacks the kernel."""
    pattern: bool = False
    """It is several ops and no kernel. A runner's `fusion` says which kernels they must become."""
    form: str = ""
    """The overload that the entry calls, if a device that has the op may lack that one. It is then skipped."""
    domain: Domain | None = field(default_factory=Domain)
    """What generated samples may hold. With None, the op gets none."""
    reference_error: float = 0
    """The reference's own error, relative and absolute, if that is above fp64's tolerance."""
    traits: Traits = field(default_factory=Traits)
    """Whatever else is known of the op, such as a workspace that it `writes` and that nobody reads."""
    source: Source | None = None
    """opgate sets this when it loads an op module."""

    @cached_property
    def all_traits(self) -> Traits:
        """Return `traits`, with what the entry's other keys say."""
        keys = Traits(
            pointwise=self.pointwise,
            slack=self.slack,
            steps=self.steps,
            skip_modes=self.skip_modes,
            random=bool(self.verify) and not self.traits.ties,
        )
        return keys | self.traits | Traits(writes=[*self.writes, *self.traits.writes])

    def kernel_name(self, gradient: bool) -> str:
        """Return the entry's own name for its kernel, or for that of its gradient."""
        if not gradient:
            return self.name
        return self.grad if isinstance(self.grad, str) else f"{self.name}_grad"

    def samples_for(self, dtype: DType) -> list[Sample]:
        """Return the op's samples in `dtype`, or an empty list if the op does not take that dtype."""
        if dtype not in self.dtypes:
            return []
        if callable(self.samples):
            return list(self.samples(dtype))
        return list(self.samples)


def old_op(kind: str, inputs: str, outputs: str = "Out", /, **fixed: Any) -> Callable[..., Any]:
    """Bind an op of Paddle's old IR. `inputs` and `outputs` name its slots, with spaces between.

    The sample's attributes and `fixed` become the op's. An output written `_Name` is created and not checked;
    `Name*3` is a list of three. For anything else, write `lambda add, x, y: add(kind, outputs, X=[x, y], axis=0)`.
    """

    def bind(add: Callable[..., Any], *tensors: Any, **attrs: Any) -> Any:
        input_slots = dict(zip(inputs.split(), tensors, strict=False))
        attributes = {**fixed, **attrs}
        return add(kind, outputs, **input_slots, **attributes)

    return bind
