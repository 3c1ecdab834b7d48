"""Grouping files by the words that their names have besides those of their cases."""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from itertools import combinations
from typing import NamedTuple

from feedline.formats._label_words import LABEL_WORD, is_label
from feedline.formats.volumes._names import CHANNEL_NAME, without_suffix

MOST_COLUMNS = 8
_WORD = re.compile(r"[0-9]+|[^\W\d_]+|.", re.DOTALL)
_SEPARATORS = "_-. "


class NameGroup(NamedTuple):
    """Files that may be one column."""

    #: The text around and between the wildcards, without the files' suffix.
    parts: tuple[str, ...]
    paths: list[str]
    is_label: bool = False
    #: The folders in which `parts` begin, with a last slash. A dataset may be spread over several.
    folders: tuple[str, ...] = ("",)

    @property
    def text(self) -> str:
        return self.folders[0] + "*".join(self.parts)

    def within(self, folder: str) -> NameGroup:
        return self._replace(
            paths=[os.path.join(folder, path) for path in self.paths],
            folders=tuple(os.path.join(folder, each) for each in self.folders),
        )


def has_channel_numbers(names: Iterable[str]) -> bool:
    """Whether names without suffixes end in nnU-Net's channel numbers, and do not count cases."""
    matches = list(map(CHANNEL_NAME.fullmatch, names))
    cases = {match[1] for match in matches if match}
    firsts = sum(match[2] == "0000" for match in matches if match)
    return (
        all(matches) and 2 * firsts > len(cases) > 1 and len(matches) <= MOST_COLUMNS * len(cases)
    )


def is_recurring(paths: Collection[str], cases: int) -> bool:
    """Whether so many files are a kind that the cases have, and not a stray."""
    return len(paths) > 1 or 2 * len(paths) > cases


def flat_groups(paths: list[str], depth: int) -> list[NameGroup]:
    """Files that only their own names tell apart, as in volume-1.nii and segmentation-1.nii."""
    labels = label_groups(paths, depth)
    rest = [path for path in paths if not is_label(without_suffix(os.path.basename(path)))]
    if not labels or not rest:
        return [everything(paths, depth)._replace(is_label=not rest)]
    images = groups_of_cases(rest, cases_of(labels[0]), depth)
    # The folder of one case has names such as imaging.nii and segmentation.nii.
    is_bare = {""} in map(cases_of, labels) and len(rest) <= MOST_COLUMNS
    if not (images or depth) and (is_bare or (len(paths) == 2 and not has_digits("".join(paths)))):
        return [NameGroup((without_suffix(path),), [path], path not in rest) for path in paths]
    if not images and 2 * len(labels[0].paths) < len(rest):  # A stray, such as a template's mask.
        return [everything(paths, depth)]
    return [*(images or [everything(rest, depth)]), *labels]


def label_groups(paths: list[str], depth: int) -> list[NameGroup]:
    """The files with a word for labels in their names. The largest column comes first."""
    sides = {}
    for path in paths:
        if word := LABEL_WORD.search(stem := without_suffix(os.path.basename(path))):
            before, after = stem[: word.start()].rstrip(_SEPARATORS), stem[word.end() :]
            sides[path] = stem, before, after.lstrip(_SEPARATORS)
    # The case's name is on the side of the word that varies more.
    befores, afters = ({each[side] for each in sides.values()} for side in (1, 2))
    groups = defaultdict(list)
    for path, (stem, before, after) in sides.items():
        leads = (len(befores), has_digits(before), before) >= (len(afters), has_digits(after), "")
        if before and (leads or not after):
            groups["", stem[len(before) :]].append(path)
        else:
            groups[stem[: len(stem) - len(after)], ""].append(path)
    return [column._replace(is_label=True) for column in _largest(groups, depth)]


def groups_of_cases(paths: list[str], cases: Collection[str], depth: int) -> list[NameGroup]:
    """The columns of the files in whose names these cases' names stand as whole words."""
    choices = {}
    for path in paths:
        stem = without_suffix(os.path.basename(path))
        edges = [0, *(word.end() for word in _WORD.finditer(stem))]
        spans = [(a, b) for a, b in combinations(edges, 2) if stem[a:b] in cases]
        # The reader takes what differs only in nnU-Net's numbers for channels.
        numbered = match.end(1) if (match := CHANNEL_NAME.fullmatch(stem)) else None
        choices[path] = [(stem[:a], "" if b == numbered else stem[b:]) for a, b in spans]
    uses = Counter(affixes for found in choices.values() for affixes in found)
    groups = defaultdict(list)
    for path, found in choices.items():
        if found:
            groups[max(found, key=lambda each: (uses[each], -len("".join(each))))].append(path)
    return sorted(_largest(groups, depth), key=lambda group: group.parts)


def _largest(groups: dict[tuple[str, str], list[str]], depth: int) -> list[NameGroup]:
    """Columns from the text before and after the cases' names, without strays."""
    most = max(map(len, groups.values()), default=0)
    return [
        NameGroup(_parts(before, after, depth), paths)
        for (before, after), paths in sorted(groups.items(), key=lambda group: -len(group[1]))
        if is_recurring(paths, most)
    ]


def _parts(before: str, after: str, depth: int) -> tuple[str, ...]:
    return ("", *["/"] * (depth - 1), f"/{before}", after) if depth else (before, after)


def everything(paths: list[str], depth: int) -> NameGroup:
    return NameGroup(_parts("", "", depth), paths)


def cases_of(column: NameGroup) -> set[str]:
    before, after = column.parts[-2].removeprefix("/"), column.parts[-1]
    stems = (without_suffix(os.path.basename(path)) for path in column.paths)
    return {stem.removeprefix(before).removesuffix(after) for stem in stems}


def has_digits(name: str) -> bool:
    return bool(re.search("[0-9]", name))
