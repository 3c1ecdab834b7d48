"""What a dataset holds, from its structure and a sample."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline._errors import FeedlineError, StorageError
from feedline._progress import Progress
from feedline._wording import for_command_line
from feedline.dataset._ragged import nbytes
from feedline.dataset._source import Column
from feedline.formats.coco._reader import CocoSource, describe_left_out
from feedline.formats.hdf5._describe import DatasetInfo, describe
from feedline.formats.tfrecord._features import Fixed
from feedline.formats.tfrecord._shard import stored_size
from feedline.formats.tfrecord._sources import ExampleSource
from feedline.image._signatures import as_encoded, image_format
from feedline.tools._locate import Located, locate
from feedline.tools._open_data import Data, Reading, open_located
from feedline.tools._roles import (
    Example,
    as_text,
    entries,
    holds_images,
    is_one_hot,
    label_key,
    labels_of,
    sample,
    text_key,
)

_COUNTED_BYTES = 500 * 10**6  # a label in a shard costs the read of its whole record
_MOST_COUNTED = 200_000
_COUNTED_AT_ONCE = 1024


class Feature(NamedTuple):
    key: str
    dtype: str
    #: None for an axis whose length varies.
    shape: list[int | None]
    #: The formats of encoded images.
    images: list[str]


class Class(NamedTuple):
    label: int | str
    name: str | None
    occurrences: int


class Balance(NamedTuple):
    key: str
    #: How many examples were counted.
    examples: int
    #: The most frequent first.
    classes: list[Class]


class Inspection(NamedTuple):
    format: str
    files: list[str]
    #: None where the images are files of their own.
    size: int | None
    examples: int
    features: list[Feature]
    balance: Balance | None
    #: Of the first HDF5 file.
    datasets: list[DatasetInfo]
    notes: list[str]
    python: str | None


def inspect(path: str, reading: Reading, label: str | None, count_all: bool) -> Inspection:
    located = locate(path, reading.storage_options)
    datasets = describe(located.files[0]).datasets if located.format == "hdf5" else []
    try:
        data = open_located(located, reading, skip=True)
        examples = sample(data.dataset)
    except FeedlineError as error:
        if not datasets or reading.column or reading.group:
            raise
        # The list of datasets is what the user needs most when they do not form examples.
        notes = [f"{error.cause} {for_command_line(error.remedy)}".strip()]
        return Inspection("hdf5", located.names, _size(located), 0, [], None, datasets, notes, None)
    size, notes = _size(located), list(data.notes)
    if isinstance(data.source, CocoSource):
        notes += describe_left_out(data.source.left_out)
    features = [_feature(data, key, examples) for key in (examples[0] if examples else ())]
    balance, damage = None, data.source.lost() if data.source is not None else []
    if damage and located.format == "tfrecord" and not len(data.dataset):
        # Without one sound record, nothing shows that these are shards at all.
        damage[0].remedy = "No record is sound. `feedline verify` lists every fault."
        raise damage[0]
    if examples and (label := label_key(examples, label)):
        try:
            balance, damage = _balance(data, label, examples, count_all)
        except FeedlineError as error:
            error.remedy = for_command_line(error.remedy)
            notes.append(f"the classes cannot be counted: {error}".replace("\n", " "))
    if damage:
        notes.append(f"examples are damaged, at least {len(damage):,}: run `feedline verify`.")
    count = len(data.dataset)
    return Inspection(
        located.format, located.names, size, count, features, balance, datasets, notes, data.python
    )


def _size(located: Located) -> int | None:
    if located.format in ("images", "coco"):
        return None
    return sum(map(stored_size, located.files))


def _feature(data: Data, key: str, examples: Sequence[Example]) -> Feature:
    values = [example[key] for example in examples]
    forms = [_form(value) for value in values]
    dtype = " or ".join(sorted({dtype for dtype, _ in forms if dtype}))
    shapes = [shape for _, shape in forms]
    shape: list[int | None] = [None] * max(map(len, shapes))
    if all(len(each) == len(shape) for each in shapes) and not key.startswith("image/object/"):
        shape = [sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*shapes, strict=True)]
    if isinstance(data.source, ExampleSource):  # whose inference has seen far more records
        wanted = data.source.columns[key]
        if wanted.feature.dtype is not None:
            dtype = getattr(wanted.feature.dtype, "__name__", str(wanted.feature.dtype))
        if not isinstance(wanted.feature, Fixed) and None not in shape:
            shape = [None] * len(shape)
        if wanted.sequence:
            shape = [None, *shape[1:]]
    strings = [entry for value in values for entry in entries(value) if as_encoded(entry)]
    formats = set(map(image_format, strings)) if holds_images(strings) else set()
    return Feature(key, dtype or "bytes", shape, sorted(filter(None, formats)))


def _form(value: Any) -> tuple[str, tuple[int, ...]]:
    """The type, which an empty list lacks, and the shape."""
    if isinstance(value, bytes | str):
        return type(value).__name__, ()
    if isinstance(value, np.ndarray | np.generic) and value.dtype != object:
        return "compound" if value.dtype.names else str(value.dtype), value.shape
    if not (inner := [_form(entry) for entry in value] if hasattr(value, "__len__") else None):
        return ("", (0,)) if inner is not None else (type(value).__name__, ())
    return inner[0][0], (len(inner), *inner[0][1])


def _balance(
    data: Data, label: str, examples: Sequence[Example], count_all: bool
) -> tuple[Balance, list[FeedlineError]]:
    """The classes, and the damage that counting them met."""
    text = text_key(label, examples[0])
    dataset, most = data.dataset.select(label, *filter(None, [text])), _MOST_COUNTED
    if data.located.format == "tfrecord":
        most = min(most, max(1000, _COUNTED_BYTES * len(examples) // nbytes(examples)))
    if not count_all and len(dataset) > most:
        try:
            iter(dataset.shuffle()).close()
            dataset = dataset.shuffle().take(most)
        except StorageError:  # compressed shards that do not fit the cache
            dataset = dataset.shuffle(window=most).take(most)
    one_hot = all(is_one_hot(example[label]) for example in examples) and text is None
    counts: Counter[int | str] = Counter()
    names: dict[int | str, str] = {}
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
    classes = [Class(each, names.get(each), counts[each]) for each in order]
    return Balance(label, counted, classes), iterator.skipped


def _distinct(column: Column) -> Iterable[tuple[int, int]]:
    """The first row with each value, and how many have it. In a `Ragged`, each stands alone."""
    if not isinstance(column, np.ndarray) or not column.size:
        return ((row, 1) for row in range(len(column)))
    rows = np.ascontiguousarray(column).reshape(len(column), -1)
    _, firsts, times = np.unique(rows.view(f"V{rows[0].nbytes}"), True, return_counts=True)
    return zip(firsts.tolist(), times.tolist(), strict=True)
