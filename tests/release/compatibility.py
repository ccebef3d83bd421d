"""Says how a module breaks code that was written against frozen names and signatures.

As a script it takes a module's name and the frozen entries as JSON, so that it can run in a framework's interpreter.
"""

import importlib
import inspect
import json
import sys
from inspect import Parameter
from operator import attrgetter

POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def parse(signature):
    """Return the parameters of a signature such as `(a, *, b=...)`."""
    return inspect.signature(eval(f"lambda {signature[1:-1]}: None")).parameters


def parameter_breaks(old, new):
    """Yield each way in which a call that fits the `old` parameters may not fit the `new`."""
    for name, was in old.items():
        if was.kind in VARIADIC:
            if not any(each.kind is was.kind for each in new.values()):
                yield f"{was} is gone"
        elif name not in new:
            yield f"{name} is gone"
        elif new[name].kind not in (was.kind, Parameter.POSITIONAL_OR_KEYWORD):
            yield f"{name} is now {new[name].kind.description}"
        elif was.kind in POSITIONAL and list(old).index(name) != list(new).index(name):
            yield f"{name} has moved"
        elif was.default is not Parameter.empty and new[name].default is Parameter.empty:
            yield f"{name} has lost its default"
    took_any_number = any(each.kind is Parameter.VAR_POSITIONAL for each in old.values())
    for name, now in new.items():
        if name in old or now.kind in VARIADIC:
            continue
        if now.default is Parameter.empty:
            yield f"{name} is new and has no default"
        elif took_any_number and now.kind in POSITIONAL:
            yield f"{name} is new and takes another's argument"


def breaks(module, entries):
    """Yield a line for each break. `entries` maps dotted names to signatures, or to None for a name alone."""
    for name, signature in entries.items():
        try:
            found = attrgetter(name)(module)
        except AttributeError:
            yield f"{name} is gone"
            continue
        if signature is not None:
            for each in parameter_breaks(parse(signature), inspect.signature(found).parameters):
                yield f"{name}: {each}"


if __name__ == "__main__":
    print(json.dumps(list(breaks(importlib.import_module(sys.argv[1]), json.loads(sys.argv[2])))))
