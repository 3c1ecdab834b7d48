"""The counts of records that TensorFlow Datasets keeps beside its shards."""

from __future__ import annotations

import json
import posixpath
from collections.abc import Sequence

from feedline.formats.sharded._index import ShardSummary
from feedline.storage._file import File
from feedline.storage._patterns import shard_name
from feedline.storage._remote import DeniedError, MissingError


def tfds_counts(files: Sequence[File]) -> list[ShardSummary | None]:
    """Give counts for remote shards only. Indexing local ones is quick, and also finds damage."""
    folders: dict[str, dict[tuple[str, int], list[int]]] = {}
    found: list[ShardSummary | None] = [None] * len(files)
    for place, file in enumerate(files):
        folder, base = posixpath.split(file.name)
        name = shard_name(base)
        if not file.needs_copy or not name or not name.prefix.endswith(".tfrecord"):
            continue
        if folder not in folders:
            folders[folder] = _shard_lengths(file)
        lengths = folders[folder].get((name.prefix, int(name.total)), [])
        # Every record takes room, so a count that cannot fit is of other data.
        if (number := int(name.number)) < len(lengths) and 0 < lengths[number] <= file.size:
            found[place] = ShardSummary(lengths[number], None, file.size)
    return found


def _shard_lengths(shard: File) -> dict[tuple[str, int], list[int]]:
    """From the dataset_info.json beside a shard: the counts, by prefix and number of shards."""
    try:
        file = shard.sibling("dataset_info.json")
        info = json.loads(file.read(0, file.size))
        return {
            (f"{info['name']}-{split['name']}.tfrecord", len(lengths)): list(map(int, lengths))
            for split in info["splits"]
            if (lengths := split.get("shardLengths"))
        }
    except (MissingError, DeniedError, ValueError, TypeError, KeyError, AttributeError):
        return {}
