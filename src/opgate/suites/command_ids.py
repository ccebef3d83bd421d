"""Gives each case of a command's reports an id of its own, so that no test takes another's waiver.

Cases that share an id get `@SUITE` if their suites differ, then `@FILE` if their reports differ, and then a number.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from opgate.model import Result


def without_doubled_name(result: Result) -> Result:
    """Return a result whose ids say its name once. CTest gives the name as the class too."""
    return replace(result, test=_once(result.test), reported_as=_once(result.reported_as))


def with_unique_ids(results: Sequence[Result], reports: Sequence[str], rename: Callable[[str], str]) -> list[Result]:
    """Return the results with renamed ids that all differ. `reports` names the file of each result."""
    tests = [rename(result.test) for result in results]
    suffixes = [""] * len(results)
    for places in ([result.suite for result in results], reports):
        places_by_id: dict[str, set[str]] = defaultdict(set)
        for test, suffix, place in zip(tests, suffixes, places, strict=True):
            places_by_id[test + suffix].add(place)
        for position, place in enumerate(places):
            if place and len(places_by_id[tests[position] + suffixes[position]]) > 1:
                suffixes[position] += f"@{place}"

    unique = []
    seen: Counter[str] = Counter()
    for result, test, suffix in zip(results, tests, suffixes, strict=True):
        seen[test + suffix] += 1
        count = seen[test + suffix]
        ending = suffix if count == 1 else f"{suffix} ({count})"
        reported_as = result.reported_as and rename(result.reported_as + ending)
        unique.append(replace(result, test=rename(result.test + ending), reported_as=reported_as, suite=""))
    return unique


def _once(test: str) -> str:
    half = test[: len(test) // 2 - 1]
    return half if test == f"{half}::{half}" else test
