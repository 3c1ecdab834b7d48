"""Guessing the columns of a folder of volumes from the names in it. No file is opened."""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from feedline.formats._label_words import is_label, label_rank
from feedline.formats.volumes._layout_groups import (
    MOST_COLUMNS,
    NameGroup,
    cases_of,
    everything,
    flat_groups,
    groups_of_cases,
    has_digits,
    is_recurring,
    label_groups,
)
from feedline.formats.volumes._layout_patterns import matching, patterns_of
from feedline.formats.volumes._layout_splits import (
    TRAINING,
    is_image,
    partners,
    split_of,
    split_rank,
)
from feedline.formats.volumes._names import without_suffix
from feedline.storage._patterns import common_start

_RESERVED = ("name", "affine", "corner")
# Files that fewer than one case in so many has are taken for extras, and not for a column.
_RARE = 4
# BIDS keeps scans on other grids in these folders, beside `anat`.
_NOT_ANATOMY = ("func", "dwi", "fmap", "perf", "pet")


class Guess(NamedTuple):
    #: The patterns of each column, within the folder.
    columns: dict[str, list[str]]
    #: The volumes that none of them matches.
    left_out: list[str]
    #: The patterns of the files that too few cases have for a column, with their numbers.
    rare: dict[str, int]


class SeveralDatasets(Exception):
    """Its arguments are the subfolders that each hold a dataset."""


