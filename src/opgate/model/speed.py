"""How a kernel's time compares with another build's."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field


@dataclass(frozen=True, kw_only=True)
class OtherBuild:
    """The build that a speed suite compares with, given as a backend's is."""

    install: tuple[str, ...] = ()
    python: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    """On top of the backend's own, less those that choose which code is loaded."""


@dataclass(frozen=True, slots=True)
class Speed:
    """A ratio of times, which is above 1 if the build under test is slower, with its 95% confidence interval."""

    ratio: float
    low: float
    high: float
    seconds: float
    """Of one call on the build under test, or of all the calls of a trace."""
    against: str
    """The other build."""
    is_noisy: bool = False
    """The interval reaches to both sides of the suite's threshold."""

    def __str__(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def parse(cls, text: str) -> Speed:
        """Return the speed that `str` has written, or raise ValueError."""
        try:
            keys = json.loads(text)
            numbers = [float(keys[name]) for name in ("ratio", "low", "high", "seconds")]
            return cls(numbers[0], numbers[1], numbers[2], numbers[3], str(keys["against"]), bool(keys["is_noisy"]))
        except (KeyError, TypeError) as error:
            raise ValueError(error) from None
