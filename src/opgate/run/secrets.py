"""Keeps the environment's secrets out of results."""

import os
import re
from collections.abc import Iterable, Mapping

_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASSW|CREDENTIAL|PRIVATE|API_?KEY|(^|_)(KEY|PASS|AUTH|JWT|AK|SK)($|_)", re.I)
_URL_PASSWORD = re.compile(r"(?<=://)[^/\s@]{1,512}(?=@)")
_SHORTEST = 6


def secrets_in(env: Mapping[str, str]) -> list[str]:
    values = {value for name, value in env.items() if len(value) >= _SHORTEST and _SECRET_NAME.search(name)}
    return sorted(values, key=len, reverse=True)


def redact(text: str, secrets: Iterable[str] | None = None) -> str:
    """By default, the secrets of this process."""
    for secret in secrets_in(os.environ) if secrets is None else secrets:
        text = text.replace(secret, "***")
    return _URL_PASSWORD.sub("***", text)
