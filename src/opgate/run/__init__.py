"""Runs sessions: environments, workers and the pool of jobs."""
