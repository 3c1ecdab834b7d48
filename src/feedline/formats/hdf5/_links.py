"""Following names to objects and to other files. h5py gives None for a link that fails to open."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Any

import h5py

from feedline.formats.hdf5._file import DamagedFile, ForeignFile, Hdf5File, failure_in
from feedline.storage._file import LocalFile, is_file


def member(group: h5py.Group, path: str) -> Any:
    """Like `group.get(path)`, but it raises where storage has failed."""
    try:
        path.encode()
    except UnicodeEncodeError:  # A command's argument can hold bytes that are not UTF-8.
        return None
    with suppress(_NoObjectError):
        return _look_up(group, path)
    # HDF5 does not say why a linked file did not open. Opening it ourselves raises the cause.
    _open_linked_files(group, path)
    with suppress(_NoObjectError):
        return _look_up(group, path)
    return None


def find_file(name: str, holder: str, variable: str) -> str | None:
    """Where HDF5 finds a file that the file `holder` names. `variable` may list more folders."""
    if os.path.isabs(name):
        if is_file(name):
            return name
        name = os.path.basename(name)
    here = os.path.dirname(holder)
    prefixes = os.environ.get(variable, "").replace("${ORIGIN}", here).split(os.pathsep)
    folders = [*filter(None, prefixes), here, "", os.path.dirname(os.path.realpath(holder))]
    return next(filter(is_file, (os.path.join(folder, name) for folder in folders)), None)


class _NoObjectError(Exception):
    """A name leads to nothing, or to something that is damaged."""


def _look_up(group: h5py.Group, path: str) -> Any:
    try:
        return group[path]
    except KeyError as error:
        raise failure_in(error, group.file.filename) or _NoObjectError from error


def _open_linked_files(group: h5py.Group, path: str) -> None:
    if path.startswith("/"):
        group = group.file
    for name in filter(None, path.split("/")):
        try:
            group = _look_up(group, name)
        except _NoObjectError:
            link = group.get(name, getlink=True)
            if isinstance(link, h5py.ExternalLink) and (
                found := find_file(link.filename, group.file.filename, "HDF5_EXT_PREFIX")
            ):
                with suppress(DamagedFile, ForeignFile), Hdf5File(LocalFile(found)).opened():
                    pass
            return
        if not isinstance(group, h5py.Group):
            return
