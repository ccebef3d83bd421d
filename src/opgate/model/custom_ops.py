"""Says that an op is unknown, and names `preload` where a custom op that nothing has loaded may be the cause."""

from collections.abc import Collection
from difflib import get_close_matches

from opgate.model.errors import unknown
from opgate.model.patterns import is_glob

MISSPELT = 0.8
"""A name that is this like a known one is taken for a typing mistake."""
PRELOAD = "name the module that registers it in a suite's `preload`"


def may_be_unloaded(name: str, known: Collection[str], framework: str) -> bool:
    """Return whether an unknown name may be a custom op's. In torch such a name has a namespace."""
    name = name.lower()
    if framework == "torch" and ("::" not in name or name.startswith("aten::")):
        return False
    if is_glob(name):
        return True
    namespace, _, op = name.rpartition("::")
    parts = [other.lower().rpartition("::") for other in known]
    siblings = [other_op for other_namespace, _, other_op in parts if other_namespace == namespace]
    namespaces = [other_namespace for other_namespace, _, other_op in parts if other_op == op]
    is_misspelt = get_close_matches(op, siblings, 1, MISSPELT) or get_close_matches(namespace, namespaces, 1, MISSPELT)
    return not is_misspelt


def unknown_op(name: str, known: Collection[str], framework: str, is_listed: bool = False) -> str:
    """Say that the build has no such op. With `is_listed`, the pipeline's `ops` or an entry names it already."""
    if not may_be_unloaded(name, known, framework):
        return unknown("op", name, sorted(known))
    cure = PRELOAD if is_listed or framework != "torch" else f"{PRELOAD}, and add the op to the backend's `ops`"
    nearest = get_close_matches(name.lower(), known, n=1)
    guess = f"did you mean {nearest[0]!r}? If" if nearest else "if"
    return f"unknown op {name!r}; {guess} it is a custom op, {cure}"
