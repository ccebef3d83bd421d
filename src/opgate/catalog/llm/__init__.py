"""The fused ops of language models. Each function takes a kernel and its conventions, and returns an `Op`."""

from opgate.catalog.llm.gated import gated_activation
from opgate.catalog.llm.mixture import experts, grouped_matmul
from opgate.catalog.llm.norms import add_norm, rms_norm
from opgate.catalog.llm.nucleus import top_p_sampling
from opgate.catalog.llm.rotation import qk_norm_rotary, rotary
from opgate.catalog.llm.router import routing

__all__ = [
    "add_norm",
    "experts",
    "gated_activation",
    "grouped_matmul",
    "qk_norm_rotary",
    "rms_norm",
    "rotary",
    "routing",
    "top_p_sampling",
]
