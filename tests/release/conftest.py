"""Black-box tests that hold every later opgate to what earlier releases wrote, read and exported."""

import pytest

pytest.register_assert_rewrite("release.gates")
collect_ignore = ["format1", "format2", "frozen"]  # the test files in these belong to the frozen projects
