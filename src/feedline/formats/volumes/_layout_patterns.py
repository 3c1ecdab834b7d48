"""Spelling a group of files as patterns for the reader."""

from __future__ import annotations

import fnmatch
import glob
import os
import re
from collections.abc import Iterable, Sequence

from feedline.formats.volumes._layout_groups import NameGroup
from feedline.formats.volumes._names import without_suffix


def patterns_of(column: NameGroup, paths: Sequence[str], others: set[str]) -> list[str]:
    """One for each folder and suffix. None matches `others`, as `*.nii` would `a_seg.nii`."""
    *leading, last = map(glob.escape, column.parts)
    places = dict.fromkeys(
        (glob.escape(folder), path[len(without_suffix(path)) :])
        for folder in column.folders
        for path in column.paths
        if path.startswith(folder)
    )

    def spelled(wildcard: str) -> list[str]:
        middle = "*".join(leading) + wildcard + last
        return [folder + middle + suffix for folder, suffix in places]

    if not leading:
        return spelled("")
    if not (foreign := matching(spelled("*"), others)):
        return spelled("*")
    wanted = set(matching(spelled("*"), paths)) - others
    names = [
        os.path.basename(without_suffix(path)).removesuffix(column.parts[-1]) for path in foreign
    ]
    starts, ends = ("".join(sorted({name[at] for name in names if name})) for at in (0, -1))
    for wildcard in ("*[0-9]", f"*[!{ends}]", f"[!{starts}]*"):
        if set(matching(spelled(wildcard), paths)) == wanted:
            return spelled(wildcard)
    return [glob.escape(path) for path in paths if path in wanted]


def matching(patterns: Sequence[str], paths: Iterable[str]) -> list[str]:
    # With equal numbers of slashes, no wildcard can take one.
    depths = {pattern.count("/") for pattern in patterns}
    regex = re.compile("|".join(map(fnmatch.translate, patterns)))
    return [path for path in paths if path.count("/") in depths and regex.match(path)]
