"""Publishing where nothing can be renamed or locked: object stores and other URLs.

Files are uploaded under hidden names. The marker, which readers honour, then holds the plan for
giving them their own, so that the next writer can finish what a killed one began.
"""

from __future__ import annotations

import json
import os
import secrets
import shutil
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from feedline._errors import FeedlineError, Location, StorageError
from feedline.storage._publish import marker_name, refuse_earlier, staging_name
from feedline.storage._remote import is_web
from feedline.storage._spool import Spool, Staged, UploadSpool
from feedline.storage._store import Store, Url

_NOTE = "These shards are being replaced. The next writer of this prefix finishes that first."
_CLAIM = "claim"


@dataclass(frozen=True)
class _Uploads:
    """Opens a spool, in any process."""

    target: Url
    prefix: str

    def __call__(self) -> Spool:
        return UploadSpool(Store(self.target), self.prefix)


class UrlPublication:
    """Replaces `target`: one file, or the set whose names `is_member` accepts.

    Making one ends the claim of any earlier writer, which can then no longer publish.
    """

    def __init__(
        self, target: Url, *, overwrite: bool, is_member: Callable[[str], object] | None = None
    ) -> None:
        if is_web(target.text):
            raise ValueError(
                f"{target}: HTTP cannot list, copy or remove files, so a set of shards cannot be "
                "published through it. Use the store's own scheme, such as s3:// or webdav://, "
                "or TFRecordWriter for one file."
            )
        self.target = target
        self._store = Store(target)
        self._overwrite, self._is_member = overwrite, is_member
        self._staging, self._marker = staging_name(target.name), marker_name(target.name)
        self._run = f"{secrets.token_hex(8)}."
        self._owner: int | None = os.getpid()
        self._needed = False  # whether a marker may refer to the staged files
        self.open_spool: Callable[[], Spool] = _Uploads(target, self._hidden(""))
        if is_member:
            self._finish_earlier()
        self._earlier()
        self._clear("")
        self._store.make_folder(self._staging)
        self._store.write(self._hidden(_CLAIM), b"")

    def publish(self, names: Sequence[str], files: Sequence[Staged]) -> list[str]:
        """Give the staged files these names, in place of the earlier ones."""
        earlier = self._earlier()
        self._check(files)
        arriving = [[self._run + f.name, f.size, n] for f, n in zip(files, names, strict=True)]
        marked = self._is_member and self._store.size(self._marker) is not None
        if len({*names, *earlier}) == 1 and not marked:  # one object arrives whole by itself
            self._store.place(self._hidden(files[0].name), names[0])
            return [self.target.with_name(names[0])]
        plan = {"note": _NOTE, "leaving": earlier, "arriving": arriving}
        self._needed = True
        self._store.write(self._marker, json.dumps(plan).encode())
        try:
            self._carry_out(plan)
        except StorageError as error:
            error.remedy = (
                f"{error.remedy} Every shard was uploaded, and the next writer of this prefix "
                "will finish publishing them."
            ).strip()
            raise
        self._needed = False
        return list(map(self.target.with_name, names))

    def close(self) -> None:
        owner, self._owner = self._owner, None
        if owner == os.getpid() and not self._needed:
            with suppress(FeedlineError):  # the next writer clears what is left
                self._clear(self._run)
                self._store.remove_folder(self._staging)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _hidden(self, name: str) -> str:
        return f"{self._staging}/{self._run}{name}"

    def _clear(self, run: str) -> None:
        names = [name for name in self._store.sizes(self._staging) if name.startswith(run)]
        self._store.each(self._store.remove, [f"{self._staging}/{name}" for name in names])

    def _earlier(self) -> list[str]:
        if self._is_member:
            names = sorted(filter(self._is_member, self._store.sizes()))
        else:
            names = [] if self._store.size(self.target.name) is None else [self.target.name]
        if not self._overwrite:
            refuse_earlier(str(self.target), names, is_set=bool(self._is_member))
        return names

    def _check(self, files: Sequence[Staged]) -> None:
        found, place = self._store.sizes(self._staging), Location(str(self.target))
        if self._run + _CLAIM not in found:
            raise StorageError(
                "another writer has begun to write it, so this one published nothing.",
                "Give each writer a name of its own.",
                place,
            )
        for number, (name, size) in enumerate(files):
            if (stored := found.get(self._run + name, 0)) != size or self._run + name not in found:
                raise StorageError(
                    f"the store holds {stored:,} of the {size:,} bytes of file {number}, so "
                    "nothing was published.",
                    "Write it again.",
                    place,
                )

    def _carry_out(self, plan: dict[str, Any]) -> None:
        """Safe to cut off and to repeat."""
        store = self._store
        if plan["leaving"]:
            # Every old file leaves before the first new one arrives, so the two are never mixed.
            store.each(store.remove, store.sizes().keys() & plan["leaving"])
            store.write(self._marker, json.dumps(plan | {"leaving": []}).encode())
        present = store.sizes()
        owed = [entry for entry in plan["arriving"] if present.get(entry[2]) != entry[1]]
        store.each(lambda entry: store.place(f"{self._staging}/{entry[0]}", entry[2]), owed)
        store.remove(self._marker)  # the moment of publishing

    def _finish_earlier(self) -> None:
        """A marker whose plan cannot be carried out stays, until a new set is published."""
        text = self._store.read(self._marker)
        if text is None or self._is_member is None:
            return
        staged, present = self._store.sizes(self._staging), self._store.sizes()
        try:
            plan = json.loads(text)
            names = [*plan["leaving"], *(name for _, _, name in plan["arriving"])]
            # The marker is only a file: it has no say over anything but this prefix's shards.
            feasible = all(map(self._is_member, names)) and all(
                staged.get(source) == size or (not plan["leaving"] and present.get(name) == size)
                for source, size, name in plan["arriving"]
            )
        except (ValueError, TypeError, KeyError):
            return
        if feasible:
            self._carry_out(plan)
            self._clear("")


class WebPublication:
    """One file by one PUT request, as a signed URL allows. The file waits on the local disk."""

    def __init__(self, target: Url, *, overwrite: bool) -> None:
        self.target = target
        self._store = Store(target)
        if not overwrite and self._store.size(target.name) is not None:
            refuse_earlier(str(target), [target.name], is_set=False)
        self._folder = tempfile.mkdtemp(prefix="feedline-upload-")

    def open_spool(self) -> Spool:
        return Spool(self._folder)

    def publish(self, names: Sequence[str], files: Sequence[Staged]) -> list[str]:
        self._store.upload(self.open_spool().path(files[0].name), names[0])
        return [str(self.target)]

    def close(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
