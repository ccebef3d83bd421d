"""Changed-line coverage, by diff-cover, over the reports of all backends together."""

import glob
import importlib.util
import json
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from opgate.model import UsageError
from opgate.pipeline.pipeline import Pipeline
from opgate.pipeline.schema import ChangedLines
from opgate.plan.changes import Changes, changes_since

COMPILED = (".c", ".cc", ".cpp", ".cu", ".kps")


@dataclass(frozen=True)
class LineCoverage:
    covered: set[tuple[str, int]]
    missed: set[tuple[str, int]]
    unmatched: list[str]
    """The globs that match no report."""
    unmeasured: list[str]
    """The changed files of compiled code for which no report has a changed line."""


def line_coverage(pipeline: Pipeline, rule: ChangedLines, since: str) -> LineCoverage:
    """A line is covered if any backend ran it, and counts if any compiled it.

    diff-cover gets one report at a time: it cannot mix formats, and takes a line that only one report has for covered.
    """
    if importlib.util.find_spec("diff_cover") is None:
        raise UsageError("`changed_lines` needs diff-cover; install opgate with its extra `coverage`")
    changes, found = changes_since(pipeline, since), LineCoverage(set(), set(), [], [])
    for pattern in rule.reports:
        reports = glob.glob(pattern, root_dir=pipeline.resolve("."), recursive=True)  # noqa: PTH207
        found.unmatched.extend([] if reports else [pattern])
        for file, lines in (each for report in reports for each in _measure(changes, pipeline.resolve(report))):
            found.covered.update((file, line) for line in lines["covered_lines"])
            found.missed.update((file, line) for line in lines["violation_lines"])
    found.missed.difference_update(found.covered)
    seen = {file for file, _ in found.covered | found.missed}
    compiled = (each for each in changes.files if each.endswith(COMPILED) and (changes.root / each).exists())
    found.unmeasured.extend(each for each in compiled if not any(f"/{file}".endswith(f"/{each}") for file in seen))
    return found


def _measure(changes: Changes, report: Path) -> Iterator[tuple[str, Any]]:
    with TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "diff_cover.diff_cover_tool", str(report), "--compare-branch", changes.base]
        command += ["--include-untracked", "--quiet", "--format", f"json:{folder}/lines.json"]
        done = subprocess.run(command, cwd=changes.root, capture_output=True, text=True, errors="replace", check=False)
        if done.returncode or not report.stat().st_size:
            cause = (done.stderr.strip().splitlines() or ["it is empty"])[-1]
            raise UsageError(f"diff-cover cannot read {report} ({cause}); give Cobertura as .xml, or LCOV as .info")
        yield from json.loads(Path(folder, "lines.json").read_bytes())["src_stats"].items()
