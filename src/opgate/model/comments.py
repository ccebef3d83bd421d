"""Puts any text into a comment of a stand-alone script."""

import re
from collections.abc import Sequence

_CODING = re.compile(r"coding[:=]")


def comment(text: str) -> str:
    """Return text as a comment of one line. What cannot be printed, such as NUL, is written as an escape."""
    line = " ".join(text.split())
    characters = [character if character.isprintable() else ascii(character)[1:-1] for character in line]
    return f"# {''.join(characters)}"


def heading(texts: Sequence[str]) -> str:
    """Return the comments with which a script begins."""
    lines = [comment(text) for text in texts]
    if any(_CODING.search(line) for line in lines):
        # Python takes the first `coding: WORD` in a file's first two lines for the file's encoding.
        lines.insert(0, "# coding: utf-8")
    return "".join(f"{line}\n" for line in lines)
