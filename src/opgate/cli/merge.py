from argparse import Namespace

from opgate.junit.find import expand, xml_under
from opgate.junit.merge import GATED_ROOT, MERGED_ROOT, merge
from opgate.junit.read import root_name
from opgate.model import UsageError
from opgate.report.progress import counts
from opgate.report.text import print_json


def main(arguments: Namespace) -> int:
    output = arguments.output
    found = [each for path in expand(arguments.files) for each in (xml_under(path) if path.is_dir() else [path])]
    paths = [path for path in expand(found) if root_name(path) not in (MERGED_ROOT, GATED_ROOT)]
    if not paths:
        raise UsageError("there is no report to merge; merged files are never read back, so name the original ones")
    if any(path.resolve() == output.resolve() for path in paths):
        raise UsageError(f"{output} is one of the inputs; write to another file")
    for path in sorted(set(found) - set(paths)):
        if path.resolve() != output.resolve() and root_name(path) in (MERGED_ROOT, GATED_ROOT):
            # Passing over it could lose failures, and reading it could count them twice.
            raise UsageError(f"{path} is merged output, which is never read back; name the original reports")
    totals = merge(paths, output)
    if arguments.json:
        print_json(totals)
    else:
        print(f"{output}: {totals.tests} tests, {counts(totals)}")
    return 0
