"""Cuts text between words."""


def shortened(text: str, width: int) -> str:
    """Return text on one line, cut to about `width`. Only a word that fills half of that is cut within."""
    line = " ".join(text.split())
    if len(line) <= width:
        return line
    whole_words = line[: width + 1].rpartition(" ")[0]
    kept = whole_words if len(whole_words) >= width / 2 else line[:width]
    return f"{kept.rstrip(',;:')}..."
