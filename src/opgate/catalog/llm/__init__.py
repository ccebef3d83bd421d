"""The fused ops of language models. Each function takes a kernel and its conventions, and returns an `Op`.

`tests/llm/outside/` compares the references with transformers, torch and bitsandbytes. The `llm_*` families in
`opgate.catalog.ops` bind them to the frameworks' own kernels.
"""

from opgate.catalog.llm.attention import packed_attention
from opgate.catalog.llm.cache import cache_write, latent_cache_write
from opgate.catalog.llm.gated import gated_activation
from opgate.catalog.llm.merge import merge_attention
from opgate.catalog.llm.mixture import experts, grouped_matmul
from opgate.catalog.llm.norms import add_norm, rms_norm
from opgate.catalog.llm.nucleus import top_p_sampling
from opgate.catalog.llm.paged import latent_attention, paged_attention
from opgate.catalog.llm.quantised_products import scaled_matmul, weight_only_matmul
from opgate.catalog.llm.quantising import dynamic_quantise
from opgate.catalog.llm.rotation import qk_norm_rotary, rotary
from opgate.catalog.llm.router import routing

__all__ = [
    "add_norm",
    "cache_write",
    "dynamic_quantise",
    "experts",
    "gated_activation",
    "grouped_matmul",
    "latent_attention",
    "latent_cache_write",
    "merge_attention",
    "packed_attention",
    "paged_attention",
    "qk_norm_rotary",
    "rms_norm",
    "rotary",
    "routing",
    "scaled_matmul",
    "top_p_sampling",
    "weight_only_matmul",
]
