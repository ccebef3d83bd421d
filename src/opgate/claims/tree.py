"""What a source tree says of one backend."""

import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from opgate.claims import forms
from opgate.claims.forms import Claim, Unreadable
from opgate.claims.preprocess import preprocess
from opgate.model import UsageError
from opgate.plugin import Source
from opgate.results.files import write_json

OP_COMPAT = ("paddle/phi/ops/yaml/op_compat.yaml", "paddle/phi/api/yaml/op_compat.yaml")


@dataclass
class Reading:
    registered: list[Claim] = field(default_factory=list)
    listed: list[Claim] | None = None
    """The entries of the op list, or of the YAML list without dtypes, under the names that it uses."""
    renames: list[tuple[str, str]] = field(default_factory=list)
    unreadable: list[Unreadable] = field(default_factory=list)

    def without(self, files: Mapping[str, object], others: "Reading") -> "Reading":
        """This reading, with what `others` says of these files in place of what it says itself."""
        return Reading(
            [*(each for each in self.registered if each.file not in files), *others.registered],
            self.listed if others.listed is None else others.listed,
            self.renames,
            [*(each for each in self.unreadable if each.file not in files), *others.unreadable],
        )


def text_of(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")


def holds_kernels(file: str, source: Source) -> bool:
    return file.endswith(source.suffixes) and file.startswith(tuple(f"{each}/" for each in source.folders))


def read_texts(texts: Mapping[str, str], source: Source) -> Reading:
    """Read these files alone."""
    reading = Reading(renames=[pair for text in texts.values() if "NAME(" in text for pair in forms.renames(text)])
    wanted = re.compile("|".join([*source.keys, "_FOR_ALL_BACKEND"]))
    # A file that names another backend and not this one has nothing for it, whatever its macros are.
    other = re.compile(r"PD_REGISTER_KERNEL\(\s*\w+\s*,\s*\w+\s*,")
    code = {
        file: text
        for file, text in texts.items()
        if file == source.op_list
        or (holds_kernels(file, source) and "PD_REGISTER_" in text and (wanted.search(text) or not other.search(text)))
    }
    expanded, errors = preprocess(code, source.defines)
    reading.unreadable += [Unreadable(*error) for error in errors]
    for file, text in expanded.items():
        is_list = file == source.op_list
        found = list(forms.list_entries(file, text) if is_list else forms.registrations(file, text, source))
        reading.unreadable += [each for each in found if isinstance(each, Unreadable)]
        if is_list:
            reading.listed = [each for each in found if isinstance(each, Claim)]
        else:
            reading.registered += [each for each in found if isinstance(each, Claim)]
    for file in (each for each in source.op_yaml if each in texts):
        reading.listed = [Claim(op, None, file, line) for op, (line, _) in forms.yaml_entries(texts[file]).items()]
    return reading


def read_tree(root: Path, source: Source, cache: Path) -> Reading:
    """Read it all, or recall the last reading if no file has changed since."""
    if not any((root / folder).is_dir() for folder in source.folders):
        raise UsageError(f"{root} is no source tree: it lacks {source.folders[0]}; name the root of a checkout")
    if source.op_list and not (root / source.op_list).is_file():
        raise UsageError(f"{root} lacks the op list {source.op_list}; check the `arch` and the checkout")
    cmake = f"{source.folders[0]}/CMakeLists.txt"
    lists = [each for each in (source.op_list, *source.op_yaml, *OP_COMPAT, cmake) if each and (root / each).is_file()]
    files = sorted([*lists, *_kernel_files(root, source)])
    stats = [os.stat(f"{root}/{file}") for file in files]  # noqa: PTH116
    code = [each.stat().st_mtime_ns for each in Path(__file__).parent.glob("*.py")]
    state = _digest((code, files, [(each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in stats]))
    kept = cache / f"{_digest((root.resolve(), source))}.json"
    try:
        known, reading = msgspec.json.decode(kept.read_bytes(), type=tuple[str, Reading])
        if known == state:
            return reading
    except (OSError, ValueError):
        pass
    texts = {file: text_of((root / file).read_bytes()) for file in files}
    for removed in _removed(texts.get(cmake, ""), source.cmake_option):
        texts.pop(f"{source.folders[0]}/{removed}", None)
    reading = read_texts(texts, source)
    reading.renames += [pair for each in OP_COMPAT for pair in forms.renames(texts.get(each, ""))]
    write_json(kept, (state, reading))
    return reading


def _kernel_files(root: Path, source: Source) -> list[str]:
    walked = (each for folder in source.folders for each in os.walk(root / folder))
    folders = ((os.path.relpath(folder, root), names) for folder, _, names in walked)
    return [f"{folder}/{name}" for folder, names in folders for name in names if name.endswith(source.suffixes)]


def _removed(cmake: str, option: str | None) -> list[str]:
    blocks = re.findall(rf"\bif\({option}\)(.*?)\b(?:endif|else|elseif)\(", cmake, re.DOTALL) if option else []
    removals = (each for block in blocks for each in re.findall(r"REMOVE_ITEM([^)]*)", block))
    return [name for removal in removals for name in re.findall(r'"([^"]+)"', removal)]


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:24]
