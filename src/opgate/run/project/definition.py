"""One custom op, as the source of a project shows it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from opgate.run.project.sources import Source

ANY = "*"
"""Stands for a part of a name that is computed."""


@dataclass(frozen=True)
class Definition:
    """One custom op."""

    name: str
    """As in cells. It holds `ANY` where the source does not tell."""
    framework: Literal["paddle", "torch"]
    source: Source
    has_gradient: bool = False
    """Whether the source gives a torch op a backward. Paddle's gradients are ops of their own."""
    is_computed: bool = False
    """Whether Python code defines an op here under a name that the source does not tell."""
    function: str = ""
    """The Python function that a decorator makes this op."""
    overload: str = ""
    """The name with its overload and in-place mark, such as `acme::scale_.out`."""
    lines: Sequence[int] = ()
    """The Python statement that defines the op, with the branches that may run in its place."""


def cell_name(schema: str) -> str:
    """Return `acme::scale` for `acme::scale_.out(Tensor x) -> ()`."""
    name = re.split(r"[.(]", schema)[0].strip()
    return name if name.endswith("__") else name.removesuffix("_")
