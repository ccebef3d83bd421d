"""report.html: one file that loads nothing. The scripts build the page from data, and only ever set text."""

import base64
import hashlib
from dataclasses import replace
from pathlib import Path

import msgspec

from opgate.gate.verdict import Judgement
from opgate.report import sentences
from opgate.report.faults import faults_of, is_failure

ASSETS = Path(__file__).with_name("assets")
SCRIPTS = ("elements", "terms", "view", "findings", "overview", "charts", "panel", "map", "start")
"""In the order in which they build on each other."""


def page(judgement: Judgement) -> bytes:
    """Return the content of report.html."""
    template = (ASSETS / "page.html").read_bytes()
    style = (ASSETS / "page.css").read_bytes()
    script = b'"use strict";\n' + b"\n".join((ASSETS / f"{name}.js").read_bytes() for name in SCRIPTS)
    # The page's content security policy allows only the script with this hash.
    script_hash = base64.b64encode(hashlib.sha256(script).digest())
    return template % {b"hash": script_hash, b"style": style, b"data": _page_data(judgement), b"script": script}


def _page_data(judgement: Judgement) -> bytes:
    """Return the JSON from which the page is built, without what only a baseline needs."""
    backends = {name: replace(report, claims={}) for name, report in judgement.backends.items()}
    others = [finding for finding in judgement.findings if not is_failure(finding)]
    shown = replace(judgement, failures={}, tolerances={}, signatures=None, passed={}, entered={})
    shown = replace(shown, backends=backends, findings=others)
    about_backends = {}
    for name, report in judgement.backends.items():
        has_figures = report.claimed is not None
        about_backends[name] = sentences.platform(report) if has_figures else sentences.why_no_figures(name, judgement)
    data = {
        "gate": shown,
        "why": sentences.why(judgement),
        "aboutBackends": about_backends,
        "faults": faults_of(judgement.findings),
    }
    # Without this, a test's output could close the <script> that holds the data.
    return msgspec.json.encode(data).replace(b"<", b"\\u003c")
