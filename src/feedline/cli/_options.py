"""The options that several commands share."""

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from feedline._arguments import one_of

if TYPE_CHECKING:
    from feedline.formats._format import DataFiles


def choice(flag: str, *choices: str, help: str) -> Any:
    """An option that takes one of several words. Typer's own would not suggest the nearest."""

    def check(value: str | None) -> str | None:
        return None if value is None else one_of(flag, value, choices)

    return typer.Option(flag, metavar="|".join(choices), callback=check, help=help)


DATA_HELP = (
    "The data: a file, a folder, a glob in quotes or a URL. It may hold TFRecord or tar shards, "
    "Parquet, HDF5, images (also in a zip), or NIfTI or .npy volumes. Shards may be named as "
    "name@N or with {0..9}. For COCO, name the local JSON file."
)
DataPath = Annotated[str, typer.Argument(metavar="PATH", help=DATA_HELP, show_default=False)]
AsJson = Annotated[bool, typer.Option("--json", help="Print the report as JSON.")]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="[NAME=]COLUMN",
        help="Read this Parquet column, tar suffix or HDF5 dataset. A * in a dataset's path joins "
        "the rows of several groups. For volumes, give the files within PATH as NAME=PATTERN or "
        "NAME=PATTERN.h5:DATASET. Repeat the option for each column.",
    ),
]
VolumeColumns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="NAME=PATTERN",
        help="Volumes: the files of a column within PATH. For HDF5, write PATTERN.h5:DATASET. "
        "Repeat the option for each column.",
    ),
]
Group = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="HDF5: read each dataset in this group as one example."),
]
Per = Annotated[
    str | None, choice("--per", "row", "file", help="HDF5: whether an example is a row or a file.")
]
Merge = Annotated[
    list[str] | None,
    typer.Option(
        metavar="PATH",
        help="HDF5: other files that hold more columns of the same examples. May be repeated.",
    ),
]
Complex = Annotated[
    bool, typer.Option("--complex", help="HDF5: read `real` and `imag` fields as complex numbers.")
]
Split = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="TensorFlow Datasets or images: the split to read."),
]
Images = Annotated[
    str | None,
    typer.Option(metavar="FOLDER", help="COCO: the images' folder, if it is not in a usual place."),
]
Masks = Annotated[bool, typer.Option("--masks", help="COCO: make a mask for each object.")]
Captions = Annotated[
    str | None, typer.Option(metavar="FILE", help="COCO: add the captions in this JSON file.")
]
Label = Annotated[
    str | None,
    typer.Option(metavar="KEY", help="The column that holds the labels. By default it is guessed."),
]
Preset = Annotated[
    str | None,
    typer.Option(
        metavar="MODEL",
        help="Preprocess the images for this model: a name such as resnet_v1 or torchvision, or "
        "the file or folder of a model's config.",
    ),
]
Augment = Annotated[
    bool, typer.Option("--augment", help="Crop the images at random, as for training.")
]
Seed = Annotated[int, typer.Option(min=0, metavar="N", help="The random seed.")]
Window = Annotated[
    int | None,
    typer.Option(
        min=1, metavar="N", help="Shuffle about N examples at a time, which suits slow storage."
    ),
]
Ray = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Work on the Ray cluster at HOST:PORT, or at `auto`."),
]
Index = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="Shards: the file of counts that `feedline index` wrote."),
]
StorageOptions = Annotated[
    list[str] | None,
    typer.Option(
        "--storage-option",
        metavar="KEY=VALUE",
        help="Pass an option such as anon=true to fsspec, which opens URLs. The value is JSON or "
        "text. May be repeated.",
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
