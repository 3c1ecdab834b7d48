"""Guessing the columns of a folder of volumes from the names in it. No file is opened."""

from __future__ import annotations

import fnmatch
import glob
import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

_LABEL = re.compile(
    r"(?<![a-zA-Z])(?i:labels?|lbl|segmentations?|segs?|masks?|gt|(ground.?)?truth|annotations?)"
    r"(?![a-z])"
)
_IMAGE = re.compile(r"(?<![a-zA-Z])(?i:images?|imgs?|volumes?|scans?)(?![a-z])")
_TRAINING = re.compile(r"(?<![a-zA-Z])(?i:train(ing)?)(?![a-z])|Tr$")
_HELD_OUT = re.compile(r"(?<![a-zA-Z])(?i:test(ing)?|val(id|idation)?)(?![a-z])|(Ts|Va|Val)$")
_SUFFIX = re.compile(r"\.[^.]*(\.gz)?$", re.IGNORECASE)
_CHANNEL = re.compile(r"_00[0-9][0-9]$")
_WORD = re.compile(r"[0-9]+|[^\W\d_]+|.", re.DOTALL)
_SEPARATORS = "_-. "
_MOST_COLUMNS = 8
_RESERVED = ("name", "affine", "corner")


class Guess(NamedTuple):
    #: The patterns of each column, within the folder.
    columns: dict[str, list[str]]
    #: The volumes that none of them matches.
    left_out: list[str]


class SeveralDatasets(Exception):
    """Its arguments are the subfolders that each hold a dataset."""


class _Column(NamedTuple):
    #: The text around and between the wildcards, without the files' suffix.
    parts: tuple[str, ...]
    paths: list[str]
    is_label: bool = False


def is_label(name: str) -> bool:
    return bool(_LABEL.search(name))


def has_channel_numbers(paths: Iterable[str]) -> bool:
    """Whether names end in nnU-Net's channel numbers, and are not just numbered from 0."""
    stems = list(map(_stem, paths))
    firsts = sum(stem.endswith("_0000") for stem in stems)
    cases = {_CHANNEL.sub("", stem) for stem in stems}
    has_many = 2 * firsts > len(cases) > 1 and len(stems) <= _MOST_COLUMNS * len(cases)
    return all(map(_CHANNEL.search, stems)) and has_many


