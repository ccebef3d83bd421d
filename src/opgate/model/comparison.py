"""What `opgate compare` asks of the workload's processes, and what they tell it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Comparing:
    """The backend whose calls are judged."""

    backend: str
    scripts: str
    """The folder for the script of each wrong kernel."""
    runners: dict[str, dict[str, Any]]
    """The `path`, `options` and `prepare` of the backend's runner, for each framework that it serves."""
    tolerances: dict[str, float] = field(default_factory=dict)
    """The relative tolerances that the backend has widened, by `OP/DTYPE`. The op may be a glob."""
    asks_plugin: bool = False
    """Whether the plugin widens tolerances too. It lives in the controller, which must be asked for each kernel."""


@dataclass(frozen=True)
class Site:
    """Where a workload made a call. For a gradient, that is where it made the forward call."""

    module: str = ""
    """A dotted path such as `layers.2.act`."""
    file: str = ""
    line: int = 0
    is_backward: bool = False


@dataclass(frozen=True)
class WrongCall:
    """The first wrong call of one kernel in one process."""

    op: str
    dtype: str
    site: Site
    message: str
    time: float
    helpers: tuple[str, ...] = ()
    """The ops that it called and that were not found right. If one of them is wrong, this one need not be."""
    script: str = ""
    note: str = ""
    """What a reader of the script must know, or why there is none."""
    is_checked: bool = True
    """A call that made a NaN is noted even if it cannot be judged."""


@dataclass(frozen=True)
class Counts:
    """The calls of one kernel in one process."""

    op: str
    dtype: str
    calls: int
    checked: int
    wrong: int
    unchecked: int
    """Those that could not be checked, and not those that the budget left out."""
    on_cpu: int
