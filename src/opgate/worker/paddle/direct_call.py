"""Calls one of Paddle's kernels through direct_call.h.

Scripts get copies of these functions, so they use nothing of opgate's.
"""

from __future__ import annotations

import ctypes
import functools
import json
from typing import Any

import numpy as np


@functools.cache
def kernel_caller(library: str) -> Any:
    """Return the function of the compiled watcher.cc that calls a kernel, and the type of its callback."""
    function = ctypes.CDLL(library).opgate_call_kernel
    function.restype = ctypes.c_char_p
    types = (ctypes.c_int, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_size_t)
    return function, ctypes.CFUNCTYPE(None, *types)


def words_of(item: Any, arrays: list[Any]) -> list[Any]:
    """Return the words for an attribute's value or a tensor. `arrays` keeps the tensor's elements alive."""
    if isinstance(item, complex):
        return [f"{item.real},{item.imag}"]
    if isinstance(item, int | float | str):
        return [item]
    if not hasattr(item, "shape"):  # a dtype
        return [str(item).rpartition(".")[2].lower()]
    array = np.asarray(item, order="C")
    arrays.append(array)
    return ["bfloat16" if array.dtype == np.uint16 else array.dtype.name, array.ndim, *array.shape, array.ctypes.data]


def call_kernel(_: Any, library: str, key: list[str], arguments: list[Any], outputs: list[list[Any]]) -> Any:
    """Return the arrays of each output of the kernel with a `key`: its op, backend and dtype. bf16 is bits.

    `outputs` has the words for each tensor of each output. An output that the kernel does not give is None.
    """
    arrays: list[Any] = []
    words: list[Any] = [*key, len(arguments), len(outputs)]
    for argument in arguments:
        items = argument if isinstance(argument, list) else [] if argument is None else [argument]
        words.append(-1 if argument is None else len(items))
        for item in items:
            words += words_of(item, arrays)
    for output in outputs:
        words += [len(output), *(word for tensor in output for word in tensor)]
    results: list[list[Any]] = [[] for _ in outputs]

    def deliver(position: int, dtype: bytes | None, shape: bytes, data: int, size: int) -> None:
        array = None
        if dtype:
            array = np.empty(json.loads(shape), dtype.decode().replace("bfloat16", "uint16"))
            ctypes.memmove(array.ctypes.data, data, size)
        results[position].append(array)

    function, callback = kernel_caller(library)
    texts = (ctypes.c_char_p * (len(words) + 1))(*(str(word).encode() for word in words))
    error = function(texts, callback(deliver))
    if error:
        raise RuntimeError(" ".join(error.decode(errors="replace").rpartition("----\n")[2].split()))
    return tuple(output if any(array is not None for array in output) else None for output in results)
