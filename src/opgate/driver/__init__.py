"""Joins the stages: plan, run, judge, publish. The command line, nox and tox are thin layers over this."""
