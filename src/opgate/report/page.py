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
    backends = {name: replace(report, claims={}) for name, report in judgement.backends.items()}
    shown = replace(judgement, backends=backends, failures={}, tolerances={})
    lines = {name: figures(report) for name, report in backends.items() if report.claimed is not None}
    data = msgspec.json.encode({"gate": shown, "figures": lines}).replace(b"<", b"\\u003c")
    frame, style, script = ((ASSETS / f"page.{suffix}").read_bytes() for suffix in ("html", "css", "js"))
    allowed = base64.b64encode(hashlib.sha256(script).digest())
    return frame % {b"hash": allowed, b"style": style, b"data": data, b"script": script}
