"""Which of opgate's own cases a backend runs."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Narrowing:
    """A backend's keys `modes` and `gradients`. With its defaults, every case runs."""

    modes: tuple[str, ...] = ()
    gradients: bool = True
