"""What the commands that read a dataset share: options, and errors in the command line's terms."""

import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from feedline._errors import FeedlineError, printable
from feedline.cli._printing import complain, say

DATA_HELP = (
    "Shards or HDF5 (a file, a folder, a quoted glob or name@N), an image folder, or COCO JSON."
)
DataPath = Annotated[str, typer.Argument(metavar="PATH", help=DATA_HELP, show_default=False)]
AsJson = Annotated[bool, typer.Option("--json", help="Print the report as JSON.")]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column", metavar="[NAME=]DATASET", help="HDF5: a dataset whose rows to read. Repeatable."
    ),
]
Group = Annotated[
    str | None, typer.Option(metavar="NAME", help="HDF5: a group with one dataset an example.")
]
Images = Annotated[
    str | None, typer.Option(metavar="FOLDER", help="COCO: the images, if not in a usual place.")
]
Masks = Annotated[bool, typer.Option("--masks", help="COCO: draw a mask for each object.")]
Captions = Annotated[str | None, typer.Option(metavar="FILE", help="COCO: a file of captions.")]
Label = Annotated[str | None, typer.Option(metavar="KEY", help="The key that holds the labels.")]
Preset = Annotated[
    str | None, typer.Option(metavar="MODEL", help="Preprocess as for resnet_v1, torchvision, ...")
]
Augment = Annotated[bool, typer.Option("--augment", help="Use the training crop.")]
Seed = Annotated[int, typer.Option(min=0, metavar="N", help="The random seed.")]
Window = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Shuffle within about N examples.")
]
Ray = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Work on a running Ray cluster: HOST:PORT, or auto."),
]

_OPTIONS = {
    "overwrite=True": "--overwrite",
    'on_error="skip"': "--skip-damaged",
    "masks=True": "--masks",
    "together, such as columns=": "together, with a --column for each, such as ",
    "use read_hdf5_group": "use --group",
    "with images=": "with --images",
    "window= to shuffle, as in shuffle(seed, window=10_000)": "--window 10000",
    "Read its folder with read_images": "Name its folder",
}


def in_options(text: str) -> str:
    """The library's remedies name Python's arguments."""
    for argument, option in _OPTIONS.items():
        text = text.replace(argument, option)
    return text


class _SkipLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        complain(record.getMessage().partition("\n")[0])


@contextmanager
def reading_data(*, log_skips: bool) -> Iterator[None]:
    logger, handler = logging.getLogger("feedline"), _SkipLog(logging.WARNING)
    handler.addFilter(lambda _: log_skips)
    logger.addHandler(handler)
    try:
        yield
    except FeedlineError as error:
        error.remedy = in_options(error.remedy)
        raise
    finally:
        logger.removeHandler(handler)


def say_json(report: dict[str, Any]) -> None:
    say(json.dumps(report, indent=2))


def say_notes(notes: Iterable[str]) -> None:
    for note in notes:
        say(f"Note: {printable(in_options(note))}")


def say_table(rows: Sequence[Sequence[str]]) -> None:
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say(("  " + "  ".join(map(str.ljust, row, widths))).rstrip())


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith(('s', 'ch')) else 's'}"
