"""Makes new files appear under their names whole and together, or not at all.

Files are filled in a hidden folder beside their destination, by any process. The process that
made the `Publication` then gives them their names.
"""

from __future__ import annotations

import errno
import fcntl
import hashlib
import json
import os
import shutil
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path

from feedline._errors import RENAME_OR_OVERWRITE, Location, StorageError, counted, printable
from feedline.storage._remote import redact
from feedline.storage._remote_folder import Url
from feedline.storage._spool import Spool, StagedFile

#: Tells whether a file name belongs to the set that is being replaced.
IsMember = Callable[[str], object]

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


@contextmanager
def publishing(target: Path, *, overwrite: bool) -> Iterator[str]:
    """Give a path to fill. Unless the block raises, that file is synced and becomes `target`."""
    with LocalPublication(target, overwrite) as publication:
        with publication.open_spool() as spool:
            yield (path := spool.path("new.0"))
        with writing(target):
            sync(path)
            file = StagedFile("new.0", os.path.getsize(path))
        publication.publish([target.name], [file])


class Publication(AbstractContextManager["Publication"]):
    """The right to replace `target`: one file, or the set whose names `is_member` accepts.

    Leaving its `with` block drops whatever was not published.
    """

    #: Opens the folder to fill files in. For a set it can be pickled, and used in other processes.
    open_spool: Callable[[], Spool]

    def __init__(self, target: Path | Url, overwrite: bool, is_member: IsMember | None) -> None:
        self._overwrite, self._is_member = overwrite, is_member
        self._location = Location(str(target))
        self._owner: int | None = os.getpid()
        # No part of the name is kept, since TensorFlow's `*` matches hidden files too.
        digest = hashlib.sha256(os.fsencode(target.name)).hexdigest()
        self._staging_name = f".feedline.{digest[:16]}.tmp"
        self._marker_name = f".{target.name}.publishing"

    @abstractmethod
    def publish(self, names: Sequence[str], files: Sequence[StagedFile]) -> None:
        """Give the finished files these names, in place of the earlier files."""

    @abstractmethod
    def _clean_up(self) -> None: ...

    def __exit__(self, *_: object) -> None:
        if self._owner == os.getpid():  # a forked child must leave its parent's files alone
            self._owner = None
            self._clean_up()

    def _check_overwrite(self, names: Sequence[str]) -> None:
        """Raise if there are earlier files that may not be replaced."""
        if names and not self._overwrite:
            shards = f"has {counted(len(names), 'shard')} already, from {printable(names[0])}."
            cause = shards if self._is_member else "exists already."
            raise StorageError(cause, RENAME_OR_OVERWRITE, self._location)


class LocalPublication(Publication):
    """Publishes by renaming, under a lock. It first undoes what an interrupted writer left."""

    def __init__(self, target: Path, overwrite: bool, is_member: IsMember | None = None) -> None:
        # One file is written through a link, as `open` would.
        self.target = target if is_member else Path(os.path.realpath(target))
        super().__init__(self.target, overwrite, is_member)
        self._folder = Path(os.path.realpath(self.target.parent))
        self._staging = self._folder / self._staging_name
        self.open_spool = partial(_open_spool, self._staging, self._location)
        self._journal = self._staging / "journal"
        self._marker = self._folder / self._marker_name
        with writing(self.target):
            self._lock = self._claim()
            try:
                self._undo()
                for path in self._staging.iterdir():
                    if path.name != "lock":
                        path.unlink()
                self._earlier_names()
            except BaseException:
                self._clean_up()
                raise

    def publish(self, names: Sequence[str], files: Sequence[StagedFile]) -> None:
        with writing(self.target):
            earlier = self._earlier_names()
            if self._is_member and (len({*names, *earlier}) > 1 or self._marker.exists()):
                self._swap(earlier, names, files)
            else:  # one rename is atomic by itself
                staged = self._staging / files[0].name
                final = self._folder / (names[0] if self._is_member else self.target.name)
                if earlier:
                    with suppress(OSError):
                        shutil.copymode(final, staged)
                os.replace(staged, final)
                sync(self._folder)

    def _clean_up(self) -> None:
        try:
            # A swap that could not be undone holds the earlier files: the next run needs them.
            if not self._journal.exists():
                shutil.rmtree(self._staging, ignore_errors=True)
        finally:
            os.close(self._lock)
            _claimed.discard((os.getpid(), self._staging))
            with suppress(OSError):
                self._staging.rmdir()  # NFS keeps a name for the lock file while it is open

    def _claim(self) -> int:
        """Lock the hidden folder, and return the lock's descriptor."""
        claim = os.getpid(), self._staging
        with _claiming:
            if claim in _claimed or (lock := _lock_folder(self._staging)) is None:
                raise StorageError(
                    "another writer is writing it now.",
                    "Wait for that one to finish, or give each writer a name of its own.",
                    self._location,
                )
            _claimed.add(claim)
        return lock

    def _earlier_names(self) -> list[str]:
        """The names that publishing would replace. Raises if it may not."""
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
        self._check_overwrite(names)
        return names

    def _swap(self, earlier: list[str], names: Sequence[str], files: Sequence[StagedFile]) -> None:
        # Every old file leaves before the first new one arrives, so the two are never mixed.
        moves = [(name, f"{self._staging.name}/old.{n}") for n, name in enumerate(earlier)]
        moves += [(f"{self._staging.name}/{f.name}", n) for f, n in zip(files, names, strict=True)]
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
        """Take back an unfinished swap. This is safe to cut off and to repeat."""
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


def _open_spool(staging: Path, location: Location) -> Spool:
    if not staging.is_dir():
        raise StorageError(
            f"its folder is not shared with the machine {printable(os.uname().nodename)}.",
            "Write to a URL, or to a folder that every node has mounted at the same path.",
            location,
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
