"""Runs sessions and writes their results. Nothing here judges or prints."""
