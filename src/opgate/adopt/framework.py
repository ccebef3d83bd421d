"""Chooses a project's framework."""

import re
from collections.abc import Callable, Iterable, Sequence

from opgate.adopt.dependencies import Dependencies
from opgate.adopt.interpreters import Interpreter
from opgate.check.framework import FRAMEWORKS, Framework
from opgate.model import UsageError
from opgate.run.project.definition import Definition
from opgate.run.project.sources import Source, is_test_code

FIX = "run `opgate init --framework torch` or `opgate init --framework paddle`"


def choose_framework(
    sources: Sequence[Source],
    definitions: Sequence[Definition],
    dependencies: Dependencies,
    interpreters: Callable[[], Iterable[Interpreter]],
) -> tuple[Framework, str]:
    """Return the framework and the reason. The strongest evidence that names only one framework decides."""
    evidence = [
        {definition.framework: f"{definition.source.path} defines an op for it" for definition in definitions},
        {framework: f"{file} requires it" for framework, file in dependencies.frameworks.items()},
        _used_by([source for source in sources if not is_test_code(source)]),
        _used_by(sources),
    ]
    for reasons in evidence:
        if len(reasons) == 1:
            return next(iter(reasons.items()))
        if reasons is evidence[0] and reasons:
            break  # either choice would leave some of the project's ops out

    for interpreter in interpreters():
        installed = [framework for framework in FRAMEWORKS if framework in interpreter.modules]
        if len(installed) == 1:
            return installed[0], f"{interpreter.path} has it"
        if installed:
            break
    if any(evidence):
        raise UsageError(f"this project uses both torch and Paddle; {FIX}")
    if any(source.path.name != "noxfile.py" for source in sources):
        raise UsageError(f"this project neither requires nor imports torch or Paddle; {FIX}")
    return "paddle", "the folder has no code, and `--framework torch` chooses torch"


def _used_by(sources: Sequence[Source]) -> dict[Framework, str]:
    reasons: dict[Framework, str] = {}
    for framework in FRAMEWORKS:
        for source in sources:
            if framework in source.text and (
                framework in source.imports or re.search(rf'#include\s*[<"]{framework}/', source.text)
            ):
                reasons[framework] = f"{source.path} uses it"
                break
    return reasons