def guess_columns(paths: Sequence[str]) -> Guess:
    """`paths` are those of the volumes within one folder, in natural order."""
    found = _in_tree(_without_other_scans(paths))
    labels = _common([group for group in found if group.is_label], found)[: MOST_COLUMNS // 2]
    labels.sort(key=lambda group: label_rank(group.text))
    images = _common([group for group in found if not group.is_label], found)[:MOST_COLUMNS]

    def patterns(group: NameGroup) -> list[str]:
        others = {path for each in found if each is not group for path in each.paths}
        return patterns_of(group, paths, others - set(group.paths))

    columns: dict[str, list[str]] = {}
    for group in images + labels:
        key = _own_words(group, labels if group.is_label else images)
        if group.is_label:
            key = "label" if group is labels[0] else key if is_label(key) else f"label_{key}"
        elif len(images) == 1:
            key = "image"
        while key in columns or key in _RESERVED:
            key += "_"
        columns[key] = patterns(group)
    taken = set(matching([pattern for each in columns.values() for pattern in each], paths))
    rare = [each for each in found if _is_rare(each, found) and each not in images + labels]
    counts = {patterns(group)[0]: len(group.paths) for group in rare[:MOST_COLUMNS]}
    return Guess(columns, [path for path in paths if path not in taken], counts)


def _without_other_scans(paths: Sequence[str]) -> Sequence[str]:
    kinds = {path: os.path.basename(os.path.dirname(path)) for path in paths}
    return [p for p in paths if kinds[p] not in _NOT_ANATOMY] if "anat" in kinds.values() else paths


def _common(groups: list[NameGroup], among: list[NameGroup]) -> list[NameGroup]:
    """If all are rare the largest stays, so that cases without labels do not hide the others'."""
    common = [group for group in groups if not _is_rare(group, among)]
    return common or sorted(groups, key=lambda group: -len(group.paths))[:1]


def _is_rare(group: NameGroup, among: list[NameGroup]) -> bool:
    return _RARE * len(group.paths) < max(len(each.paths) for each in among)


def _in_tree(paths: Sequence[str]) -> list[NameGroup]:
    folders = defaultdict(list)
    for path in paths:
        name, _, rest = path.partition("/")
        folders[name if rest else ""].append(rest or name)
    loose = folders.pop("", [])
    label_folders = [name for name in folders if is_label(name) and not has_digits(name)]
    if loose and label_folders == list(folders) != []:
        return _side_by_side({"": loose, **folders}, label_folders)
    if 2 * len(loose) >= len(paths):
        return flat_groups(loose, 0)
    if label_folders and (len(label_folders) < len(folders) or "labelsTr" in folders):
        return _side_by_side(folders, label_folders)
    is_split = len(folders) <= MOST_COLUMNS and not any(map(has_digits, folders))
    training = [name for name in folders if is_split and split_of(name) == TRAINING]
    if len(folders) == 1 or len(training) == 1:
        name = next(iter(training or folders))
        try:
            return [group.within(name) for group in _in_tree(folders[name])]
        except SeveralDatasets as several:
            raise SeveralDatasets(*(f"{name}/{each}" for each in several.args)) from None
    if _are_columns(folders):
        return [group.within(name) for name in folders for group in flat_groups(folders[name], 0)]
    return _case_folders(folders)


def _are_columns(folders: dict[str, list[str]]) -> bool:
    """Whether a few folders, such as t1 and t2, hold files of the same numbered cases."""
    first, *others = map(set, folders.values())
    is_numbered = all(has_digits(name) and "/" not in name for name in first)
    alike = all(2 * len(first & other) > len(first | other) for other in others)
    return is_numbered and alike and len(folders) < len(first) and not any(map(is_label, first))


def _side_by_side(folders: dict[str, list[str]], label_folders: list[str]) -> list[NameGroup]:
    """Folders such as imagesTr and labelsTr. Of several splits, that for training is taken."""
    label = min(label_folders, key=lambda name: (split_rank(name), label_rank(name)))
    others = partners(label, (name for name in folders if name not in label_folders))
    # A folder of labels may have the folders of cases in it.
    depth = _usual_depth(folders[label])
    names = {name: _at_depth(folders[name], depth) for name in (label, *others)}
    labels = label_groups(names[label], depth)[:1]
    labels = labels if labels and 2 * len(labels[0].paths) > len(names[label]) else []
    labels = labels or [everything(names[label], depth)._replace(is_label=True)]
    cases = cases_of(labels[0])
    images = [each.within(n) for n in others for each in groups_of_cases(names[n], cases, depth)]
    if others and not images:  # The reader will say which files have no partner.
        name = min(others, key=lambda each: not is_image(each))
        depth = _usual_depth(folders[name])
        images = [everything(_at_depth(folders[name], depth), depth).within(name)]
    return [*_parts_joined(images), labels[0].within(label)]


def _parts_joined(groups: list[NameGroup]) -> list[NameGroup]:
    """Folders such as volume_pt1 and volume_pt2 are one column, if no case is in two of them."""
    alike = defaultdict(list)
    for group in groups:
        alike[re.sub("[0-9]+", "", group.folders[0]), group.parts].append(group)
    joined = []
    for same in alike.values():
        cases = list(map(cases_of, same))
        if len(set().union(*cases)) == sum(map(len, cases)):
            paths = [path for group in same for path in group.paths]
            folders = tuple(group.folders[0] for group in same)
            joined.append(same[0]._replace(paths=paths, folders=folders))
        else:
            joined += same
    return joined


def _case_folders(folders: dict[str, list[str]]) -> list[NameGroup]:
    """A column is a name that recurs in the folders, perhaps with the folder's own name in it."""
    paths = [f"{name}/{path}" for name in folders for path in folders[name]]
    depth = min(path.count("/") for path in paths)
    inner = {path.split("/")[1] for path in paths if path.count("/") > 1}
    is_large = any(map(is_label, inner)) and len(paths) > MOST_COLUMNS * len(folders)
    if depth > 1 and (is_large or any(name.startswith("imagesT") for name in inner)):
        raise SeveralDatasets(*folders)
    paths = _at_depth(paths, depth)
    if groups := _several_cases_each(paths, depth):
        return groups
    roles = defaultdict(list)
    for path in paths:
        name, _, rest = without_suffix(path).partition("/")
        # A short name, such as 1, may be part of a word by chance.
        parts = re.split(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", rest)
        roles["", f"/{parts[0]}", *parts[1:]].append(path)
    groups = [NameGroup(parts, roles[parts], is_label("*".join(parts))) for parts in roles]
    all_images = [group for group in groups if not group.is_label]
    images = _recurring(all_images, len(folders))
    labels = _recurring([group for group in groups if group.is_label], len(folders))
    # Where each case's image has a name of its own, no name stands for the images.
    fits = 2 * _files_in(images) > _files_in(all_images) or _is_usual(images, len(folders))
    if _is_usual(images + labels, len(folders)) and (fits or not all_images):
        return images + sorted(labels, key=lambda group: -len(group.paths))
    return flat_groups(paths, depth)


def _several_cases_each(paths: list[str], depth: int) -> list[NameGroup]:
    """Folders that each hold several images with their labels, as frame01 with frame01_gt."""
    stems, pairs = set(map(without_suffix, paths)), []
    for group in label_groups(paths, depth)[:1]:
        bare = (without_suffix(path).removesuffix(group.parts[-1]) for path in group.paths)
        pairs = [stem for stem in bare if stem in stems and group.parts[-1]]
    if 2 * len(pairs) <= 3 * len(set(map(os.path.dirname, pairs))):
        return []
    groups = flat_groups(paths, depth)
    # The word that they share keeps out other files of the folder, such as patient001_4d.
    own = [name.removeprefix(os.path.basename(above)) for above, name in map(os.path.split, pairs)]
    word = common_start(own).rstrip("0123456789")
    if len(groups) > 2 or all(word in os.path.basename(path) for path in paths):
        return groups
    return [each._replace(parts=(*each.parts[:-1], word, each.parts[-1])) for each in groups]


def _recurring(groups: list[NameGroup], cases: int) -> list[NameGroup]:
    return [group for group in groups if is_recurring(group.paths, cases)] or groups[:1]


def _is_usual(groups: list[NameGroup], cases: int) -> bool:
    return any(2 * len(group.paths) > cases for group in groups)


def _files_in(groups: list[NameGroup]) -> int:
    return sum(len(group.paths) for group in groups)


def _own_words(column: NameGroup, among: list[NameGroup]) -> str:
    """A key from the words of a column's pattern that not all the others have."""

    def words(each: NameGroup) -> list[str]:
        return re.findall(r"[^\W_]+", each.text)

    shared = set.intersection(*(set(words(each)) for each in among))
    return "_".join(word for word in words(column) if word not in shared) or "image"


def _usual_depth(paths: list[str]) -> int:
    return Counter(path.count("/") for path in paths).most_common(1)[0][0]


def _at_depth(paths: list[str], depth: int) -> list[str]:
    return [path for path in paths if path.count("/") == depth]
