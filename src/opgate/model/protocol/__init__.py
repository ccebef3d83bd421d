"""All that the controller and a worker say to each other. Both sides import this module.

A request is pickled: the worker trusts the controller, and has no library that reads JSON into dataclasses. An event
is a line of JSON, `[NAME, FIELDS]`, which the controller checks against the classes here: a test's process may be
damaged.
"""

from opgate.model.protocol.events import *  # noqa: F403
from opgate.model.protocol.requests import *  # noqa: F403
