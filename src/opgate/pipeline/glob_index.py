"""Finds which of many globs match a text, without trying each."""

import re
from collections import defaultdict
from collections.abc import Iterator

from opgate.model.patterns import is_glob, matches

KEY_LENGTH = 8

_WILDCARD = re.compile(r"[*?]")


class GlobIndex:
    """Maps patterns to sets of numbers.

    A glob is filed under a few of its literal characters, its key, which any text that it matches must hold.
    """

    def __init__(self) -> None:
        self._exact: dict[str, set[int]] = defaultdict(set)
        self._any_case: dict[str, set[int]] = defaultdict(set)
        self._globs: dict[str, set[int]] = {}
        self._by_key: dict[str, list[str]] = {}
        self._key_lengths: set[int] = set()

    def add(self, pattern: str, number: int, exact: bool = False) -> None:
        """File a number under a pattern. An `exact` pattern has no wildcards, and its letter case counts."""
        if exact:
            self._exact[pattern].add(number)
            return
        pattern = pattern.lower()
        if not is_glob(pattern):
            self._any_case[pattern].add(number)
            return
        if pattern not in self._globs:
            key = self._rarest_key(pattern)
            self._by_key.setdefault(key, []).append(pattern)
            self._key_lengths.add(len(key))
            self._globs[pattern] = set()
        self._globs[pattern].add(number)

    def find(self, text: str) -> Iterator[set[int]]:
        """Yield the numbers of each pattern that matches the whole text."""
        if text in self._exact:
            yield self._exact[text]
        text = text.lower()
        if text in self._any_case:
            yield self._any_case[text]
        for length in self._key_lengths:
            keys = {text[start : start + length] for start in range(len(text) - length + 1)}
            for key in self._by_key.keys() & keys:
                for pattern in self._by_key[key]:
                    if _glob_matches(pattern, text):
                        yield self._globs[pattern]

    def _rarest_key(self, pattern: str) -> str:
        """Return the key that the fewest globs have so far. Names mostly differ at their ends, so those come first."""
        rarest = ""
        for literal in sorted(_WILDCARD.split(pattern), key=len, reverse=True):
            for start in range(max(len(literal) - KEY_LENGTH, 0), -1, -1):
                key = literal[start : start + KEY_LENGTH]
                if key and key not in self._by_key:
                    return key
                if key and (not rarest or len(self._by_key[key]) < len(self._by_key[rarest])):
                    rarest = key
        return rarest


def _glob_matches(pattern: str, text: str) -> bool:
    """Match without a regular expression where that can be done: compiling thousands of them takes seconds."""
    if "?" in pattern:
        return matches(text, [pattern])
    first, *middle, last = pattern.split("*")
    if not text.startswith(first):
        return False
    position = len(first)
    for literal in middle:
        position = text.find(literal, position)
        if position < 0:
            return False
        position += len(literal)
    return text.endswith(last, position)
