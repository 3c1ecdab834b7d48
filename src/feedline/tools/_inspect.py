"""What a dataset holds, from its structure and a sample."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from feedline._errors import FeedlineError, StorageError, for_command_line, printable
from feedline._progress import Progress
from feedline.dataset._dataset import Dataset
from feedline.dataset._ragged import nbytes
from feedline.dataset._source import Column
from feedline.formats._format import ColumnInfo, DataFiles, Example, describe_left_out
from feedline.image._signatures import as_encoded, image_format
from feedline.tools._image_check import remarks_on_sample
from feedline.tools._inspect_report import ClassBalance, InspectReport
from feedline.tools._inspect_scans import inspect_scans
from feedline.tools._keys import (
    as_text,
    class_names_of,
    entries,
    holds_images,
    is_one_hot,
    label_key,
    labels_of,
    sample,
    text_key,
)
from feedline.tools._open import open_dataset

_COUNTED_BYTES = 500 * 10**6  # This limits formats that read a whole example for its label.
_MOST_COUNTED = 200_000
_COUNTED_AT_ONCE = 1024


def inspect(found: DataFiles, label: str | None, count_all: bool) -> InspectReport:
    arrays = found.format.describe(found)
    try:
        opened = open_dataset(found)
        if opened.scans:
            return inspect_scans(opened, opened.scans, _size(found), label, count_all)
        examples = sample(dataset := opened.dataset)
    except FeedlineError as error:
        if not arrays or any(vars(found.options).values()):
            raise
        # The list of arrays is what the user needs most when they do not form examples.
        place = f"{printable(error.path)}: " if error.path and len(found.files) > 1 else ""
        note = f"{place}{error.cause} {for_command_line(error.remedy)}".strip()
        return InspectReport(_size(found), arrays, [note])
    size, notes = _size(found), opened.notes + describe_left_out(opened.left_out)
    if opened.other_keys:
        notes.append(f"the reader's columns= can also give {', '.join(opened.other_keys)}.")
    columns = [_column_info(key, examples) for key in (examples[0] if examples else ())]
    columns = list(map(opened.correct, columns)) if opened.correct else columns
    notes += remarks_on_sample(examples)
    balance, damage = None, dataset._node.origin.lost()
    if examples and (label := label_key(examples, label)):
        most = _MOST_COUNTED
        if found.format.reads_whole_examples:
            most = min(most, max(1000, _COUNTED_BYTES * len(examples) // nbytes(examples)))
        try:
            balance, damage = _balance(dataset, label, examples, None if count_all else most)
        except FeedlineError as error:
            error.remedy = for_command_line(error.remedy)
            notes.append(f"the classes cannot be counted: {error}".replace("\n", " "))
    if damage:
        notes.append(f"examples are damaged, at least {len(damage):,}: run `feedline verify`.")
    return InspectReport(size, arrays, notes, len(dataset), columns, balance, opened.python)


def _size(found: DataFiles) -> int | None:
    is_sized = found.format.unit in ("files", "cases")
    return sum(file.size for file in found.files) if is_sized else None


def _column_info(key: str, examples: Sequence[Example]) -> ColumnInfo:
    values = [example[key] for example in examples]
    forms = [_type_and_shape(value) for value in values]
    dtype = " or ".join(sorted({dtype for dtype, _ in forms if dtype}))
    shapes = [shape for _, shape in forms]
    shape: list[int | None] = [None] * max(map(len, shapes))
    if all(len(each) == len(shape) for each in shapes) and not key.startswith("image/object/"):
        shape = [sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*shapes, strict=True)]
    strings = [entry for value in values for entry in entries(value) if as_encoded(entry)]
    formats = set(map(image_format, strings)) if holds_images(strings) else set()
    return ColumnInfo(key, dtype or "bytes", shape, sorted(filter(None, formats)))


def _type_and_shape(value: Any) -> tuple[str, tuple[int, ...]]:
    """Give a value's type and shape. The type of an empty list is ""."""
    if isinstance(value, bytes | str):
        return type(value).__name__, ()
    if isinstance(value, np.ndarray | np.generic) and value.dtype != object:
        return "compound" if value.dtype.names else str(value.dtype), value.shape
    if not (
        inner := [_type_and_shape(entry) for entry in value] if hasattr(value, "__len__") else None
    ):
        return ("", (0,)) if inner is not None else (type(value).__name__, ())
    return inner[0][0], (len(inner), *inner[0][1])


def _balance(
    dataset: Dataset, label: str, examples: Sequence[Example], most: int | None
) -> tuple[ClassBalance, list[FeedlineError]]:
    """Count the classes in up to `most` examples, and give the damage that was met as well."""
    names: dict[int | str, str] = dict(enumerate(class_names_of(dataset, label)))
    text = None if names else text_key(label, examples[0])
    dataset = dataset.select(label, *filter(None, [text]))
    if most is not None and len(dataset) > most:
        try:
            iter(dataset.shuffle()).close()
            dataset = dataset.shuffle().take(most)
        except StorageError:  # The shards are compressed, and do not fit the cache.
            dataset = dataset.shuffle(window=most).take(most)
    one_hot = all(is_one_hot(example[label]) for example in examples) and not (text or names)
    counts: Counter[int | str] = Counter()
    counted = 0
    batches = dataset.batch(_COUNTED_AT_ONCE)
    with Progress("Counting classes", len(dataset)) as progress, iter(batches) as iterator:
        for batch in iterator:
            for row, times in _distinct(batch[label]):
                labels = labels_of(batch[label][row]) or []
                if one_hot:
                    labels = [place for place, value in enumerate(labels) if value]
                counts.update({each: n * times for each, n in Counter(labels).items()})
                if text:
                    texts = map(as_text, entries(batch[text][row]))
                    names.update(zip(labels, texts, strict=False))
            counted += len(batch[label])
            progress.advance(len(batch[label]))
    order = sorted(counts, key=lambda each: (-counts[each], isinstance(each, str), each))
    classes = [(each, names.get(each), counts[each]) for each in order]
    return ClassBalance(label, counted, classes), iterator.skipped


def _distinct(column: Column) -> Iterable[tuple[int, int]]:
    """The first row with each value, and how many have it. In a `Ragged`, each stands alone."""
    if not isinstance(column, np.ndarray) or not column.size:
        return ((row, 1) for row in range(len(column)))
    rows = np.ascontiguousarray(column).reshape(len(column), -1)
    _, firsts, times = np.unique(rows.view(f"V{rows[0].nbytes}"), True, return_counts=True)
    return zip(firsts.tolist(), times.tolist(), strict=True)