def guess_columns(paths: Sequence[str]) -> Guess:
    """`paths` are those of the volumes within one folder, in natural order."""
    found = _in_tree(paths)
    labels = [column for column in found if column.is_label][: _MOST_COLUMNS // 2]
    images = [column for column in found if not column.is_label][:_MOST_COLUMNS]
    columns: dict[str, list[str]] = {}
    for column in images + labels:
        key = _own_words(column, labels if column.is_label else images)
        if column.is_label:
            key = "label" if column is labels[0] else key if is_label(key) else f"label_{key}"
        elif len(images) == 1:
            key = "image"
        while key in columns or key in _RESERVED:
            key += "_"
        others = {path for each in found if each is not column for path in each.paths}
        columns[key] = _patterns(column, paths, others - set(column.paths))
    patterns = [pattern for each in columns.values() for pattern in each]
    taken = set(_matching(patterns, paths))
    return Guess(columns, [path for path in paths if path not in taken])


def _patterns(column: _Column, paths: Sequence[str], others: set[str]) -> list[str]:
    """One for each suffix. They match none of `others`, as `*.nii` would match `a_seg.nii`."""
    *leading, last = map(glob.escape, column.parts)
    suffixes = dict.fromkeys(path[len(_stem(path)) :] for path in column.paths)

    def spelled(wildcard: str) -> list[str]:
        return ["*".join(leading) + wildcard + last + suffix for suffix in suffixes]

    if not leading:
        return spelled("")
    if not (foreign := _matching(spelled("*"), others)):
        return spelled("*")
    wanted = set(_matching(spelled("*"), paths)) - others
    names = [os.path.basename(_stem(path)).removesuffix(column.parts[-1]) for path in foreign]
    starts, ends = ("".join(sorted({name[at] for name in names if name})) for at in (0, -1))
    for wildcard in ("*[0-9]", f"*[!{ends}]", f"[!{starts}]*"):
        if set(_matching(spelled(wildcard), paths)) == wanted:
            return spelled(wildcard)
    return [glob.escape(path) for path in paths if path in wanted]


def _matching(patterns: Sequence[str], paths: Iterable[str]) -> list[str]:
    # With equal numbers of slashes, no wildcard can take one.
    depths = {pattern.count("/") for pattern in patterns}
    regex = re.compile("|".join(map(fnmatch.translate, patterns)))
    return [path for path in paths if path.count("/") in depths and regex.match(path)]


def _in_tree(paths: Sequence[str]) -> list[_Column]:
    folders = defaultdict(list)
    for path in paths:
        name, _, rest = path.partition("/")
        folders[name if rest else ""].append(rest or name)
    loose = folders.pop("", [])
    label_folders = [name for name in folders if is_label(name) and not _has_digits(name)]
    if loose and label_folders == list(folders) != []:
        return _side_by_side({"": loose, **folders}, label_folders[:1])
    if 2 * len(loose) >= len(paths):
        return _flat(loose, 0)
    if label_folders and len(label_folders) < len(folders):
        return _side_by_side(folders, label_folders)
    is_split = len(folders) <= _MOST_COLUMNS and not any(map(_has_digits, folders))
    training = list(filter(_TRAINING.search, folders)) if is_split else []
    if len(folders) == 1 or len(training) == 1:
        name = next(iter(training or folders))
        try:
            return [_within(name, column) for column in _in_tree(folders[name])]
        except SeveralDatasets as several:
            raise SeveralDatasets(*(f"{name}/{each}" for each in several.args)) from None
    if _are_columns(folders):
        return [_within(name, column) for name in folders for column in _flat(folders[name], 0)]
    return _case_folders(folders)


def _within(folder: str, column: _Column) -> _Column:
    first, *rest = column.parts
    paths = [os.path.join(folder, path) for path in column.paths]
    return column._replace(parts=(os.path.join(folder, first), *rest), paths=paths)


def _are_columns(folders: dict[str, list[str]]) -> bool:
    """Whether a few folders, such as t1 and t2, hold files of the same numbered cases."""
    first, *others = map(set, folders.values())
    is_numbered = all(_has_digits(name) and "/" not in name for name in first)
    alike = all(2 * len(first & other) > len(first | other) for other in others)
    return is_numbered and alike and len(folders) < len(first) and not any(map(is_label, first))


def _side_by_side(folders: dict[str, list[str]], label_folders: list[str]) -> list[_Column]:
    """Folders such as imagesTr and labelsTr. Of several splits, that for training is taken."""
    label = min(label_folders, key=_split)
    others = [name for name in folders if name not in label_folders]
    others = [name for name in others if _split(name) == _split(label)] or others
    # A folder of labels may have the folders of cases in it.
    depth = _usual_depth(folders[label])
    names = {name: _at_depth(folders[name], depth) for name in (label, *others)}
    labels = [column._replace(is_label=True) for column in _label_columns(names[label], depth)[:1]]
    labels = labels if labels and 2 * len(labels[0].paths) > len(names[label]) else []
    labels = labels or [_everything(names[label], depth)._replace(is_label=True)]
    cases = _cases_of(labels[0])
    images = [_within(n, each) for n in others for each in _with_cases(names[n], cases, depth)]
    if not images:  # The reader will say which files have no partner.
        name = min(others, key=lambda each: not _IMAGE.search(each))
        depth = _usual_depth(folders[name])
        images = [_within(name, _everything(_at_depth(folders[name], depth), depth))]
    return [*images, _within(label, labels[0])]


def _split(name: str) -> int:
    return 0 if _TRAINING.search(name) else 2 if _HELD_OUT.search(name) else 1


def _case_folders(folders: dict[str, list[str]]) -> list[_Column]:
    """A column is a name that most folders have, perhaps with the folder's own name in it."""
    paths = [f"{name}/{path}" for name in folders for path in folders[name]]
    depth = min(path.count("/") for path in paths)
    inner = {path.split("/")[1] for path in paths if path.count("/") > 1}
    is_large = any(map(is_label, inner)) and len(paths) > _MOST_COLUMNS * len(folders)
    if depth > 1 and (is_large or any(name.startswith("imagesT") for name in inner)):
        raise SeveralDatasets(*folders)
    roles = defaultdict(list)
    for path in _at_depth(paths, depth):
        name, _, rest = _stem(path).partition("/")
        # A short name, such as 1, may be part of a word by chance.
        parts = re.split(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", rest)
        roles["", f"/{parts[0]}", *parts[1:]].append(path)
    columns = [
        _Column(parts, found, is_label("*".join(parts)))
        for parts, found in roles.items()
        if 2 * len(found) > len(folders)
    ]
    if columns and not any(column.is_label for column in columns):
        # Cases without labels must not hide the labels of the others.
        rare = [_Column(parts, roles[parts], True) for parts in roles if is_label("*".join(parts))]
        columns += sorted(rare, key=lambda column: -len(column.paths))[:1]
    if any(not column.is_label for column in columns):
        return sorted(columns, key=lambda column: -len(column.paths) * column.is_label)
    return _flat(_at_depth(paths, depth), depth)


def _flat(paths: list[str], depth: int) -> list[_Column]:
    """Files that only their own names tell apart, as in volume-1.nii and segmentation-1.nii."""
    labels = _label_columns(paths, depth)
    rest = [path for path in paths if not is_label(_stem(os.path.basename(path)))]
    if not labels or not rest:
        return [_everything(paths, depth)._replace(is_label=not rest)]
    images = _with_cases(rest, _cases_of(labels[0]), depth)
    # The folder of one case has names such as imaging.nii and segmentation.nii.
    is_bare = _cases_of(labels[0]) == {""} and len(rest) <= _MOST_COLUMNS
    if not (images or depth) and (is_bare or (len(paths) == 2 and not _has_digits("".join(paths)))):
        return [_Column((_stem(path),), [path], path not in rest) for path in paths]
    if not images and 2 * len(labels[0].paths) < len(rest):  # A stray, such as a template's mask.
        return [_everything(paths, depth)]
    return [*(images or [_everything(rest, depth)]), *labels]


def _label_columns(paths: list[str], depth: int) -> list[_Column]:
    """The files with a word for labels in their names. The largest column comes first."""
    sides = {}
    for path in paths:
        if word := _LABEL.search(stem := _stem(os.path.basename(path))):
            before, after = stem[: word.start()].rstrip(_SEPARATORS), stem[word.end() :]
            sides[path] = stem, before, after.lstrip(_SEPARATORS)
    # The case's name is on the side of the word that varies more.
    befores, afters = ({each[side] for each in sides.values()} for side in (1, 2))
    groups = defaultdict(list)
    for path, (stem, before, after) in sides.items():
        leads = (len(befores), _has_digits(before), before) >= (len(afters), _has_digits(after), "")
        if before and (leads or not after):
            groups["", stem[len(before) :]].append(path)
        else:
            groups[stem[: len(stem) - len(after)], ""].append(path)
    return [column._replace(is_label=True) for column in _largest(groups, depth)]


def _with_cases(paths: list[str], cases: Collection[str], depth: int) -> list[_Column]:
    """The columns of the files in whose names these cases' names stand as whole words."""
    choices = {}
    for path in paths:
        stem = _stem(os.path.basename(path))
        edges = [0, *(word.end() for word in _WORD.finditer(stem))]
        spans = [(a, b) for a, b in combinations(edges, 2) if stem[a:b] in cases]
        # The reader takes what differs only in nnU-Net's numbers for channels.
        ends = {b: "" if _CHANNEL.fullmatch(stem[b:]) else stem[b:] for _, b in spans}
        choices[path] = [(stem[:a], ends[b]) for a, b in spans]
    uses = Counter(affixes for found in choices.values() for affixes in found)
    groups = defaultdict(list)
    for path, found in choices.items():
        if found:
            groups[max(found, key=lambda each: (uses[each], -len("".join(each))))].append(path)
    return sorted(_largest(groups, depth), key=lambda column: column.parts)


def _largest(groups: dict[tuple[str, str], list[str]], depth: int) -> list[_Column]:
    """Columns from the text before and after the cases' names, without those of few files."""
    most = max(map(len, groups.values()), default=0)
    return [
        _Column(_parts(before, after, depth), paths)
        for (before, after), paths in sorted(groups.items(), key=lambda group: -len(group[1]))
        if 2 * len(paths) > most
    ]


def _parts(before: str, after: str, depth: int) -> tuple[str, ...]:
    return ("", *["/"] * (depth - 1), f"/{before}", after) if depth else (before, after)


def _everything(paths: list[str], depth: int) -> _Column:
    return _Column(_parts("", "", depth), paths)


def _cases_of(column: _Column) -> set[str]:
    before, after = column.parts[-2].removeprefix("/"), column.parts[-1]
    stems = (_stem(os.path.basename(path)) for path in column.paths)
    return {stem.removeprefix(before).removesuffix(after) for stem in stems}


def _own_words(column: _Column, among: list[_Column]) -> str:
    """A key from the words of a column's pattern that not all the others have."""

    def words(each: _Column) -> list[str]:
        return re.findall(r"[^\W_]+", " ".join(each.parts))

    shared = set.intersection(*(set(words(each)) for each in among))
    return "_".join(word for word in words(column) if word not in shared) or "image"


def _usual_depth(paths: list[str]) -> int:
    return Counter(path.count("/") for path in paths).most_common(1)[0][0]


def _at_depth(paths: list[str], depth: int) -> list[str]:
    return [path for path in paths if path.count("/") == depth]


def _has_digits(name: str) -> bool:
    return bool(re.search("[0-9]", name))


def _stem(path: str) -> str:
    return _SUFFIX.sub("", path)
