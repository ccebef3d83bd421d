"""Runs one job: its tests to their end, and their proof."""
