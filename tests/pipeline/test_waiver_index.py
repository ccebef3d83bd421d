import datetime

from hypothesis import given
from hypothesis import strategies as st

from opgate.model import Cell, DType
from opgate.pipeline.waiver_index import Subject, WaiverIndex
from opgate.pipeline.waivers import Waiver

TEXT = st.text("aB[*?", min_size=1, max_size=3)
PATTERNS = st.lists(TEXT, max_size=2).map(tuple)
AIM = st.none() | st.builds(Cell, st.just("cpu"), st.text("ab", min_size=1, max_size=2), st.just(DType.FP32))


@given(st.lists(st.tuples(PATTERNS, PATTERNS, st.booleans()), max_size=20), st.lists(TEXT, min_size=1, max_size=2), AIM)
def test_the_index_finds_what_trying_each_waiver_finds(selectors, ids, aim):
    waivers = [
        Waiver(reason="Known.", op=ops, test=tests, exact=exact and bool(tests), until=datetime.date.max)
        for ops, tests, exact in selectors
        if ops or tests
    ]
    expected = [waiver for waiver in waivers if any(waiver.filter.selects(test, aim) for test in ids)]
    assert WaiverIndex(waivers).selecting(Subject("cpu", "3", "cpu_fp32", ids[0], aim, tuple(ids[1:]))) == expected
