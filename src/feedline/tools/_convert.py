"""Reading a dataset in one format, and writing it in the same or another."""

from __future__ import annotations

import os
from itertools import chain

from feedline._errors import FeatureError, Location, printable
from feedline.formats._format import DataFiles, Format, WriteOptions
from feedline.formats._registry import formats
from feedline.storage._file import LocalFile
from feedline.storage._listing import find_files
from feedline.storage._patterns import shard_name
from feedline.storage._remote import is_url, redact
from feedline.storage._report import WriteReport
from feedline.tools._image_check import ImageCheck
from feedline.tools._keys import class_names_of, text_key
from feedline.tools._open import open_dataset

_NOT_WRITTEN = (".parquet", ".zip", ".bz2", ".xz", ".zst")


def format_to_write(options: WriteOptions) -> Format:
    """Choose by the end of the target's name."""
    known = list(formats())
    format = next((f for f in known if options.target.lower().endswith(f.suffixes)), known[0])
    if options.shards is not None and not format.sharded:
        raise ValueError(
            f"--shards is for shards, and a name that ends in {format.suffixes[0]} gives one "
            f"{format.title} file"
        )
    return format


def convert(
    found: DataFiles,
    options: WriteOptions,
    skip_damaged: bool = False,
    seed: int | None = None,
    window: int | None = None,
) -> tuple[WriteReport, list[str]]:
    """Give the writer's report, and notes. With a `seed`, the examples are shuffled."""
    if found.format.not_converted:
        raise ValueError(found.format.not_converted)
    format = format_to_write(options)
    raw = format.name == found.format.name
    source = open_dataset(found._replace(whole=True), skip=skip_damaged, raw=raw)
    _spare_source(found, format, options, skip_damaged)
    examples = source.dataset if seed is None else source.dataset.shuffle(seed, window=window)
    if skip_damaged and examples._info.keys:  # Where no record is sound, there are no keys.
        check = ImageCheck(source)
        examples = examples.map(check).select(*map(str, check.inputs))
    if next(iter(examples), None) is None:
        # An empty result could replace a whole dataset, under --overwrite.
        raise FeatureError("there is no sound example to convert.", "", Location(found.path))
    report = format.write(examples, source, options)
    report.skipped_parts.update(source.left_out)
    if format.sharded and format.prefix_of(options.target).lower().endswith(_NOT_WRITTEN):
        source.notes.append(f"these are {format.title} shards, whatever their prefix ends in.")
    keys = examples._info.keys or ()
    for key in (k for k in keys if class_names_of(source.dataset, k) and not text_key(k, keys)):
        source.notes.append(f"{printable(key)} is stored as numbers, without its classes' names.")
    return report, source.notes


def _spare_source(found: DataFiles, format: Format, options: WriteOptions, skips: bool) -> None:
    """Refuse to replace the source with anything that holds less."""
    merged = (find_files(p, found.storage_options, gaps=True) for p in found.options.merge or ())
    names = [file.name for file in chain(found.files, *merged)]
    given = format.prefix_of(options.target)
    prefixes = {name.prefix for name in map(shard_name, names) if name}
    if is_url(given) and options.overwrite and redact(given) in prefixes:
        raise ValueError(f"{redact(given)} is the source: use another name")
    target = os.path.expanduser(given.removeprefix("file://"))
    sources = set(map(os.path.realpath, names))
    if not format.sharded and os.path.realpath(target) in sources:
        raise ValueError(f"{given} is the source, and its attributes and more would be lost")
    folder, prefix = os.path.split(os.path.abspath(target))
    if not format.sharded or not options.overwrite or not os.path.isdir(folder):
        return
    replaced = {
        os.path.realpath(os.path.join(folder, file))
        for file in os.listdir(folder)
        if (name := shard_name(file)) and name.prefix == prefix
    }
    # Indexes beside the shards have such names too, and are not replaced.
    others = (format.matches(LocalFile(path)) for path in replaced - sources)
    if replaced & sources and (skips or any(others)):
        lost = "what is skipped" if skips else "its other shards"
        raise ValueError(f"{given} is the source, and {lost} would be lost: use another name")
