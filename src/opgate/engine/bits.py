"""The floats that NumPy lacks travel as bits. Scripts get a copy of these functions, so they use nothing of opgate's.

bf16 is uint16, as Paddle has it. An fp8 array has one uint8 field, which bears the name of its dtype.
"""

from typing import Any

import numpy as np

FORMATS = {"bfloat16": (8, 7), "float8_e4m3fn": (4, 3), "float8_e5m2": (5, 2)}
"""The bits of the exponent and of the fraction."""
WITHOUT_INFINITY = "float8_e4m3fn"
"""Its last exponent holds numbers too, up to 448. Only the very last code is NaN."""


def stored_as(name: str) -> Any:
    """Return the NumPy dtype that holds a framework's dtype."""
    if name == "bfloat16":
        return np.dtype("uint16")
    return np.dtype([(name, "uint8")] if name in FORMATS else name)


def dtype_name(array: Any) -> str:
    """Return the framework's name for the dtype that an array holds."""
    if array.dtype.names:
        return str(array.dtype.names[0])
    return "bfloat16" if array.dtype == np.uint16 else str(array.dtype.name)


def from_bits(array: Any) -> Any:
    """Return an array's numbers: as float32 if it holds bits, and else as they are."""
    name = dtype_name(array)
    return np.asarray(_fp8_numbers(name)[array[name]]) if array.dtype.names else from_bf16(array)


def from_bf16(array: Any) -> Any:
    """bf16 is the upper half of a float32."""
    return np.asarray(array.astype("uint32") << np.uint32(16)).view("float32") if array.dtype == "uint16" else array


def to_bf16(values: Any) -> Any:
    """Return the bits of numbers that bf16 can hold."""
    return np.array(np.asarray(values, "float32").view("uint32") >> np.uint32(16), "uint16")


def to_bits(values: Any, name: str) -> Any:
    """Return the bits of some numbers that a format can hold."""
    if name == "bfloat16":
        return to_bf16(values)
    numbers = nearest(values, name)
    codes = np.searchsorted(_fp8_numbers(name)[:127], np.abs(numbers))
    codes = np.where(np.isnan(numbers), 127, codes) + 128 * np.signbit(numbers)
    return np.array(codes, np.uint8).view(stored_as(name))


def nearest(values: Any, name: str) -> Any:
    """Round in one step, with ties to even. What is too large becomes infinite, or 448 where there is no infinity."""
    exponent_bits, fraction_bits = FORMATS[name]
    bias = 2 ** (exponent_bits - 1) - 1
    values = np.asarray(values, np.float64)
    step = np.ldexp(1.0, np.maximum(np.frexp(values)[1] - 1, 1 - bias) - fraction_bits)
    with np.errstate(over="ignore", invalid="ignore"):
        rounded = np.rint(values / step) * step
    if name == WITHOUT_INFINITY:
        return np.asarray(np.clip(rounded, -448, 448))
    return np.where(np.abs(rounded) >= 2.0 ** (bias + 1), np.copysign(np.inf, rounded), rounded)


def _fp8_numbers(name: str) -> Any:
    """Return the number that each of the 256 codes stands for."""
    exponent_bits, fraction_bits = FORMATS[name]
    exponents, fractions = np.divmod(np.arange(128), 2**fraction_bits)
    significands = fractions / 2**fraction_bits + (exponents > 0)
    numbers = np.ldexp(significands, np.maximum(exponents, 1) - 2 ** (exponent_bits - 1) + 1)
    if name == WITHOUT_INFINITY:
        numbers[-1] = np.nan
    else:
        numbers[-4:] = np.inf, np.nan, np.nan, np.nan
    return np.concatenate([numbers, -numbers]).astype(np.float32)
