"""From what a user gives as `paths` to a list of files."""

from __future__ import annotations

import glob
import os
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import islice
from typing import NamedTuple

from feedline._errors import FeedlineWarning, Location, StorageError, printable
from feedline.storage._remote import redact, require_local

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]

_NUMBERED = re.compile(r"(.*)-([0-9]+)-of-([0-9]+)(.*)", re.DOTALL)
AT_COUNT = re.compile(r"(.*)@([0-9]+|\*)(\..*)?", re.DOTALL)
_COMPRESSED = re.compile(r"(.*)\.(gz|gzip|zlib|zz?)", re.DOTALL | re.IGNORECASE)
_DIGITS = re.compile(r"([0-9]+)")


class ShardName(NamedTuple):
    """The parts of `PREFIX-00003-of-00008SUFFIX`."""

    prefix: str
    number: str
    total: str
    suffix: str


def shard_name(name: str) -> ShardName | None:
    """The parts of a file name, if it is that of a numbered shard."""
    match = _NUMBERED.fullmatch(name)
    return ShardName(*match.groups()) if match else None


def natural_key(text: str) -> tuple[list[str | int], str]:
    """A sort key that puts 2 before 10."""
    parts = _DIGITS.split(text)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], text


def find_files(
    paths: Paths, *, belongs: Callable[[str], bool] = lambda _: True, kind: str = "files"
) -> list[str]:
    """The absolute paths that a file, a folder, a glob, `name@N` or a list of these stands for.

    A list keeps its order, and each entry's matches are in natural order. `belongs(path)` tells
    data from the clutter beside it; a file named outright always counts. `kind` is the plural
    by which errors call the data, such as "HDF5 files".
    """
    files = [file for pattern in entries_of(paths) for file in _expand(pattern, belongs, kind)]
    _refuse_unfinished(files)
    here = "" if all(map(os.path.isabs, files)) else os.getcwd()
    # `abspath` would fold "link/.." into another folder than the system finds.
    return [os.path.join(here, f) if ".." in f else os.path.abspath(f) for f in files]


def entries_of(paths: Paths) -> list[str]:
    """The patterns in `paths`, checked."""
    single = isinstance(paths, str | bytes | os.PathLike) or not isinstance(paths, Iterable)
    entries: list[object] = [paths] if single else list(paths)  # type: ignore[arg-type]
    if isinstance(paths, set | frozenset):
        # A set's order differs between processes, and ranks must agree.
        entries.sort(key=lambda entry: natural_key(str(entry)))
    if not entries:
        raise ValueError("paths is an empty list")
    patterns = []
    for entry in entries:
        if not isinstance(entry, str | os.PathLike):
            raise TypeError(f"paths must be a str, a Path or a list of them, not {entry!r:.80}")
        patterns.append(pattern := os.fsdecode(entry))
        if not pattern or "\0" in pattern:
            raise ValueError(f"{redact(pattern)!r} is not a path")
    return patterns


def in_set(base: str, prefix: str, total: str, suffix: str) -> bool:
    """Whether a file name belongs to `PREFIX@TOTALSUFFIX`. An empty suffix stands for any."""
    name = shard_name(base)
    return (
        name is not None
        and name.prefix == prefix
        and (total == "*" or int(name.total) == int(total))
        and suffix in ("", name.suffix)
    )


def no_such_set(prefix: str, total: str, suffix: str) -> str:
    example = f"{prefix}-00000-of-{'NNNNN' if total == '*' else total.zfill(5)}{suffix}"
    return f"there are no shards named like {printable(example)}."


def unfinished_error(prefix: str) -> StorageError:
    return StorageError(
        "the write of these shards was interrupted or is still going on, so old and new ones may "
        "be mixed.",
        "Wait for the writer to finish, or run it again.",
        Location(prefix),
    )


def _expand(pattern: str, belongs: Callable[[str], bool], kind: str) -> list[str]:
    require_local(pattern)
    path = pattern if os.path.lexists(pattern) else os.path.expanduser(pattern)
    if os.path.isdir(path):
        return _in_folder(path, belongs, kind)
    if os.path.exists(path):
        return [path]
    if match := AT_COUNT.fullmatch(os.path.basename(path)):
        return _numbered_set(path, match[1], match[2], match[3] or "", belongs)
    if not glob.has_magic(path):
        raise StorageError("there is no such file or folder.", _nearby(path), Location(pattern))
    matches = [match for match in glob.glob(path, recursive=True) if not os.path.isdir(match)]
    if not matches:
        raise StorageError("this pattern matches no file.", _nearby(path), Location(pattern))
    # If nothing belongs, the reader is best placed to say what the files are instead.
    files = sorted(list(filter(belongs, matches)) or matches, key=natural_key)
    _refuse_unfinished(files)
    if gap := missing_shards(files):
        warnings.warn(f"{printable(pattern)}: {gap}", FeedlineWarning, stacklevel=4)
    warn_of_twins(files, pattern)
    return files


def _in_folder(folder: str, belongs: Callable[[str], bool], kind: str) -> list[str]:
    files = list(filter(belongs, _visible_files(folder)))
    if not files:
        raise StorageError(f"this folder holds no {kind}.", _contents(folder), Location(folder))
    return complete(files, folder)


