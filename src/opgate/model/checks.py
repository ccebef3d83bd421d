"""The checks that one run of a test made, whatever their form, and how they are written as text."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from enum import Enum

NO_CHECKS = "none"
"""The text for a test that was watched and made no check. An empty text means that the test was not watched."""
MAY_FAIL = "?"
"""Before a check whose failure need not fail its test."""
UNREAD = "~"
"""Before the formula of a bound whose value could not be read. The tightest value stands in for the bound."""


class CheckKind(str, Enum):
    """What a check holds a value to."""

    WITHIN = "within"
    """An error is at most `absolute`, plus `relative` times the expected value."""
    PARTLY = "partly"
    """As `WITHIN`, but only some of the elements need be."""
    ABOVE = "above"
    """A score, such as a cosine similarity, is at least `absolute`."""


@dataclass(frozen=True, order=True, slots=True)
class Check:
    """One comparison. With its defaults, an exact one."""

    kind: CheckKind = CheckKind.WITHIN
    absolute: float = 0.0
    relative: float = 0.0
    formula: str = ""
    """For a bound that may differ from run to run, a digest of the code that computes the bound."""
    subject: str = ""
    """A digest of the names of what is compared."""
    may_fail: bool = False
    """The test ignores a failure of the check, or tries again."""

    @property
    def is_unread(self) -> bool:
        """Return whether only the code of the bound is known, and not its value."""
        return self.formula.startswith(UNREAD)

    @property
    def is_exact(self) -> bool:
        """Return whether the check allows no error at all."""
        return self.kind is CheckKind.WITHIN and self.absolute == 0 and self.relative == 0 and not self.is_unread


@dataclass(frozen=True, slots=True)
class Checks:
    """All the checks of one run of a test, and what the test is exempt from."""

    made: tuple[Check, ...] = ()
    """A check for each place in the code. A loop counts once."""
    exemptions: frozenset[str] = frozenset()
    """Entries of white lists, and outputs that are not compared, each as one word."""

    def __str__(self) -> str:
        """Return a text such as `within,1e-08,1e-05,,5c1f*2 -no_check_set:XShape`."""
        words = []
        for check, count in sorted(Counter(self.made).items()):
            bounds = f"{check.absolute:.6g},{check.relative:.6g}"
            mark = MAY_FAIL if check.may_fail else ""
            words.append(f"{mark}{check.kind.value},{bounds},{check.formula},{check.subject}*{count}")
        for exemption in sorted(self.exemptions):
            words.append(f"-{exemption}")
        return " ".join(words) or NO_CHECKS

    @classmethod
    def parse(cls, text: str) -> Checks:
        """Return the checks that a text names, or raise ValueError."""
        made = []
        exemptions = set()
        for word in text.split():
            if word.startswith("-"):
                exemptions.add(word[1:])
            elif word != NO_CHECKS:
                fields, _star, count = word.partition("*")
                kind, absolute, relative, formula, subject = fields.removeprefix(MAY_FAIL).split(",")
                may_fail = fields.startswith(MAY_FAIL)
                check = Check(CheckKind(kind), float(absolute), float(relative), formula, subject, may_fail)
                made += [check] * int(count)
        return cls(tuple(made), frozenset(exemptions))
