"""Claims that need no build: those of a source tree."""
