"""The files that a team writes: the pipeline, its waivers and its claims."""
