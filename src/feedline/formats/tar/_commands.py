"""What the commands choose and say for tar shards, when they read them and when they write them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from feedline._arguments import OnError
from feedline._errors import counted, first_few, printable
from feedline.dataset._context import Context
from feedline.dataset._dataset import Dataset
from feedline.dataset._ragged import Ragged
from feedline.dataset._source import Columns
from feedline.formats._column_option import named_columns
from feedline.formats._format import DataFiles, Example, OpenedDataset
from feedline.formats.tar._columns import IMAGE_SUFFIXES, KEY, Choice, as_argument, checked_columns
from feedline.formats.tar._encode import key_problem, key_text, member_of
from feedline.formats.tar._reader import dataset_of, open_source
from feedline.formats.tar._source import TarSource
from feedline.formats.tar._values import Members, ValueReader
from feedline.image._signatures import image_format
from feedline.storage._remote import redact

_MEMBERS = "feedline/members"
_OLD_KEY = "key.txt"


class _AllMembers(ValueReader):
    """Checks the chosen columns, and adds one with a dict of each example's stored members."""

    def __init__(self, chosen: Choice, suffixes: Iterable[str]) -> None:
        super().__init__({**chosen, _MEMBERS: tuple(suffixes)})

    def array_keys(self) -> list[str]:
        return []

    def columns(
        self,
        members: Members,
        keys: Iterable[str],
        context: Context,
        suffixes_of: Callable[[int], list[str]],
    ) -> Columns:
        columns = super().columns(members, [k for k in keys if k != _MEMBERS], context, suffixes_of)
        if _MEMBERS in keys:
            rows = range(context.rows)
            columns[_MEMBERS] = Ragged(self._of(members, row, context, suffixes_of) for row in rows)
        return columns

    def _of(
        self, members: Members, row: int, context: Context, suffixes_of: Callable[[int], list[str]]
    ) -> dict[str, bytes]:
        stored = {}
        for suffix in suffixes_of(row):
            start, end = members.places[row, members.suffixes.index(suffix)].tolist()
            if start < 0:
                context.fail(row, self.lacking(start, [suffix], suffixes_of(row)))
            stored[suffix] = members.buffer[max(start, 0) : end].tobytes()
        return stored


def open_shards(found: DataFiles, on_error: OnError, raw: bool) -> OpenedDataset:
    """With `raw`, the examples also hold all their members as they are stored."""
    index = None if raw else found.options.index  # Every suffix must then be known.
    source = open_source(found.files, on_error == "skip", index, found.storage_options)
    is_whole, census = source.count_some(), source.census
    chosen = checked_columns(named_columns(found.options.column) or None) or census.proposed()
    if is_whole:
        census.check(chosen, found.path)
    counts = [sum(census.suffixes[s] for s in each) for each in chosen.values() if each != (KEY,)]
    lacking = census.examples - min(counts, default=census.examples)
    is_default = chosen == census.usual() and not census.left_out(chosen)
    python = found.python(
        "read_tar",
        columns=None if is_default else as_argument(chosen),
        on_error="skip" if lacking > 0 or source.lost() else None,
        index=index and redact(index),
    )
    notes = _passed_over(source)
    if raw:
        # A plain copy takes every example. Checking or salvaging needs the usual members.
        needed: Choice = chosen if source.skips_errors else {KEY: (KEY,)}
        dataset = dataset_of(source, _AllMembers(needed, census.suffixes))
        return OpenedDataset(dataset, python, notes, unpacker=_unpacker)
    if lacking > 0:
        notes.append(f"a column is missing from {counted(lacking, 'example')} or more.")
    if (rare := census.left_out(chosen)) and not found.options.column:
        notes.append(f"left out the suffixes that few examples have: {first_few(rare, 8)}.")
    return OpenedDataset(dataset_of(source, ValueReader(chosen)), python, notes)


def _passed_over(source: TarSource) -> list[str]:
    kinds = dict(source.passed_over)
    if empty := source.empty_shards():
        kinds["empty shard"] = len(empty), os.path.basename(empty[0])
    return [
        printable(f"passed over {counted(count, kind)}, such as {name}.")
        for kind, (count, name) in kinds.items()
    ]


def _unpacker(sample: Sequence[Example]) -> Callable[[Example], Example]:
    return itemgetter(_MEMBERS)


def as_members(examples: Dataset, source: OpenedDataset) -> Dataset:
    """The examples as the writer should get them. This adds to the notes of `source`."""
    keys = examples._info.keys or ()
    renumber = KEY in keys and not _keys_suit(source.dataset)
    if renumber:
        source.notes.append(
            "the keys repeat, or do not suit a member's name, so the examples are numbered. "
            f"The old keys are in {_OLD_KEY}."
        )
    names = {}
    if _MEMBERS not in keys:
        first = next(iter(examples))
        # WebDataset decodes an image only if its suffix names its format.
        names = {key: f"{key}/encoded" for key in keys if _is_unmarked_image(key, first[key])}
        names = {key: name for key, name in names.items() if name not in keys}
        if any(key.lower() in IMAGE_SUFFIXES for key in keys):
            names.pop("image", None)  # It could get the same suffix as that column.
        suffixes = {k: member_of(names.get(k, k), first[k])[0] for k in keys if k != KEY}
        if renamed := [f"{key} as {suffix}" for key, suffix in suffixes.items() if key != suffix]:
            source.notes.append(f"stored {first_few(renamed, 12)}.")
        if any(names.get(key, key).endswith("/encoded") for key in keys):
            source.notes.append(
                "each image has the suffix of its own format. If those differ, "
                "`feedline inspect` prints the columns that read them all."
            )
    return examples.map(partial(_as_members, names, renumber))


def _is_unmarked_image(key: str, value: Any) -> bool:
    is_marked = key.endswith("/encoded") or key.lower().rpartition(".")[2] in IMAGE_SUFFIXES
    return not is_marked and isinstance(value, bytes) and bool(image_format(value))


def _as_members(names: dict[str, str], renumber: bool, example: dict[str, Any]) -> dict[str, Any]:
    if _MEMBERS in example:
        members = {KEY: example[KEY], **example[_MEMBERS]}
    else:
        members = {names.get(key, key): value for key, value in example.items()}
    if renumber:
        key = members.pop(KEY)
        members.setdefault(_OLD_KEY, key if isinstance(key, bytes) else os.fsencode(str(key)))
    return members


def _keys_suit(dataset: Dataset) -> bool:
    hashes = []
    for batch in dataset.select(KEY).batch(4096):
        keys = list(map(key_text, batch[KEY]))
        if any(not isinstance(key, str) or key_problem(key) for key in keys):
            return False
        hashes.append(np.fromiter(map(hash, keys), np.int64))
    found = np.concatenate(hashes)
    return len(np.unique(found)) == len(found)
