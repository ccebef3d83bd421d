"""What will run: the sessions of a run, and the tests of a session."""
