"""The globs that select ops and tests."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import translate
from functools import cache

from opgate.model.cell import Cell


def is_glob(pattern: str) -> bool:
    """Return whether a pattern has a wildcard. Test ids are full of brackets, so only * and ? are special."""
    return "*" in pattern or "?" in pattern


@cache
def _compile(patterns: tuple[str, ...]) -> tuple[set[str], re.Pattern[str]]:
    names = set()
    expressions = []
    for pattern in patterns:
        names.add(pattern.lower())
        if is_glob(pattern):
            expressions.append(translate(pattern.replace("[", "[[]")))
    return names, re.compile("|".join(expressions) or "(?!)", re.IGNORECASE)


def matches(text: str, patterns: Iterable[str]) -> bool:
    """Return whether any of the globs matches the whole text, in any letter case."""
    names, globs = _compile(tuple(patterns))
    return text.lower() in names or globs.match(text) is not None


@dataclass(frozen=True)
class Filter:
    """Selects the tests that match each part that is given."""

    ops: Sequence[str] = ()
    dtypes: Sequence[str] = ()
    tests: Sequence[str] = ()
    exact: bool = False
    """Whether `tests` are ids that match only themselves."""

    def selects(self, test: str, aim: Cell | None) -> bool:
        """Return whether the test with this id and this aim is selected."""
        if self.ops and (aim is None or not matches(aim.op, self.ops)):
            return False
        if self.dtypes and (aim is None or aim.dtype not in self.dtypes):
            return False
        if self.exact and self.tests:
            return test in self.tests
        return not self.tests or matches(test, self.tests)
