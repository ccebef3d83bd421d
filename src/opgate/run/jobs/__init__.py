"""Runs one job: its tests to their end, their proof, and their scripts."""
