"""Reads the elements that are not JUnit's own. One of them may hold a result, so a case with one does not just pass."""

import re

from lxml import etree
from lxml.etree import _Element

from opgate.junit.counting import FAILING, FAILURE_TAGS, OUTCOME_TAGS, RERUN_TAGS, TAG_BY_OUTCOME
from opgate.junit.status import STATUS_ATTRIBUTES, has_result, mark_unchecked, meaning_of
from opgate.model import Outcome

_STANDARD = ("properties", "system-out", "system-err", *OUTCOME_TAGS, *RERUN_TAGS)
_IS_ODD = " and ".join(f"not(self::{tag})" for tag in _STANDARD)
_ODD_IN_CASES = etree.XPath(f"descendant::testcase/*[{_IS_ODD}]")
_ODD_IN_SUITE = etree.XPath(f"*[not(self::testcase) and not(self::testsuite) and {_IS_ODD}]")

# These match a tag in lower case, without its punctuation.
_DESCRIBES = re.compile(
    r"(propert(y|ie)|attribute|meta(data)?|attachment|artifact|screenshot|link|url|tag|label|categor(y|ie)|trait"
    r"|annotation|param(eter)?|description|doc|comment|note|info|name|title|id|author|owner|requirement|file|source"
    r"|location|time|duration|metric|measurement|assertion|coverage"
    r"|(system|std)(out|err)|output|log|warning)s?"
)
_HOLDS_WORD = re.compile(r"(test)?(status|result|outcome|verdict|state)")
_ATTEMPT = re.compile(r"flaky|rerun")
_FAULT = re.compile(r"fail(ed|ures?)?|error(s|ed)?|aborted|crash(ed)?|timed?out|fatal|exception|killed|cancell?ed")
_PASS = re.compile(r"pass(ed)?|success|ok", re.IGNORECASE)


def read_odd_elements(holder: _Element) -> None:
    """Give JUnit's own tag to each element that states an outcome, and mark a case with an unknown one as unchecked."""
    unknown = {}
    for element in _ODD_IN_CASES(holder):
        outcome = _stated_outcome(element)
        if _ATTEMPT.fullmatch(_letters(element)) and not _says_no(element):
            element.tag = "flakyFailure"
        elif outcome is None:
            unknown[element.getparent()] = etree.QName(element).localname
        elif outcome is not Outcome.PASSED:
            element.tag = TAG_BY_OUTCOME[outcome]
    for case, tag in unknown.items():
        says_passed = any(_PASS.fullmatch(case.get(name, "")) for name in STATUS_ATTRIBUTES)
        if not says_passed and not has_result(case) and case.get("name") is not None:
            mark_unchecked(case, f"the case has the element <{tag}>, which opgate does not know and may be a result")
    for element in _ODD_IN_SUITE(holder):
        holds_cases = next(element.iter("testcase"), None) is not None
        outcome = None if holds_cases else _stated_outcome(element)
        if outcome in FAILING:
            element.tag = TAG_BY_OUTCOME[outcome]


def _stated_outcome(element: _Element) -> Outcome | None:
    """Return what an element says of its test: `PASSED` if it says nothing against the test, and None if unknown."""
    tag = _letters(element)
    text = (element.text or "").strip()
    if _DESCRIBES.fullmatch(tag):
        return Outcome.PASSED
    if _says_no(element):
        return Outcome.FAILED if _PASS.fullmatch(tag) else Outcome.PASSED
    for inner in element.iterdescendants(*FAILURE_TAGS):
        return OUTCOME_TAGS[str(inner.tag)]
    words = [element.get(name) for name in STATUS_ATTRIBUTES]
    if _HOLDS_WORD.fullmatch(tag):
        words += [element.get("value"), text]
    for word in words:
        if word:
            return meaning_of(word)
    if tag in ("failures", "errors") and len(element) == 0 and not text:
        return Outcome.PASSED
    outcome = meaning_of(tag)
    is_setting = tag == "timeout" and text.isdigit()
    if outcome in FAILING and (is_setting or not _FAULT.fullmatch(tag)):
        return None  # a status may be any word with `err` or `fault` in it, but a tag may be `<defaults>`
    return outcome


def _says_no(element: _Element) -> bool:
    """Return whether an element denies what its tag says, as `<failed>false</failed>` does."""
    return (element.text or "").strip().lower() in ("0", "false") and not _HOLDS_WORD.fullmatch(_letters(element))


def _letters(element: _Element) -> str:
    return re.sub(r"[_.-]", "", etree.QName(element).localname.lower())
