"""The noxfile of `opgate ci`."""

from opgate.cli.nox_sessions import PENDING, declare

for session, body in PENDING:
    declare(session, body)
