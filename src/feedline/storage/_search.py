"""The rules by which a folder, a glob or `name@N` stands for files, and their form for a disk."""

from __future__ import annotations

import glob
import os
import re
import stat
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice

from feedline._errors import Location, StorageError, printable, warn
from feedline.storage._file import File, LocalFile, mode_of
from feedline.storage._links import glob_files, is_folder, listing_error
from feedline.storage._patterns import AT_COUNT, in_set, natural_key, numbered_sets, shard_gaps

Belongs = Callable[[File], bool]

_COMPRESSED = re.compile(r"(.*)\.(gz|gzip|zlib|zz?)", re.DOTALL | re.IGNORECASE)


class NoShardsError(StorageError):
    """No file belongs to the numbered set that was asked for."""


@dataclass
class Search(ABC):
    """Finds the files of one pattern. A subclass lists candidates, and these methods judge them."""

    pattern: str  # It has no credentials, so errors may show it.
    belongs: Belongs
    kind: str
    gaps: bool

    @abstractmethod
    def files(self) -> list[File]: ...

    @abstractmethod
    def _chosen(self, paths: list[str], belongs: Belongs) -> list[File]:
        """The files at these paths that belong."""

    @abstractmethod
    def _refuse_unfinished(self, files: list[File]) -> None: ...

    @abstractmethod
    def _hint(self) -> str:
        """A sentence on what is there instead of the files that were asked for."""

    def _in_folder(self, paths: list[str]) -> list[File]:
        if not (files := self._chosen(paths, self.belongs)):
            raise self._error(f"this folder holds no {self.kind}.", self._hint())
        return self._checked(files, whole=True)

    def _in_set(self, paths: list[str], prefix: str, total: str, suffix: str) -> list[File]:
        paths = [path for path in paths if in_set(os.path.basename(path), prefix, total, suffix)]
        if not (files := self._chosen(paths, bool if suffix else self.belongs)):
            example = f"{prefix}-00000-of-{'NNNNN' if total == '*' else total.zfill(5)}{suffix}"
            cause = f"there are no shards named like {printable(example)}."
            raise NoShardsError(cause, self._hint(), Location(self.pattern))
        return self._checked(files, whole=True)

    def _matching(self, paths: list[str], unknown: list[str]) -> list[File]:
        # If nothing belongs, the reader is best placed to say what the `unknown` files are.
        if not (files := self._chosen(paths, self.belongs) or self._chosen(unknown, bool)):
            raise self._error("this pattern matches no file.", self._hint())
        return self._checked(files, whole=False)

    def _checked(self, files: list[File], whole: bool) -> list[File]:
        """With `whole`, the files must be complete sets. Otherwise a gap draws a warning."""
        self._refuse_unfinished(files)
        names = [file.name for file in files]
        if (gap := next(shard_gaps(names), None)) and not self.gaps:
            listed = printable(", ".join(map(os.path.basename, islice(gap.paths, 3))))
            cause = (
                f"{gap.missing:,} of {gap.total:,} shards {'is' if gap.missing == 1 else 'are'} "
                f"missing: {listed}{', ...' if gap.missing > 3 else '.'}"
            )
            remedy = "Restore what is missing, or pass a glob or a list to read the shards at hand."
            if whole:
                raise self._error(cause, remedy)
            warn(cause, self.pattern)
        totals: dict[tuple[str, str], int] = {}
        for _, name in numbered_sets(names) if whole and not gap else ():
            first = totals.setdefault((name.prefix, name.suffix), total := int(name.total))
            if first != total:
                prefix = printable(name.prefix)
                cause = f"there are two sets named {prefix}, of {first} and {total} shards."
                raise self._error(cause, f"Choose one, as in {prefix}@{first}.")
        self._warn_of_copies(names)
        return files

    def _warn_of_copies(self, names: list[str]) -> None:
        """A file beside its compressed copy, as `gunzip --keep` leaves it, would be read twice."""
        present = set(names)
        for name in names:
            if (match := _COMPRESSED.fullmatch(name)) and match[1] in present:
                plain, packed = (printable(os.path.basename(each)) for each in (match[1], name))
                warn(
                    f"both {plain} and {packed} are read. If one is a copy of the other, its "
                    "examples come twice: pass a glob that matches only one.",
                    self.pattern,
                )
                return

    def _error(self, cause: str, remedy: str) -> StorageError:
        return StorageError(cause, remedy, Location(self.pattern))


