"""Recorded kernel calls: the trace file, the calls that a session replays, and what a workload needs."""
