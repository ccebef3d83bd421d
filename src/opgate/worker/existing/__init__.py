"""Runs a team's own pytest files, unmodified, and finds out which kernels they prove."""
