"""An environment holds today's code of every entry of `install`, and only what has changed is installed again."""

import functools
import http.server
import os
import shutil
import sys
import tarfile
import threading
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opgate.model import UsageError
from opgate.pipeline.pipeline import Pipeline
from opgate.plan.origin import origin
from opgate.plugin import Install
from opgate.run.builds.environment import _cache_key, _folder_content, provision
from opgate.run.builds.requirements import Kind, read_entries

BACKEND = """
import pathlib, zipfile
def wheel(folder, name, source, requires=""):
    file = f"{name}-1-py3-none-any.whl"
    with zipfile.ZipFile(f"{folder}/{file}", "w") as archive:
        archive.writestr(f"{name}.py", source)
        info = f"{name}-1.dist-info"
        archive.writestr(f"{info}/RECORD", "")
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\\nName: {name}\\nVersion: 1\\n{requires}")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
    return file
def build_wheel(folder, *_, **__):
    [source] = pathlib.Path().glob("*.src")
    return wheel(folder, source.stem, source.read_text(), pathlib.Path("requires").read_text())
build_editable = build_wheel
"""
BUILD_SYSTEM = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
exec(BACKEND, backend := {})
wheel = backend["wheel"]


@pytest.fixture
def offline(project, monkeypatch):
    """A project whose installs come from a folder of empty wheels."""
    index = project.write("../index/.keep", "").parent
    for name in ("numpy", "extra"):
        wheel(index, name, "")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(index))
    monkeypatch.setenv("OPGATE_HOME", str(project.path.parent / "home"))
    monkeypatch.chdir(project.path)
    project.write("pipelines/.keep", "")
    return project


@pytest.fixture
def server(project):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=project.path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever).start()
        yield f"http://127.0.0.1:{running.server_port}"
        running.shutdown()


def write_source(project, name, value, requires=""):
    project.write(f"{name}/pyproject.toml", BUILD_SYSTEM)
    project.write(f"{name}/backend.py", BACKEND)
    project.write(f"{name}/requires", requires)
    project.write(f"{name}/{name}.src", f"VALUE = {value}")


def install(project, *packages):
    return provision(Install(packages), "torch", project.path / "pipelines")


def values(project, python, *names):
    code = "import sys; print(*(__import__(name).VALUE for name in sys.argv[1:]))"
    return project.run(python, "-I", "-c", code, *names).out.split()


def installed_at(python, module):
    [file] = python.parents[1].glob(f"lib/*/site-packages/{module}.py")
    return file.stat().st_ctime_ns


def test_a_build_without_isolation_imports_what_the_other_entries_install(offline):
    write_source(offline, "extension", 1)
    offline.write("extension/backend.py", f"import extra{BACKEND}")
    python = install(offline, "extra", "--no-build-isolation", "../extension")
    assert values(offline, python, "extension") == ["1"]


def test_every_kind_of_entry_is_installed_again_when_it_changes_and_only_then(offline, server):
    def build(value):
        for name in ("folder", "editable", "listed", "sdist", "branch"):
            write_source(offline, name, value)
        with tarfile.open(offline.path / "sdist-1.tar.gz", "w:gz") as archive:
            archive.add("sdist")
        for command in (["init"], ["add", "."], ["commit", "--message=change"]):
            offline.git("-C", "branch", *command)
        for name in ("rebuilt", "served"):
            os.utime(wheel(offline.path, name, f"VALUE = {value}"), (0, 0))

    offline.write("requirements.txt", "./listed  # from the current folder, as pip reads it")
    names = ("folder", "editable", "listed", "sdist", "branch", "rebuilt", "served")
    packages = (
        *("../folder", "-e ../editable", "-r", "../requirements.txt", "../sdist-*.tar.gz", "../rebuilt-*.whl"),
        *(f"git+{offline.path.as_uri()}/branch", f"served @ {server}/served-1-py3-none-any.whl"),
    )
    build(1)
    python = install(offline, *packages)
    framework = installed_at(python, "numpy")
    build(2)
    assert values(offline, install(offline, *packages), *names) == ["2"] * len(names)
    assert installed_at(python, "numpy") == framework
    times = [installed_at(python, name) for name in names]
    install(offline, *packages)
    assert [installed_at(python, name) for name in names] == times


def test_a_dependency_that_was_dropped_is_gone(offline):
    write_source(offline, "own", 1, "Requires-Dist: extra\n")
    assert offline.run(install(offline, "../own"), "-c", "import extra").code == 0
    write_source(offline, "own", 1)
    assert offline.run(install(offline, "../own"), "-c", "import extra").code == 1


def test_a_changed_requirements_file_is_followed_and_a_failed_build_is_not_forgotten(offline):
    write_source(offline, "own", 1)
    offline.write("all.txt", "-r own.txt")
    offline.write("own.txt", "./own")
    python = install(offline, "-r ../all.txt")
    offline.write("own/backend.py", "broken")
    for _ in range(2):
        with pytest.raises(UsageError, match="cannot install"):
            install(offline, "-r ../all.txt")
    write_source(offline, "own", 2)
    offline.write("own.txt", "./own\nextra")
    python = install(offline, "-r ../all.txt")
    assert offline.run(python, "-c", "import extra").code == 0
    assert values(offline, python, "own") == ["2"]


