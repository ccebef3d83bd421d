"""The samples that older releases of a framework do not take, on any device.

The version of the build decides, and never the error, so a refusal by a device still fails.
A call belongs here if the release refuses it on purpose, or defines it otherwise. A fault gets a waiver instead.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cache

from opgate.engine.case import Case
from opgate.model import Build, DType, matches
from opgate.model.release import is_before


@dataclass(frozen=True)
class Since:
    """Something that came with a release, and the built-in cases that need it."""

    release: str
    what: str
    entries: str
    """The names of the entries, with spaces between."""
    _: KW_ONLY
    samples: Sequence[str] = ("*",)
    """Globs of the samples' names. A generated sample counts as the one that it was made from."""
    dtypes: Sequence[DType] = tuple(DType)
    only_gradient: bool = False

    def is_needed_by(self, case: Case) -> bool:
        """Return whether a case cannot run without it."""
        if case.job not in self.entries.split() or case.call.dtype not in self.dtypes:
            return False
        if self.only_gradient and not case.call.wanted:
            return False
        return matches(case.evidence.sample.partition("+")[0], self.samples)


_HALVES = (DType.FP16, DType.BF16)
_TORCH = [
    Since("2.5.0", "a gradient", "channel_shuffle", only_gradient=True),
    Since("2.6.0", "a gradient in 16 bits", "i0 i0e", dtypes=_HALVES, only_gradient=True),
    Since("2.8.0", "int32 indices", "take_along_axis put_along_axis", samples=["first_axis"]),
    Since("2.9.0", "a gradient in fp16", "logcumsumexp", dtypes=[DType.FP16], only_gradient=True),
    Since("2.9.0", "fewer heads of keys than of queries", "flash_attn", samples=["grouped"]),
]

_BROADCASTING = (
    "bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor copysign elementwise_pow equal "
    "floor_divide fmax fmin greater_equal greater_than heaviside less_equal less_than logical_and logical_or "
    "logical_xor maximum minimum not_equal remainder"
)
_ON_BATCHES = (
    "batch_norm bicubic_interp bilinear_interp conv2d conv3d cross_entropy_with_softmax depthwise_conv2d "
    "legacy_bilinear_interp legacy_nearest_interp nearest_interp"
)
_PADDLE = [
    Since("3.1.0", "halves that round to even", "round", samples=["halves"]),
    Since("3.1.0", "empty inputs", _BROADCASTING, samples=["empty_broadcast"]),
    Since("3.1.0", "empty inputs", "amax amin max mean min prod", samples=["empty_kept", "empty_reduced"]),
    Since("3.1.0", "empty inputs", "addmm", samples=["empty_dim0", "empty_dim1", "empty_dim2"]),
    Since("3.1.0", "empty inputs", "concat", samples=["empty"]),
    Since("3.1.0", "a gradient for an empty input", "concat", samples=["empty_part"], only_gradient=True),
    Since("3.1.0", "empty indices", "index_select", samples=["empty_index"]),
    Since("3.1.1", "empty indices", "index_add", samples=["empty_index"]),
    Since("3.1.1", "empty inputs", "argmax argmin logsumexp", samples=["empty_kept"]),
    Since("3.1.1", "empty inputs", "expand_as", samples=["empty", "to_empty"]),
    Since("3.1.1", "empty batches", _ON_BATCHES, samples=["empty_batch"]),
]
SINCE = {"paddle": _PADDLE, "torch": _TORCH}


@cache
def _lacked_by(framework: str, version: str) -> list[Since]:
    return [since for since in SINCE.get(framework, ()) if is_before(version, since.release)]


def why_too_old(build: Build, case: Case) -> str:
    """Return why a build cannot run a built-in case, or nothing if it can."""
    for since in _lacked_by(build.framework, build.version):
        if since.is_needed_by(case):
            return f"it needs {since.what}, which came with {build.framework} {since.release}"
    return ""
