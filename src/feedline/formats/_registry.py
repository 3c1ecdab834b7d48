"""The formats that the commands know. A format's module is imported when it is first needed."""

import pkgutil
from collections.abc import Iterator

from feedline.formats._format import Format

#: The first is the default: it reads the files that no other matches, and `convert` writes it.
FORMATS = [
    "feedline.formats.tfrecord._format:TFRecordFormat",
    "feedline.formats.coco._format:CocoFormat",
    "feedline.formats.hdf5._format:Hdf5Format",
    "feedline.formats.tar._format:TarFormat",
    "feedline.formats.parquet._format:ParquetFormat",
    "feedline.formats.kspace._format:BartFormat",
    "feedline.formats.images._format:ImageFolderFormat",
    "feedline.formats.volumes._format:VolumeFormat",
]
#: Formats that are stored in the files of another. `inspect` and `preview` prefer them, while the
#: other commands check and copy all that such a file holds, unless a layout's option is given.
LAYOUTS = [
    "feedline.formats.tfds._format:TfdsFormat",
    "feedline.formats.kspace._format:KspaceFormat",
]


def formats() -> Iterator[Format]:
    return (pkgutil.resolve_name(entry)() for entry in FORMATS)


def layouts() -> Iterator[Format]:
    return (pkgutil.resolve_name(entry)() for entry in LAYOUTS)
