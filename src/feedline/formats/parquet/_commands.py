"""What the commands choose and say for Parquet files."""

from __future__ import annotations

from functools import partial

import numpy as np

from feedline._arguments import OnError
from feedline._errors import first_few, printable
from feedline.dataset._dataset import from_source
from feedline.formats._column_option import named_columns
from feedline.formats._format import ColumnInfo, DataFiles, OpenedDataset
from feedline.formats.parquet._file import footer_of
from feedline.formats.parquet._reader import mixed_splits
from feedline.formats.parquet._rows import NULL
from feedline.formats.parquet._source import ParquetSource
from feedline.formats.parquet._table import Table

_CACHE_BYTES = 128 << 20
_SAMPLED_GROUPS, _SAMPLED_BYTES = 128, 8 << 20
_REQUEST_BYTES = 2 << 20  # A request takes as long as reading this much.


def open_files(found: DataFiles, on_error: OnError) -> OpenedDataset:
    """Unless columns are given, those that are null in most rows are left out."""
    skip, columns = on_error == "skip", named_columns(found.options.column) or None
    table = Table(found.files, columns, skip)
    nulls = {key: _share_of_nulls(table, key) for key in table.keys}
    notes = [note] if (note := mixed_splits(found.files)) else []
    empty = [key for key in table.keys if nulls[key] > 0.5]
    if not columns and 0 < len(empty) < len(table.keys):
        notes.append(f"left out the columns that are mostly null: {first_few(empty, 8)}.")
        columns = {key: key for key in table.keys if key not in empty}
        table = Table(found.files, columns, skip)
    if gaps := [key for key in table.keys if nulls[key]]:
        notes.append(f"rows fail where these columns are null: {first_few(gaps, 8)}.")
    for key, type in table.types.items() if found.whole else ():
        if type.kind.startswith(("datetime", "timedelta")):  # The other formats have no times.
            table.types[key] = type._replace(kind="int64")
            notes.append(f"{printable(key)} is stored as the int64 values of its {type.kind}.")
    is_renamed = any(key != name for key, name in (columns or {}).items())
    python = found.python(
        "read_parquet",
        columns=columns if is_renamed else list(columns or ()),
        on_error="skip" if gaps or table.lost else None,
    )
    dataset = from_source(ParquetSource(table, skip, _CACHE_BYTES))
    correct, leaves = partial(_by_schema, table), footer_of(table.files[0]).leaves.items()
    other_keys = [key for key, leaf in leaves if not leaf.is_usual and leaf.fields[-1] != "bytes"]
    return OpenedDataset(dataset, python, notes, correct=correct, other_keys=other_keys)


def open_every_column(found: DataFiles, on_error: OnError) -> OpenedDataset:
    source = ParquetSource(Table(found.files, None, False), on_error == "skip", _CACHE_BYTES)
    source.allows_nulls = True
    return OpenedDataset(from_source(source))


def _share_of_nulls(table: Table, key: str) -> float:
    """In a sample of the rows, which is all of them if the column is small."""
    if key in table.partitions:
        return float(np.mean(table.partitions[key].nulls))
    groups = len(table.file_of)
    nulls = rows = size = 0
    for group in range(0, groups, groups // _SAMPLED_GROUPS + 1):
        for piece in table.pieces(key, group):
            nulls, rows = nulls + int(np.sum(piece.faults == NULL)), rows + piece.length
            if (size := size + len(piece.data) + _REQUEST_BYTES * table.fetches) > _SAMPLED_BYTES:
                return nulls / rows
    return nulls / max(rows, 1)


def _by_schema(table: Table, column: ColumnInfo) -> ColumnInfo:
    if type := table.types.get(column.key):
        return column._replace(dtype=type.kind, shape=list(type.axes))
    return column
