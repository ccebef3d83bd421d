"""The globs that select ops and tests."""

import re
from collections.abc import Iterable
from fnmatch import translate
from functools import cache


@cache
def _compile(pattern: str) -> re.Pattern[str]:
    # Test ids are full of brackets, so only * and ? are special.
    return re.compile(translate(pattern.replace("[", "[[]")), re.IGNORECASE)


def matches(text: str, patterns: Iterable[str]) -> bool:
    return any(_compile(pattern).match(text) for pattern in patterns)
