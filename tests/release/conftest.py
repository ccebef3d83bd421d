"""Black-box tests that hold every later opgate to what 0.1.0 wrote, read and exported."""

collect_ignore = ["format1", "frozen"]  # the test files in these belong to the frozen projects
