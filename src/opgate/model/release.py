"""Compares the versions of frameworks."""

import re
from functools import cache

_VERSION = re.compile(r"v?(\d+)\.(\d+)(?:\.(\d+))?(\.?(?:a|b|rc|dev)\d)?")


@cache
def is_before(version: str, release: str) -> bool:
    """Return whether a build is older than a series such as `2.4`, or than one release such as `2.4.0`.

    `2.4.0a0` belongs to the series, and is before the release. A vendor's suffix does not count. A build that names no
    release counts as the newest: Paddle's develop builds call themselves 0.0.0.
    """
    own = _order(version)
    if not any(own[:3]):
        return False
    is_series = release.count(".") == 1
    return own[:2] < _order(release)[:2] if is_series else own < _order(release)


def _order(version: str) -> tuple[int, ...]:
    found = _VERSION.match(version)
    if not found:
        return ()
    major, minor, patch, prerelease = found.groups()
    return int(major), int(minor), int(patch or 0), 0 if prerelease else 1
