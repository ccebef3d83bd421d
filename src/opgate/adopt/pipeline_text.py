"""Writes out the pipeline file and the waivers for a project."""

import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import yaml

from opgate.adopt.project import Project
from opgate.model import DType
from opgate.run.builds.environment import is_framework

WAIVERS_HEADING = (
    "# Known failures. Each needs a reason and an end: a date (`until`) or a framework version (`build`).\n"
)


def waivers_text(project: Project) -> str:
    """Return the waivers. Only Paddle's own kernels have known faults on ordinary fp32 samples."""
    if project.targets.own_ops is None and project.framework == "paddle":
        return WAIVERS_HEADING + Path(__file__).with_name("paddle-waivers.yaml").read_text()
    return WAIVERS_HEADING


def pipeline_text(project: Project) -> str:
    """Return the pipeline, for the folder `pipelines/`."""
    lines = ["version: 1", f"framework: {project.framework}", "backends:"]
    lines.append("  # `opgate detect` lists the backends that are installed.")
    lines += _backend(project, "cpu", project.targets.dtypes, project.install)
    for card in project.cards:
        install = list(project.install)
        if card.build:
            install = [*card.build.packages, *(entry for entry in install if not is_framework(entry))]
        dtypes = [dtype for dtype in project.targets.dtypes if dtype in card.dtypes]
        lines += _backend(project, card.backend, dtypes or project.targets.dtypes, install)
    lines += ["suites:", *_suites(project)]
    lines += ["gate:", "  require: [cpu]", "  coverage: 0   # percent of the claims; raise it as they are proven"]
    lines += ["waivers: waivers.yaml", *_ci(project)]
    return "\n".join([*lines, ""])


def _backend(project: Project, name: str, dtypes: Sequence[DType], install: Sequence[str]) -> Iterator[str]:
    targets = project.targets
    yield f"  {name}:"
    yield f"    dtypes: {_list(dtypes)}"
    if targets.own_ops is not None:
        yield f"    own_ops: {_list(targets.own_ops)}   # each op in the source needs a proof, as does each entry"
    yield f"    install: {_list(install)}"
    if project.interpreter:
        python = _flow(project.interpreter.portable_name(project.layout.root))
        yield f"    prefer_python: {python}   # replaces `install` on hosts that have it"
    folders = _import_folders(project)
    if folders and _has_catalog(project) and targets.own_ops is not None:
        yield f"    env: {_flow({'PYTHONPATH': os.pathsep.join(map(str, folders))})}"


def _suites(project: Project) -> Iterator[str]:
    targets = project.targets
    if targets.own_ops is None:
        yield "  catalog: {kind: catalog, samples: ordinary}"
    elif _has_catalog(project):
        yield "  catalog:"
        yield "    kind: catalog"
        yield from _key("modules", [f"../{source.path}" for source in targets.entries])
        yield from _key("preload", targets.preload)
    if project.layout.test_paths:
        yield "  tests:"
        yield "    kind: pytest"
        yield from _key("paths", [f"../{path}" for path in project.layout.test_paths])
        yield from _key("pythonpath", [".." / folder for folder in _import_folders(project)])
        yield from _key("preload", targets.preload)


def _has_catalog(project: Project) -> bool:
    return bool(project.targets.entries) or not project.layout.test_paths


def _import_folders(project: Project) -> list[Path]:
    """Return the folders of the project's code. What pip builds is imported from the environment instead."""
    built = project.layout.build_folder
    folders = set(project.layout.imported.values())
    return sorted(folder for folder in folders if built is None or not folder.is_relative_to(built))


def _ci(project: Project) -> Iterator[str]:
    settings = []
    if project.service == "gitlab":
        settings.append(f"  image: python:{sys.version_info.major}.{sys.version_info.minor}")
    if project.setup:
        settings.append(f"  setup: {_list([project.setup])}")
    if settings:
        yield "ci:   # after a change here, write the workflow again with `opgate export`"
    yield from settings


def _key(name: str, values: Sequence[object]) -> Iterator[str]:
    if values:
        yield f"    {name}: {_list(values)}"


def _list(values: Sequence[object]) -> str:
    return _flow([str(value) for value in values])


def _flow(value: object) -> str:
    """Return a value as YAML on one line."""
    style = '"' if "\\n" in repr(value) else None
    text: str = yaml.safe_dump([value], default_flow_style=True, default_style=style, width=sys.maxsize)
    return text.strip()[1:-1]
