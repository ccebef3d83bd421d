"""Parses a YAML file into PyYAML's nodes, within the limits of size and depth."""

from itertools import chain
from pathlib import Path

import yaml

from opgate.model import UsageError

MAX_BYTES = 2 << 20
MAX_DEPTH = 20

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def read_bytes(path: Path) -> bytes:
    """Return the content of a YAML file that is within the limit of size."""
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None


def compose(path: Path, data: bytes, join: bool = False) -> yaml.Node:
    """Return the root node of `data`, the content of the file at `path`. `join` makes one list of all its documents."""
    if len(data) > MAX_BYTES:
        raise UsageError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB")
    try:
        _check_depth(path, data)
        if join:
            joined = chain.from_iterable(map(items, yaml.compose_all(data, _Loader)))
            return yaml.SequenceNode("tag:yaml.org,2002:seq", list(joined))
        return yaml.compose(data, _Loader) or yaml.ScalarNode("tag:yaml.org,2002:null", "")
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        fix = "indent with spaces, and quote a value that starts with * or holds ': '"
        raise UsageError(f"{path}:{line}: not valid YAML: {error.problem}; {fix}") from None
    except yaml.YAMLError:
        raise UsageError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def _check_depth(path: Path, data: bytes) -> None:
    depth = 0
    for event in yaml.parse(data, _Loader):
        if isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        elif isinstance(event, yaml.CollectionStartEvent):
            depth += 1
            if depth > MAX_DEPTH:
                raise UsageError(f"{path} is nested deeper than the limit of {MAX_DEPTH} levels")


def is_empty(node: yaml.Node) -> bool:
    """Return whether a node is YAML's null, as a key with nothing after it is."""
    return isinstance(node, yaml.ScalarNode) and node.tag.endswith(":null")


def items(node: yaml.Node) -> list[yaml.Node]:
    """Return the items of a list. One value may stand for a list of that value."""
    if isinstance(node, yaml.SequenceNode):
        return list(node.value)
    if is_empty(node):
        return []
    return [node]
