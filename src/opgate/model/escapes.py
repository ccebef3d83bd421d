"""The forms in which a value can show in a message."""

import base64
import html
import json
import os
from collections.abc import Iterator
from urllib.parse import quote, quote_plus


def forms_of(value: str) -> Iterator[str]:
    """Yield a value as it is, line by line, and as Python, JSON, URLs, XML and HTTP headers escape it."""
    data = os.fsencode(value)
    yield value
    yield from (line.strip() for line in value.splitlines())
    for escaped in (repr(value)[1:-1], ascii(value)[1:-1], repr(data)[2:-1], json.dumps(value)[1:-1]):
        yield escaped
        yield repr(escaped)[1:-1]
    yield repr(value + '"')[1:-2]  # beside a double quote, Python escapes single quotes
    yield quote(data)
    yield quote(data, safe="")
    yield quote_plus(data)
    yield html.escape(value)
    yield html.escape(value, quote=False)
    yield data.hex()
    for offset in range(3):  # what comes before the value decides which bytes are encoded together
        yield base64.b64encode(data[offset:]).decode()
