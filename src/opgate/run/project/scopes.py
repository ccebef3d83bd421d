"""Tells which strings a Python file's expressions give, as far as its text shows that.

A string holds `ANY` for a part that is unknown, `{name}` for a parameter of the enclosing function, and `DERIVED` for a
part that is computed from the parameters.
"""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from opgate.run.project.definition import ANY

DERIVED = "{}"
PLACEHOLDER = re.compile(r"\{(\w*)\}")
Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class Scope:
    """A function with all that is nested in it, or the rest of a module."""

    nodes: list[ast.AST]
    values: Mapping[str, str]
    """The string of each variable."""
    local_names: frozenset[str] = frozenset()
    function: Function | None = None
    owner: str = ""
    """The class, if the function is a method."""

    def text(self, node: ast.AST) -> str:
        """Return the string that an expression gives."""
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            return node.value
        if isinstance(node, ast.JoinedStr):
            return "".join(map(self.text, node.values))
        if isinstance(node, ast.FormattedValue):
            return self.text(node.value)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            return self.text(node.left) + self.text(node.right)
        if isinstance(node, ast.Name):
            return self.values.get(node.id, ANY)
        return self.unknown(node)

    def unknown(self, node: ast.AST) -> str:
        """Return what stands for an expression that only running the code can evaluate."""
        names = [name.id for name in ast.walk(node) if isinstance(name, ast.Name)]
        return _either(self.values.get(name, ANY) for name in names)

    def first_argument(self, call: ast.Call) -> str:
        """Return the name, namespace or schema that a call of torch's `library` gets."""
        named = [keyword.value for keyword in call.keywords if keyword.arg in ("name", "qualname", "ns", "schema")]
        arguments = [*call.args, *named]
        return self.text(arguments[0]) if arguments else self.unknown(call)


def read_scopes(tree: ast.Module) -> list[Scope]:
    """Return the scope of a module, and then those of its functions and methods."""
    parts = list(_outside_functions(tree, ""))
    module = _scope([node for node, _ in parts], {}, None, "")
    functions = [(node, owner) for node, owner in parts if isinstance(node, Function)]
    return [module, *(_scope(_inside(node), module.values, node, owner) for node, owner in functions)]


def parameters(function: Function) -> tuple[str, ...]:
    """Return the names of a function's positional parameters."""
    return tuple(parameter.arg for parameter in (*function.args.posonlyargs, *function.args.args))


def _outside_functions(node: ast.AST, owner: str) -> Iterator[tuple[ast.AST, str]]:
    """Yield the nodes that an import runs, each with its class."""
    pending = [(node, owner)]
    while pending:
        node, owner = pending.pop()
        yield node, owner
        children = node.decorator_list if isinstance(node, Function) else list(ast.iter_child_nodes(node))
        owner = node.name if isinstance(node, ast.ClassDef) else owner
        pending += [(child, owner) for child in reversed(children)]


def _inside(function: Function) -> list[ast.AST]:
    return [node for part in (function.args, *function.body) for node in ast.walk(part)]


def _scope(nodes: list[ast.AST], outer: Mapping[str, str], function: Function | None, owner: str) -> Scope:
    values = dict(outer)
    scope = Scope(nodes, values)
    own_parameters = {*parameters(function), *(one.arg for one in function.args.kwonlyargs)} if function else set()
    bound = {node.arg for node in nodes if isinstance(node, ast.arg)}
    for name in bound:
        values[name] = f"{{{name}}}" if name in own_parameters and not owner else DERIVED
    for name, value, is_whole in _assignments(nodes):
        text = scope.text(value) if is_whole else scope.unknown(value)
        values[name] = _either([values[name], text]) if name in bound and values[name] != text else text
        bound.add(name)
    bound.update(node.name for node in nodes if isinstance(node, Function))
    return Scope(nodes, values, frozenset(bound) if function else frozenset(), function, owner)


def _assignments(nodes: Iterable[ast.AST]) -> Iterator[tuple[str, ast.AST, bool]]:
    """Yield each variable that is set, the expression that it comes from, and whether it takes all of that."""
    for node in nodes:
        if isinstance(node, ast.Assign):
            targets, value = node.targets, node.value
        elif isinstance(node, ast.AnnAssign | ast.AugAssign | ast.NamedExpr) and node.value:
            targets, value = [node.target], node.value
        elif isinstance(node, ast.For | ast.comprehension):
            targets, value = [node.target], node.iter
        else:
            continue
        for target in targets:
            for name in ast.walk(target):
                if isinstance(name, ast.Name) and isinstance(name.ctx, ast.Store):
                    yield name.id, value, name is target and isinstance(node, ast.Assign | ast.AnnAssign)


def _either(texts: Iterable[str]) -> str:
    return DERIVED if any(PLACEHOLDER.search(text) for text in texts) else ANY
