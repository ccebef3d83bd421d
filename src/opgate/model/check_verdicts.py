"""How the engine's checks ended, for one case or for all the cases of a cell."""

from __future__ import annotations

from dataclasses import dataclass, field

UNCHECKED = "?"
FAILED = "!"


@dataclass
class CheckVerdicts:
    """The names of checks, by how they ended. A failure outweighs a pass."""

    passed: set[str] = field(default_factory=set)
    unchecked: set[str] = field(default_factory=set)
    """Those that the backend or the mode could not make."""
    failed: set[str] = field(default_factory=set)

    def __str__(self) -> str:
        """Return a text such as `form !values ?fully_written`."""
        words = sorted(self.passed - self.failed)
        words += [FAILED + name for name in sorted(self.failed)]
        words += [UNCHECKED + name for name in sorted(self.unchecked - self.passed - self.failed)]
        return " ".join(words)

    @classmethod
    def parse(cls, text: str) -> CheckVerdicts:
        """Return the verdicts that a text names."""
        verdicts = cls()
        by_mark = {UNCHECKED: verdicts.unchecked, FAILED: verdicts.failed}
        for word in text.split():
            by_mark.get(word[0], verdicts.passed).add(word.lstrip(UNCHECKED + FAILED))
        return verdicts
