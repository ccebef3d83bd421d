"""Turns the flags of a run into the driver's options."""

import os
import shlex
from argparse import Namespace

from opgate.cli.refusal import result_folder
from opgate.model import UsageError
from opgate.results.manifest import Selection, Shard
from opgate.run.options import RunOptions


def options_of(flags: Namespace) -> RunOptions:
    """Return the options that the flags of `add_run_options` give."""
    if flags.last_failed and (flags.test or flags.resume or flags.shard):
        raise UsageError("--last-failed chooses the tests itself; drop --test, --resume and --shard")
    return RunOptions(
        out=result_folder(flags),
        python=flags.python,
        install=tuple(flags.install or shlex.split(os.environ.get("OPGATE_INSTALL", ""))),
        selection=Selection(ops=tuple(flags.op), tests=tuple(flags.test)),
        slots=flags.jobs,
        shard=Shard(*flags.shard) if flags.shard else None,
        rehearse=flags.rehearse,
        resume=flags.resume,
        last_failed=flags.last_failed,
        changed=flags.changed,
        seed=flags.seed,
        repeat=flags.repeat,
        max_failures=flags.max_failures,
        baseline=flags.baseline,
        as_json=flags.json,
    )
