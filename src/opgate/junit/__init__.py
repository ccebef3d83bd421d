"""JUnit XML: read as real tools write it, written with opgate's evidence, and merged."""
