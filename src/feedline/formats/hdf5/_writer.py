"""`write_hdf5`: examples as the rows of one file."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, get_args

import h5py

from feedline._arguments import integer, one_of
from feedline._errors import FeatureError, Location, printable
from feedline.dataset._ragged import nbytes
from feedline.formats.hdf5._column_writer import ColumnWriter, Value, is_untyped, normalise, refusal
from feedline.formats.hdf5._deferred_errors import DeferredErrorFile
from feedline.formats.hdf5._layout import SIZES
from feedline.storage._publish import destination, publishing, writing
from feedline.storage._report import WriteReport
from feedline.storage._writer_input import check_examples, consuming

_BLOCK_BYTES = 16 << 20
_BLOCK_ROWS = 8192

Compression = Literal["gzip"]
_Block = list[dict[str, Value]]


def write_hdf5(
    examples: Iterable[Mapping[str, Any]],
    path: str | os.PathLike[str],
    *,
    compression: Compression | None = None,
    overwrite: bool = False,
    ragged: Iterable[str] = (),
    chunk_rows: int | None = None,
) -> WriteReport:
    """Write examples to one HDF5 file, with a dataset for each key and a row for each example.

    The file gets its name only when it is complete and synced to disk.

    Args:
        examples: A dataset, or any iterable of dicts that all have the same keys. The first
            examples (16 MB or 8,192 of them) decide each key's dtype and shape.
        path: The local file to write.
        compression: With "gzip", the chunks are compressed. None stores them as they are.
        overwrite: Whether to replace a file that already has this name.
        ragged: The keys whose arrays differ in shape. You need not name keys that already differ
            among the first examples, or that begin with `image/object/`.
        chunk_rows: How many rows a chunk holds. None suits shuffled reading: it gives chunks of
            about 1 MB, or of 64 kB if they are compressed.

    Returns:
        A `WriteReport` with the file's path, its size and the number of examples.

    Raises:
        FeatureError: A later value does not fit its key's shape, or would change in its dtype.

    Example:
        >>> examples = ({"image": np.full((8, 8), n, np.uint8), "label": n} for n in range(5))
        >>> fl.write_hdf5(examples, "small.h5", compression="gzip").records
        5
        >>> fl.read_hdf5("small.h5").column("label").tolist()
        [0, 1, 2, 3, 4]
    """
    target = destination(path, "path")
    check_examples(examples)
    deflate = one_of("compression", compression, (None, *get_args(Compression))) is not None
    chunk_rows = None if chunk_rows is None else integer("chunk_rows", chunk_rows, 1)
    ragged = {ragged} if isinstance(ragged, str) else set(ragged)
    report = WriteReport()
    with publishing(target, overwrite=overwrite) as staged:
        with writing(target):
            output = DeferredErrorFile(staged)
        with (
            output,
            h5py.File(output, "w") as handle,
            consuming(examples, target, report) as (items, progress),
        ):
            columns: dict[str, ColumnWriter] = {}
            for block, last in _blocks(items, str(target)):
                for key in block[0]:
                    values = [example[key] for example in block]
                    if (
                        key in columns
                        and not columns[key].is_typed
                        and not all(map(is_untyped, values))
                    ):
                        # This is the first list with a type, so the empty ones are written again.
                        del columns[key], handle[key]
                        values = [*([] for _ in range(report.records)), *values]
                    if key not in columns:
                        varies = key in ragged or key.startswith("image/object/")
                        columns[key] = ColumnWriter(str(target), key, values, varies)
                        most = len(values) if last else None
                        try:
                            columns[key].create(handle, deflate, chunk_rows, most)
                        except (TypeError, ValueError) as error:
                            cause = printable(f"HDF5 refuses it ({error})")
                            raise refusal(key, cause, "", str(target), report.records) from None
                    columns[key].append(values)
                with writing(target):
                    output.check()
                report.records += len(block)
                progress.advance(len(block))
        with writing(target):
            output.check()
    report.paths = [target.resolve()]
    report.bytes = target.stat().st_size
    return report


def _blocks(examples: Iterator[Any], path: str) -> Iterator[tuple[_Block, bool]]:
    """Check the examples and yield them in blocks, each with whether it is the last."""
    block: _Block = []
    size, keys = 0, None
    for row, example in enumerate(examples):
        if not isinstance(example, Mapping):
            raise TypeError(f"an example must be a dict, not {type(example).__name__}")
        if keys is None:
            keys = set(example)
            _check_keys(keys, path)
        if odd := keys ^ example.keys():
            key = min(odd, key=str)
            cause = "this example lacks it" if key in keys else "the first example lacks it"
            raise refusal(key, cause, "Give every example the same keys.", path, row)
        block.append({})
        for key, value in example.items():
            try:
                block[-1][key] = normalise(value)
            except (ValueError, TypeError, OverflowError) as error:
                raise refusal(key, str(error).rstrip("."), "", path, row) from None
        size += nbytes(block[-1])
        if size >= _BLOCK_BYTES or len(block) >= _BLOCK_ROWS:
            yield block, False
            block, size = [], 0
    if block:
        yield block, True


def _check_keys(keys: set[Any], path: str) -> None:
    if not keys:
        raise FeatureError("the example has no keys.", "", Location(path, 0, noun="example"))
    for key in keys:
        parts = key.split("/") if isinstance(key, str) and "\0" not in key else [""]
        if {"", "."} & set(parts):
            raise refusal(key, "it is not a name that HDF5 takes", "Rename it.", path, 0)
        taken = ["/".join(parts[:end]) for end in range(1, len(parts))]
        taken += [key.removesuffix(SIZES)] * key.endswith(SIZES)
        if clash := keys.intersection(taken):
            cause = f"its name clashes with that of {min(clash)!r}"
            raise refusal(key, cause, "Rename one of them.", path, 0)
