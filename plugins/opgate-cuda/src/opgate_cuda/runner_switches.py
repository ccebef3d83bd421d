"""Whether cuBLAS and cuDNN may use TF32 in a catalog case.

Builds differ in their defaults. So the runners set the switches, and the tolerances follow from the same variables.
"""

from collections.abc import Mapping
from dataclasses import dataclass

PADDLE_CUBLAS = "FLAGS_cublas_allow_tf32"
PADDLE_CUDNN = "FLAGS_cudnn_allow_tf32"
TORCH_CUBLAS = "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE"
VARIABLES = (PADDLE_CUBLAS, PADDLE_CUDNN, TORCH_CUBLAS)


@dataclass(frozen=True)
class Switches:
    """Whether each library may round fp32 operands to TF32."""

    cublas: bool
    cudnn: bool

    @classmethod
    def of(cls, framework: str, variables: Mapping[str, object]) -> "Switches":
        """Return what the variables ask of a framework. By default only cuDNN uses TF32, as in current builds."""
        if framework == "torch":
            return cls(cublas=variables.get(TORCH_CUBLAS) == "1", cudnn=True)
        return cls(cublas=_is_true(variables.get(PADDLE_CUBLAS, "0")), cudnn=_is_true(variables.get(PADDLE_CUDNN, "1")))


def _is_true(flag: object) -> bool:
    return str(flag).lower() in ("1", "t", "true", "y", "yes")
