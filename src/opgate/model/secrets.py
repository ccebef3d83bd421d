"""Keeps the environment's secrets out of results. Redact a text before cutting it, or a short end stays behind."""

import os
import re
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from urllib.parse import unquote

SHORTEST = 6
"""A shorter value is too likely to be an ordinary word."""
PART = 10
"""So many characters in a row of a secret are redacted wherever they stand."""
MASK = "***"

_SECRET_NAME = re.compile(
    r"TOKEN(?!I[SZ]ER)|SECRET|PASSW|PASSPHRASE|CREDENTIAL|(?<!GO)PRIVATE|WEBHOOK|(API|ACCESS)_?KEY|_PWD$"
    r"|(^|_)(KEY|PASS|PSW|PAT|CREDS|AUTH|JWT|AK|SK)($|_)",
    re.IGNORECASE,
)
# A login without a password is a token if it is long, and otherwise a name such as `git`.
_URL_PASSWORD = re.compile(r"://(?:[^/\s@:]*:|(?=[^/\s@:]{20}))([^/\s@]+)@")
_WORD = 8
"""Bytes that are looked up at once, as one integer."""
_STRIDE = PART - _WORD + 1
"""Each part of a secret holds a whole word that starts at a multiple of this, wherever the part stands."""

_declared: set[str] = set()


class Secrets:
    """Some secret values, with their long parts, and their forms in Python, JSON, URLs, XML, hex and base64."""

    def __init__(self, values: frozenset[str]) -> None:
        from opgate.model.escapes import forms_of  # every command imports this module, and few need these
        from opgate.model.token_shapes import TOKEN_SHAPES

        self._shapes = TOKEN_SHAPES
        self._whole: set[str] = set()
        self._parts: set[str] = set()
        for value in values:
            # The path of a key file shares its folders with the paths of tests.
            if value.startswith("/") and os.path.exists(value):  # noqa: PTH110
                self._whole.add(value)
                continue
            for form in forms_of(value):
                if SHORTEST <= len(form) < PART:
                    self._whole.add(form)
                self._parts.update(form[start : start + PART] for start in range(len(form) - PART + 1))
        self._words: set[int] = set()
        for part in self._parts:
            self._words.update(*_words_in(_encoded(part), stride=1))

    def may_be_in(self, text: str) -> bool:
        """Return False if `redact` would change nothing in a text. This is quick enough for whole reports."""
        if any(value in text for value in self._whole):
            return True
        return self._may_have_part(text) or any(shape.search(text) for shape in self._shapes)

    def redact(self, text: str) -> str:
        """Return text with a mask in the place of each secret, and of whatever has the shape of a credential."""
        for shape in self._shapes:  # first, since a mask inside a token would spoil its shape
            text = shape.sub(_mask_group, text)
        if self._may_have_part(text):
            text = self._without_parts(text)
        for value in sorted(self._whole, key=len, reverse=True):
            text = text.replace(value, MASK)
        return text

    def _may_have_part(self, text: str) -> bool:
        if not self._words:
            return False
        return not all(map(self._words.isdisjoint, _words_in(_encoded(text), _STRIDE)))

    def _without_parts(self, text: str) -> str:
        pieces = []
        masked_to = -1
        for start in range(len(text) - PART + 1):
            if text[start : start + PART] in self._parts:
                if start > masked_to:
                    pieces += [text[max(masked_to, 0) : start], MASK]
                masked_to = start + PART
        return "".join(pieces) + text[max(masked_to, 0) :]


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _words_in(data: bytes, stride: int) -> Iterable[memoryview]:
    """Yield views that together hold the word at each multiple of `stride`, without copying."""
    for start in range(0, _WORD * stride, stride):
        rest = memoryview(data)[start:]
        if len(rest) >= _WORD:
            yield rest[: len(rest) - len(rest) % _WORD].cast("Q")[::stride]


def _mask_group(found: re.Match[str]) -> str:
    return found.string[found.start() : found.start(1)] + MASK + found.string[found.end(1) : found.end()]


def is_named_like_a_secret(variable: str) -> bool:
    """Return whether a variable's value must not be written, however short it is."""
    return bool(_SECRET_NAME.search(variable))


def _secret_values(named_values: Iterable[tuple[str, str]]) -> frozenset[str]:
    values = set()
    for name, value in named_values:
        if is_named_like_a_secret(name):
            values.add(value)
        for password in _URL_PASSWORD.findall(value):
            values.update((password, unquote(password)))
    return frozenset(value for value in values if len(value) >= SHORTEST)


def declare_secrets(named_values: Iterable[tuple[str, str]]) -> None:
    """Have this process mask the secrets among a pipeline's variables and URLs too, from now on."""
    _declared.update(_secret_values(named_values))


def secrets_in(env: Mapping[str, str]) -> Secrets:
    """Return the declared secrets, the values of variables that are named like secrets, and the passwords in URLs."""
    return _secrets(_secret_values(env.items()) | _declared)


def own_secrets() -> Secrets:
    """Return the declared secrets, and those that this process's environment held at the first call."""
    return _secrets(_own_values() | _declared)


def redact(text: str) -> str:
    """Return text without the secrets of this process."""
    return own_secrets().redact(text)


@cache
def _own_values() -> frozenset[str]:
    return _secret_values(os.environ.items())


@lru_cache(maxsize=16)
def _secrets(values: frozenset[str]) -> Secrets:
    return Secrets(values)
