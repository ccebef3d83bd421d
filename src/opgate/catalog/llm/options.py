"""Checks of the options that say what a kernel takes."""

from opgate.catalog.llm.shared import check_choice
from opgate.model import UsageError


def check_flags(**flags: object) -> None:
    """Raise an error unless each option is True or False."""
    for option, value in flags.items():
        check_choice(option, value, True, False)


def check_sizes(**options: object) -> None:
    """Raise an error unless each option lists some positive whole numbers."""
    for option, sizes in options.items():
        are_sizes = isinstance(sizes, list | tuple) and all(isinstance(size, int) and size > 0 for size in sizes)
        if not sizes or not are_sizes:
            raise UsageError(f"`{option}` must list positive whole numbers, as in [64, 128], not {sizes!r}")
