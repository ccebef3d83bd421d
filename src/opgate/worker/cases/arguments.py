"""Notes in a case's result what the case gives each argument of its kernel.

Only cases are counted, and not the calls of existing tests. The arguments of a Paddle kernel that no op is named after,
such as a sparse one or a second gradient, cannot be named.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from opgate.engine.call import Call
from opgate.engine.case import Case
from opgate.model import FailureKind, Outcome, Result
from opgate.model.arguments import spelt, unvaried
from opgate.worker.runner import Runner

MAX_ELEMENTS = 1 << 22


class ArgumentNotes:
    """A look at the arguments costs another call, so only a case that may show something new gets one."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._seen: set[str] = set()
        self._words: dict[str, set[str]] = defaultdict(set)

    def added(self, case: Case, result: Result) -> Result:
        """Return the result of a case, with the arguments in its evidence if they may be new."""
        call = case.call
        has_run = result.outcome is Outcome.PASSED or (result.failure and result.failure.kind is FailureKind.MISMATCH)
        if not has_run or sum(map(math.prod, call.shapes)) > MAX_ELEMENTS:
            return result
        keys = [repr((call.kernel, call.form, call.attributes, len(call.shapes), bool(call.wanted)))]
        if unvaried(self._words[call.kernel]):  # a binding may derive an argument from the shapes
            keys.append(repr((keys[0], call.shapes)))
        if self._seen.issuperset(keys):
            return result
        self._seen.update(keys)
        try:
            words = dict.fromkeys(spelt(name, value) for name, value in self._arguments(call))
        except Exception:  # as for an op that works only in eager mode; the case has its verdict already
            return result
        self._words[call.kernel].update(words)
        return replace(result, evidence=replace(result.evidence, arguments=tuple(words)))

    def _arguments(self, call: Call) -> Iterable[tuple[str, object]]:
        if call.is_function:
            return [(f"{call.kernel}:{name}", value) for name, value in call.attributes.items()]
        return self._runner.arguments(call)
