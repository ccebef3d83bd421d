"""report.html: one file that loads nothing. The script builds the page from data, and only ever sets text."""

import base64
import hashlib
from dataclasses import replace
from pathlib import Path

import msgspec

from opgate.gate.verdict import Judgement
from opgate.report.terminal import figures

ASSETS = Path(__file__).with_name("assets")


def page(judgement: Judgement) -> bytes:
    """Return the content of report.html."""
    template = (ASSETS / "page.html").read_bytes()
    style = (ASSETS / "page.css").read_bytes()
    script = (ASSETS / "page.js").read_bytes()
    # The page's content security policy allows only the script with this hash.
    script_hash = base64.b64encode(hashlib.sha256(script).digest())
    return template % {b"hash": script_hash, b"style": style, b"data": _page_data(judgement), b"script": script}


def _page_data(judgement: Judgement) -> bytes:
    """Return the JSON from which the script builds the page, without the fields that the page does not show."""
    backends = {}
    figures_by_backend = {}
    for name, report in judgement.backends.items():
        backends[name] = replace(report, claims={})
        if report.claimed is not None:
            figures_by_backend[name] = figures(report)
    shown = replace(judgement, backends=backends, failures={}, tolerances={}, signatures=None, passed={})
    data = msgspec.json.encode({"gate": shown, "figures": figures_by_backend})
    return data.replace(b"<", b"\\u003c")  # or a test's output could close the <script> that holds the data
