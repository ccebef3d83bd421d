"""What the name of a catalog sample says."""

import re


def class_of(sample: str) -> str:
    """Return `nan` for `matrix+nan_short0`, and a sample's own name if it is not generated."""
    _, is_generated, generated = sample.partition("+")
    return re.split(r"[_\d+]", generated)[0] if is_generated else sample
