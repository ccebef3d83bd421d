"""One bad card or one fault costs one test."""

import pytest

from bare import bare_suite

SURFACES = {
    "raised": "raise RuntimeError('card fault')",
    "chained": "raise ValueError('no') from RuntimeError('card fault')",
    "expected": "pytest.raises(RuntimeError, boom)",
    "expected_by_unittest": "unittest.TestCase().assertRaises(RuntimeError, boom)",
    "expected_by_hand": "try: boom()\n    except RuntimeError as error: assert 'fault' in str(error)",
    "caught": "try: boom()\n    except Exception: pass",
    "suppressed": "with contextlib.suppress(RuntimeError): boom()",
    "finaliser": "type('Buffer', (), {'__del__': boom})()",
    "thread": "thread = threading.Thread(target=boom); thread.start(); thread.join()",
    "warning": "warnings.warn('card fault')",
    "printed": "os.write(2, b'card fault')",
}
POISONED = """
import contextlib, os, threading, unittest, warnings, pytest
dead = []
def boom(*_): raise RuntimeError("card fault")
def test_{name}():
    dead.append(1)
    {body}
def test_after_{name}(): assert not dead
"""


def test_a_device_error_ends_its_process_however_it_surfaces(project):
    bare_suite(project, cards=1)
    for name, body in SURFACES.items():
        project.write(f"tests/test_{name}.py", POISONED.format(name=name, body=body))
    project.opgate("ci")
    passed = {name for name, outcome in project.outcomes().items() if outcome == "passed"}
    assert passed == {f"test_after_{name}" for name in SURFACES} | {
        f"test_{name}" for name in SURFACES if "expected" in name
    }


def test_a_card_on_which_tests_hang_is_drained_though_it_is_called_healthy(project):
    source = """
        import os, time, pytest
        @pytest.mark.parametrize("n", range(3))
        def test_k(n): time.sleep(600 if os.environ["CARDS"] == "0" else 0)
    """
    bare_suite(project, cards=2, timeout=2, retries=1)
    for name in "abc":
        project.write(f"tests/test_{name}.py", source)
    ran = project.opgate("ci", "--json")
    assert ran.code == 0
    assert len(ran.findings("drained")) == 1


@pytest.mark.parametrize("cards", [1, 2])
def test_a_retry_goes_to_another_card_and_the_failure_names_its_own(project, cards):
    bare_suite(project, cards=cards, retries=1).write("tests/test_a.py", "def test_a(): assert 0")
    [finding] = project.opgate("ci", "--json").findings("failure")
    result = project.results()["test_a"]
    assert finding["card"] == result.card
    assert len({result.card, result.attempts[0].card}) == cards


def test_a_device_error_that_is_only_printed_is_found_at_import_at_exit_and_far_back(project):
    fault = "os.write(2, b'card fault')"
    flood = "os.write(1, b'x' * (65 << 20))"
    # The controller looks at the size of the log four times a second.
    wait_for_cut = "any(os.fstat(1).st_size < 1 << 20 or time.sleep(0.1) for _ in range({}))"
    sources = {
        "at_import": f"{fault}\ndef test_a(): pass",
        "at_exit": f"def test_a(): atexit.register(lambda: [{fault}, os.write(1, b'x' * (2 << 20))])",
        "long_ago": f"def test_long_ago():\n    {fault}\n    {flood}\n    {wait_for_cut.format(10)}",
        "only_loud": f"def test_only_loud():\n    {flood}\n    assert {wait_for_cut.format(600)}",
        "quiet": "print('fine')\ndef test_a(): atexit.register(print, 'fine')",
    }
    bare_suite(project, cards=1)
    for name, source in sources.items():
        project.write(f"tests/test_{name}.py", f"import atexit, os, time\n{source}")
    files = {"../tests/test_at_import.py", "../tests/test_at_exit.py"}
    assert project.opgate("ci", "--json").named("failure") == files | {"test_long_ago"}
