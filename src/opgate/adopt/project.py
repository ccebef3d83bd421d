"""Joins all that is found out about a project."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from packaging.utils import canonicalize_name

from opgate.adopt.cards import Card, cards_for
from opgate.adopt.dependencies import Dependencies, allows, framework_in, read_dependencies
from opgate.adopt.framework import choose_framework
from opgate.adopt.install import install_list
from opgate.adopt.interpreters import Interpreter, interpreters
from opgate.adopt.layout import Layout
from opgate.adopt.origin import remotes, requirement_for
from opgate.adopt.targets import Targets, choose_targets
from opgate.check.framework import FRAMEWORKS, Framework
from opgate.model import UsageError
from opgate.pipeline.workflows.jobs import install_command
from opgate.plan.origin import repository_root
from opgate.run.project.ops import find_definitions
from opgate.run.project.sources import read_sources

SERVICE_FILES = {"github": ".github", "gitlab": ".gitlab-ci.yml"}


@dataclass(frozen=True, kw_only=True)
class Project:
    """What `opgate init` has chosen."""

    layout: Layout
    framework: Framework
    why_framework: str
    interpreter: Interpreter | None
    """The one that hosts may use in place of `install`."""
    why_install: str
    """Why there is none."""
    install: Sequence[str]
    names_index: bool
    """Whether the project says where its packages come from."""
    targets: Targets
    cards: Sequence[Card]
    service: str | None
    setup: str | None
    """The command that installs this opgate in CI, if its origin is known."""

    @property
    def lacking(self) -> list[str]:
        """Return the packages without which opgate cannot use the interpreter."""
        return _lacking(self.interpreter, self.layout) if self.interpreter else []


def examine(root: Path, framework: Framework | None, python: str | None) -> Project:
    """Return the choices for the project in a folder. `framework` and `python` are those of the flags."""
    layout = Layout(root, [source for source in read_sources(root) if not source.is_aside])
    dependencies = read_dependencies(root, {name for source in layout.test_code for name in source.imports})
    definitions = find_definitions(layout.sources)
    candidates = partial(interpreters, root, python, [*FRAMEWORKS, "numpy", "pytest", *layout.imported])
    why = "--framework names it"
    if framework is None:
        framework, why = choose_framework(layout.sources, definitions, dependencies, candidates)

    interpreter = next((candidate for candidate in candidates() if framework in candidate.modules), None)
    if python:
        _require_fit(python, interpreter, framework, layout)
    why_install = "" if python else _why_install(interpreter, framework, dependencies, layout)
    cards = list(cards_for(framework, layout.sources))
    return Project(
        layout=layout,
        framework=framework,
        why_framework=why,
        interpreter=None if why_install else interpreter,
        why_install=why_install,
        install=install_list(framework, dependencies, layout, interpreter),
        names_index=dependencies.names_index,
        targets=choose_targets(layout, [definition for definition in definitions if definition.framework == framework]),
        cards=cards,
        service=_service(root),
        setup=_setup(["opgate", *(card.package for card in cards)]),
    )


def _why_install(
    interpreter: Interpreter | None, framework: Framework, dependencies: Dependencies, layout: Layout
) -> str:
    """Return why an interpreter that was found cannot stand in for `install`, or nothing if it can."""
    if layout.build_folder is not None:
        return "it must build the extension again after each change"
    if interpreter is None:
        return f"no interpreter here has {framework}"
    for requirement in dependencies.for_this_host:
        name = canonicalize_name(requirement.name)
        version = interpreter.versions.get(name)
        module = name.replace("-", "_")
        if version is None and name != framework and any(source.has_import(module) for source in layout.sources):
            return f"{interpreter.path} lacks {name}"
        if version and framework_in(requirement) and not allows(requirement, version):
            return f"{interpreter.path} has {name} {version}, and the project requires {requirement.specifier}"
    return ""


def _lacking(interpreter: Interpreter, layout: Layout) -> list[str]:
    needed = ["numpy", "pytest"] if layout.test_paths else ["numpy"]
    return [name for name in needed if name not in interpreter.modules]


def _require_fit(flag: str, interpreter: Interpreter | None, framework: Framework, layout: Layout) -> None:
    otherwise = "or leave --python out, so that opgate builds an environment"
    if interpreter is None:
        raise UsageError(f"{flag} does not have {framework}; install it there, {otherwise}")
    pip = f"{shlex.quote(flag)} -m pip install"
    if lacking := _lacking(interpreter, layout):
        command = f"{pip} {' '.join(lacking)}"
        raise UsageError(
            f"{flag} does not have {' or '.join(lacking)}, which opgate needs; run `{command}`, {otherwise}"
        )
    if layout.build_folder is not None and not set(layout.imported).issubset(interpreter.modules):
        command = f"{pip} --no-build-isolation -e {shlex.quote(str(layout.root / layout.build_folder))}"
        raise UsageError(f"{flag} does not have the project's extension; run `{command}`, {otherwise}")


def _service(root: Path) -> str | None:
    """Return the CI service of the repository. A workflow can only be written at the repository's root."""
    repository = repository_root(root)
    if repository and not repository.samefile(root):
        return None
    for url in remotes(root):
        host = url.split("://")[-1].split("/")[0].rpartition("@")[2].partition(":")[0].lower()
        for service in SERVICE_FILES:
            if service in host:
                return service
    # Mirrors on GitLab often keep the `.github` folder.
    return next((service for service, name in reversed(SERVICE_FILES.items()) if (root / name).exists()), None)


def _setup(packages: Sequence[str]) -> str | None:
    requirements = [requirement for requirement in map(requirement_for, packages) if requirement]
    return install_command(requirements) if len(requirements) == len(packages) else None
