"""Tells apart failures that share a signature. A signature is short and has no quoted text, so that it groups well."""

import re

from opgate.model.failure import FailureKind, after_stack, without_values
from opgate.model.result import Result

MAX_CAUSE = 1000
MAX_CASE_MESSAGE = 300
"""The message of a catalog case or a replay is cut here, so its end depends on the length of the numbers in it."""

_CODE = re.compile(r"\b(?:error|errno|code|status|ret)\W{1,3}(-?\d{1,6})\b(?![.,]\d|e[-+]\d)", re.IGNORECASE)
_FIRST_STATEMENT = re.compile(r'^ *File ".*", line \d+, in .*\n {4}(\S.*)', re.MULTILINE)


def cause_of(result: Result) -> str:
    """Return the words of an error with its names and codes, after the statement that raised it.

    Return nothing for a failure whose signature does not come from its message.
    """
    failure = result.fault
    if failure is None or result.lacks_signature or result.is_exit_status or len(failure.parts()) > 1:
        return ""
    text = after_stack(result.message).strip()
    is_own_case = result.evidence.method in ("reference", "replay")
    if failure.kind is not FailureKind.ERROR and (is_own_case or without_values(text) != failure.signature):
        return ""
    if is_own_case and len(result.message) >= MAX_CASE_MESSAGE:
        return ""
    cause = without_values(text, keep_quotes=True, limit=MAX_CAUSE)
    codes = _CODE.findall(text.partition("\n")[0][:MAX_CAUSE])
    if codes:
        cause += f" (code {', '.join(codes)})"
    statement = None if is_own_case else _FIRST_STATEMENT.search(result.detail)
    return f"{without_values(statement[1])} > {cause}" if statement else cause
