"""Publishing to URLs, where files cannot be renamed or locked.

Files are uploaded under hidden names. A marker file then tells readers to stay away, and holds the
plan for giving the files their real names, so that the next writer can finish after a kill.
"""

from __future__ import annotations

import json
import os
import secrets
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from feedline._errors import FeedlineError, StorageError
from feedline.storage._publish import IsMember, LocalPublication, Publication, destination
from feedline.storage._remote import Options, checked_options, is_url, is_web
from feedline.storage._remote_folder import RemoteFolder, Url
from feedline.storage._spool import Spool, StagedFile, UploadSpool

_NOTE = "These shards are being replaced. The next writer of this prefix finishes that first."
_CLAIM = "claim"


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


def open_publication(
    target: Path | Url, overwrite: bool, is_member: IsMember | None = None
) -> Publication:
    """Begin the kind of publication that suits the target."""
    if isinstance(target, Path):
        return LocalPublication(target, overwrite, is_member)
    if is_web(target.text) and is_member is None:
        return WebPublication(target, overwrite)
    return UrlPublication(target, overwrite, is_member)


class UrlPublication(Publication):
    """Publishes by copying within the store. Any earlier writer can then no longer publish."""

    def __init__(self, target: Url, overwrite: bool, is_member: IsMember | None) -> None:
        if is_web(target.text):
            raise ValueError(
                f"{target}: HTTP cannot list, copy or remove files, so a set of shards cannot be "
                "published through it. Use the store's own scheme, such as s3:// or webdav://, "
                "or TFRecordWriter for one file."
            )
        super().__init__(target, overwrite, is_member)
        self._name, self._remote = target.name, RemoteFolder(target)
        self._token = f"{secrets.token_hex(8)}."  # begins the names of this writer's uploads
        self._keep_staged = False  # whether a marker may refer to the staged files
        self._copied = False  # whether this writer has come to copy files to their real names
        self.open_spool = partial(UploadSpool, target, self._hidden(""))
        if is_member:
            self._finish_earlier(is_member)
        self._earlier_names()
        self._clear("")
        self._abort_copies()
        self._remote.make_folder(self._staging_name)
        self._remote.write(self._hidden(_CLAIM), b"")

    def publish(self, names: Sequence[str], files: Sequence[StagedFile]) -> None:
        earlier = self._earlier_names()
        self._check_uploads(files)
        self._copied = True
        arriving = [[self._token + f.name, f.size, n] for f, n in zip(files, names, strict=True)]
        marked = self._is_member and self._remote.size(self._marker_name) is not None
        if len({*names, *earlier}) == 1 and not marked:  # one object arrives whole by itself
            self._remote.copy(self._hidden(files[0].name), files[0].size, names[0])
            return
        plan = {"note": _NOTE, "leaving": earlier, "arriving": arriving}
        self._keep_staged = True
        self._remote.write(self._marker_name, json.dumps(plan).encode())
        try:
            self._carry_out(plan)
        except StorageError as error:
            error.remedy = (
                f"{error.remedy} Every shard was uploaded, and the next writer of this prefix "
                "will finish publishing them."
            ).strip()
            raise
        self._keep_staged = False

    def _clean_up(self) -> None:
        if not self._keep_staged:
            with suppress(FeedlineError):  # the next writer clears what is left
                self._clear(self._token)
                self._remote.remove_folder(self._staging_name)
        if self._copied:
            self._abort_copies()

    def _hidden(self, name: str) -> str:
        return f"{self._staging_name}/{self._token}{name}"

    def _clear(self, prefix: str) -> None:
        names = [name for name in self._remote.sizes(self._staging_name) if name.startswith(prefix)]
        self._remote.each(self._remote.remove, [f"{self._staging_name}/{name}" for name in names])
        # Uploads stay open if their writer was killed, or never got the answer that began them.
        self._remote.abort_uploads(f"{self._staging_name}/{prefix}")

    def _abort_copies(self) -> None:
        self._remote.abort_uploads(self._name, self._is_member or self._name.__eq__)

    def _earlier_names(self) -> list[str]:
        if self._is_member:
            names = sorted(filter(self._is_member, self._remote.sizes()))
        else:
            names = [] if self._remote.size(self._name) is None else [self._name]
        self._check_overwrite(names)
        return names

    def _check_uploads(self, files: Sequence[StagedFile]) -> None:
        found = self._remote.sizes(self._staging_name)
        if self._token + _CLAIM not in found:
            raise StorageError(
                "another writer has begun to write it, so this one published nothing.",
                "Give each writer a name of its own.",
                self._location,
            )
        for number, (name, size) in enumerate(files):
            if found.get(self._token + name) != size:
                stored = found.get(self._token + name, 0)
                raise StorageError(
                    f"the store holds {stored:,} of the {size:,} bytes of file {number}, so "
                    "nothing was published.",
                    "Write it again.",
                    self._location,
                )

    def _carry_out(self, plan: dict[str, Any]) -> None:
        """Replace the old files by the new ones. This is safe to cut off and to repeat."""
        remote = self._remote
        if plan["leaving"]:
            # Every old file leaves before the first new one arrives, so the two are never mixed.
            remote.each(remote.remove, remote.sizes().keys() & plan["leaving"])
            remote.write(self._marker_name, json.dumps(plan | {"leaving": []}).encode())
        present = remote.sizes()
        copies = [
            (f"{self._staging_name}/{source}", size, name)
            for source, size, name in plan["arriving"]
            if present.get(name) != size
        ]
        remote.each(lambda copy: remote.copy(*copy), copies)
        remote.remove(self._marker_name)  # the moment of publishing

    def _finish_earlier(self, is_member: IsMember) -> None:
        """Carry out an interrupted writer's plan. If that is impossible, its marker stays."""
        text = self._remote.read(self._marker_name)
        if text is None:
            return
        staged, present = self._remote.sizes(self._staging_name), self._remote.sizes()
        try:
            plan = json.loads(text)
            names = [*plan["leaving"], *(name for _, _, name in plan["arriving"])]
            # Anyone may have written the marker, so it may name only this prefix's shards.
            feasible = all(map(is_member, names)) and all(
                staged.get(source) == size or (not plan["leaving"] and present.get(name) == size)
                for source, size, name in plan["arriving"]
            )
        except (ValueError, TypeError, KeyError):
            return
        if feasible:
            self._carry_out(plan)
            self._clear("")


class WebPublication(Publication):
    """Sends one file in one PUT request, as a signed URL allows. It waits on the local disk."""

    def __init__(self, target: Url, overwrite: bool) -> None:
        super().__init__(target, overwrite, None)
        self._remote = RemoteFolder(target)
        if not overwrite and self._remote.size(target.name) is not None:
            self._check_overwrite([target.name])
        self._folder = tempfile.mkdtemp(prefix="feedline-upload-")
        self.open_spool = partial(Spool, self._folder)

    def publish(self, names: Sequence[str], files: Sequence[StagedFile]) -> None:
        self._remote.upload(f"{self._folder}/{files[0].name}", names[0])

    def _clean_up(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
