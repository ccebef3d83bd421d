"""Tells a file that the suite's own filter leaves without tests from one that the project deselects."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any


def is_due_to_suite(session: Any, collected: Sequence[Any], suite_args: Sequence[str]) -> bool:
    """Return whether some test is left once the suite's `-k`, `--deselect` and `-m` are taken back.

    No test of the session is going to run, so its options need not be restored.
    """
    config = session.config
    of_suite = {word.removeprefix("--deselect=") for word in suite_args}
    of_project = [prefix for prefix in config.option.deselect or () if prefix not in of_suite]
    # One after the other, since a project's hook may keep marked tests only if `-m` asks for them.
    for flag, option, value in (("-k", "keyword", ""), ("--deselect", "deselect", of_project), ("-m", "markexpr", "")):
        if any(word.startswith(flag) for word in suite_args):
            setattr(config.option, option, value)
            items = list(collected)
            config.hook.pytest_collection_modifyitems(session=session, config=config, items=items)
            if items:
                return True
    return False
