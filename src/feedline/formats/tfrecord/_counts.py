"""Counts of records without reading shards: from index files and TensorFlow Datasets' metadata."""

from __future__ import annotations

import json
import os
import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from feedline._errors import Location, StorageError, printable
from feedline.formats.tfrecord._index import COMPRESSIONS, FRAMING, Damage, Index
from feedline.formats.tfrecord._shard import stored_size
from feedline.storage._listing import read_small
from feedline.storage._objects import File, RemoteFile, name_of
from feedline.storage._patterns import PathLike, shard_name
from feedline.storage._remote import DeniedError, MissingError, Options, redact

FORMAT = "feedline-index"
VERSION = 1
REINDEX = "Run `feedline index` again."


class Summary(NamedTuple):
    """A shard's index, less the places of its records."""

    records: int
    digest: int | None  # None where only the count is known, and the rest is a guess
    size: int
    compression: str = ""
    damage: tuple[Damage, ...] = ()

    @classmethod
    def of(cls, index: Index) -> Summary:
        return cls(len(index.sizes), index.digest, index.size, index.compression, index.damage)


def known_counts(
    files: Sequence[File], index: PathLike | None, options: Options | None
) -> list[Summary | None]:
    """What `index`, or else the metadata beside remote shards, says of each file."""
    if index is None:
        return _from_tfds(files)
    if not isinstance(index, str | os.PathLike):
        raise TypeError(f"index must be the path or URL of an index file, not {index!r:.80}")
    shown = redact(os.fsdecode(index))
    by_base = defaultdict(list)
    for name, stored, summary in _parse(read_small(index, options), shown):
        by_base[posixpath.basename(_composed(name))].append((_composed(name), stored, summary))
    found: list[Summary | None] = []
    for file in files:
        path = name_of(file)
        entries = by_base[posixpath.basename(_composed(path))]
        if len(entries) > 1:
            entries = [entry for entry in entries if _composed(path).endswith("/" + entry[0])]
        if not entries:
            cause = f"the index {printable(shown)} does not list this shard."
            raise StorageError(cause, REINDEX, Location(path))
        _, stored, summary = max(entries, key=lambda entry: len(entry[0]))
        if stored != (size := stored_size(file)):
            cause = f"it has {size:,} bytes, and had {stored:,} when {printable(shown)} was made."
            raise StorageError(cause, REINDEX, Location(path))
        found.append(summary)
    return found


def _composed(name: str) -> str:
    """A copy through macOS can respell the accents in a name."""
    return unicodedata.normalize("NFC", name)


def index_text(files: Sequence[File], summaries: Sequence[Summary]) -> str:
    """An index file. Names are relative to the shards' common folder, so the data can move."""
    names = list(map(name_of, files))
    folder = names[0]
    while folder and not all(name.startswith(folder + "/") for name in names):
        folder = folder.rpartition("/")[0]
    common = len(folder) + 1 if folder else 0
    shards = {
        name[common:]: {
            "name": name[common:],
            "bytes": stored_size(file),
            "records": summary.records,
            "digest": f"{summary.digest:016x}",
            "compression": summary.compression,
            "plain_bytes": summary.size,
            "damage": [damage._asdict() for damage in summary.damage],
        }
        for name, file, summary in zip(names, files, summaries, strict=True)
    }
    lines = ",\n".join(map(json.dumps, shards.values()))
    return f'{{"format": "{FORMAT}", "version": {VERSION}, "shards": [\n{lines}\n]}}\n'


def is_index_text(head: bytes) -> bool:
    return FORMAT.encode() in head[:64]


def _parse(data: bytes, shown: str) -> list[tuple[str, int, Summary]]:
    try:
        document = json.loads(data)
        if document["format"] != FORMAT:
            raise ValueError
        if (version := _count(document["version"])) != VERSION:
            cause = f"this index has version {version}, and this feedline reads version {VERSION}."
            raise StorageError(cause, f"Upgrade feedline. Or: {REINDEX}", Location(shown))
        return list(map(_entry, document["shards"]))
    except (ValueError, TypeError, KeyError, RecursionError):
        cause = "this is not an index that `feedline index` wrote, or it is damaged."
        raise StorageError(cause, REINDEX, Location(shown)) from None


def _entry(shard: Any) -> tuple[str, int, Summary]:
    damage = tuple(
        Damage(_count(one["before"]), _count(one["offset"]), _count(one["size"]), str(one["cause"]))
        for one in shard["damage"]
    )
    summary = Summary(
        _count(shard["records"]), int(shard["digest"], 16), _count(shard["plain_bytes"]),
        shard["compression"], tuple(one._replace(cause=printable(one.cause)) for one in damage),
    )  # fmt: skip
    if summary.compression not in COMPRESSIONS or summary.records * FRAMING > summary.size:
        raise ValueError
    # A shard said to be empty is never opened, so no read would show that to be false.
    if not summary.records and summary.size != sum(one.size for one in damage):
        raise ValueError
    return str(shard["name"]), _count(shard["bytes"]), summary


def _count(value: object) -> int:
    if type(value) is not int or not 0 <= value < 1 << 48:
        raise ValueError
    return value


def _from_tfds(files: Sequence[File]) -> list[Summary | None]:
    """Local shards are left to the index, which is quick there and also finds damage."""
    folders: dict[str, dict[tuple[str, int], list[int]]] = {}
    found: list[Summary | None] = [None] * len(files)
    for place, file in enumerate(files):
        folder, base = posixpath.split(name_of(file))
        name = shard_name(base)
        if isinstance(file, str) or not name or not name.prefix.endswith(".tfrecord"):
            continue
        if folder not in folders:
            folders[folder] = _shard_lengths(file, base)
        lengths = folders[folder].get((name.prefix, int(name.total)), [])
        # Every record takes room, so a count that cannot fit is of other data.
        if (number := int(name.number)) < len(lengths) and 0 < lengths[number] <= file.size:
            found[place] = Summary(lengths[number], None, file.size)
    return found


def _shard_lengths(shard: RemoteFile, base: str) -> dict[tuple[str, int], list[int]]:
    """From the dataset_info.json beside a shard: the counts, by prefix and number of shards."""
    path = shard.path.replace(base, "dataset_info.json", 1)
    try:
        info = json.loads(shard.store.ask(path, lambda system: system.cat_file(path)))
        return {
            (f"{info['name']}-{split['name']}.tfrecord", len(lengths)): list(map(int, lengths))
            for split in info["splits"]
            if (lengths := split.get("shardLengths"))
        }
    except (MissingError, DeniedError, ValueError, TypeError, KeyError, AttributeError):
        return {}
