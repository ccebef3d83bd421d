"""Changed-line coverage, by diff-cover, over the reports of all backends together."""

import glob
import importlib.util
import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from opgate.model import UsageError
from opgate.model.line_coverage import LineCoverage
from opgate.model.suffixes import COMPILED
from opgate.pipeline.pipeline import Pipeline
from opgate.pipeline.schema import ChangedLines
from opgate.plan.changes import Changes, changes_since


def line_coverage(pipeline: Pipeline, rule: ChangedLines, since: str) -> LineCoverage:
    """Return the coverage of the lines that have changed since a revision.

    A line is covered if any backend ran it, and counts if any compiled it.
    """
    if importlib.util.find_spec("diff_cover") is None:
        raise UsageError("`changed_lines` needs diff-cover; install opgate with its extra `coverage`")
    changes = changes_since(pipeline, since)
    covered: set[tuple[str, int]] = set()
    missed: set[tuple[str, int]] = set()
    unmatched = []
    for pattern in rule.reports:
        reports = glob.glob(pattern, root_dir=pipeline.resolve("."), recursive=True)  # noqa: PTH207
        if not reports:
            unmatched.append(pattern)
        # One report at a time: diff-cover cannot mix formats, and takes a line that only one report has for covered.
        for report in reports:
            for file, lines in _run_diff_cover(changes, pipeline.resolve(report)).items():
                covered.update((file, line) for line in lines["covered_lines"])
                missed.update((file, line) for line in lines["violation_lines"])
    missed -= covered
    measured_files = {file for file, _ in covered | missed}
    return LineCoverage(covered, missed, unmatched, _unmeasured_files(changes, measured_files))


def _unmeasured_files(changes: Changes, measured_files: set[str]) -> list[str]:
    unmeasured = []
    for file in changes.files:
        if not file.endswith(COMPILED) or not (changes.root / file).exists():
            continue
        if not any(f"/{measured}".endswith(f"/{file}") for measured in measured_files):
            unmeasured.append(file)
    return unmeasured


def _run_diff_cover(changes: Changes, report: Path) -> dict[str, Any]:
    """Return diff-cover's statistics for each changed file that a coverage report measures."""
    with TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "diff_cover.diff_cover_tool", str(report), "--compare-branch", changes.base]
        command += ["--include-untracked", "--quiet", "--format", f"json:{folder}/lines.json"]
        process = subprocess.run(command, cwd=changes.root, capture_output=True, text=True, errors="replace")
        if process.returncode or not report.stat().st_size:
            errors = process.stderr.strip().splitlines()
            cause = errors[-1] if errors else "it is empty"
            raise UsageError(f"diff-cover cannot read {report} ({cause}); give Cobertura as .xml, or LCOV as .info")
        statistics: dict[str, Any] = json.loads(Path(folder, "lines.json").read_bytes())["src_stats"]
    return statistics
