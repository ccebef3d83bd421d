"""The project's own ways to define a torch op, and the places that use them."""

from collections.abc import Sequence
from dataclasses import dataclass

from opgate.run.project.scopes import DERIVED
from opgate.run.project.sources import Source


@dataclass(frozen=True)
class Wrapper:
    """A function, class or alias that defines an op when it is used."""

    name: str
    template: str
    """The op's name, with placeholders for the parameters."""
    parameters: tuple[str, ...] = ()
    source: Source | None = None
    """None for what the project imports from a library."""
    owners: frozenset[str] = frozenset()
    """For a method, the names of its class and of that class's instances."""
    namesakes: frozenset[str] = frozenset()
    """The other modules that define something of the same name."""
    is_alias: bool = False
    is_result: bool = False
    """It is what a wrapper returned. That is an op, unless it is used as a decorator."""
    has_kernel: bool = False
    """It has ops of its own, as a factory of compiled kernels or a loop over a table does."""

    @property
    def key(self) -> object:
        """Return what the wrappers of one function share. It has one for each place that defines an op."""
        return self.source, self.name


@dataclass(frozen=True)
class Use:
    """A place that defines an op."""

    template: str
    source: Source
    lines: Sequence[int] = ()
    of: Wrapper | None = None
    function: str = ""
    """The function that it decorates."""
    makes: Wrapper | None = None
    """The new wrapper, if the place leaves the op's name to its own users."""


OF_TORCH = Wrapper("custom_op", "{name}", ("name",))
OF_A_LIBRARY = Wrapper("register_custom_op", DERIVED)
"""vLLM and SGLang give their plugins such functions."""
