"""Sorting a command's HDF5 files into sets that are alike, such as the images and the labels."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from feedline._arguments import OnError
from feedline._errors import FeatureError, Location, printable
from feedline._progress import tracked
from feedline.formats.hdf5._episodes import find_episodes
from feedline.formats.hdf5._file import DamagedFile
from feedline.formats.hdf5._outline import Outline, group_of_examples, outline_of, size_of
from feedline.storage._file import File

_SAMPLED = 16  # files at the start, and as many spread over the rest
_SPLIT = re.compile(r"(?<![a-z])(train|val|test)(?:ing|id|idation)?(?![a-z])", re.IGNORECASE)
_NUMBERED_GROUP = re.compile(r"(?:^|(?<=/))[^/0-9]*[0-9][^/]*/")
_NUMBER = re.compile("[0-9]+")
_WORD = re.compile("[0-9]+|[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\\W_]")
_ROLE = re.compile(
    "x|y|data|meta|metadata|gt|truth|seg|(image|img|scan|input|feature|label|mask|target|output"
    "|annotation|segmentation|depth|caption)s?"
)

#: For each dataset, its name without numbers and whether a row is a single value.
_Contents = frozenset[tuple[str, bool]]


class FileSet(NamedTuple):
    files: list[File]
    #: The outlines of the first sound file and of some more.
    outlines: list[Outline]


def one_set(files: list[File], on_error: OnError) -> FileSet:
    places = {*range(_SAMPLED), *range(len(files) - 1, 0, -(len(files) // _SAMPLED + 1))}
    # A file of another kind usually has another name, numbers aside.
    by_name = {_NUMBER.sub("", file.name): place for place, file in enumerate(files)}
    places.update(by_name.values() if len(by_name) <= _SAMPLED else ())
    sample = [files[place] for place in sorted(places) if place < len(files)]
    outlines = _outlines(sample, on_error) or _outlines(files, on_error)
    return FileSet(files, outlines or [outline_of(files[0])])  # This raises the damage.


def sets_of(files: list[File], on_error: OnError) -> list[FileSet]:
    """One set, unless the files hold different columns. The set with the most data is first."""
    whole = one_set(files, on_error)
    if len(files) == 1 or not _are_different_columns(_by_contents(whole.outlines)):
        return [whole]
    outlines = whole.outlines if len(whole.outlines) == len(files) else _outlines(files, on_error)
    if not _are_different_columns(kinds := _by_contents(outlines)):
        return [whole]
    main, *others = sorted(kinds.values(), key=_weight, reverse=True)
    taken = {outline.file for kind in others for outline in kind}
    # Damaged files stay with the first set, whose reader reports them.
    first = FileSet([file for file in files if file not in taken], main[:_SAMPLED])
    return [first, *(FileSet([o.file for o in kind], kind[:_SAMPLED]) for kind in others)]


def require_pairs(sets: Sequence[FileSet], path: str) -> None:
    """Refuse to merge sets by ourselves unless their names pair them, file by file."""
    ours = sets[0].files
    for theirs in (each.files for each in sets[1:]):
        odd = next((pair for pair in zip(ours, theirs, strict=False) if not _pair(*pair)), None)
        if odd or len(ours) != len(theirs):
            names = printable(" and ".join(map(_base, odd or (ours[0], theirs[0]))))
            raise FeatureError(
                f"these files hold different datasets, such as {names}, and their names do not "
                "pair them.",
                "Name the files of one kind. If others hold more columns of the same examples, "
                "add them with --merge.",
                Location(path),
            )


def splits_in(files: Sequence[File]) -> list[str]:
    """Which of train, val and test the files' names hold."""
    return sorted({word.lower() for file in files for word in _SPLIT.findall(_base(file))})


def names_that_the_first_lacks(outlines: Sequence[Outline]) -> list[str]:
    first, *others = map(_contents, outlines)
    return sorted({name for each in others for name, _ in each} - {name for name, _ in first})


def _outlines(files: list[File], on_error: OnError) -> list[Outline]:
    outlines = []
    for file in tracked("Looking at HDF5 files", files):
        try:
            outlines.append(outline_of(file))
        except DamagedFile:
            if on_error != "skip":
                raise
    return outlines


def _contents(outline: Outline) -> _Contents:
    if joined := find_episodes(outline.arrays):
        layouts = {pattern: matches[0] for pattern, matches in joined.patterns.items()}
    elif group := group_of_examples(outline):
        return frozenset([(group, False)])
    else:
        layouts = {layout.name: layout for layout in outline.arrays + outline.scalars}
    return frozenset(
        (_NUMBER.sub("#", _NUMBERED_GROUP.sub("*/", name)), math.prod(layout.shape[1:]) == 1)
        for name, layout in layouts.items()
    )


def _by_contents(outlines: Sequence[Outline]) -> dict[_Contents, list[Outline]]:
    kinds: dict[_Contents, list[Outline]] = {}
    for outline in outlines:
        kinds.setdefault(_contents(outline), []).append(outline)
    return kinds


def _are_different_columns(kinds: dict[_Contents, list[Outline]]) -> bool:
    """Whether each kind has datasets of its own, and shares no more than ids or labels."""
    if not 1 < len(kinds) <= _SAMPLED:
        return False
    pairs = [(a, b) for a in kinds for b in kinds if a is not b]
    return all(a - b and all(is_single for _, is_single in a & b) for a, b in pairs)


def _weight(outlines: list[Outline]) -> int:
    return sum(size_of(layout) for outline in outlines for layout in outline.arrays)


def _pair(ours: File, theirs: File) -> bool:
    """Whether the paths differ only in one word that names a role, as x and y do."""
    a, b = _words(ours), _words(theirs)
    while a and b and a[0] == b[0]:
        del a[0], b[0]
    while a and b and a[-1] == b[-1]:
        del a[-1], b[-1]
    return max(len(a), len(b)) == 1 and all(map(_ROLE.fullmatch, a + b))


def _words(file: File) -> list[str]:
    return [word.lower().lstrip("0") for word in _WORD.findall(os.path.splitext(file.name)[0])]


def _base(file: File) -> str:
    return os.path.basename(file.name)
