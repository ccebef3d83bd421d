"""Keeps the environment's secrets out of results."""

import os
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASSW|CREDENTIAL|PRIVATE|API_?KEY|(^|_)(KEY|PASS|AUTH|JWT|AK|SK)($|_)", re.I)
_URL_PASSWORD = re.compile(r"(?<=://)[^/\s@]{1,512}(?=@)")
_SHORTEST = 6


@lru_cache(maxsize=8)
def _secrets(variables: Iterable[tuple[str, str]]) -> list[str]:
    values = {value for name, value in variables if len(value) >= _SHORTEST and _SECRET_NAME.search(name)}
    return sorted(values, key=len, reverse=True)


def redact(text: str, env: Mapping[str, str] = os.environ) -> str:
    if not text:
        return text
    for secret in _secrets(tuple(env.items())):
        text = text.replace(secret, "***")
    return _URL_PASSWORD.sub("***", text)
