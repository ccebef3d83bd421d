"""report.html: one file that loads nothing. The scripts build the page from data, and only ever set text."""

import base64
import hashlib
from dataclasses import replace
from pathlib import Path

import msgspec

from opgate.gate.verdict import Judgement
from opgate.model import DType, FindingKind
from opgate.report import sentences
from opgate.report.faults import faults_of, is_failure
from opgate.report.summary import OF_THE_CHANGE
from opgate.report.titles import fault_title, kind_title

ASSETS = Path(__file__).with_name("assets")
SCRIPTS = (
    *("elements", "cells", "terms", "search", "view"),
    *("faults", "findings", "overview", "workloads", "charts", "history"),
    *("panel", "map", "start"),
)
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
        "faults": [replace(fault, title=fault_title(fault)) for fault in faults_of(judgement.findings)],
        "excluded": _excluded(judgement),
        "kindTitles": {kind: kind_title(kind) for kind in FindingKind},
        "changeKinds": list(OF_THE_CHANGE),
    }
    # Without this, a test's output could close the <script> that holds the data.
    return msgspec.json.encode(data).replace(b"<", b"\\u003c")


def _excluded(judgement: Judgement) -> list[tuple[str, str, list[DType]]]:
    """Return each backend and op with the dtypes that are claimed, and that the run does not count."""
    counted = {(cell.backend, cell.op, cell.dtype) for cell in judgement.cells}
    excluded = []
    for backend, report in judgement.backends.items():
        for op, dtypes in report.claims.items():
            left_out = [dtype for dtype in dtypes if (backend, op, dtype) not in counted]
            if left_out:
                excluded.append((backend, op, left_out))
    return excluded
