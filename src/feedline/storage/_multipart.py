"""S3's multipart uploads: in equal parts, each retried by itself, and aborted on any failure.

s3fs leaves an upload open when a join or a copy fails, and the store then bills for its parts.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from feedline._errors import Location, StorageError
from feedline.storage._connection import Connection
from feedline.storage._remote import MissingError, UnreachableError

# Sending shows no progress, so the parts in flight must get through a slow link in good time.
_UPLOADED_PART = 8 << 20
_PARTS_AT_ONCE = 8
_COPIED_PART = 128 << 20
_SMALLEST_PART = 5 << 20
_LARGEST_PART = 5 << 30
_MOST_PARTS = 10_000

#: Sends one part, given the arguments that name it, and returns its ETag.
_Part = Callable[[dict[str, Any]], str]


class MultipartUploads:
    """`upload`, `join` and `copy` say whether they made the object. If not, parts do not suit."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._turns = threading.Semaphore(_PARTS_AT_ONCE)
        self._stopped: tuple[str, str] | None = None  # the cause and the remedy

    def stop(self) -> None:
        """Send no more parts."""
        self._stopped = self._stopped or ("the write was stopped.", "")

    def upload(self, path: str, size: int, key: str) -> bool:
        def send(start: int, stop: int, part: dict[str, Any]) -> str:
            with open(path, "rb") as file:
                body = os.pread(file.fileno(), stop - start, start)
            return str(self._call("upload_part", **part, Body=body)["ETag"])

        parts = [partial(send, *each) for each in _ranges(size, _UPLOADED_PART)]
        return self._make(key, parts)

    def join(self, sources: Sequence[str], sizes: Sequence[int], key: str) -> bool:
        """All sources but the last have one size."""
        if not _SMALLEST_PART <= sizes[0] <= _LARGEST_PART or len(sizes) > _MOST_PARTS:
            return False
        return self._make(key, [partial(self._copy_part, each, {}) for each in sources])

    def copy(self, source: str, size: int, key: str) -> bool:
        parts = [
            partial(self._copy_part, source, {"CopySourceRange": f"bytes={start}-{stop - 1}"})
            for start, stop in _ranges(size, _COPIED_PART)
        ]
        return self._make(key, parts)

    def abort_open(self, prefix: str, accepts: Callable[[str], object]) -> None:
        """Abort the uploads of the accepted keys with this prefix, if the store lists them."""
        place = self._place(prefix)
        with suppress(StorageError):
            found = self._call(
                "list_multipart_uploads", tidying=True, Bucket=place["Bucket"], Prefix=place["Key"]
            )
            for upload in found.get("Uploads", []):
                if upload["Key"].startswith(place["Key"]) and accepts(upload["Key"]):
                    self._abort({**place, "Key": upload["Key"], "UploadId": upload["UploadId"]})

    def _make(self, key: str, parts: Sequence[_Part]) -> bool:
        if len(parts) < 2:
            return False
        try:
            self._make_once(key, parts)
        except MissingError:  # Some stores forget an upload that ended, though its answer was lost.
            self._make_once(key, parts)
        return True

    def _make_once(self, key: str, parts: Sequence[_Part]) -> None:
        place, upload = self._place(key), None
        try:
            begun = self._call("create_multipart_upload", **place)
            upload = {**place, "UploadId": begun["UploadId"]}
            sent = self._send(upload, parts)
            self._call("complete_multipart_upload", **upload, MultipartUpload={"Parts": sent})
        except BaseException:
            if upload:
                with suppress(StorageError):  # The next writer of this name tries again.
                    self._abort(upload)
            raise
        finally:
            self._connection.system.invalidate_cache()

    def _send(self, upload: dict[str, str], parts: Sequence[_Part]) -> list[dict[str, Any]]:
        """No part is in flight when this returns or raises, so an abort leaves none behind."""
        failed = False

        def send(number: int, part: _Part) -> dict[str, Any]:
            nonlocal failed
            with self._turns:
                if self._stopped:
                    place = Location(self._connection.name(self._connection.path))
                    raise StorageError(*self._stopped, place)
                if failed:
                    return {}  # Another part gives the error.
                try:
                    return {"PartNumber": number, "ETag": part({**upload, "PartNumber": number})}
                except BaseException as error:
                    failed = True
                    if isinstance(error, UnreachableError):  # Other files' parts wait for a turn.
                        self._stopped = error.cause, error.remedy
                    raise

        with ThreadPoolExecutor(_PARTS_AT_ONCE, "feedline-part") as pool:
            try:
                return list(pool.map(send, range(1, len(parts) + 1), parts))
            except KeyboardInterrupt:
                failed = True
                self._connection.outage.hurry()
                raise

    def _abort(self, upload: dict[str, Any]) -> None:
        with suppress(MissingError):
            self._call("abort_multipart_upload", tidying=True, **upload)

    def _copy_part(self, source: str, extent: dict[str, Any], part: dict[str, Any]) -> str:
        answer = self._call("upload_part_copy", **part, **extent, CopySource=self._place(source))
        return str(answer["CopyPartResult"]["ETag"])

    def _place(self, key: str) -> dict[str, Any]:
        bucket, name, _ = self._connection.system.split_path(key)
        return {"Bucket": bucket, "Key": name}

    def _call(self, method: str, tidying: bool = False, **arguments: Any) -> Any:
        def request(system: Any) -> Any:
            return system.call_s3(method, **arguments)

        return self._connection.ask(self._connection.path, request, "written", tidying=tidying)


def _ranges(size: int, least: int) -> list[tuple[int, int]]:
    step = max(least, -(-size // _MOST_PARTS))
    return [(start, min(start + step, size)) for start in range(0, size, step)]
