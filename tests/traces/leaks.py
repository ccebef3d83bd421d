"""Searches a trace for a workload's numbers, in every way in which a trace could hold them."""

import base64
import contextlib
import json
import zipfile

import numpy as np

RUN = 4
"""So many numbers in a row are searched for as bytes."""


def leaks(trace_path, private_path):
    """Return the names of the arrays in an .npz file of which a trace holds a part."""
    numbers, blobs = _contents(trace_path)
    found = []
    for name, array in np.load(private_path).items():
        if _has_a_number(numbers, array.ravel()) or _has_bytes(blobs, array):
            found.append(name)
    return found


def _contents(path):
    """Return the numbers of a trace's JSON files, and the bytes of the files and of their decoded texts."""
    numbers = []
    blobs = []

    def visit(value):
        if isinstance(value, dict | list):
            for item in value.values() if isinstance(value, dict) else value:
                visit(item)
        elif isinstance(value, str):
            for decode in (base64.b64decode, bytes.fromhex):
                with contextlib.suppress(ValueError):
                    blobs.append(decode(value))
        elif value is not None:
            numbers.append(value)

    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            blobs.append(archive.read(name))
            visit(json.loads(archive.read(name)))
    return np.array(numbers, np.float64), b"".join(blobs)


def _has_a_number(numbers, flat):
    """Return whether one of the numbers is, to fp32's precision, an element that is not round by chance."""
    if flat.dtype.kind == "i":
        return np.isin(flat, numbers).any()
    is_round = [
        np.float32(value) == np.float32(f"{value:.3g}") or np.frexp(value)[0] * 64 % 1 == 0 for value in flat.tolist()
    ]
    with np.errstate(over="ignore"):
        return np.isin(flat[~np.array(is_round)].astype(np.float32), numbers.astype(np.float32)).any()


def _has_bytes(blobs, array):
    for flat in (array.ravel(), array.T.ravel()):
        for run in (flat[:RUN], flat[-RUN:]):
            if len(set(run.tolist())) < min(RUN, flat.size) or not run.all():
                continue
            encodings = [run.astype(dtype).tobytes() for dtype in ("<f2", "<f4", "<f8", ">f4")]
            encodings.append((run.astype("<f4").view("<u4") >> 16).astype("<u2").tobytes())  # bf16
            if run.dtype.kind == "i":
                encodings += [run.astype(dtype).tobytes() for dtype in ("<i2", "<i4", "<i8")]
            if any(len(encoding) > 2 and len(set(encoding)) > 2 and encoding in blobs for encoding in encodings):
                return True
    return False
