"""Judges the kernel calls of a live workload, inside its own process."""
