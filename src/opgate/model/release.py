"""Compares the versions of frameworks."""

import re

_RELEASE = re.compile(r"v?(\d+)\.(\d+)")
_DEVELOP = (0, 0)
"""Paddle's develop builds call themselves 0.0.0."""


def is_before(version: str, release: str) -> bool:
    """Return whether a build is older than a release such as `2.4`.

    Only the first two numbers count, so `2.4.0a0+das.opt1` is 2.4. A build that names no release counts as the newest.
    """
    own = _numbers(version)
    return own != _DEVELOP and own < _numbers(release)


def _numbers(version: str) -> tuple[int, int]:
    found = _RELEASE.match(version)
    return (int(found[1]), int(found[2])) if found else _DEVELOP
