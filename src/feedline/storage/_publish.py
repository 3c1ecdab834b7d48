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
from pathlib import Path
from typing import Self

from feedline._errors import Location, StorageError, printable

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
        raise ValueError(f"{argument} must be a local path, not {text!r}")
    if os.path.basename(text) in ("", ".", ".."):
        raise ValueError(f"{argument} must end in a name, such as 'data/train', not {text!r}")
    return Path(text).expanduser().absolute()


@contextmanager
def writing(target: Path) -> Iterator[None]:
    """Report the system's errors as a `StorageError` about `target`."""
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        raise StorageError(
            f"cannot be written: {os.strerror(error.errno) if error.errno else error}.",
            "Free some space, or write elsewhere."
            if full
            else "Check that its folder can be made and written to.",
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
        # No part of the name is kept, since TensorFlow's `*` matches hidden files too.
        digest = hashlib.sha256(os.fsencode(self.target.name)).hexdigest()[:16]
        self._staging = self._folder / f".feedline.{digest}.tmp"
        self._journal = self._staging / "journal"
        self._marker = self._folder / f".{self.target.name}.publishing"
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

    def publish(self, names: Sequence[str]) -> list[Path]:
        """Give the staged, synced files these names, in place of the earlier ones."""
        with writing(self.target):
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
        if names and not self._overwrite:
            raise StorageError(
                f"has {len(names):,} shard{'s' * (len(names) > 1)} already, "
                f"from {printable(names[0])}."
                if self._is_member
                else "exists already.",
                "Choose another name, or pass overwrite=True.",
                Location(str(self.target)),
            )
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
