from hypothesis import given
from hypothesis import strategies as st

from opgate.model import matches
from opgate.pipeline.glob_index import GlobIndex


@given(st.lists(st.text("abB[*?", min_size=1, max_size=12), max_size=20), st.text("abB[", max_size=14))
def test_the_index_finds_what_trying_each_glob_finds(patterns, text):
    index = GlobIndex()
    for number, pattern in enumerate(patterns):
        index.add(pattern, number)
    expected = {number for number, pattern in enumerate(patterns) if matches(text, [pattern])}
    assert set().union(*index.find(text)) == expected
