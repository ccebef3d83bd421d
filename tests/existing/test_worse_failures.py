"""A waiver for one failure of a pytest file does not excuse a worse one that reads alike."""

from bare import bare_suite

HEAD = "import atexit, os, library, pytest\nWORSE = 'WORSE' in os.environ\n"
LIBRARY = """
import os
def add_one(x):
    assert "WORSE" not in os.environ, "unsupported dtype"
    return x + 1.001
"""
FILES = {
    "crash_at_import": "WORSE and os.abort()\natexit.register(os.abort)\ndef test_a(): pass",
    "error_in_setup": "@pytest.fixture\ndef f():\n    WORSE and 1 / 0\n    yield\n    1 / 0\ndef test_a(f): pass",
    "assertion_of_a_library": "def test_a():\n    assert library.add_one(1) == 2",
    "device_error_behind": "def test_a():\n    WORSE and os.write(2, b'card fault')\n    raise ValueError('no')",
}


def test_a_waiver_excuses_its_own_failure_and_not_the_worse_one(project):
    bare_suite(project, cards=1, waivers=[], pythonpath=["../site-packages"])
    project.write("site-packages/library.py", LIBRARY)
    for name, source in FILES.items():
        project.write(f"tests/test_{name}.py", HEAD + source)
    project.opgate("ci")
    project.write("pipelines/waivers.yaml", project.opgate("waive", "--reason", "Known.").out)
    assert project.opgate("ci").code == 0

    findings = project.opgate("ci", "--json", WORSE=1).findings("failure")
    blamed = {finding["test"].split("::")[1] for finding in findings if finding["blocking"]}
    assert blamed == {f"../tests/test_{name}.py" for name in FILES}
