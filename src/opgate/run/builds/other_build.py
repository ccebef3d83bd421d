"""Keeps the two sides of a speed suite apart, and tells when they are one build all the same."""

import filecmp
import os
from collections.abc import Mapping, Sequence
from functools import cache

from opgate.model.speed import OtherBuild

LOADING_VARIABLES = (
    "PYTHONPATH",
    "PYTHONHOME",
    "PYTHONUSERBASE",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "CUSTOM_DEVICE_ROOT",
)
"""These choose the code that is loaded, so they would turn the other build into the one under test."""
_SETTING_PREFIXES = ("FLAGS_", "PADDLE_", "TORCH", "PYTORCH_", "ATEN_", "OMP_", "MKL_")


def compares_settings(other: OtherBuild, backend: str, own_env: Mapping[str, str]) -> bool:
    """Return whether the other side has another setting of the framework or the backend. One build may then serve."""
    prefixes = (*_SETTING_PREFIXES, f"{backend.upper()}_")
    own = {**os.environ, **own_env}
    return any(name.startswith(prefixes) and own.get(name) != value for name, value in other.env.items())


def is_same_code(own: Mapping[str, Sequence[str]], other: Mapping[str, Sequence[str]]) -> bool:
    """Return whether two processes have loaded the same files, or copies of them."""
    if not own or own.keys() != other.keys():
        return False
    for name, paths in own.items():
        if len(paths) != len(other[name]) or not all(map(_is_same_file, paths, other[name])):
            return False
    return True


@cache
def _is_same_file(one: str, other: str) -> bool:
    try:
        return one == other or filecmp.cmp(one, other, shallow=False)
    except OSError:
        return False
