"""Names the class of input on which a test failed, from the name of its sample."""

import re
from functools import lru_cache

UNNAMED = "unusual input"
"""For a result that does not name its sample."""

_CLASSES = {
    "targets": "other output layouts",
    "strided|layouts|same_gaps|expanded": "other input layouts",
    "channels_last": "the channels-last layout",
    "^with": "other attribute values",
    "nan|special|infinite|infinity": "NaN or infinity",
    "empty": "empty tensors",
    "broadcast": "broadcast shapes",
    "scalars?$|scalar_right|0d": "0-d tensors",
    "number|fraction": "Python numbers",
    r"^(b?f|fp|u?int|bool)\d*_input\d+": "mixed dtypes",
    r"^long\d*$|long_(left|right|axes)|longest\d*|counts|far_offsets|many|accuracy": "large sizes",
    r"widths?|tile|short_axes|stray_reads|ones|one_dim\d+|single": "other sizes",
    r"rank\d+|vectors?": "other ranks",
    "large|huge|top|extremes?|overflows|saturated|far_apart|wide_integers|^offset|^least": "large values",
    "tiny|bottom|small|near_epsilon|underflows": "tiny values",
    "^zeros?": "zeros",
    "ties|tied|close_values|last_digit": "equal or close values",
    "masked": "masked values",
    r"negative_index\d*|repeated_indices": "negative or repeated indices",
    "repeats|races|generator|fully_written": "repeated calls",
    r"fuzz\d+": "random samples",
    r"axis|axes|kept|dilated|padding|ceil|grouped|transposed|mixed\d+": "other attribute values",
}
"""By whole words of a label. The first that fits counts."""


@lru_cache(maxsize=4096)
def input_class(sample: str) -> str:
    """Return what is unusual about an edge sample, in words that can follow "fails on".

    A generated sample is named `BASE+LABEL`, and its last label says what was changed.
    """
    base, _, label = sample.rpartition("+")
    for words, name in _CLASSES.items():
        if re.search(f"(?:^|_)(?:{words})(?:_|$)", label):
            return name
    if base and re.fullmatch(r"[a-z_]+\d+", label):  # an attribute's name, and the number of its value
        return "other attribute values"
    return f"the sample {label}" if label else UNNAMED
