"""Reads a run with faults planted through `faults/sitecustomize.py`."""

from opgate.junit.read import Report
from opgate.model import matches


def result_of(project, test):
    return next(result for result in Report(project.out / "junit.xml") if matches(result.test, [test]))


def script_that_fails_until_mended(project, python, result, asserted):
    """Return a failure's script, having seen it fail under the faults and pass without them."""
    written = project.opgate("explain", *map(str, result.aim), "--script", "--test", result.test)
    script = project.write("script.py", written.out)
    faulty = project.run(python, script, PYTHONPATH="faults")
    assert asserted in faulty.err.partition("AssertionError: ")[2], faulty.err
    sound = project.run(python, script)
    assert (sound.code, sound.out.splitlines()[-1:]) == (0, ["the results are right"]), sound.err
    return written.out