class DiskSearch(Search):
    def files(self) -> list[File]:
        pattern = self.pattern
        path = self._path = pattern if os.path.lexists(pattern) else os.path.expanduser(pattern)
        mode = mode_of(path)
        if stat.S_ISDIR(mode):
            return self._in_folder(_visible_files(path))
        if mode:
            return [LocalFile(_absolute(path))]
        if match := AT_COUNT.fullmatch(os.path.basename(path)):
            folder = os.path.dirname(path) or os.curdir
            paths = _visible_files(folder) if stat.S_ISDIR(mode_of(folder)) else []
            return self._in_set(paths, *match.groups(""))
        if not glob.has_magic(path):
            raise self._error("there is no such file or folder.", self._hint())
        paths = sorted(glob_files(path), key=natural_key)
        return self._matching(paths, paths)

    def _chosen(self, paths: list[str], belongs: Belongs) -> list[File]:
        return list(filter(belongs, map(LocalFile, map(_absolute, paths))))

    def _refuse_unfinished(self, files: list[File]) -> None:
        refuse_unfinished(file.name for file in files)

    def _hint(self) -> str:
        folder = path = self._path
        if not os.path.isdir(path):
            if glob.has_magic(folder := os.path.dirname(path) or os.curdir):
                return ""
            if not os.path.isdir(folder):
                return f"The folder {printable(os.path.abspath(folder))} does not exist."
            if glob.glob(f"{glob.escape(path)}-[0-9]*-of-[0-9]*"):  # A writer had this prefix.
                return f"For the shards with this prefix, name {printable(path)}@*."
        try:
            with os.scandir(folder) as entries:
                names = [e.name + "/" * is_folder(e) for e in entries if e.name[0] != "."]
        except OSError:
            return ""
        return folder_contents(os.path.abspath(folder), names)


def folder_contents(folder: str, names: list[str]) -> str:
    shown = ", ".join(sorted(names, key=natural_key)[:5]) or "nothing"
    more = f" and {len(names) - 5:,} more" if len(names) > 5 else ""
    return printable(f"{folder} holds {shown}{more}.")


def refuse_unfinished(
    paths: Iterable[str],
    exists: Callable[[str], bool] = os.path.lexists,
    shown: Callable[[str], str] = str,
) -> None:
    """Raise if a writer's marker lies beside any of these shards."""
    for folder, prefix in sorted({(folder, name.prefix) for folder, name in numbered_sets(paths)}):
        if exists(os.path.join(folder, f".{prefix}.publishing")):
            raise StorageError(
                "the write of these shards was interrupted or is still going on, so old and new "
                "ones may be mixed.",
                "Wait for the writer to finish, or run it again.",
                Location(shown(os.path.join(folder, prefix))),
            )


def _absolute(path: str) -> str:
    if ".." not in path:
        return os.path.abspath(path)
    # `abspath` would fold "link/.." into another folder than the system finds.
    return path if os.path.isabs(path) else os.path.join(os.getcwd(), path)


def _visible_files(folder: str) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            # A broken link stays in, so that the reader reports it.
            files = [
                entry.path
                for entry in entries
                if not entry.name.startswith(".")
                and ((entry.is_symlink() and not os.path.exists(entry.path)) or entry.is_file())
            ]
    except OSError as error:
        raise listing_error(folder, error) from error
    return sorted(files, key=natural_key)
