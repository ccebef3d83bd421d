"""`opgate export`."""

from argparse import Namespace
from collections.abc import Iterator

import yaml

from opgate.cli.common import pipeline_to_judge
from opgate.document.json_schema import json_schema
from opgate.pipeline.pipeline import Pipeline
from opgate.pipeline.schema import Config
from opgate.pipeline.workflows import github, gitlab
from opgate.pipeline.workflows.jobs import container_options
from opgate.report.text import print_json, say
from opgate.run.cards.leases import DEFAULT_FOLDER

LEASE_MOUNT = f"-v {DEFAULT_FOLDER}:{DEFAULT_FOLDER}"


class _PlainDumper(yaml.SafeDumper):
    """Writes YAML as people do: with no aliases, and with a script's lines below each other."""

    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def main(arguments: Namespace) -> int:
    """Print a CI configuration, or the pipeline file's JSON Schema."""
    if arguments.what == "schema":
        print_json(json_schema(Config, "opgate pipeline"))
        return 0
    pipeline = pipeline_to_judge(arguments)
    text = workflow_text(arguments.what, pipeline, arguments.nightly)
    for note in _notes(pipeline, arguments.nightly):
        say(f"note: {note}")
    print(text, end="")
    return 0


def workflow_text(service: str, pipeline: Pipeline, nightly: bool = False) -> str:
    """Return the workflow file for `github` or `gitlab`. Its paths hold only if the checkout's root is the cwd."""
    write = github.workflow if service == "github" else gitlab.workflow
    document = write(pipeline, nightly)
    flag = " --nightly" if nightly else ""
    lines = [f"# Written by: opgate export {service}{flag} --pipeline {str(pipeline.path)!r}"]
    if not pipeline.config.ci.setup:
        lines.append(
            "# These jobs expect opgate on PATH. To install it, set the pipeline's `ci.setup` and export again."
        )
    if service == "gitlab":
        for job, options in container_options(pipeline).items():
            lines.append(f"# The runner of {job} must be configured to match: {' '.join(options.split())}")
    lines.append(yaml.dump(document, Dumper=_PlainDumper, sort_keys=False, allow_unicode=True, width=200))
    return "\n".join(lines)


def _notes(pipeline: Pipeline, nightly: bool) -> Iterator[str]:
    if nightly and not pipeline.history:
        yield "these nights will not remember each other; give the pipeline `history: FILE`"
    if not pipeline.config.ci.setup and not pipeline.config.ci.image:
        yield "these jobs expect opgate on PATH; to install it, give the pipeline `ci: {setup: [pip install ...]}`"
    for job, options in container_options(pipeline).items():
        if DEFAULT_FOLDER not in options and "OPGATE_LEASES" not in options:
            yield f"containers that share cards must share leases; add `{LEASE_MOUNT}` to the options of {job}"
