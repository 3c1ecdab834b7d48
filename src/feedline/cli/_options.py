"""The options that several commands share."""

import json
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from feedline.formats._format import DataFiles


class Unit(StrEnum):
    row = "row"
    file = "file"


DATA_HELP = (
    "TFRecord, tar, Parquet or HDF5 (a file, a folder, a quoted glob, {0..9} or name@N), or a "
    "folder or zip of images, or NIfTI or .npy volumes, each local or a URL; or COCO JSON."
)
DataPath = Annotated[str, typer.Argument(metavar="PATH", help=DATA_HELP, show_default=False)]
AsJson = Annotated[bool, typer.Option("--json", help="Print the report as JSON.")]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="[NAME=]COLUMN",
        help="A Parquet column, a tar suffix, or an HDF5 dataset, in which * joins the rows of "
        "groups. For volumes, NAME=PATTERN or NAME=PATTERN.h5:DATASET within PATH. Repeatable.",
    ),
]
VolumeColumns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="NAME=PATTERN",
        help="Volumes: a column's files within PATH, or PATTERN.h5:DATASET. Repeatable.",
    ),
]
Group = Annotated[
    str | None, typer.Option(metavar="NAME", help="HDF5: a group with one dataset an example.")
]
Per = Annotated[
    Unit | None, typer.Option(help="HDF5: whether each row or each file is an example.")
]
Merge = Annotated[
    list[str] | None,
    typer.Option(metavar="PATH", help="HDF5: files with more columns of the examples. Repeatable."),
]
Complex = Annotated[
    bool, typer.Option("--complex", help="HDF5: read `real` and `imag` fields as complex numbers.")
]
Split = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="TensorFlow Datasets or images: the split to read."),
]
Images = Annotated[
    str | None, typer.Option(metavar="FOLDER", help="COCO: the images, if not in a usual place.")
]
Masks = Annotated[bool, typer.Option("--masks", help="COCO: draw a mask for each object.")]
Captions = Annotated[str | None, typer.Option(metavar="FILE", help="COCO: a file of captions.")]
Label = Annotated[str | None, typer.Option(metavar="KEY", help="The key that holds the labels.")]
Preset = Annotated[
    str | None,
    typer.Option(
        metavar="MODEL",
        help="Preprocess as for resnet_v1, torchvision, ..., or as a model's config file says.",
    ),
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
Index = Annotated[
    str | None, typer.Option(metavar="FILE", help="Shards: what `feedline index` wrote.")
]
StorageOptions = Annotated[
    list[str] | None,
    typer.Option(
        "--storage-option",
        metavar="KEY=VALUE",
        help="For URLs, an option of fsspec such as anon=true: JSON or text. Repeatable.",
    ),
]


def find(path: str, context: typer.Context, to_convert: bool = False) -> "DataFiles":
    """Find a command's data, by those of its options that `ReadOptions` has."""
    from feedline.formats._format import ReadOptions
    from feedline.tools._open import find_dataset

    given = context.params
    options = ReadOptions(**{name: given[name] for name in vars(ReadOptions()) if name in given})
    return find_dataset(path, options, storage_options(given["settings"]), to_convert=to_convert)


def storage_options(settings: list[str] | None) -> dict[str, Any]:
    return dict(map(_setting, settings or []))


def _setting(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise ValueError("--storage-option takes KEY=VALUE")
    try:
        return key, json.loads(value)
    except ValueError:
        return key, value
