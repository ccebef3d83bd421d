"""A driver that has started is of no use to a forked process. The card is scripted."""

import pytest

from bare import TORCH, bare_suite

DRIVER = """
importer = os.getpid()
started_by = []
card._is_in_bad_fork = lambda: bool(started_by) and started_by != [os.getpid()]
"""
PRELOADS = {
    "through_torch": "import os, torch\ntorch.started_by.append(os.getpid())",
    "through_a_library": "driver = open('/dev/full')",
    "harmless": "quiet = open('/dev/null')",
}


@pytest.mark.parametrize("preload", PRELOADS)
def test_files_are_forked_only_if_no_preload_has_started_the_driver(project, preload):
    bare_suite(project, cards=1, preload=[preload])
    project.write("scripted/torch/__init__.py", TORCH + DRIVER)
    project.write(f"scripted/{preload}.py", PRELOADS[preload])
    check = f"(torch.importer != os.getpid()) is {preload == 'harmless'}"
    project.write("tests/test_card.py", f"import os, torch\ndef test_card(): assert {check}\n")
    project.opgate("ci")
    assert project.outcomes() == {"test_card": "passed"}
