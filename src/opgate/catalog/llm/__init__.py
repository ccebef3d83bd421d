"""The fused ops of language models. Each function takes a kernel and its conventions, and returns an `Op`."""

from opgate.catalog.llm.norms import add_norm, rms_norm

__all__ = [
    "add_norm",
    "rms_norm",
]
