"""The build under test: its interpreter, what is installed in it, and what steers it."""
