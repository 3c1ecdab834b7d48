"""`feedline inspect`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from feedline._errors import counted
from feedline.cli import _options as options
from feedline.cli._geometry import say_geometry
from feedline.cli._messages import reading_data
from feedline.cli._printing import say, say_json, say_notes, say_table

if TYPE_CHECKING:
    from feedline.formats._format import DataFiles, StoredArray
    from feedline.tools._inspect_report import ClassBalance, InspectReport

_MOST_ROWS = 12
_BAR = 30


def inspect(
    context: typer.Context,
    path: options.DataPath,
    label: options.Label = None,
    count_all: Annotated[
        bool, typer.Option("--all", help="Count the classes of every example, and list them all.")
    ] = False,
    column: options.Columns = None,
    group: options.Group = None,
    per: options.Per = None,
    merge: options.Merge = None,
    complex: options.Complex = False,
    split: options.Split = None,
    images: options.Images = None,
    index: options.Index = None,
    settings: options.StorageOptions = None,
    as_json: options.AsJson = False,
) -> None:
    """Show what a dataset holds, and how to read it.

    The report lists the files, the columns and the classes, and ends with the Python that opens
    the data.

    Example: feedline inspect data/
    """
    from feedline.storage._cache import format_size
    from feedline.tools import _inspect
    from feedline.tools._open import by_layout

    with reading_data(log_skips=False, announces=True):
        found = options.find(path, context)
        found = by_layout(found, bool(label))
        report = _inspect.inspect(found, label, count_all)
    if as_json:
        say_json(_as_json(found, report))
        return
    noun = "example" if report.cases is None else "case"
    heading = f"{found.format.title}: {counted(report.examples, noun)}"
    if report.size is not None:
        heading += f" in {counted(len(found.files), 'file')}, {format_size(report.size)}"
    say(heading)
    _say_some([[file.name] for file in found.files], 4, count_all)
    if report.columns:
        say("", "Features")
        say_table([[c.key, c.dtype, _shape(c.shape), ", ".join(c.images)] for c in report.columns])
    if report.arrays:
        _say_datasets(report.arrays, len(found.files), count_all)
    if report.cases:
        say_geometry(report.cases, count_all)
    if report.balance and report.balance.classes:
        _say_balance(report.balance, report.examples, count_all)
    if report.notes:
        say("")
        say_notes(report.notes)
    if report.python:
        say("", "Read it with", "  import feedline as fl", f"  dataset = {report.python}")


def _as_json(found: "DataFiles", report: "InspectReport") -> dict[str, Any]:
    fields = ("name", "shape", "dtype", "chunks", "filters", "advice", "unwritten")
    classes: dict[str, Any] | None = report.balance and {
        "key": report.balance.key,
        "examples": report.balance.examples,
        "counts": [{"label": a, "name": b, "count": c} for a, b, c in report.balance.classes],
    }
    if classes and report.balance and (holders := report.balance.holders):
        for entry in classes["counts"]:
            entry["cases"] = holders[entry["label"]]
    return {
        "format": found.format.name,
        "files": [file.name for file in found.files],
        "bytes": report.size,
        "examples": report.examples,
        "features": [column._asdict() for column in report.columns],
        "classes": classes,
        "datasets": [{name: getattr(each, name) for name in fields} for each in report.arrays],
        "cases": None if report.cases is None else [case._asdict() for case in report.cases],
        "notes": report.notes,
        "python": report.python,
    }


def _shape(shape: Sequence[int | None]) -> str:
    return " x ".join("?" if size is None else str(size) for size in shape) or "scalar"


def _say_some(rows: list[list[str]], most: int, whole: bool) -> None:
    """The first rows and the last."""
    if not whole and len(rows) > most:
        gap = [f"({len(rows) - most + 1:,} more)", *[""] * (len(rows[0]) - 1)]
        rows = [*rows[: most - 2], gap, rows[-1]]
    say_table(rows)


def _say_datasets(datasets: "list[StoredArray]", files: int, whole: bool) -> None:
    say("", "Datasets" + " of the first file" * (files > 1))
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
            say(f"  Advice on {names[0]}{more}: {advice}")
    if list(advised) == [""]:
        say("  This layout suits shuffled reading as it is.")


def _say_balance(balance: "ClassBalance", examples: int, whole: bool) -> None:
    part = f", in {balance.examples:,} of the examples" if balance.examples < examples else ""
    if balance.holders is not None:
        some = f"{'' if whole else 'a sample of '}{balance.examples:,} of the cases"
        part = f", in the voxels of {some if part else 'all cases'}"
    say("", f"{counted(len(balance.classes), 'class')} under {balance.key}{part}")
    counts = [count for _, _, count in balance.classes]
    largest, total = max(counts), sum(counts)
    rows = [
        [
            f"{label} {(name or '')[:40]}".strip(),
            f"{count:>{len(f'{largest:,}')},}",
            f"{count / total:8.3%}" if balance.holders else f"{count / total:6.1%}",
            f"in {counted(balance.holders[label], 'case')}"
            if balance.holders
            else "#" * max(1, round(_BAR * count / largest)),
        ]
        for label, name, count in balance.classes
    ]
    _say_some(rows, _MOST_ROWS, whole)
