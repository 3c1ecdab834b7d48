"""`feedline inspect`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from feedline._errors import printable
from feedline._wording import counted
from feedline.cli import _options as options
from feedline.cli._messages import reading_data
from feedline.cli._printing import say, say_json, say_notes, say_table

if TYPE_CHECKING:
    from feedline.formats.hdf5._describe import DatasetInfo
    from feedline.tools._inspect import Balance, Inspection

_FORMATS = {"tfrecord": "TFRecord", "hdf5": "HDF5", "images": "Image folder", "coco": "COCO"}
_MOST_ROWS = 12
_BAR = 30


def inspect(
    path: options.DataPath,
    label: options.Label = None,
    count_all: Annotated[
        bool, typer.Option("--all", help="Count the classes of every example, and list them all.")
    ] = False,
    column: options.Columns = None,
    group: options.Group = None,
    images: options.Images = None,
    index: options.Index = None,
    settings: options.StorageOptions = None,
    as_json: options.AsJson = False,
) -> None:
    """Show a dataset's files, features and classes, and how to read it."""
    from feedline.storage._cache import format_size
    from feedline.tools import _inspect
    from feedline.tools._open_data import Reading

    with reading_data(log_skips=False, announces=True):
        reading = Reading(
            column,
            group,
            images,
            index_file=index,
            storage_options=options.storage_options(settings),
        )
        found = _inspect.inspect(path, reading, label, count_all)
    if as_json:
        say_json(_as_json(found))
        return
    heading = f"{_FORMATS[found.format]}: {counted(found.examples, 'example')}"
    if found.size is not None:
        heading += f" in {counted(len(found.files), 'file')}, {format_size(found.size)}"
    say(heading)
    _say_some([[file] for file in found.files], 4, count_all)
    if found.features:
        say("\nFeatures")
        say_table([[f.key, f.dtype, _shape(f.shape), ", ".join(f.images)] for f in found.features])
    if found.datasets:
        _say_datasets(found.datasets, len(found.files), count_all)
    if found.balance and found.balance.classes:
        _say_balance(found.balance, found.examples, count_all)
    if found.notes:
        say()
        say_notes(found.notes)
    if found.python:
        say(f"\nRead it with\n  import feedline as fl\n  dataset = {found.python}")


def _as_json(found: "Inspection") -> dict[str, Any]:
    fields = ("name", "shape", "dtype", "chunks", "filters", "advice", "unwritten")
    classes = found.balance and {
        "key": found.balance.key,
        "examples": found.balance.examples,
        "counts": [{"label": a, "name": b, "count": c} for a, b, c in found.balance.classes],
    }
    return {
        "format": found.format,
        "files": found.files,
        "bytes": found.size,
        "examples": found.examples,
        "features": [feature._asdict() for feature in found.features],
        "classes": classes,
        "datasets": [{name: getattr(each, name) for name in fields} for each in found.datasets],
        "notes": found.notes,
        "python": found.python,
    }


def _shape(shape: Sequence[int | None]) -> str:
    return " x ".join("?" if size is None else str(size) for size in shape) or "scalar"


def _say_some(rows: list[list[str]], most: int, whole: bool) -> None:
    """The first rows and the last."""
    if not whole and len(rows) > most:
        gap = [f"({len(rows) - most + 1:,} more)", *[""] * (len(rows[0]) - 1)]
        rows = [*rows[: most - 2], gap, rows[-1]]
    say_table(rows)


def _say_datasets(datasets: "list[DatasetInfo]", files: int, whole: bool) -> None:
    say("\nDatasets" + " of the first file" * (files > 1))
    rows = [
        [
            each.name,
            f"fields {', '.join(each.fields)}" if each.fields else each.dtype,
            _shape(each.shape),
            f"chunks of {_shape(each.chunks)}" if each.chunks else "contiguous",
            ", ".join(each.filters),
        ]
        for each in datasets
    ]
    _say_some(rows, 2 * _MOST_ROWS, whole)
    advised: dict[str, list[str]] = {}
    for each in datasets:
        advised.setdefault(f"{each.unwritten} {each.advice}".strip(), []).append(each.name)
    for advice, names in list(advised.items())[:_MOST_ROWS]:
        if advice:
            more = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
            say(printable(f"  Advice on {names[0]}{more}: {advice}"))
    if list(advised) == [""]:
        say("  This layout suits shuffled reading as it is.")


def _say_balance(balance: "Balance", examples: int, whole: bool) -> None:
    part = f", in {balance.examples:,} of the examples" if balance.examples < examples else ""
    say(f"\n{counted(len(balance.classes), 'class')} under {printable(balance.key)}{part}")
    largest = balance.classes[0].occurrences
    total = sum(each.occurrences for each in balance.classes)
    rows = [
        [
            f"{label} {(name or '')[:40]}".strip(),
            f"{count:>{len(f'{largest:,}')},}",
            f"{count / total:6.1%}",
            "#" * max(1, round(_BAR * count / largest)),
        ]
        for label, name, count in balance.classes
    ]
    _say_some(rows, _MOST_ROWS, whole)
