"""Reads the source of the user's project, for `opgate init` and for the claims of `own_ops`."""
