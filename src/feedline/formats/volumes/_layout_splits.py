"""What the names of folders say of a dataset's splits, and of what each should hold."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable

from feedline.formats._label_words import is_label

TRAINING = "training"
_SPLITS = {
    TRAINING: re.compile(r"(?<![a-zA-Z])(?i:train(ing)?)(?![a-z])|Tr$"),
    "validation": re.compile(r"(?<![a-zA-Z])(?i:val(id|idation)?)(?![a-z])|(Va|Val)$"),
    "test": re.compile(r"(?<![a-zA-Z])(?i:test(ing)?)(?![a-z])|Ts$"),
}
_ORDER = (TRAINING, "", "validation", "test")
_IMAGE = re.compile(r"(?<![a-zA-Z])(?i:images?|imgs?|volumes?|scans?)(?![a-z])")


def is_image(name: str) -> bool:
    return bool(_IMAGE.search(name))


def split_of(name: str) -> str:
    """The split that a folder is named for, or ""."""
    return next((split for split, word in _SPLITS.items() if word.search(name)), "")


def split_rank(name: str) -> int:
    return _ORDER.index(split_of(name))


def partners(folder: str, others: Iterable[str]) -> list[str]:
    """The folders whose files may pair with this one's. Two named splits never pair."""
    by_split = defaultdict(list)
    for name in others:
        by_split[split_of(name)].append(name)
    wanted = (split, "") if (split := split_of(folder)) else ("", *_SPLITS)
    return next((by_split[each] for each in wanted if each in by_split), [])


def held_out_splits(paths: Iterable[str]) -> list[list[str]]:
    """Those of the paths that lie in folders for validation, and those in folders for tests."""
    by_split = defaultdict(list)
    for path in paths:
        splits = map(split_of, reversed(path.split("/")[:-1]))
        by_split[next(filter(None, splits), "")].append(path)
    return [by_split[split] for split in by_split if split not in ("", TRAINING)]


def empty_partner(pattern: str, empty: Iterable[str]) -> str | None:
    """The empty folder that should hold the labels of a column's images, or the reverse."""
    above, name = os.path.split(os.path.dirname(pattern))
    is_partner = is_image if is_label(name) else is_label
    for path in empty:
        parent, other = os.path.split(path)
        if name and parent == above and is_partner(other) and split_of(other) == split_of(name):
            return path
    return None
