"""Keeps the environment's secrets out of results. Redact a text before cutting it, or a short end stays behind."""

import os
import re
from collections.abc import Mapping
from functools import cache, lru_cache

SHORTEST = 6
"""A shorter value is too likely to be an ordinary word."""
PART = 10
"""So many characters in a row of a secret are redacted wherever they stand."""
MASK = "***"

_SECRET_NAME = re.compile(
    r"TOKEN(?!I[SZ]ER)|SECRET|PASSW|PASSPHRASE|CREDENTIAL|PRIVATE|WEBHOOK|(API|ACCESS)_?KEY|_PWD$"
    r"|(^|_)(KEY|PASS|PSW|PAT|CREDS|AUTH|JWT|AK|SK)($|_)",
    re.IGNORECASE,
)
_URL_LOGIN = re.compile(r"(?<=://)[^/\s@]{1,512}(?=@)")
_URL_PASSWORD = re.compile(r"://[^/\s@:]*:([^/\s@]+)@")


class Secrets:
    """Some secret values, with their escaped forms and their long parts."""

    def __init__(self, values: frozenset[str]) -> None:
        from opgate.model.escapes import forms_of  # every command imports this module, and few need the forms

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

    def redact(self, text: str) -> str:
        """Return text with a mask in the place of each secret, and of each login in a URL."""
        if self._parts:
            text = self._without_parts(text)
        for value in sorted(self._whole, key=len, reverse=True):
            text = text.replace(value, MASK)
        return _URL_LOGIN.sub(MASK, text)

    def _without_parts(self, text: str) -> str:
        pieces = []
        masked_to = -1
        for start in range(len(text) - PART + 1):
            if text[start : start + PART] in self._parts:
                if start > masked_to:
                    pieces += [text[max(masked_to, 0) : start], MASK]
                masked_to = start + PART
        return "".join(pieces) + text[max(masked_to, 0) :]


def secrets_in(env: Mapping[str, str]) -> Secrets:
    """Return the values of the variables that are named like secrets, and the passwords in any variable's URLs."""
    values = set()
    for name, value in env.items():
        if _SECRET_NAME.search(name):
            values.add(value)
        values.update(_URL_PASSWORD.findall(value))
    return _secrets(frozenset(value for value in values if len(value) >= SHORTEST))


@cache
def own_secrets() -> Secrets:
    """Return the secrets that this process's environment held at the first call."""
    return secrets_in(os.environ)


def redact(text: str) -> str:
    """Return text without the secrets of this process."""
    return own_secrets().redact(text)


@lru_cache(maxsize=16)
def _secrets(values: frozenset[str]) -> Secrets:
    return Secrets(values)
