"""Judges the kernel calls of a live workload, inside its own process.

`opgate/watching.h` chooses the calls. This package makes a `Case` of each through a `LiveFramework`, and notes its
findings in a `Spool` folder, which outlives a crash.
"""