def _numbered_set(
    path: str, prefix: str, total: str, suffix: str, belongs: Callable[[str], bool]
) -> list[str]:
    folder = os.path.dirname(path) or os.curdir
    files = [
        file
        for file in (_visible_files(folder) if os.path.isdir(folder) else [])
        if in_set(os.path.basename(file), prefix, total, suffix) and (suffix or belongs(file))
    ]
    if not files:
        raise StorageError(no_such_set(prefix, total, suffix), _nearby(path), Location(path))
    return complete(files, path)


def _visible_files(folder: str) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            # A broken link stays in, so that the reader reports it.
            files = [
                entry.path
                for entry in entries
                if not entry.name.startswith(".")
                and (entry.is_file() or not os.path.exists(entry.path))
            ]
    except OSError as error:
        cause = f"this folder cannot be listed: {error.strerror}."
        raise StorageError(cause, "", Location(folder)) from error
    return sorted(files, key=natural_key)


def _numbered_sets(files: list[str]) -> dict[tuple[str, ShardName], set[int]]:
    """The numbers present, by folder and by name without its number."""
    sets = defaultdict(set)
    for file in files:
        folder, base = os.path.split(file)
        if name := shard_name(base):
            sets[folder, name._replace(number="0" * len(name.number))].add(int(name.number))
    return sets


def complete(files: list[str], pattern: str) -> list[str]:
    _refuse_unfinished(files)
    if gap := missing_shards(files):
        remedy = "Restore what is missing, or pass a glob or a list to read the shards at hand."
        raise StorageError(gap, remedy, Location(pattern))
    totals: dict[tuple[str, str, str], int] = {}
    for folder, name in _numbered_sets(files):
        first = totals.setdefault((folder, name.prefix, name.suffix), int(name.total))
        if first != int(name.total):
            prefix = printable(name.prefix)
            cause = f"there are two sets named {prefix}, of {first} and {int(name.total)} shards."
            raise StorageError(cause, f"Choose one, as in {prefix}@{first}.", Location(pattern))
    warn_of_twins(files, pattern)
    return files


def warn_of_twins(files: list[str], pattern: str) -> None:
    """A file beside its compressed copy, as `gunzip --keep` leaves it, would be read twice."""
    present = set(files)
    for file in files:
        if (match := _COMPRESSED.fullmatch(file)) and match[1] in present:
            plain, packed = (printable(os.path.basename(name)) for name in (match[1], file))
            warnings.warn(
                f"{printable(pattern)}: both {plain} and {packed} are read. If one is a copy of "
                "the other, its examples come twice: pass a glob that matches only one.",
                FeedlineWarning,
                stacklevel=5,
            )
            return


def missing_shards(files: list[str]) -> str:
    """A sentence that names the first gap in a numbered set, or "" if there is none."""
    merged: dict[tuple[str, str, int], tuple[ShardName, set[int]]] = {}
    # A set may be spread over folders, and its numbers need not be padded to one width.
    for (_, name), numbers in _numbered_sets(files).items():
        key = name.prefix, name.suffix, int(name.total)
        merged.setdefault(key, (name, set()))[1].update(numbers)
    for (prefix, suffix, total), (name, numbers) in merged.items():
        first = 1 if total in numbers and 0 not in numbers else 0  # some tools count from 1
        wanted = range(first, first + total)
        if count := total - sum(number in wanted for number in numbers):
            names = [
                f"{prefix}-{number:0{len(name.number)}}-of-{name.total}{suffix}"
                for number in islice((n for n in wanted if n not in numbers), 3)
            ]
            verb = "is" if count == 1 else "are"
            listed = printable(", ".join(names)) + (", ..." if count > 3 else ".")
            return f"{count:,} of {total:,} shards {verb} missing: {listed}"
    return ""


def _refuse_unfinished(files: list[str]) -> None:
    for folder, name in _numbered_sets(files):
        marker = os.path.join(folder, f".{name.prefix}.publishing")
        if os.path.lexists(marker):
            raise unfinished_error(os.path.join(folder, name.prefix))


def _nearby(path: str) -> str:
    folder = os.path.dirname(path) or os.curdir
    if glob.has_magic(folder):
        return ""
    if not os.path.isdir(folder):
        return f"The folder {printable(os.path.abspath(folder))} does not exist."
    if glob.glob(f"{glob.escape(path)}-[0-9]*-of-[0-9]*"):  # the prefix that a writer was given
        return f"For the shards with this prefix, name {printable(path)}@*."
    return _contents(folder)


def _contents(folder: str) -> str:
    try:
        names = sorted((n for n in os.listdir(folder) if not n.startswith(".")), key=natural_key)
    except OSError:
        return ""
    shown = [name + "/" * os.path.isdir(os.path.join(folder, name)) for name in names[:5]]
    more = f" and {len(names) - 5:,} more" if len(names) > 5 else ""
    return printable(f"{os.path.abspath(folder)} holds {', '.join(shown) or 'nothing'}{more}.")
