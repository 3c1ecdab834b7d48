"""The names of volumes' files, and the case names that a pattern finds in them."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence
from urllib.parse import unquote

from feedline.storage._patterns import common_start
from feedline.storage._remote import is_url, is_web

VOLUME_SUFFIXES = (".nii", ".nii.gz", ".npy", ".hdr", ".hdr.gz", ".img", ".img.gz")

#: nnU-Net's name for one channel of a case.
CHANNEL_NAME = re.compile(r"(.+)_([0-9]{4})", re.DOTALL)

_ENDING = re.compile(r"[-_./ ].*", re.DOTALL)
_WILDCARDS = re.compile(r"((?:[*?]|\[[^]]+\])+|\{[^}]*\})")


def is_volume_name(name: str) -> bool:
    return _path_of(name).lower().endswith(VOLUME_SUFFIXES)


def without_suffix(name: str) -> str:
    """A file's path without `.nii.gz`, `.h5` or the like."""
    path = _path_of(name)
    suffix = next((each for each in VOLUME_SUFFIXES if path.lower().endswith(each)), "")
    return path[: -len(suffix)] if suffix else posixpath.splitext(path)[0]


def joined_name(outer: Sequence[str], inner: Sequence[str]) -> str:
    """One name for what wildcards matched in folders and in a file's name, or in a file and within.

    A file's name often begins with what its folders end in, and that is given once.
    """
    outer, inner = ([n for text in each for n in text.split("/") if n] for each in (outer, inner))
    counts = range(1, min(len(outer), len(inner)) + 1)
    repeated = max((count for count in counts if outer[-count:] == inner[:count]), default=0)
    return "/".join([*outer, *inner[repeated:]])


def below_common_folder(files: Sequence[str]) -> list[str]:
    """The paths without their suffixes, and without the folders that all begin with."""
    paths = list(map(without_suffix, files))
    start = common_start(paths).rfind("/") + 1
    return [path[start:] for path in paths]


def own_parts(paths: Sequence[str]) -> tuple[list[str], str]:
    """Each path without the words that all end in, and those words.

    `a/a_t1` and `b/b_t1` give "a" and "b", and "_t1". A single path gives "".
    """
    found = _ENDING.search(common_start([path[::-1] for path in paths])[::-1])
    ending = found[0] if found else ""
    parts = (posixpath.split(path.removesuffix(ending)) for path in paths)
    return [joined_name([folder], [name]) * (len(paths) > 1) for folder, name in parts], ending


class NamePattern:
    """Finds a case's name in the path of a file: what `*` matched, or `?` if there is no `*`."""

    def __init__(self, pattern: str) -> None:
        """`pattern` is an absolute path or a URL."""
        path = _path_of(pattern)
        self._mark = "*" if "*" in path else "?"
        parts = _parts(path)
        first = next((n for n, part in enumerate(parts) if self._mark in part), len(parts))
        #: Whether it has such a wildcard at all.
        self.has_names = first < len(parts)
        parts += ["*"] * (parts[-1:] == ["**"])
        # Without `**`, the parts are counted from the end, and what lies before them is no matter.
        start = "^" + "[^/]+/" * first if "**" in parts else "(?:^|/)"
        rest = "".join(map(self._translated, parts[first:])).removesuffix("/")
        self._regex = re.compile(rf"{start}{rest}\Z", re.DOTALL)

    def name_in(self, file: str) -> str:
        path = "/".join(_parts(_path_of(file)))
        if not (match := self._regex.search(path)):
            return ""
        base, end = path.rfind("/") + 1, len(without_suffix(path))
        spans = list(map(match.span, range(1, self._regex.groups + 1)))
        in_folders = [path[start:stop] for start, stop in spans if start < base]
        in_file = [path[start : min(stop, end)] for start, stop in spans if start >= base]
        return joined_name(in_folders, in_file)

    def _translated(self, part: str) -> str:
        if part == "**":
            return "((?:[^/]+/)*)"
        pieces = _WILDCARDS.split(part)
        pieces[::2] = map(re.escape, pieces[::2])
        pieces[1::2] = map(self._wildcard, pieces[1::2])
        return "".join(pieces) + "/"

    def _wildcard(self, run: str) -> str:
        if run.startswith("{"):
            return "[^/]*?"
        steps = ("[^/]*" if one == "*" else "[^/]" for one in re.findall(r"\[[^]]+\]|.", run))
        return f"({''.join(steps)})" if self._mark in run else "".join(steps)


def _parts(path: str) -> list[str]:
    return [part for part in path.split("/") if part not in ("", ".")]


def _path_of(name: str) -> str:
    """A path as it is, or the part of a URL that names the file."""
    if not is_url(name):
        return name
    link = next((each for each in name.split("::") if "://" in each), name)
    return unquote(link.partition("?")[0]) if is_web(link) else link
