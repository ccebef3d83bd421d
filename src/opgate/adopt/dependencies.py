"""Reads the packages that a project declares."""

import ast
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import InvalidVersion, Version

from opgate.adopt.settings import read_settings, texts_at, value_at
from opgate.check.framework import Framework
from opgate.run.project.sources import Source, read_text

TEST_GROUPS = ("test", "tests", "testing", "dev")
"""The extras and groups that may hold what tests need. Of all but the first, only what tests import counts."""
MODULES = {"pyyaml": "yaml", "pillow": "PIL", "scikit_learn": "sklearn", "opencv_python": "cv2"}
"""Packages whose module has another name."""
MAIN_LISTS = ("requirements-cpu.txt", "requirements/cpu.txt", "requirements.txt", "requirements/base.txt")
TEST_LISTS = ("requirements-{}.txt", "requirements_{}.txt", "{}-requirements.txt", "requirements/{}.txt")


@dataclass(frozen=True)
class Dependencies:
    """What a project needs for its tests."""

    inline: tuple[Requirement, ...]
    """Those that pip cannot read from a file."""
    lists: tuple[str, ...]
    """The requirements files."""
    listed: tuple[Requirement, ...]
    indexes: tuple[str, ...]
    """The package indexes that other tools than pip take the framework from."""
    names_index: bool
    frameworks: dict[Framework, str]
    """The first file that names each framework."""

    @property
    def for_this_host(self) -> list[Requirement]:
        """Return the requirements whose markers hold here."""
        declared = (*self.inline, *self.listed)
        return [wanted for wanted in declared if not wanted.marker or wanted.marker.evaluate({"extra": ""})]


def allows(requirement: Requirement, version: str) -> bool:
    """Return whether a version meets a requirement. A vendor's version that cannot be parsed is trusted."""
    try:
        return requirement.specifier.contains(Version(version), prereleases=True)
    except InvalidVersion:
        return True


def framework_in(requirement: Requirement) -> Framework | None:
    """Return the framework of which a requirement is a build."""
    name = requirement.name.lower()
    if name.startswith("paddlepaddle"):
        return "paddle"
    return "torch" if name == "torch" else None


def read_dependencies(root: Path, imported: Collection[str]) -> Dependencies:
    """Return what pyproject.toml, setup.cfg, setup.py, requirements files and environment.yml declare.

    `imported` holds the modules that the tests import.
    """
    pyproject = read_settings(root / "pyproject.toml")
    inline = {
        "pyproject.toml": parsed(_of_pyproject(pyproject)),
        "setup.cfg": parsed(_of_setup_cfg(read_settings(root / "setup.cfg"))),
        "setup.py": parsed(_of_setup_py(Source(Path("setup.py"), read_text(root / "setup.py")))),
    }
    test_lists = [name.format(group) for group in TEST_GROUPS for name in TEST_LISTS]
    lists = [*_first_file(root, MAIN_LISTS), *_first_file(root, ["tests/requirements.txt", *test_lists])]
    listed = {name: parsed(_lines(root / name, set())) for name in lists}
    taken = {requirement.name for requirements in (inline | listed).values() for requirement in requirements}
    for requirement in _of_other_groups(root, pyproject, test_lists):
        name = requirement.name.lower().replace("-", "_")
        is_own = requirement.name == value_at(pyproject, "project", "name")
        if MODULES.get(name, name) in imported and requirement.name not in taken and not is_own:
            taken.add(requirement.name)
            inline["pyproject.toml"].append(requirement)
    if not any(inline.values()) and not lists:
        for name in _first_file(root, ("environment.yml", "environment.yaml")):
            inline[name] = parsed(_of_conda(read_settings(root / name)))

    frameworks: dict[Framework, str] = {}
    for name, requirements in (inline | listed).items():
        for framework in filter(None, map(framework_in, requirements)):
            frameworks.setdefault(framework, name)
    indexes = tuple(_cpu_indexes(pyproject))
    return Dependencies(
        inline=tuple(requirement for requirements in inline.values() for requirement in requirements),
        lists=tuple(lists),
        listed=tuple(requirement for requirements in listed.values() for requirement in requirements),
        indexes=indexes,
        names_index=bool(indexes) or any("://" in read_text(root / name) for name in lists),
        frameworks=frameworks,
    )


