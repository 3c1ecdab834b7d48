"""Files appear under their names whole and together, or not at all.

A `Publication` owns a hidden folder beside its destination. Any process fills the files that
`staged_path` names and syncs them; the owner then calls `publish`.
"""

from __future__ import annotations

import errno
import fcntl
import hashlib
import json
import os
import shutil
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Self

from feedline._errors import Location, StorageError, printable
from feedline._wording import RENAME_OR_OVERWRITE, counted
from feedline.storage._remote import Options, checked_options, is_url, redact
from feedline.storage._spool import Spool, Staged
from feedline.storage._store import Url

_MARKER_TEXT = "These shards are being replaced. If no writer is running, write them again.\n"

# POSIX locks are not inherited by forked workers, but do not keep a process's own threads apart.
_claimed: set[tuple[int, Path]] = set()
_claiming = threading.Lock()


def destination(path: str | os.PathLike[str], argument: str) -> Path:
    """The checked, absolute form of a path to write to."""
    text = os.fspath(path)
    if not isinstance(text, str):
        raise TypeError(f"{argument} must be a str or a Path, not {type(text).__name__}")
    if "://" in text:
        raise ValueError(f"{argument} must be a local path, not {redact(text)!r}")
    if os.path.basename(text) in ("", ".", ".."):
        raise ValueError(f"{argument} must end in a name, such as 'data/train', not {text!r}")
    return Path(text).expanduser().absolute()


def destination_or_url(
    path: str | os.PathLike[str], argument: str, storage_options: Options | None
) -> Path | Url:
    """Like `destination`, for a writer that takes URLs too."""
    options, text = checked_options(storage_options), os.fspath(path)
    if not is_url(text):
        return destination(path, argument)
    if text.startswith("file://"):  # where locks and renames do better
        return destination(text.removeprefix("file://"), argument)
    url = Url(text, options)
    if url.name in ("", ".", ".."):
        raise ValueError(
            f"{argument} must end in a name, such as 's3://bucket/train', not {str(url)!r}"
        )
    return url


def staging_name(name: str) -> str:
    # No part of the name is kept, since TensorFlow's `*` matches hidden files too.
    return f".feedline.{hashlib.sha256(os.fsencode(name)).hexdigest()[:16]}.tmp"


def marker_name(name: str) -> str:
    return f".{name}.publishing"


def refuse_earlier(target: str, names: Sequence[str], *, is_set: bool) -> None:
    """Raise if there are files that a writer would replace."""
    if names:
        raise StorageError(
            f"has {counted(len(names), 'shard')} already, from {printable(names[0])}."
            if is_set
            else "exists already.",
            RENAME_OR_OVERWRITE,
            Location(target),
        )


@contextmanager
def writing(target: Path | Url) -> Iterator[None]:
    """Report the system's errors as a `StorageError` about `target`."""
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        if isinstance(target, Url):
            remedy = "Files wait for their upload in the temporary folder: set TMPDIR to another."
        elif full:
            remedy = "Free some space, or write elsewhere."
        else:
            remedy = "Check that its folder can be made and written to."
        raise StorageError(
            f"cannot be written: {os.strerror(error.errno) if error.errno else error}.",
            remedy,
            Location(str(target)),
        ) from error


