"""The error that a user can put right."""

from collections.abc import Iterable
from difflib import get_close_matches


class UsageError(Exception):
    """Bad usage or unreadable input. The message is one line and names the fix; the exit status is 2."""


class SelectionError(UsageError):
    """The flags select nothing, so the last run's results are not replaced."""


def unknown(kind: str, name: str, valid: Iterable[str]) -> str:
    """Say that `name` is no valid `kind`, and offer the nearest that is."""
    choices = list(valid)
    with_namespace = [choice for choice in choices if choice.endswith(f"::{name.lower()}")]
    nearest = with_namespace or get_close_matches(name.lower(), choices, n=1)
    if nearest:
        return f"unknown {kind} {name!r}; did you mean {str(nearest[0])!r}?"
    if len(choices) > 20:
        choices = [*choices[:20], "..."]
    return f"unknown {kind} {name!r}; use one of: {', '.join(choices)}"
