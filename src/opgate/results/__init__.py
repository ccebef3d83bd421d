"""The files in a result folder: what a run writes and the gate reads."""
