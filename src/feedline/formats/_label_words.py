"""The words by which the commands know a volume of labels, in a file's name or in a key."""

import re

LABEL_WORD = re.compile(
    r"(?<![a-zA-Z])(?i:labels?|lbl|segmentations?|segs?|masks?|gt|(ground.?)?truth|annotations?)"
    r"(?![a-z])"
)


def is_label(name: str) -> bool:
    return bool(LABEL_WORD.search(name))


def label_rank(name: str) -> int:
    """The likeliest labels sort first. A mask may only outline the body, as `brain_mask` does."""
    words = (word[0].lower() for word in LABEL_WORD.finditer(name))
    return min((int(word.startswith("mask")) for word in words), default=2)
