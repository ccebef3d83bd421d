"""Replays recorded calls, and checks each against the same call on the CPU in a wider type."""
