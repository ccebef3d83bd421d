"""Gives each collected test an id of its own, which lasts from one process of its job to the next."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence

from opgate.model.secrets import redact


def id_of(file_id: str, nodeid: str) -> str:
    """Return opgate's id of a test. pytest's own depends on where pytest finds its root folder."""
    _, separator, name = nodeid.partition("::")
    return file_id + separator + redact(name).encode(errors="backslashreplace").decode()


def unique(ids: Iterable[str]) -> list[str]:
    """Return the ids, with a number after each that has been used before."""
    used: dict[str, None] = {}
    counts: dict[str, int] = defaultdict(int)
    for test in ids:
        name = test
        while name in used:
            counts[test] += 1
            name = f"{test} ({counts[test] + 1})"
        used[name] = None
    return list(used)


def renamed(ids: Sequence[str], known: Sequence[str]) -> dict[str, str]:
    """Return the id that each test with a random id had in the first process: that of the test in its place."""
    present = set(ids)
    missing: dict[str, deque[str]] = defaultdict(deque)
    for test in known:
        if test not in present and test.count("::") > 1:
            missing[_function(test)].append(test)

    old_ids = {}
    without_place = []
    known_ids = set(known)
    for test in ids:
        if test in known_ids:
            continue
        if missing[_function(test)]:
            old_ids[test] = missing[_function(test)].popleft()
        else:
            without_place.append(test)
    # The name of a generated function may be random too.
    still_missing = [test for tests in missing.values() for test in tests]
    return old_ids | dict(zip(without_place, still_missing, strict=False))


def _function(test: str) -> str:
    return test.partition("[")[0]
