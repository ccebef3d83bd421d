"""The functions, classes and macros that a C++ file defines, as tree-sitter parses it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

import tree_sitter_cpp
from tree_sitter import Language, Node, Parser

_PARSER = Parser(Language(tree_sitter_cpp.language()))
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(?:define[ \t]+(\w+))?(?:.*\\\n)*.*", re.MULTILINE)
_NOT_IN_GRAMMAR = (
    r"<<<[^;{}]*?>>>",
    r"^[A-Z][A-Z_\d]+\([^;{}]*?\)(?=[ \t]*\n(?!\s*[{;]))",  # a macro's use with no `;`
    r"\b(__launch_bounds__|LAUNCH_BOUNDS)\([^()]*\)",
    r"\b(__[a-z_]+__|[A-Z_]*(DEVICE|DEVICE_FUNC|UNUSED|_API|INLINE))\b(?= *\n?\s*\w)",  # a qualifier
)
_SCOPES = ("translation_unit", "namespace_definition", "linkage_specification", "declaration_list")
_SCOPE_NAMES = ("namespace_identifier", "nested_namespace_specifier", "string_literal")
_CLASSES = ("class_specifier", "struct_specifier", "union_specifier", "enum_specifier")
_KEYWORDS = {"if", "for", "while", "switch", "catch", "constexpr", "sizeof", "operator", "alignas", "decltype"}
_MAY_BE_DEFINED = re.compile(r"(?<=struct )\w+|(?<=class )\w+|\b\w+(?=\s*(?:<[^;{}]*>\s*)?(?:::[^;{}(]*)?\([^;{}]*\{)")


@dataclass(frozen=True)
class Definitions:
    """What a file defines."""

    words: list[tuple[str, frozenset[str]]]
    """Each name, with the words in its definition."""
    is_exact: bool
    """If not, some code could not be parsed. Whatever that may define is listed, and each name has all the words."""


def words_in(code: str) -> frozenset[str]:
    """Return the identifiers in some code."""
    return frozenset(re.findall(r"[A-Za-z_]\w*", code))


def parse(code: str) -> Definitions:
    """Return the definitions in code that has no comments and only empty strings."""
    words = [(found[1], words_in(found[0])) for found in _DIRECTIVE.finditer(code) if found[1]]
    doubtful: set[str] = set()
    is_exact = True
    for node, text, plain in _top_level_code(_DIRECTIVE.sub("", code)):  # so all branches of an #if are read
        names = {_defined_name(node)}
        if node.has_error or not any(names) or len(plain) > node.end_byte - node.start_byte:
            if _is_one_definition(plain):
                names.update(_MAY_BE_DEFINED.findall(plain[: plain.find("{") + 1]))
            else:
                is_exact = False
                doubtful.update(_MAY_BE_DEFINED.findall(plain))
        words += [(name, words_in(text)) for name in _own_names(names)]
    if is_exact:
        return Definitions(words, True)
    all_words = words_in(code)
    return Definitions([(name, all_words) for name in {*_own_names(doubtful), *dict(words)}], False)


def _top_level_code(code: str) -> Iterator[tuple[Node, str, str]]:
    """Yield each node outside functions and classes, with the code since the last one, as written and as parsed."""
    plain = code
    for pattern in _NOT_IN_GRAMMAR:
        plain = re.sub(pattern, lambda found: " " * len(found[0]), plain, flags=re.MULTILINE)
    start = 0
    head = None
    for node in _top_level(_PARSER.parse(plain.encode("ascii", "replace")).root_node):
        head = node.start_byte if head is None else head
        if re.search("[{};]", plain[head : node.end_byte]):  # or it is the head of what follows
            yield node, code[start : node.end_byte], plain[head : node.end_byte]
            start = node.end_byte
            head = None


def _own_names(names: set[str]) -> list[str]:
    """Leave out keywords, and the macros that have a body after them, such as registrations."""
    return sorted(name for name in names - _KEYWORDS if name and not name.isupper())


def _is_one_definition(text: str) -> bool:
    """Return whether the parser, though it met an error, took no more and no less than one definition."""
    depths = list(accumulate(1 if brace == "{" else -1 for brace in re.findall("[{}]", text)))
    if re.search(r"\b(namespace|extern)\b[^;]*\{", text):
        return False
    return not depths or (depths[0] == 1 and depths[-1] == 0 and depths.count(0) == 1)


def _top_level(node: Node) -> Iterator[Node]:
    if node.type in _SCOPES:
        for child in node.named_children:
            yield from _top_level(child)
    elif node.type not in _SCOPE_NAMES:
        yield node


def _defined_name(node: Node) -> str:
    """Return the name of a function or a class that has a body. A method goes by its class's name."""
    while node.type in ("template_declaration", "declaration", "type_definition"):
        node = node.child_by_field_name("type") or node.named_children[-1]
    if node.type not in ("function_definition", *_CLASSES) or not node.child_by_field_name("body"):
        return ""
    owner = None
    while inner := node.child_by_field_name("declarator") or node.child_by_field_name("name"):
        owner = node.child_by_field_name("scope") or owner
        node = inner.named_children[-1] if inner.type == "reference_declarator" else inner
    if owner:
        node = owner.child_by_field_name("name") or owner
    found = re.match(rb"\w+", node.text or b"")
    return found[0].decode() if found else ""
