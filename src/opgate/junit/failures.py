"""Tells how a case of another tool's report failed. Each tool puts the words that matter in another place.

Each `<failure>` and `<error>` gives one part of the signature: the first line of its message, after its `type` if that
names an exception. CTest gives most failures no message, so the GoogleTest cases that failed in its log count, or else
the log's last line. A crash and a wrong answer whose logs end alike cannot be told apart.
"""

import re

from lxml.etree import _Element

from opgate.junit.counting import FAILURE_TAGS
from opgate.model import Failure, FailureKind
from opgate.model.error_size import sizes_by_signature
from opgate.model.failure import after_stack

_SAYS_NOTHING = re.compile(r"((test|collection) )?(failed|failure|error)?\.?", re.IGNORECASE)
_EXCEPTION_TYPE = re.compile(r"(?!.*Assertion)[\w.]+(Error|Exception)")
_PYTEST_PHASE = re.compile(r'failed on (setup|teardown) with "(.*)"', re.DOTALL)
_PYTEST_ERROR_LINE = re.compile(r"^E +([\w.]+(?:Error|Exception)\b.*)", re.MULTILINE)
# GoogleTest's first line is a place in the source. A heading on its second is followed by the expression.
_GOOGLETEST = re.compile(r"(?:unknown file|\S+\.\w+(?::\d+|\(\d+\)):?)\n(.+:\n.+|.+)")
_GOOGLETEST_EVENT = re.compile(r"\[ +(RUN|OK|FAILED|SKIPPED) +\] ([\w/]+\.[\w/]+)")
MAX_LOG_END = 8000


def failure_of(case: _Element, reason: _Element, is_error: bool) -> Failure:
    """Return a failure with a part for each of a case's failures. `reason` is the element that decides its outcome."""
    is_from_ctest = case.get("status") == "fail" and case.get("name") == case.get("classname")
    if is_from_ctest and _SAYS_NOTHING.fullmatch(_telling_text(reason)):
        logged = _logged_failures(case.findtext("system-out") or "")
        if logged:
            return Failure.combined(logged)
    failures = [_failure(fault, fault.tag == "error") for fault in case.iterchildren(*FAILURE_TAGS)]
    return Failure.combined(failures) if failures else _failure(reason, is_error)


def error_sizes(case: _Element) -> dict[str, float]:
    """Return the size of each error of a case with several failures. A result holds the message of only one."""
    faults = list(case.iterchildren("failure"))
    if len(faults) < 2:
        return {}
    return sizes_by_signature((_failure(fault, False), f"{_telling_text(fault)}\n{fault.text}") for fault in faults)


def _failure(fault: _Element, is_error: bool) -> Failure:
    text = _telling_text(fault)
    in_phase = _PYTEST_PHASE.fullmatch(text)
    if in_phase:
        return Failure.of_report(in_phase[2], is_error).at(f"in {in_phase[1]}:")
    after_place = _GOOGLETEST.match(text)
    if after_place:
        text = after_place[1].replace("\n", " ")
    exception = fault.get("type", "")
    if _EXCEPTION_TYPE.fullmatch(exception) and not text.startswith(exception):
        text = f"{exception}: {text}"
    return Failure.of_report(text, is_error)


def _logged_failures(log: str) -> list[Failure]:
    """Return how a program's log ends. CTest reports a crash, a timeout and a wrong answer alike, but keeps the log."""
    failures = []
    running = ""
    for word, test in _GOOGLETEST_EVENT.findall(log):
        if word == "FAILED" and test == running:
            failures.append(Failure(FailureKind.MISMATCH, f"{test} failed"))
        running = test if word == "RUN" else ""
    failures.sort(key=str)  # the tests may be shuffled
    if running:
        failures.append(Failure(FailureKind.CRASH, f"crashed or timed out in {running}"))
    if failures:
        return failures
    lines = [line for line in log[-MAX_LOG_END:].splitlines() if re.search("[A-Za-z]", line)]
    return [Failure.of_report(line, is_error=False) for line in lines[-1:]]


def _telling_text(fault: _Element) -> str:
    """Return a failure's message, or the error in its body if the message is the same for every failure."""
    message = fault.get("message", "").strip()
    body = (fault.text or "").strip()
    if not body or not _SAYS_NOTHING.fullmatch(message):
        return message
    errors: list[str] = _PYTEST_ERROR_LINE.findall(body)
    return errors[-1] if errors else after_stack(body).strip()
