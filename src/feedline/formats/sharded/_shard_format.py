"""What a format supplies so that its shards can be recognised and indexed."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable

from feedline.formats.sharded._index import ShardIndex
from feedline.storage._background import CheckIn
from feedline.storage._cache import Appender
from feedline.storage._file import File


class ShardFormat(ABC):
    """To read the records, a format also subclasses `ShardedSource` and `ShardStream`."""

    #: The format and its public function for streaming, as messages name them.
    name: str
    stream_function: str
    #: The bytes that each record takes beyond its size in the index.
    framing: int

    @abstractmethod
    def begins_with_record(self, head: bytes, file: File | None = None) -> bool:
        """Whether plain bytes that begin so are a shard. With `file`, allow for a damaged start."""

    @abstractmethod
    def build_index(
        self, path: str, fd: int, base: int, size: int, check_in: CheckIn, inflated: bool
    ) -> ShardIndex:
        """Index the `size` plain bytes at `base` in `fd`. Call `check_in` now and then."""

    @abstractmethod
    def inflation_guard(self, path: str, out: Appender) -> Callable[[], None]:
        """A check to run as `out` grows. It raises if a small file inflates to endless rubbish."""
