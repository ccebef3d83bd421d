"""Finds the places in one Python file that define a torch op."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from opgate.run.project.definition import ANY
from opgate.run.project.scopes import DERIVED, PLACEHOLDER, Function, Scope, parameters, read_scopes
from opgate.run.project.sources import Source
from opgate.run.project.wrappers import OF_A_LIBRARY, OF_TORCH, Use, Wrapper

CONSTRUCTORS = ("__init__", "__new__", "__init_subclass__", "__post_init__")
_DEFINING_WORDS = ("custom_op", "triton_op", "mutates_args", ".define", "torch.library", "Library(")
_UNKNOWN_PARTS = re.compile(r"\**\{\}(\*|\{\})*")
"""They are joined, or the template of a wrapper that calls itself would grow without end."""
_OF_TORCH = re.compile(r"torch\.(_?library|_custom_ops?)\.([\w.]+\.)?(custom_op|triton_op|define)")


class PythonFile:
    """A file, which is parsed only if its words suggest that it defines an op."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._may_define = any(word in source.text for word in _DEFINING_WORDS)

    def uses(self, wrappers: Sequence[Wrapper]) -> Iterator[Use]:
        """Yield each place that uses torch's functions, a `Library` or one of the wrappers to define an op."""
        wrappers = [wrapper for wrapper in wrappers if self._mentions(wrapper)]
        if not (self._may_define or wrappers):
            return
        if self.source.tree is None:  # the project's Python may be newer than this one
            names = re.findall(r"""(?:custom_op|triton_op|define)\(\s*["'](\w+::\w+)""", self.source.text)
            for name in [*names, *(ANY for _ in wrappers)]:
                yield Use(name, self.source, range(1, len(self.source.text)))
        for scope, call in self.calls:
            if namespace := self._namespace_of_define(call):
                yield self._use(f"{namespace}::{scope.first_argument(call)}", None, call, scope)
        wrapper_names = {wrapper.name for wrapper in wrappers}
        for scope, node, dotted in self._references:
            if dotted.rpartition(".")[2] in wrapper_names or node in self._of_others:
                for wrapper in self._meant(node, dotted, wrappers):
                    yield from self._uses_of(wrapper, node, scope)

    def namespaces(self) -> Iterator[str]:
        """Yield the namespace of each `Library` that may define ops."""
        for scope, call in self.calls if self._may_define else ():
            if self.last_name(call.func) == "Library" and re.search("DEF|FRAGMENT", ast.unparse(call)):
                namespace = PLACEHOLDER.sub(ANY, scope.first_argument(call))
                if namespace != "aten":
                    yield namespace

    @cached_property
    def calls(self) -> list[tuple[Scope, ast.Call]]:
        """Return every call, with its scope."""
        return [(scope, node) for scope in self._scopes for node in scope.nodes if isinstance(node, ast.Call)]

    def last_name(self, node: ast.AST) -> str:
        """Return `custom_op` for `torch.library.custom_op`, or for another name under which that is imported."""
        return self._dotted(node).rpartition(".")[2]

    def _mentions(self, wrapper: Wrapper) -> bool:
        if wrapper.name not in self.source.text:
            return False
        reaches_it = rf"(\.|import\s*(\([^)]*|[^\n]*)\b){wrapper.name}\b|import \*"
        return wrapper.source == self.source or bool(re.search(reaches_it, self.source.text))

    def _meant(self, node: ast.AST, dotted: str, wrappers: Sequence[Wrapper]) -> list[Wrapper]:
        """Return the wrappers that a reference stands for."""
        own = [wrapper for wrapper in wrappers if self._is_named(wrapper, dotted)]
        if node in self._of_others and (not own or _OF_TORCH.fullmatch(dotted)):
            return [self._of_others[node]]
        return own

    def _is_named(self, wrapper: Wrapper, dotted: str) -> bool:
        """Return whether a dotted name may lead to a wrapper. Another module may have passed the wrapper on."""
        assert wrapper.source
        first, *others = dotted.split(".")
        if (others[-1] if others else first) != wrapper.name:
            return False
        owner = dotted.rpartition(".")[0].rpartition(".")[2]
        if wrapper.owners:
            return owner in wrapper.owners or (owner in ("self", "cls") and wrapper.source == self.source)
        if not others:
            return wrapper.source == self.source or "import *" in self.source.text
        is_of_project = not first or first in wrapper.source.path.with_suffix("").parts
        return is_of_project and owner not in wrapper.namesakes

    def _uses_of(self, wrapper: Wrapper, node: ast.AST, scope: Scope) -> Iterator[Use]:
        parent = self._parents[node]
        alias = "" if scope.function else self._assigned_name(node)
        if isinstance(parent, ast.Call) and parent.func is node:
            use = self._use(_bound(wrapper, parent, scope), wrapper, parent, scope)
            if wrapper.is_result and not use.function:
                return
            if alias and ANY in use.template.partition("(")[0]:
                use = replace(use, makes=Wrapper(alias, use.template, (), self.source, is_result=True))
            yield use
        elif isinstance(parent, Function | ast.ClassDef) and node is not getattr(parent, "returns", None):
            yield self._use(PLACEHOLDER.sub(DERIVED if scope.function else ANY, wrapper.template), wrapper, node, scope)
        elif not wrapper.is_result and not self._is_only_tested(node):
            use = self._use(PLACEHOLDER.sub(DERIVED, wrapper.template), wrapper, node, scope)
            if alias:
                is_shifted = isinstance(parent, ast.Call) and len(parent.args) > 1  # as by `functools.partial`
                kept = () if is_shifted else wrapper.parameters
                made = Wrapper(alias, wrapper.template, kept, self.source, is_alias=True, has_kernel=wrapper.has_kernel)
                use = replace(use, makes=made)
            yield use

    def _use(self, template: str, wrapper: Wrapper | None, node: ast.AST, scope: Scope) -> Use:
        parent = self._parents[node]
        decorated = parent.name if isinstance(parent, Function) else ""
        use = Use(template, self.source, self._lines(node), wrapper, decorated)
        op_name = template.partition("(")[0]
        if not scope.function or scope.function.name == "_" or not PLACEHOLDER.search(op_name):
            return use
        is_constructor = bool(scope.owner) and scope.function.name in CONSTRUCTORS
        is_method = bool(scope.owner) and not is_constructor
        has_loop = any(isinstance(node, ast.For | ast.comprehension) for node in scope.nodes)
        has_own_words = re.search(r"\w", PLACEHOLDER.sub("", op_name.rpartition("::")[2]))
        made = Wrapper(
            name=scope.owner if is_constructor else scope.function.name,
            template=_UNKNOWN_PARTS.sub(DERIVED, template),
            parameters=parameters(scope.function),
            source=self.source,
            owners=frozenset([scope.owner] if is_method else ()),
            has_kernel=bool(decorated or has_loop or has_own_words or (wrapper and wrapper.has_kernel)),
        )
        return replace(use, makes=made)

    def _lines(self, node: ast.AST) -> tuple[int, ...]:
        """Return the lines of a node's statement, and of the branches of an `if` or `try` that may run in its place."""
        statement = self._statement(node)
        parent = self._parents[statement]
        neighbours: list[ast.stmt] = []
        while isinstance(parent, ast.Try | ast.ExceptHandler) or (isinstance(parent, ast.If) and parent.orelse):
            for _, branch in ast.iter_fields(parent):
                if isinstance(branch, list) and statement in branch:
                    neighbours += [other for other in branch if other is not statement]
            statement = self._statement(parent)
            parent = self._parents[statement]
        own_lines = _span(self._statement(node))
        return tuple(sorted(set(_span(statement)).difference(*map(_span, neighbours)).union(own_lines)))

    def _statement(self, node: ast.AST) -> ast.stmt:
        while not isinstance(node, ast.stmt):
            node = self._parents[node]
        return node

    def _namespace_of_define(self, call: ast.Call) -> str:
        """Return the namespace of the `Library` whose `define` is called, or nothing for another call."""
        if not isinstance(call.func, ast.Attribute) or call.func.attr != "define":
            return ""
        owner = ast.unparse(call.func.value)
        if owner in self._libraries:
            return self._libraries[owner]
        if self._dotted(call.func.value) == "torch.library":
            return ""
        has_schema = re.search(r"\(.*\)\s*->|infer_schema", ast.unparse(call))
        is_library = re.search(r"lib(rary)?$", owner, re.IGNORECASE) or f"{owner}.impl(" in self.source.text
        is_plain_word = call.args and isinstance(call.args[0], ast.Constant)
        return ANY if has_schema or (is_library and not is_plain_word) else ""

    def _is_only_tested(self, node: ast.AST) -> bool:
        """Return whether an expression is part of a condition or an annotation."""
        while parent := self._parents.get(node):
            is_field = any(node is getattr(parent, field, None) for field in ("test", "annotation", "returns"))
            if is_field or isinstance(parent, ast.Compare):
                return True
            node = parent
        return False

    def _assigned_name(self, node: ast.AST) -> str:
        match self._statement(node):
            case ast.Assign(targets=[ast.Name(id=name), *_]) | ast.AnnAssign(target=ast.Name(id=name)):
                return name
        return ""

    def _dotted(self, node: ast.AST) -> str:
        """Return the full name of a variable or an attribute. That of a relative import begins with a dot."""
        if isinstance(node, ast.Name):
            return self._imports.get(node.id, node.id)
        if isinstance(node, ast.Attribute):
            return f"{self._dotted(node.value) or ANY}.{node.attr}"
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "getattr" and len(node.args) > 1:
            return f"{self._dotted(node.args[0]) or ANY}.{getattr(node.args[1], 'value', ANY)}"
        return ""

    @cached_property
    def _scopes(self) -> list[Scope]:
        return read_scopes(self.source.tree) if self.source.tree else []

    @cached_property
    def _references(self) -> list[tuple[Scope, ast.AST, str]]:
        """Return each expression that reads a name other than a local variable's, with its full name."""
        references = []
        for scope in self._scopes:
            for node in scope.nodes:
                is_stored = isinstance(getattr(node, "ctx", None), ast.Store)
                if (
                    (dotted := self._dotted(node))
                    and not is_stored
                    and getattr(node, "id", "") not in scope.local_names
                ):
                    references.append((scope, node, dotted))
        return references

    @cached_property
    def _of_others(self) -> dict[ast.AST, Wrapper]:
        """Return the references to the functions of torch, and of other libraries, that define ops."""
        found: dict[ast.AST, Wrapper] = {}
        for _scope, node, dotted in self._references:
            package, _, inner = dotted.partition(".")
            if _OF_TORCH.fullmatch(dotted):
                found[node] = OF_TORCH
            elif inner.endswith(OF_A_LIBRARY.name) and package not in ("", "self", *self.source.path.parts):
                found[node] = OF_A_LIBRARY
        for scope, call in self.calls:
            if any(keyword.arg == "mutates_args" for keyword in call.keywords) and "::" in scope.first_argument(call):
                found[call.func] = OF_TORCH
        return found

    @cached_property
    def _parents(self) -> dict[ast.AST, ast.AST]:
        return {child: node for node in self.source.nodes() for child in ast.iter_child_nodes(node)}

    @cached_property
    def _imports(self) -> dict[str, str]:
        imports: dict[str, str] = {}
        for node in self.source.nodes():
            if isinstance(node, ast.ImportFrom):
                package = "." * node.level + (node.module or "")
                imports |= {alias.asname or alias.name: f"{package}.{alias.name}" for alias in node.names}
            elif isinstance(node, ast.Import):
                imports |= {alias.asname: alias.name for alias in node.names if alias.asname}
        return imports

    @cached_property
    def _libraries(self) -> dict[str, str]:
        """Return the namespace of each variable that holds a `Library`."""
        libraries: dict[str, str] = {}
        for scope, call in self.calls:
            parent = self._parents[call]
            if self.last_name(call.func) == "Library" and isinstance(parent, ast.Assign | ast.AnnAssign):
                variable = ast.unparse(parent.targets[0] if isinstance(parent, ast.Assign) else parent.target)
                namespace = scope.first_argument(call)
                libraries[variable] = namespace if libraries.get(variable, namespace) == namespace else ANY
        return libraries


def _span(statement: ast.stmt) -> range:
    first = min(part.lineno for part in (statement, *getattr(statement, "decorator_list", ())))
    return range(first, (statement.end_lineno or first) + 1)


def _bound(wrapper: Wrapper, call: ast.Call, scope: Scope) -> str:
    """Return the name of the op that one call of a wrapper defines."""
    if (wrapper.template, wrapper.parameters) == (OF_TORCH.template, OF_TORCH.parameters):
        return scope.first_argument(call)
    arguments: dict[str | None, ast.expr] = dict(zip(wrapper.parameters, call.args, strict=False))
    arguments |= {keyword.arg: keyword.value for keyword in call.keywords}

    def value(placeholder: re.Match[str]) -> str:
        argument = arguments.get(placeholder[1])
        return scope.text(argument) if argument else scope.unknown(call)

    return PLACEHOLDER.sub(value, wrapper.template)