def sync(path: str | Path) -> None:
    """Wait until a file, or the names in a folder, are on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some network mounts
            raise
    finally:
        os.close(descriptor)


def staged_path(staging: str, number: int) -> str:
    """Where to write the file that will take the `number`-th name."""
    return f"{staging}/new.{number}"


class Publication:
    """The sole right to replace `target`: one file, or the set whose names `is_member` accepts.

    Making one undoes what an interrupted writer left. Closing it drops whatever is unpublished.
    """

    def __init__(
        self, target: Path, *, overwrite: bool, is_member: Callable[[str], object] | None = None
    ) -> None:
        # One file is written through a link, as `open` would.
        self.target = target if is_member else Path(os.path.realpath(target))
        self._folder = Path(os.path.realpath(self.target.parent))
        self._overwrite = overwrite
        self._is_member = is_member
        self._staging = self._folder / staging_name(self.target.name)
        #: Can be pickled, for another process that has the same disk.
        self.open_spool: Callable[[], Spool] = partial(_open_spool, self._staging, self.target)
        self._journal = self._staging / "journal"
        self._marker = self._folder / marker_name(self.target.name)
        self._owner = os.getpid()
        self._lock: int | None = None
        with writing(self.target):
            self._claim()
            try:
                self._undo()
                self._clear()
                self._earlier()
            except BaseException:
                self.close()
                raise

    @property
    def staging(self) -> str:
        """The argument of `staged_path`, for this process or another."""
        return str(self._staging)

    def publish(self, names: Sequence[str], files: Sequence[Staged] = ()) -> list[Path]:
        """Give the synced `files`, or those at `staged_path`, these names in place of the old."""
        with writing(self.target):
            for number, file in enumerate(files):
                if (path := f"{self.staging}/{file.name}") != staged_path(self.staging, number):
                    os.replace(path, staged_path(self.staging, number))
            earlier = self._earlier()
            if self._is_member and (len({*names, *earlier}) > 1 or self._marker.exists()):
                self._swap(earlier, names)
            else:  # one rename is atomic by itself
                staged = staged_path(self.staging, 0)
                final = self._folder / (names[0] if self._is_member else self.target.name)
                if earlier:
                    with suppress(OSError):
                        shutil.copymode(final, staged)
                os.replace(staged, final)
                sync(self._folder)
        return [self.target.with_name(name) for name in names]

    def close(self) -> None:
        if self._lock is None or self._owner != os.getpid():
            return
        try:
            # A swap that could not be undone holds the earlier files: the next run needs them.
            if not self._journal.exists():
                shutil.rmtree(self._staging, ignore_errors=True)
        finally:
            os.close(self._lock)
            self._lock = None
            _claimed.discard((self._owner, self._staging))
            with suppress(OSError):
                self._staging.rmdir()  # NFS keeps a name for the lock file while it is open

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _claim(self) -> None:
        with _claiming:
            if (self._owner, self._staging) not in _claimed:
                self._lock = _lock_folder(self._staging)
            if self._lock is None:
                raise StorageError(
                    "another writer is writing it now.",
                    "Wait for that one to finish, or give each writer a name of its own.",
                    Location(str(self.target)),
                )
            _claimed.add((self._owner, self._staging))

    def _clear(self) -> None:
        for path in self._staging.iterdir():
            if path.name != "lock":
                path.unlink()

    def _earlier(self) -> list[str]:
        """The names that publishing would replace, if it may."""
        if self._is_member:
            names = sorted(filter(self._is_member, os.listdir(self._folder)))
        else:
            names = [self.target.name] if self.target.exists() else []
        for path in (self._folder / name for name in names):
            if path.exists() and not path.is_file():
                raise StorageError(
                    "exists, and is not a regular file.",
                    "Choose another name.",
                    Location(str(path)),
                )
        if not self._overwrite:
            refuse_earlier(str(self.target), names, is_set=bool(self._is_member))
        return names

    def _swap(self, earlier: Sequence[str], names: Sequence[str]) -> None:
        # Every old file leaves before the first new one arrives, so the two are never mixed.
        moves = [(name, f"{self._staging.name}/old.{n}") for n, name in enumerate(earlier)]
        moves += [(staged_path(self._staging.name, n), name) for n, name in enumerate(names)]
        for source, _ in moves:
            os.lstat(self._folder / source)  # `_undo` takes a missing source for a move made
        plan = {"moves": moves, "leaving": len(earlier), "marked": self._marker.exists()}
        draft = self._journal.with_suffix(".draft")
        draft.write_text(json.dumps(plan))
        sync(draft)
        try:
            os.replace(draft, self._journal)
            sync(self._staging)
            self._marker.write_text(_MARKER_TEXT)
            sync(self._folder)
            for source, target in moves:
                os.replace(self._folder / source, self._folder / target)
            sync(self._folder)
            self._marker.unlink()  # the moment of publishing
            sync(self._folder)
        finally:
            self._undo()

    def _undo(self) -> None:
        """Take back a swap, unless it was finished. Safe to cut off and to repeat."""
        if not self._journal.exists():
            return
        if self._marker.exists():
            plan = json.loads(self._journal.read_text())
            for number, move in reversed(list(enumerate(plan["moves"]))):
                source, target = (self._folder / name for name in move)
                # The staging folder tells which moves were made: nobody else changes it.
                made = number < plan["leaving"] or not os.path.lexists(source)
                if made and os.path.lexists(target):
                    os.replace(target, source)
            sync(self._folder)
            # A marker that was there before, without its journal, is about these same files.
            if not plan["marked"]:
                self._marker.unlink()
        self._journal.unlink()


def _open_spool(staging: Path, target: Path) -> Spool:
    if not staging.is_dir():
        raise StorageError(
            f"its folder is not shared with the machine {printable(os.uname().nodename)}.",
            "Write to a URL, or to a folder that every node has mounted at the same path.",
            Location(str(target)),
        )
    return Spool(str(staging))


def _lock_folder(folder: Path) -> int | None:
    """Make the folder and lock it; None if another process holds it."""
    while True:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            descriptor = os.open(folder / "lock", os.O_RDWR | os.O_CREAT, 0o666)
        except FileNotFoundError:
            if folder.exists():
                raise
            continue
        try:
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            # Any other error means a file system without locks, where writing still works.
            if error.errno in (errno.EACCES, errno.EAGAIN):
                os.close(descriptor)
                return None
        # The last owner may have removed the file between our opening and locking it.
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(descriptor), os.stat(folder / "lock")):
                return descriptor
        os.close(descriptor)
