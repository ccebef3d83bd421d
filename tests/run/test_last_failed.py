"""`--last-failed` passes only once every test that failed has run again."""

from bare import bare_suite

SOURCE = """
import os, uuid, pytest
@pytest.mark.parametrize("seed", [uuid.uuid4().hex])
def test_fuzz(seed): assert 0
def test_mended(): assert os.environ.get("MENDED")
"""


def test_only_a_failure_whose_test_is_not_found_again_stands(project):
    bare_suite(project).write("tests/test_a.py", SOURCE)
    project.write("tests/test_b.py", "import os\nos.environ['MENDED']\ndef test_b(): pass")
    [fuzz] = project.opgate("ci", "--json").named("failure") - {"test_mended", "../tests/test_b.py"}
    assert project.opgate("run", "cpu", "--last-failed", "--json", MENDED=1).named("failure") == {fuzz}
