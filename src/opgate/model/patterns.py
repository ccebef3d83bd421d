"""The globs that select ops and tests."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import translate
from functools import lru_cache

from opgate.model.cell import Cell


@lru_cache(maxsize=4096)
def _compile(patterns: tuple[str, ...]) -> tuple[set[str], re.Pattern[str]]:
    globs = {pattern for pattern in patterns if "*" in pattern or "?" in pattern}
    # Test ids are full of brackets, so only * and ? are special.
    expression = "|".join(translate(pattern.replace("[", "[[]")) for pattern in globs) or "(?!)"
    return {pattern.lower() for pattern in patterns}, re.compile(expression, re.IGNORECASE)


def matches(text: str, patterns: Iterable[str]) -> bool:
    exact, globs = _compile(tuple(patterns))
    return text.lower() in exact or globs.match(text) is not None


@dataclass(frozen=True)
class Filter:
    """Selects the tests that match each part that is given."""

    ops: Sequence[str] = ()
    dtypes: Sequence[str] = ()
    tests: Sequence[str] = ()

    def selects(self, test: str, aim: Cell | None) -> bool:
        return (
            (not self.ops or (aim is not None and matches(aim.op, self.ops)))
            and (not self.dtypes or (aim is not None and aim.dtype in self.dtypes))
            and (not self.tests or matches(test, self.tests))
        )
