"""Raises if a module breaks code that was written against the pinned names and signatures.

As a script it takes a module's name and the pinned entries as JSON, so that it can run in a framework's interpreter.
"""

import importlib
import inspect
import json
import sys
from operator import attrgetter


def check_call(function, pinned):
    """Bind the calls that a signature such as `(a, *, b=...)` allowed: the shortest, and the longest in two forms."""
    old = inspect.signature(eval(f"lambda {pinned[1:-1]}: None")).parameters.values()
    new = inspect.signature(function)
    named = [parameter for parameter in old if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)]
    positional = [parameter.name for parameter in named if parameter.kind is not parameter.KEYWORD_ONLY]
    unnamed = [parameter.name for parameter in named if parameter.kind is parameter.POSITIONAL_ONLY]
    keywords = {parameter.name: None for parameter in named if parameter.name not in unnamed}

    assert list(new.bind_partial(*positional).arguments) == positional, "a parameter has moved"
    new.bind(*unnamed, **keywords)
    new.bind(*(parameter.name for parameter in named if parameter.default is parameter.empty))


def check(module, entries):
    """`entries` maps dotted names to signatures, or to None for a name alone."""
    for name, pinned in entries.items():
        print(f"{module}.{name}{pinned or ''}")  # the last line says which one broke
        found = attrgetter(name)(importlib.import_module(module))
        if pinned:
            check_call(found, pinned)


if __name__ == "__main__":
    check(sys.argv[1], json.loads(sys.argv[2]))
