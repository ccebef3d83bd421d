"""Reads the `status` or `result` of a case or a suite, for which every tool has its own words."""

import re
from functools import lru_cache

from lxml import etree
from lxml.etree import _Element

from opgate.junit.counting import OUTCOME_TAGS
from opgate.model import Outcome
from opgate.results.properties import PREFIX

STATUS_ATTRIBUTES = ("status", "result", "outcome")

# These match a word in lower case, without its spaces and punctuation.
_PASSED = re.compile(
    r"|x?pass(ed|es|ing)?|ok(ay)?|success(ful)?|succeeded|true|good|green|fixed|flaky|warn(ing)?"
    r"|run|ran|executed|enabled|completed?|finished|done|normal"
)
_SKIPPED = re.compile(
    r"skip(ped)?|disabled?|ignored?|suppressed|filtered|excluded|deselected|omitted|pending|todo|blocked"
    r"|inconclusive|untested|unsupported|xfail(ed)?|expectedfail(ure)?|na"
    r"|(not?|never|didnot)(run|ran|start(ed)?|executed?|tested|applicable|supported|implemented)"
)
_FAILED = re.compile(r"fail.*|notok|notpassed|unsuccessful|false|regression")
_ERROR = re.compile(r".*(err|crash|timeout|timedout|abort|cancel|interrupt|kill|panic|fault|fatal|broken|exception).*")
_CUT_SHORT = re.compile(r"crash|time|abort|cancel|interrupt|kill", re.IGNORECASE)


@lru_cache(maxsize=256)
def meaning_of(word: str) -> Outcome | None:
    """Return the outcome that a word stands for, or None if the word is unknown."""
    letters = re.sub(r"[\s_./-]", "", word.lower())
    if _PASSED.fullmatch(letters):
        return Outcome.PASSED
    if _SKIPPED.fullmatch(letters):
        return Outcome.SKIPPED
    if _FAILED.fullmatch(letters):
        return Outcome.FAILED
    if _ERROR.fullmatch(letters):
        return Outcome.ERROR
    return None


def is_harmless_status(attribute: str, word: str) -> bool:
    """Return whether an attribute says in one of the known words that a case passed or was skipped."""
    return attribute in STATUS_ATTRIBUTES and meaning_of(word) in (Outcome.PASSED, Outcome.SKIPPED)


def apply_status(case: _Element) -> None:
    """Give a case the child element that its attributes imply, so that any reader of a merged file sees it."""
    for attribute in STATUS_ATTRIBUTES:
        word = case.get(attribute, "")
        meaning = meaning_of(word)
        if meaning is Outcome.PASSED or _has_child(case, "failure", "error"):
            continue
        message = f'the report says {attribute}="{word}"'
        if meaning is Outcome.FAILED:
            etree.SubElement(case, "failure", message=message)
        elif meaning is Outcome.ERROR:
            etree.SubElement(case, "error", message=message)
        elif _has_child(case, "skipped"):
            continue
        elif meaning is Outcome.SKIPPED:
            etree.SubElement(case, "skipped", message=message)
        else:
            etree.SubElement(case, "error", message=f'{message}, which is not known to be a pass; write "passed"')


def skip_with_suite(suite: _Element, holder: _Element) -> None:
    """Skip the cases that say nothing of themselves, if their suite or a suite around it says that it did not run."""
    for outer in (suite, *suite.iterancestors()):
        for attribute in STATUS_ATTRIBUTES:
            word = outer.get(attribute, "")
            if meaning_of(word) is not Outcome.SKIPPED:
                continue
            for case in holder.iterchildren("testcase"):
                if not has_result(case) and not any(case.get(name) for name in STATUS_ATTRIBUTES):
                    etree.SubElement(case, "skipped", message=f'its suite says {attribute}="{word}"')


def add_suite_fault(suite: _Element, has_failures: bool) -> _Element | None:
    """Give a suite an error, and return it, if the suite's status says more than its failures account for."""
    for attribute in STATUS_ATTRIBUTES:
        word = suite.get(attribute, "")
        if meaning_of(word) in (Outcome.PASSED, Outcome.SKIPPED):
            continue
        if not has_failures or _CUT_SHORT.search(word):
            return etree.SubElement(suite, "error", message=f"the suite says {attribute}={word}, which is no pass")
    return None


def mark_unchecked(case: _Element, reason: str) -> None:
    """Make a case a skip that leaves the run incomplete, also once it is merged."""
    if not _has_child(case, "skipped"):
        etree.SubElement(case, "skipped", message=reason)
    add_property(case, f"{PREFIX}unchecked", reason)


def add_property(element: _Element, name: str, value: str) -> None:
    """Add a property to a case or a suite."""
    properties = element.find("properties")
    if properties is None:
        properties = element.makeelement("properties")
        element.insert(0, properties)
    etree.SubElement(properties, "property", name=name, value=value)


def has_result(case: _Element) -> bool:
    """Return whether a case has an element which says that it did not pass."""
    return _has_child(case, *OUTCOME_TAGS, "rerunFailure", "rerunError")


def _has_child(case: _Element, *tags: str) -> bool:
    return next(case.iterchildren(*tags), None) is not None