def parsed(texts: Iterable[str]) -> list[Requirement]:
    """Return the texts that are requirements, but none for opgate, which the framework's interpreter does not need."""
    requirements = []
    for text in texts:
        with suppress(InvalidRequirement):
            requirements.append(Requirement(re.split(r"\s+(?:#|--|\\)", text)[0].strip()))
    return [requirement for requirement in requirements if not requirement.name.lower().startswith("opgate")]


def _first_file(root: Path, names: Iterable[str]) -> list[str]:
    return [name for name in names if (root / name).is_file()][:1]


def _lines(path: Path, seen: set[Path]) -> Iterator[str]:
    """Yield the lines of a requirements file, and of the files that it includes."""
    seen.add(path.resolve())
    for line in read_text(path).splitlines():
        included = re.match(r"\s*(?:-[rc]|--requirement|--constraint)[\s=]*([\w./-]+)", line)
        if not included:
            yield line
        elif (path.parent / included[1]).resolve() not in seen:
            yield from _lines(path.parent / included[1], seen)


def _test_group(*tables: object) -> list[str]:
    groups = (texts_at(table, group) for group in TEST_GROUPS for table in tables)
    return next(filter(None, groups), [])


def _of_other_groups(root: Path, pyproject: object, test_lists: Iterable[str]) -> list[Requirement]:
    """Return the requirements of every group, extra and file that may be for tests."""
    groups = value_at(pyproject, "dependency-groups")
    texts = []
    for group in groups if isinstance(groups, dict) else ():
        texts += texts_at(groups, group)
    for group in TEST_GROUPS:
        texts += texts_at(pyproject, "project", "optional-dependencies", group)
    for name in test_lists:
        texts += _lines(root / name, set())
    return parsed(texts)


def _of_pyproject(pyproject: object) -> Iterator[str]:
    extras = value_at(pyproject, "project", "optional-dependencies")
    own_name = value_at(pyproject, "project", "name")
    yield from texts_at(pyproject, "project", "dependencies")
    yield from texts_at(extras, "cpu")
    for text in _test_group(extras, value_at(pyproject, "dependency-groups")):
        name, _, own_extras = text.partition("[")
        if name.strip() != own_name:
            yield text
            continue
        # An index may have a stranger's package under the project's name.
        for extra in re.findall(r"[\w-]+", own_extras):
            yield from (inner for inner in texts_at(extras, extra) if inner.partition("[")[0].strip() != own_name)
    poetry = value_at(pyproject, "tool", "poetry", "dependencies")
    for name, value in poetry.items() if isinstance(poetry, dict) else ():
        version = value if isinstance(value, str) else value_at(value, "version")
        if name != "python" and isinstance(version, str) and not value_at(value, "optional"):
            yield name + re.sub(r"^(?=\d)", "==", re.sub(r"^(\^|~(?!=))", ">=", version)).removeprefix("*")


def _of_setup_cfg(settings: object) -> list[str]:
    return texts_at(settings, "options", "install_requires") + _test_group(value_at(settings, "options.extras_require"))


def _of_setup_py(source: Source) -> list[str]:
    values = {}
    for node in source.nodes():
        with suppress(ValueError, TypeError):
            if isinstance(node, ast.Assign):
                values[ast.unparse(node.targets[0])] = ast.literal_eval(node.value)
            elif isinstance(node, ast.keyword) and node.arg:
                is_name = isinstance(node.value, ast.Name)
                values[node.arg] = values.get(ast.unparse(node.value)) if is_name else ast.literal_eval(node.value)
    return texts_at(values, "install_requires") + _test_group(values.get("extras_require"))


def _of_conda(settings: object) -> Iterator[str]:
    """Yield the framework and the `pip` section. conda's other names may mean something else to pip."""
    items = value_at(settings, "dependencies")
    for item in items if isinstance(items, list) else ():
        yield from texts_at(item, "pip")
        build = re.match(r"(?:\S+::)?(pytorch|paddlepaddle)(?:-[cg]pu)?(?![\w-])\s*([<>=]*)([\d.]*\d)?", str(item))
        if build:
            name, operator, version = build[1].removeprefix("py"), build[2], build[3]
            if not version:
                yield name
            else:
                yield f"{name}=={version}.*" if operator in ("", "=") else f"{name}{operator}{version}"


def _cpu_indexes(pyproject: object) -> Iterator[str]:
    for keys in (("uv", "index"), ("poetry", "source"), ("pdm", "source")):
        indexes = value_at(pyproject, "tool", *keys)
        for index in indexes if isinstance(indexes, list) else ():
            yield from (url for url in texts_at(index, "url") if url.rstrip("/").endswith("/cpu"))
