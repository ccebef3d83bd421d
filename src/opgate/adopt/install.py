"""Makes the `install` list, with which any host can build the project's environment."""

import shlex

from packaging.requirements import Requirement

from opgate.adopt.dependencies import Dependencies, allows, framework_in, parsed
from opgate.adopt.interpreters import Interpreter
from opgate.adopt.layout import Layout
from opgate.adopt.origin import without_credentials
from opgate.adopt.settings import read_settings, texts_at
from opgate.check.framework import Framework

TESTED_BUILDS = {"torch": ("torch", "2.13.0"), "paddle": ("paddlepaddle", "3.3.1")}


def install_list(
    framework: Framework, dependencies: Dependencies, layout: Layout, interpreter: Interpreter | None
) -> list[str]:
    """Return the framework, and then all else that the project's tests need."""
    builds = [wanted for wanted in dependencies.for_this_host if framework_in(wanted) == framework]
    others = list(dependencies.inline)
    if layout.build_folder is not None:
        pyproject = read_settings(layout.root / layout.build_folder / "pyproject.toml")
        others += parsed(texts_at(pyproject, "build-system", "requires") or ["setuptools", "wheel"])
    if framework == "torch" and any("cpp_extension" in source.text for source in layout.sources):
        others += parsed(["ninja", "setuptools"])

    entries = [_pinned(framework, builds, interpreter)]
    entries += [str(requirement) for requirement in others if framework_in(requirement) != framework]
    entries += [f"-r {shlex.quote(f'../{name}')}" for name in dependencies.lists]
    entries += [f"--extra-index-url {shlex.quote(url)}" for url in dependencies.indexes]
    if layout.build_folder is not None:
        # An isolated build would compile against another release of the framework.
        entries += ["--no-build-isolation", str(".." / layout.build_folder)]
    return list(dict.fromkeys(map(without_credentials, entries)))


def _pinned(framework: Framework, builds: list[Requirement], interpreter: Interpreter | None) -> str:
    """Return the project's own pin, or else the first version that it allows: the interpreter's, or a tested one."""
    name, tested = TESTED_BUILDS[framework]
    if builds:
        name = builds[0].name
    for build in builds:
        if build.url:
            return f"{name} @ {build.url}"
        if any(part.operator == "==" and "*" not in part.version for part in build.specifier):
            return f"{name}{build.specifier}"
    # A local version, such as `+cpu`, is only in an index that the project would have to name.
    installed = interpreter.versions.get(name.lower(), "").partition("+")[0] if interpreter else ""
    for version in (installed, tested):
        is_release = version.replace(".", "").isdecimal() and version != "0.0.0"
        if is_release and all(allows(build, version) for build in builds):
            return f"{name}=={version}"
    return name + ",".join(str(build.specifier) for build in builds if build.specifier)
