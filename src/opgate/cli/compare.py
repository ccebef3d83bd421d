"""`opgate compare`."""

import os
import sys
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from opgate.cli.common import pipeline_to_judge, workload_name, workload_words
from opgate.compare.findings import merged
from opgate.compare.scripts import Setting, drafts_folder, with_kept_scripts
from opgate.compare.target import find_target
from opgate.compare.workload import run_compared
from opgate.model import UsageError
from opgate.model.comparison import Comparing
from opgate.model.spool import Spool
from opgate.pipeline.load import pipeline_path
from opgate.plugin import loader
from opgate.report.compared import show_compared
from opgate.report.text import is_live, print_json, say
from opgate.results.files import home


def main(arguments: Namespace) -> int:
    """Run a script, and judge its kernel calls on the values that they get."""
    words = workload_words(arguments)
    if words in ([], ["-m"]):
        raise UsageError("name a backend and then a workload: `BACKEND -- SCRIPT ARG…` or `BACKEND -m MODULE ARG…`")
    has_pipeline = arguments.pipeline or os.environ.get("OPGATE_PIPELINE") or pipeline_path().exists()
    pipeline = pipeline_to_judge(arguments) if has_pipeline else None
    target = find_target(arguments.backend, pipeline, arguments.python, words)
    if target.absent and is_live(sys.stderr):
        say(f"opgate: the {target.backend} plugin finds no card, so the script must bring a device of that name")
    runners = {framework: vars(runner) for framework, runner in target.runners.items()}
    with TemporaryDirectory(prefix="opgate-compare-", ignore_cleanup_errors=True) as folder, drafts_folder() as drafts:
        asks_plugin = loader.load(target.backend).widens_tolerances
        comparing = Comparing(target.backend, str(drafts), runners, target.tolerances, asks_plugin)
        spool = Spool(Path(folder), home() / "witness", comparing=comparing)
        status = run_compared(target, arguments.cards, words, spool, frees_stdout=arguments.json)
        compared = with_kept_scripts(merged(spool, status), drafts, workload_name(words), Setting.of(target, spool))
    if target.absent and not compared.calls:
        raise UsageError(target.absent)
    if arguments.json:
        print_json(compared)
    else:
        show_compared(compared)
    return compared.exit_status
