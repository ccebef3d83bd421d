"""What the tests of a suite have shown together, which decides what the next test is asked."""

import pytest

from opgate.model import Cell
from opgate.model.proof import CORRUPTIONS, Corruption, Output, Trial
from opgate.results.journal import Journal, ResultRecorded
from synthetic import result

ADD = Cell.parse("cpu/add/fp32")
PROVING = result("proven", test="suite::a", trials=(Trial(ADD, Output(), CORRUPTIONS),))
OVERRULED = result("reached", test="suite::a", trials=(Trial(ADD, Output(), missed=(Corruption.SCALED,)),))


@pytest.mark.parametrize(
    ("job", "later", "is_proven"),
    [
        ("suite::file#2", result("failed", test="suite::a#2", round=2), False),
        ("suite::file", OVERRULED, False),
        ("suite::file#2", result("failed", test="suite::b#2", round=2), True),
    ],
    ids=["it fails in a later round", "it had the kernel's own output", "another test fails"],
)
def test_other_tests_are_asked_again_once_a_proof_is_withdrawn(job, later, is_proven):
    journal = Journal()
    journal.add(ResultRecorded("suite::file", PROVING))
    journal.add(ResultRecorded(job, later))
    assert journal.proofs["suite"][ADD].is_complete == is_proven
