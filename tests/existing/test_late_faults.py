"""A card reports a kernel's fault only when somebody waits for it. The cards are scripted."""

from bare import TORCH, bare_suite

QUEUE = """
_C = ns()
pending = {}
def synchronize(index=0):
    if index in pending:
        raise RuntimeError(pending[index])
card.synchronize = synchronize
"""
FILES = {
    "unread": "def test_unread(): torch.pending[0] = 'card fault'\ndef test_next(): torch.card.synchronize()",
    "last": "def test_last(): torch.pending[0] = 'words that the plugin does not list'",
    "second_card": "def test_second_card(): torch.pending[1] = 'card fault'",
    "wrong_too": "def test_wrong_too(): torch.pending[0] = 'unlisted'; assert 1 == 2",
    "expected": """
def test_expected():
    torch.pending[0] = 'card fault'
    with pytest.raises(RuntimeError):
        torch.card.synchronize()
""",
    "unused": """
def test_card_is_not_started():
    torch.card.is_initialized = lambda: False
    torch.pending[0] = 'waiting started the card'
""",
    "on_import": "torch.pending[0] = 'card fault'\ndef test_after_import(): pass",
    "at_the_end": "def test_early(pytestconfig): pytestconfig.add_cleanup(lambda: torch.pending.update({0: 'x'}))",
}


def test_a_fault_that_no_test_reads_is_charged_to_the_test_that_caused_it(project):
    bare_suite(project, cards=2, devices=2)
    project.write("scripted/torch/__init__.py", TORCH + QUEUE)
    for name, body in FILES.items():
        project.write(f"tests/test_{name}.py", f"import pytest, torch\n{body}\n")
    project.opgate("ci")
    outcomes = {name.rpartition("/")[2]: outcome for name, outcome in project.outcomes().items()}
    assert outcomes == {
        "test_unread": "error",
        "test_next": "passed",
        "test_last": "error",
        "test_second_card": "error",
        "test_wrong_too": "failed",
        "test_expected": "passed",
        "test_card_is_not_started": "passed",
        "test_on_import.py": "error",
        "test_early": "passed",
        "test_at_the_end.py": "error",
    }
    assert "device error: RuntimeError: unlisted" in next(project.out.glob("*/junit.xml")).read_text()
