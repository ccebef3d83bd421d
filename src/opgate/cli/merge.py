"""`opgate merge`."""

from argparse import Namespace
from pathlib import Path

from opgate.cli.refusal import withdrawing
from opgate.junit.find import expand, xml_under
from opgate.junit.merge import merge
from opgate.junit.parse import root_name
from opgate.junit.roots import GATED_ROOT, MERGED_ROOT
from opgate.model import UsageError
from opgate.report.text import counts, print_json, say


def main(arguments: Namespace) -> int:
    """Merge JUnit files into one, and print the totals."""
    with withdrawing(arguments):
        totals = merge(_reports(expand(arguments.files), arguments.output), arguments.output)
    if arguments.json:
        print_json(totals)
    else:
        print(f"{arguments.output}: {totals.tests} tests, {counts(totals)}")
    return 0


def _reports(named: list[Path], output: Path) -> list[Path]:
    """Return the original reports among the named files and in the named folders."""
    found = []
    for path in named:
        found += xml_under(path) if path.is_dir() else [path]
    reports = []
    merged = []
    for path in expand(found):
        if root_name(path) in (MERGED_ROOT, GATED_ROOT):
            merged.append(path)
        elif path.resolve() == output.resolve():
            raise UsageError(f"{output} is one of the inputs; write to another file")
        else:
            reports.append(path)
    if not reports:
        raise UsageError("there is no report to merge; merged files are never read back, so name the original ones")
    for path in merged:
        if path.resolve() == output.resolve():
            continue
        # Passing over a merged file could lose failures, and reading it could count them twice.
        if path in named:
            raise UsageError(f"{path} is merged output, which is never read back; name the original reports")
        say(f"{path} is merged output, and was not read")
    return reports
