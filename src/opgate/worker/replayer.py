"""What a framework must offer for its recorded calls to be replayed."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from opgate.engine.traits import Traits
from opgate.model import DType
from opgate.model.trace import Call

TRAITS = {
    r"a?(arg)?sort|topk(_v1)?|kthvalue|(nan)?median|arg(max|min)|(cum)?(max|min)|(?!.*backward).*max_pool.*": Traits(
        ties=True
    ),
    r"nextafter|view.dtype|.*quantize.*|bitwise_(left|right)_shift|__i?[lr]shift__|frexp": Traits(on_bits=True),
    r"grid_sample.*|_?hist.*": Traits(on_positions=True),
    r"(add|b|badd|addb)?mm|matmul.*|linear.*|.*conv(olution|[23]d).*|.*attention.*": Traits(smooth=True),
}
"""What is known of ops by their names in either framework."""

Place = tuple[int, int]
"""The position of one of a kernel's outputs, and that of a tensor within the output."""


class Replayer(ABC):
    """Knows how to make one framework's recorded calls again."""

    has_forms = False
    """Whether a trace tells an op's in-place and `out=` calls from its plain ones."""
    has_strides = False
    """Whether a call's tensors are given their recorded strides."""

    @abstractmethod
    def traits(self, call: Call) -> Traits:
        """Return what the framework knows of a call's op. `writes` and `fp32_arguments` are for this very call."""

    def kernel(self, op: str) -> str:
        """Return the name under which the backend claims a recorded op."""
        return op

    def may_widen(self, call: Call) -> bool:
        """Return whether a call's op refuses a dtype that it lacks. Otherwise only the recorded dtype is safe."""
        return True

    @abstractmethod
    def why_not(self, call: Call) -> str:
        """Return why this build cannot make a call again, or nothing if it can."""

    @abstractmethod
    def apply(self, module: Any, call: Call, arguments: list[Any], dtype: DType) -> Any:
        """Make a call in a dtype, and return its one output or a tuple. `module` may be a `script.Code`."""

    @abstractmethod
    def device(self, module: Any) -> Any:
        """Return the runner's device as an op takes it."""

    def outputs(self, call: Call) -> Sequence[Place]:
        """Return the places of all the tensors that a call gives."""
        places = []
        for position, output in enumerate(call.outputs):
            places += [(position, index) for index, tensor in enumerate(output) if tensor]
        return places

    def gradients(self, module: Any, outputs: list[Any], inputs: list[Any]) -> list[Any]:
        """Return gradients that can be differentiated again. Only a call that has a `forward` call needs this."""
        raise NotImplementedError

    def attributes(self, call: Call) -> Mapping[str, Any]:
        """Return those of a call's arguments that have names, for a runner that chooses its modes by them."""
        return {}
