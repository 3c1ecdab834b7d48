"""A sample from the first records of a few shards, where reading more would delay the start."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

import numpy as np

from feedline._errors import CorruptRecordError
from feedline._native import records as native
from feedline.formats.tfrecord._index import FRAMING, HEADER
from feedline.formats.tfrecord._sequential import Block, read_blocks
from feedline.formats.tfrecord._shard import stored_pieces, stored_size
from feedline.storage._background import CheckIn, for_each
from feedline.storage._objects import File, name_of

_SHARDS = 8
_RECORDS = 10_000
_BYTES = 16 << 20


def survey_heads(files: Sequence[File], skips_errors: bool) -> native.Survey:
    """The same on every rank, since it depends on nothing but the files."""
    files = [file for file in files if stored_size(file)]
    count = min(len(files), _SHARDS)
    chosen = [files[n * (len(files) - 1) // max(1, count - 1)] for n in range(count)]
    damage: list[CorruptRecordError] = []

    def head(file: File, _: CheckIn) -> list[Block]:
        blocks, records, size = [], _RECORDS // count, _BYTES // count
        with contextlib.closing(read_blocks(name_of(file), lambda: stored_pieces(file, 1))) as all:
            for block in all:
                if isinstance(block, CorruptRecordError):
                    damage.append(block)
                    continue
                # The record that crosses the limit is the last, however the bytes arrived.
                within = int(np.searchsorted(block.bounds[:-1] + block.offset, size))
                blocks.append(block.part(0, min(within, records)))
                records -= blocks[-1].records
                if not records or block.offset + block.bounds[-1] >= size:
                    break
        return blocks

    survey = native.Survey()
    for blocks in for_each(head, chosen):
        for block in blocks:
            starts, ends = block.bounds[:-1] + HEADER, block.bounds[1:] - (FRAMING - HEADER)
            status = np.zeros(block.records, np.uint8)
            native.check(block.data, starts, ends, 0, block.records, status, None)
            survey.add(block.data, starts[status == native.SOUND], ends[status == native.SOUND])
    # Damage is otherwise left for the read that meets it.
    if damage and not (survey.examples or survey.foreign or skips_errors):
        raise damage[0]
    return survey
