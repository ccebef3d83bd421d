"""Runs the plain cases and short axes of some op modules in one process of torch, with no witness.

It prints, as JSON, each entry's count of passed cases by dtype, and the message of each case that failed.
"""

import json
import sys

import torch

from opgate.catalog.load import own_entries
from opgate.engine.run import Bench, run_case
from opgate.model import Outcome
from opgate.model.protocol import CatalogCases
from opgate.worker.cases.catalog import CatalogSource
from opgate.worker.torch import TorchRunner


def main(*modules):
    torch.set_num_threads(1)
    runner = TorchRunner("cpu", {})
    entries = {}
    for op in own_entries(modules):
        entry = entries[op.name] = {"passed": dict.fromkeys(map(str, op.dtypes), 0), "failed": {}}
        for dtype in op.dtypes:
            keys = {"modules": modules, "samples": "all", "fuzz": 0, "seed": 0, "rehearse": False}
            source = CatalogSource(runner, CatalogCases(suite="outside", framework="torch", dtype=dtype, **keys), {})
            for case in source.cases(op.name):
                if case.follows and not case.id.endswith("-short_axes]"):
                    continue
                result = run_case(case, Bench())
                if result.outcome is Outcome.PASSED:
                    entry["passed"][str(dtype)] += 1
                elif result.failed:
                    entry["failed"][result.test] = result.message
    print(json.dumps(entries))


main(*sys.argv[1:])
