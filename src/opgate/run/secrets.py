"""Keeps the environment's secrets out of results."""

import os
import re
from collections.abc import Iterable, Mapping

_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASSW|CREDENTIAL|PRIVATE|API_?KEY|(^|_)(KEY|PASS|AUTH|JWT|AK|SK)($|_)", re.I)
_URL_PASSWORD = re.compile(r"(?<=://)[^/\s@]{1,512}(?=@)")
_SHORTEST = 6


def secrets_in(env: Mapping[str, str]) -> list[str]:
    """Return the values of the variables that are named like secrets, longest first."""
    values = set()
    for name, value in env.items():
        if len(value) >= _SHORTEST and _SECRET_NAME.search(name):
            values.add(value)
    return sorted(values, key=len, reverse=True)


def redact(text: str, secrets: Iterable[str] | None = None) -> str:
    """Return text without the secrets, which by default are those of this process."""
    if secrets is None:
        secrets = secrets_in(os.environ)
    for secret in secrets:
        text = text.replace(secret, "***")
    return _URL_PASSWORD.sub("***", text)
