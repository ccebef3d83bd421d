"""Runs over time, in one SQLite file. Like the gate, this reads only files."""
