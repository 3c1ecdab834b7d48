"""The search for the files that a local path stands for."""

from __future__ import annotations

import glob
import os
import stat

from feedline._errors import printable
from feedline.storage._braces import has_braces
from feedline.storage._file import File, LocalFile, mode_of
from feedline.storage._folders import DiskFolder, is_disk_folder
from feedline.storage._links import glob_files, is_folder
from feedline.storage._patterns import AT_COUNT, natural_key
from feedline.storage._search import Belongs, Search, folder_contents, refuse_unfinished


class DiskSearch(Search):
    def files(self) -> list[File]:
        path = local_path(self.pattern)
        if "{" in path and not os.path.lexists(path):
            folder, rest = _after_existing_folder(path)
            if has_braces(rest):
                paths = self._expanded(folder, rest)
                return self._in_braces([(absolute(each), self._member(each)) for each in paths])
        return self._without_braces(path)

    def _member(self, path: str) -> list[File]:
        name = os.path.basename(path)
        is_pattern = glob.has_magic(_after_existing_folder(path)[1]) or AT_COUNT.fullmatch(name)
        return self._without_braces(path) if mode_of(path) or is_pattern else []

    def _without_braces(self, path: str) -> list[File]:
        self._path, mode = path, mode_of(path)
        if stat.S_ISDIR(mode):
            folders = self._with_subfolders(DiskFolder(path))
            paths = [each.path_of(name) for each in folders for name in each.files]
            return self._in_folder(sorted(paths, key=natural_key))
        if mode:
            return [LocalFile(absolute(path))]
        if match := AT_COUNT.fullmatch(os.path.basename(path)):
            folder = DiskFolder(os.path.dirname(path) or os.curdir)
            names = folder.files if is_disk_folder(folder.name) else []
            return self._in_set(list(map(folder.path_of, names)), *match.groups(""))
        if not glob.has_magic(_after_existing_folder(path)[1]):
            raise self._error("there is no such file or folder.", self._hint())
        paths = sorted(glob_files(path), key=natural_key)
        return self._matching(paths, paths)

    def _chosen(self, paths: list[str], belongs: Belongs) -> list[File]:
        return list(filter(belongs, map(LocalFile, map(absolute, paths))))

    def _refuse_unfinished(self, files: list[File]) -> None:
        refuse_unfinished(file.name for file in files)

    def _hint(self) -> str:
        folder = path = self._path
        if not os.path.isdir(path):
            if not os.path.isdir(folder := os.path.dirname(path) or os.curdir):
                if glob.has_magic(_after_existing_folder(folder)[1]):
                    return ""
                return f"The folder {printable(os.path.abspath(folder))} does not exist."
            if glob.glob(f"{glob.escape(path)}-[0-9]*-of-[0-9]*"):  # It is a prefix of shards.
                return f"For the shards with this prefix, name {printable(path)}@*."
        try:
            with os.scandir(folder) as entries:
                names = [e.name + "/" * is_folder(e) for e in entries if e.name[0] != "."]
        except OSError:
            return ""
        return folder_contents(os.path.abspath(folder), names)


def local_path(path: str) -> str:
    """A leading `~` is the home folder, unless something has that very name."""
    return path if os.path.lexists(path) else os.path.expanduser(path)


def absolute(path: str) -> str:
    if ".." not in path:
        return os.path.abspath(path)
    # `abspath` would fold "link/.." into another folder than the system finds.
    return path if os.path.isabs(path) else os.path.join(os.getcwd(), path)


def _after_existing_folder(path: str) -> tuple[str, str]:
    """Split a path after the last folder that exists under its very name."""
    end = path.rfind("/")
    while end > 0 and not os.path.isdir(path[:end]):
        end = path.rfind("/", 0, end)
    return path[: end + 1], path[end + 1 :]
