"""Records the checks that a test makes, in whatever form, so that the gate can tell when they get looser.

Python's trace and profile functions and the test's source show the checks. No helper is wrapped and no code is
rewritten, so a coverage tool can run beside this. Each check becomes an `atol` and an `rtol`, so that two forms can be
compared. A comparison of shapes, dtypes or lengths is no check.

A check in a shared fixture or in `setUpClass` counts for each test that uses it. A check that a file makes while it is
imported counts for each of the file's tests. An `assert` about values in the project's own library counts for each
test that reaches it.
"""
