"""What a source tree says of one backend."""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from opgate.claims import forms
from opgate.claims.forms import Claim, Unreadable
from opgate.claims.preprocess import preprocess
from opgate.model import UsageError
from opgate.plugin import Source
from opgate.results.files import text_of, write_json

OP_COMPAT = ("paddle/phi/ops/yaml/op_compat.yaml", "paddle/phi/api/yaml/op_compat.yaml")
_NAMES_A_BACKEND = re.compile(r"PD_REGISTER_KERNEL\(\s*\w+\s*,\s*\w+\s*,")


@dataclass
class Reading:
    """What some source files register, list and rename for one backend."""

    registered: list[Claim] = field(default_factory=list)
    listed: list[Claim] | None = None
    """The entries of the op list, or of the YAML list without dtypes, under the list's own op names."""
    renames: list[tuple[str, str]] = field(default_factory=list)
    unreadable: list[Unreadable] = field(default_factory=list)

    def without(self, files: Mapping[str, object], others: "Reading") -> "Reading":
        """Return a copy of this reading in which `others` replaces whatever came from `files`."""
        registered = [claim for claim in self.registered if claim.file not in files]
        unreadable = [problem for problem in self.unreadable if problem.file not in files]
        return Reading(
            registered=registered + others.registered,
            listed=self.listed if others.listed is None else others.listed,
            renames=self.renames,
            unreadable=unreadable + others.unreadable,
        )


def holds_kernels(file: str, source: Source) -> bool:
    """Return whether a file has the folder and the suffix of the backend's kernel sources."""
    if not file.endswith(source.suffixes):
        return False
    return file.startswith(tuple(f"{folder}/" for folder in source.folders))


def read_texts(texts: Mapping[str, str], source: Source) -> Reading:
    """Return the reading of the given files alone. `texts` maps each file's path to its text."""
    reading = Reading()
    for text in texts.values():
        if "NAME(" in text:
            reading.renames.extend(forms.renames(text))

    expanded, errors = preprocess(_texts_to_preprocess(texts, source), source.defines)
    for file, line, message in errors:
        reading.unreadable.append(Unreadable(file, line, message))
    for file, text in expanded.items():
        if file == source.op_list:
            reading.listed = []
            _collect(forms.list_entries(file, text), reading.listed, reading.unreadable)
        else:
            _collect(forms.registrations(file, text, source), reading.registered, reading.unreadable)

    for file in source.op_yaml:
        if file in texts:
            entries = forms.yaml_entries(texts[file])
            reading.listed = [Claim(op, None, file, line) for op, (line, _) in entries.items()]
    return reading


def _texts_to_preprocess(texts: Mapping[str, str], source: Source) -> dict[str, str]:
    """Return the op list and the files that may register a kernel for the backend."""
    names_this_backend = re.compile("|".join([*source.keys, "_FOR_ALL_BACKEND"]))
    selected = {}
    for file, text in texts.items():
        if file == source.op_list:
            selected[file] = text
            continue
        if not holds_kernels(file, source) or "PD_REGISTER_" not in text:
            continue
        # A file that names another backend and not this one has nothing for it, whatever its macros are.
        if names_this_backend.search(text) or not _NAMES_A_BACKEND.search(text):
            selected[file] = text
    return selected


def _collect(items: Iterable[Claim | Unreadable], claims: list[Claim], unreadable: list[Unreadable]) -> None:
    for item in items:
        if isinstance(item, Claim):
            claims.append(item)
        else:
            unreadable.append(item)


def read_tree(root: Path, source: Source, cache: Path) -> Reading:
    """Return the reading of a whole source tree, from the cache if no file has changed since the last reading."""
    if not any((root / folder).is_dir() for folder in source.folders):
        raise UsageError(f"{root} is no source tree: it lacks {source.folders[0]}; name the root of a checkout")
    if source.op_list and not (root / source.op_list).is_file():
        raise UsageError(f"{root} lacks the op list {source.op_list}; check the `arch` and the checkout")

    files = _source_files(root, source)
    fingerprint = _fingerprint(root, files)
    cache_file = cache / f"{_digest((root.resolve(), source))}.json"
    with suppress(OSError, ValueError):
        cached_fingerprint, reading = msgspec.json.decode(cache_file.read_bytes(), type=tuple[str, Reading])
        if cached_fingerprint == fingerprint:
            return reading
    reading = _read_files(root, files, source)
    write_json(cache_file, (fingerprint, reading))
    return reading


def _cmake_file(source: Source) -> str:
    return f"{source.folders[0]}/CMakeLists.txt"


def _source_files(root: Path, source: Source) -> list[str]:
    """Return every file on which the reading depends, relative to `root`."""
    files = []
    for file in (source.op_list, *source.op_yaml, *OP_COMPAT, _cmake_file(source)):
        if file and (root / file).is_file():
            files.append(file)
    for kernel_folder in source.folders:
        for folder, _, names in os.walk(root / kernel_folder):
            relative_folder = os.path.relpath(folder, root)
            for name in names:
                if name.endswith(source.suffixes):
                    files.append(f"{relative_folder}/{name}")
    return sorted(files)


def _fingerprint(root: Path, files: list[str]) -> str:
    """Return a digest that changes when any of the files does, or the code that reads the files."""
    stamps = []
    for file in files:
        stat = os.stat(f"{root}/{file}")  # noqa: PTH116
        stamps.append((stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    reader_stamps = [module.stat().st_mtime_ns for module in Path(__file__).parent.glob("*.py")]
    return _digest((reader_stamps, files, stamps))


def _read_files(root: Path, files: list[str], source: Source) -> Reading:
    texts = {file: text_of((root / file).read_bytes()) for file in files}
    cmake = texts.get(_cmake_file(source), "")
    for removed in _removed_from_build(cmake, source.cmake_option):
        texts.pop(f"{source.folders[0]}/{removed}", None)
    reading = read_texts(texts, source)
    for file in OP_COMPAT:
        reading.renames.extend(forms.renames(texts.get(file, "")))
    return reading


def _removed_from_build(cmake: str, option: str | None) -> list[str]:
    """Return the files that a CMakeLists.txt removes under `if(option)`."""
    if not option:
        return []
    removed = []
    for block in re.findall(rf"\bif\({option}\)(.*?)\b(?:endif|else|elseif)\(", cmake, re.DOTALL):
        for arguments in re.findall(r"REMOVE_ITEM([^)]*)", block):
            removed.extend(re.findall(r'"([^"]+)"', arguments))
    return removed


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:24]