def test_a_module_that_was_deleted_does_not_come_back_from_the_build_folder(offline, monkeypatch):
    monkeypatch.undo()  # setuptools comes from the index
    monkeypatch.setenv("OPGATE_HOME", str(offline.path.parent / "home"))
    offline.write("setup.py", "import setuptools; setuptools.setup(name='own', packages=['own'])")
    offline.write("own/__init__.py", "VALUE = 1")
    offline.write("build/lib/own/deleted.py", "")
    python = provision(Install(("..",)), "paddle", offline.path / "pipelines")
    assert values(offline, python, "own") == ["1"]
    assert offline.run(python, "-I", "-c", "import own.deleted").code == 1
    assert not list(offline.path.glob(".opgate-build*"))


def test_each_edit_in_a_submodule_changes_the_install_and_the_origin(offline):
    write_source(offline, "own", 1)
    offline.write("kernels/tanh.cc", "first")
    for command in (["init"], ["add", "."], ["commit", "--message=first"]):
        offline.git("-C", "kernels", *command)
    offline.commit()
    contents = []
    origins = []
    for text in ("second", "third", "second"):
        offline.write("kernels/tanh.cc", text)
        contents.append(_folder_content(offline.path / "own"))
        origins.append(origin(Pipeline.empty()))
    assert contents[0] == contents[2] != contents[1]
    assert origins[0] == origins[2] != origins[1]


def test_two_checkouts_that_share_a_home_keep_their_own_code(offline, monkeypatch):
    write_source(offline, "own", 1)
    other = shutil.copytree(offline.path, offline.path.with_name("other"))
    (other / "own/own.src").write_text("VALUE = 2")
    python = install(offline, "../own")
    monkeypatch.chdir(other)
    assert values(offline, provision(Install(("../own",)), "torch", other / "pipelines"), "own") == ["2"]
    assert values(offline, python, "own") == ["1"]


def test_a_wheel_takes_the_place_of_an_images_package_of_the_same_version(offline, monkeypatch):
    for folder, value in (("image", 1), ("dist", 2)):
        wheel(offline.write(f"{folder}/.keep", "").parent, "own", f"VALUE = {value}")
    shutil.unpack_archive("image/own-1-py3-none-any.whl", "image", "zip")
    monkeypatch.setenv("PYTHONPATH", str(offline.path / "image"))  # pip takes it as installed, like a system package
    python = provision(Install(("dist/*.whl",)), "torch", offline.path, base=Path(sys.executable))
    assert values(offline, python, "own") == ["2"]


def test_pinned_installs_keep_their_environment(offline):
    folder = offline.path.parent / "home/envs" / f"torch-{_cache_key([], ['torch==2.13.0', 'numpy'])}"
    python = offline.write(folder / "bin/python", "")
    offline.write(folder / "opgate-stamp", "[]")
    assert install(offline, "torch==2.13.0") == python
    assert python.read_text() == ""


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("..[test]", ["{pipelines}/..[test]"]),
        ("-e..", ["-e", "{pipelines}/.."]),
        ("--editable=..", ["--editable", "{pipelines}/.."]),
        ("own[test] @ file:.. ; os_name == 'posix'", ["own[test] @ file://{pipelines}/.. ; os_name == 'posix'"]),
        ("file://{root}#egg=own", ["file://{root}#egg=own"]),
    ],
)
def test_a_project_is_relative_to_the_pipeline_from_any_folder(offline, monkeypatch, written, words):
    monkeypatch.chdir(offline.path.parent)
    offline.write("pyproject.toml", "")
    folders = {"root": offline.path, "pipelines": offline.path / "pipelines"}
    [entry] = read_entries([written.format(**folders)], folders["pipelines"])
    assert entry.words == tuple(word.format(**folders) for word in words)
    assert entry.path.samefile(offline.path)


@pytest.mark.parametrize(
    ("written", "fix"),
    [
        (".", ".."),
        ("-e .[test]", ".."),
        ("own @ file:.", ".."),
        ("dist/*.whl", "../dist/*.whl"),
        ("-r list.txt", "../list.txt"),
        ("-c list.txt", "../list.txt"),
        ("-f dist", "../dist"),
        ("--cert list.txt", "../list.txt"),
    ],
)
def test_a_path_that_is_only_in_the_current_folder_is_refused_with_its_correction(offline, written, fix):
    for name in ("pyproject.toml", "list.txt", "dist/own-1.whl"):
        offline.write(name, "")
    with pytest.raises(UsageError) as refusal:
        read_entries([written], offline.path / "pipelines")
    assert str(refusal.value).endswith(f"relative to the pipeline file, so write {fix}")


@pytest.mark.parametrize(
    "text", ["torch[x]>=2; a == 'b/c'", f"git+https://a.invalid/b@{'a' * 40}", "a @ x://b#sha256=1"]
)
def test_a_name_a_commit_and_a_hash_cannot_change(tmp_path, text):
    [entry] = read_entries([text], tmp_path)
    assert entry.kind is Kind.PINNED
    assert entry.words == (text,)


@given(st.lists(st.sampled_from(["-e", "-r", " ", "a", "..", "/", "[", "]", "@", ";", "'", "=", "*", "file:", ".whl"])))
def test_any_entry_is_read_or_refused_in_one_line(tmp_path_factory, pieces):
    try:
        entries = read_entries(["".join(pieces)], tmp_path_factory.getbasetemp())
    except UsageError:
        return
    assert all(entry.path.exists() for entry in entries if entry.kind is Kind.PATH)
