"""Claims that need no build: those of a file, and those of a source tree."""
