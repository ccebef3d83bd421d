"""A claims file, which takes the place of the build's own claims. Each line is `op: [dtypes]`."""

from pathlib import Path

from opgate.document.reader import Document
from opgate.document.types import Name
from opgate.model import DType


def load_claims(path: Path) -> dict[str, tuple[DType, ...]]:
    """Return the dtypes that a claims file declares for each op, sorted and without repeats."""
    document = Document(path)
    claims = document.read(dict[Name, tuple[DType, ...]])
    if not claims:
        document.fail((), "this file claims nothing; add lines such as `add: [fp32, bf16]`")
    for op, dtypes in claims.items():
        if not dtypes or not all(part.isidentifier() for part in op.split("::", 1)):
            document.fail((op,), f"write one op and its dtypes, such as `add: [fp32, bf16]`, in place of {op!r}")
    return {op: tuple(sorted(set(claims[op]))) for op in sorted(claims)}
