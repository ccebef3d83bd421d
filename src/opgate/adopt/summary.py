"""Says what `opgate init` has chosen, and why."""

import shlex
from collections.abc import Iterable, Iterator

from opgate.adopt.project import Project
from opgate.pipeline.workflows.jobs import install_command
from opgate.run.project.definition import ANY

SHOWN = 4
WIDTH = 100
"""A list that fits in this is shown whole."""


def choices(project: Project) -> Iterator[str]:
    """Yield a line for each choice, and then the notes."""
    yield f"framework: {project.framework}, because {project.why_framework}"
    yield f"python: {_python(project)}"
    yield f"tests: {_some(project.layout.test_paths) or 'none found'}"
    yield f"ops: {_ops(project)}"
    for card in project.cards:
        yield f"device: {card.backend}, because this host has one and the code names it; CI needs a runner with one"
    yield from (f"note: {note}" for note in _notes(project))


def _python(project: Project) -> str:
    installs = f"opgate installs {_some(entry for entry in project.install if not entry.startswith('--'))}"
    if not project.interpreter:
        return f"{installs}, because {project.why_install}"
    path = project.interpreter.path
    if project.lacking:
        command = shlex.join([str(path), "-m", "pip", "install", *project.lacking])
        return f"{installs}, because {path} lacks {' and '.join(project.lacking)}; to use it, run `{command}`"
    shown = path.relative_to(project.layout.root) if path.is_relative_to(project.layout.root) else path
    return f"{shown}, which has {project.framework}; on other hosts, {installs}"


def _ops(project: Project) -> str:
    targets = project.targets
    if targets.own_ops is None:
        return f"the project defines none, so the catalog tests the kernels of {project.framework}"
    if targets.unregistered:
        files = _some(source.path for source in targets.unregistered)
        return f"the kernels in {files} are no custom ops; to prove them, write entries as docs/check.md shows"
    parts = []
    if targets.definitions:
        names = [definition.name for definition in targets.definitions]
        files = _some(definition.source.path for definition in targets.definitions)
        spelled_out = [name for name in names if ANY not in name]
        is_computed = any(definition.is_computed for definition in targets.definitions)
        others = " and ops with computed names" if spelled_out and is_computed else ""
        shown = _some(spelled_out) + others if spelled_out else "ops with computed names"
        parts.append(f"{shown}, from {files}")
    if targets.entries:
        parts.append(f"the entries in {_some(source.path for source in targets.entries)}")
    return "; ".join(parts)


def _notes(project: Project) -> Iterator[str]:
    if project.interpreter and project.layout.build_folder is not None:
        yield "opgate does not rebuild the extension in that interpreter; build it again after each change"
    is_cpu_build = project.interpreter and project.interpreter.versions.get("torch", "").endswith("+cpu")
    if is_cpu_build and project.framework == "torch" and not project.names_index:
        yield "torch's default build is several GB; for CI, add `--extra-index-url` of the CPU builds to `install`"
    if not project.setup:
        setup = install_command(["WHEEL_OR_URL"])
        yield (
            "this opgate has no known URL, so the workflow expects it on PATH. To install it there, put this line under"
            f" `ci:` in the pipeline, replace WHEEL_OR_URL, and export the workflow again:\n  setup: ['{setup}']"
        )


def _some(items: Iterable[object]) -> str:
    names = list(dict.fromkeys(map(str, items)))
    text = ", ".join(names)
    if len(names) <= SHOWN + 1 or len(text) <= WIDTH:
        return text
    return f"{', '.join(names[:SHOWN])} and {len(names) - SHOWN} more"
