"""The base of the project's enums."""

from enum import Enum


class StrEnum(str, Enum):
    """An enum that prints as its value. Python 3.10 has no `enum.StrEnum`."""

    __str__ = str.__str__
