from argparse import Namespace

from opgate.junit.find import expand, xml_under
from opgate.junit.merge import GATED_ROOT, MERGED_ROOT, merge
from opgate.junit.read import root_name
from opgate.model import UsageError
from opgate.report.progress import counts, say
from opgate.report.text import print_json


def main(arguments: Namespace) -> int:
    output, named = arguments.output, expand(arguments.files)
    found = expand(each for path in named for each in (xml_under(path) if path.is_dir() else [path]))
    merged = [path for path in found if root_name(path) in (MERGED_ROOT, GATED_ROOT)]
    if not (paths := [path for path in found if path not in merged]):
        raise UsageError("there is no report to merge; merged files are never read back, so name the original ones")
    if any(path.resolve() == output.resolve() for path in paths):
        raise UsageError(f"{output} is one of the inputs; write to another file")
    for path in (each for each in merged if each.resolve() != output.resolve()):
        # Passing over it could lose failures, and reading it could count them twice.
        if path in named:
            raise UsageError(f"{path} is merged output, which is never read back; name the original reports")
        say(f"{path} is merged output, and was not read")
    totals = merge(paths, output)
    if arguments.json:
        print_json(totals)
    else:
        print(f"{output}: {totals.tests} tests, {counts(totals)}")
    return 0
