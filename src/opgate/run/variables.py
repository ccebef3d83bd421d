"""The environment variables that may change what a framework does."""

import os

VARIABLE_PREFIXES = (
    "PYTHON",
    "PYTEST_PLUGINS",
    "LD_",
    "OMP_",
    "MKL_",
    "FLAGS_",
    "PADDLE_",
    "TORCH",
    "PYTORCH_",
    "ATEN_",
)
"""With the backend's own name, how the variables begin that steer an interpreter or a framework."""


def steering_variables(backend: str) -> list[tuple[str, str]]:
    """Return those of this process's variables that steer the interpreter, the framework or a backend."""
    prefixes = (*VARIABLE_PREFIXES, f"{backend.upper()}_")
    variables = []
    for name, value in sorted(os.environ.items()):
        if name.startswith(prefixes) and "VISIBLE" not in name:  # another card of the same kind will do
            variables.append((name, value))
    return variables
