"""Gives opgate's own cases to the engine: those of the catalog, rehearsals, timings and the witness's check."""
