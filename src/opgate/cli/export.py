"""`opgate export`."""

from argparse import Namespace

import yaml

from opgate.cli.common import pipeline_to_judge
from opgate.document.json_schema import json_schema
from opgate.pipeline import workflows
from opgate.pipeline.schema import Config
from opgate.report.text import print_json, say
from opgate.run.cards.leases import DEFAULT_FOLDER

LEASE_MOUNT = f"-v {DEFAULT_FOLDER}:{DEFAULT_FOLDER}"


def main(arguments: Namespace) -> int:
    """Print a CI configuration, or the pipeline file's JSON Schema."""
    if arguments.what == "schema":
        print_json(json_schema(Config, "opgate pipeline"))
        return 0
    pipeline = pipeline_to_judge(arguments)
    write = workflows.github if arguments.what == "github" else workflows.gitlab
    document = write(pipeline, arguments.nightly)
    if arguments.nightly and not pipeline.history:
        say("note: these nights will not remember each other; give the pipeline `history: FILE`")
    if not pipeline.config.ci.setup and not pipeline.config.ci.image:
        say("note: these jobs expect opgate on PATH; to install it, give the pipeline `ci: {setup: [pip install ...]}`")
    nightly = " --nightly" if arguments.nightly else ""
    print(f"# Written by: opgate export {arguments.what}{nightly} --pipeline {str(pipeline.path)!r}")
    for job, flags in workflows.container_options(pipeline).items():
        if DEFAULT_FOLDER not in flags and "OPGATE_LEASES" not in flags:
            say(f"note: containers that share cards must share leases; add `{LEASE_MOUNT}` to the options of {job}")
        if arguments.what == "gitlab":
            print(f"# The runner of {job} must be configured to match: {' '.join(flags.split())}")
    print(yaml.safe_dump(document, sort_keys=False, allow_unicode=True, width=200), end="")
    return 0
