"""Reading and replacing one small file, local or remote, in a single request."""

import contextlib
import os

from feedline._errors import Location, StorageError
from feedline.storage._connection import Connection
from feedline.storage._file import LocalFile, system_error
from feedline.storage._listing import without_file_scheme
from feedline.storage._patterns import PathLike
from feedline.storage._remote import MissingError, Options, checked_options, is_url
from feedline.storage._remote_file import RemoteFile


def read_small(path: PathLike, options: Options | None) -> bytes:
    """All of one file, in one request. A local one may be a pipe."""
    name = without_file_scheme(os.fsdecode(path))
    if is_url(name):
        remote = Connection(name, checked_options(options))
        return bytes(remote.ask(remote.path, lambda system: system.cat_file(remote.path)))
    try:
        with open(os.path.expanduser(name), "rb") as file:
            return file.read()
    except OSError as error:
        raise system_error(name, error.errno) from error


def head_of_target(path: str, options: Options) -> bytes:
    """Return the first bytes of what `write_small` would replace. Raise if it could not write."""
    if is_url(path):
        remote = Connection(path, options)
        with contextlib.suppress(MissingError):
            return RemoteFile(remote, remote.path).read(0, 64)
        return b""
    if not os.path.isdir(os.path.dirname(path) or os.curdir):
        raise StorageError("its folder does not exist.", "", Location(path))
    if os.path.exists(path) and not os.path.isfile(path):
        raise StorageError("this is not a file.", "Name a file to write.", Location(path))
    return LocalFile(path).read(0, 64) if os.path.exists(path) else b""


def write_small(path: str, data: bytes, options: Options) -> None:
    """Replace the file whole or not at all. It takes no lock, so several jobs may do so at once."""
    if is_url(path):
        remote = Connection(path, options)
        remote.ask(remote.path, lambda system: system.pipe_file(remote.path, data), "written")
        return
    folder, name = os.path.split(path)
    partial = os.path.join(folder, f".{name}.{os.urandom(4).hex()}.partial")
    try:
        with open(partial, "xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    except OSError as error:
        raise StorageError(
            f"it cannot be written: {error.strerror}.", "", Location(path)
        ) from error
    finally:
        with contextlib.suppress(OSError):
            os.unlink(partial)
