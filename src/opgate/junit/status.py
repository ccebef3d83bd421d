"""Reads a test case's `status`, `result` and odd elements, for which every tool has its own words."""

import re
from functools import lru_cache

from lxml import etree
from lxml.etree import _Element

from opgate.model import Outcome

STATUS_ATTRIBUTES = ("status", "result")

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
_STANDARD_TAGS = {
    "failed": "failure",
    "Failure": "failure",
    "Error": "error",
    "aborted": "error",
    "ignored": "skipped",
    "Skipped": "skipped",
}


@lru_cache(maxsize=256)
def _meaning(word: str) -> Outcome | None:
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
    return attribute in STATUS_ATTRIBUTES and _meaning(word) in (Outcome.PASSED, Outcome.SKIPPED)


def apply_status(case: _Element) -> None:
    """Give a case the child element that its attributes imply, so that any reader of a merged file sees it."""
    for attribute in STATUS_ATTRIBUTES:
        word = case.get(attribute, "")
        meaning = _meaning(word)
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


def rename_odd_results(holder: _Element) -> None:
    """Give JUnit's own tag to each element by which a case or a suite states its outcome in another word."""
    for element in list(holder.iter(*_STANDARD_TAGS)):
        parent = element.getparent()
        is_result = parent is not None and (parent is holder or parent.tag == "testcase")
        if is_result and (element.text or "").strip() not in ("0", "false"):
            element.tag = _STANDARD_TAGS[str(element.tag)]


def _has_child(case: _Element, *tags: str) -> bool:
    return next(case.iterchildren(*tags), None) is not None
