"""`feedline convert`."""

import pkgutil
from contextlib import ExitStack
from enum import StrEnum
from typing import Annotated

import typer

from feedline.cli import _options as options
from feedline.cli._messages import reading_data
from feedline.cli._printing import say, say_json, say_notes, say_table


class Compression(StrEnum):
    gzip = "gzip"
    zlib = "zlib"


def convert(
    context: typer.Context,
    source: Annotated[str, typer.Argument(metavar="SOURCE", help=options.DATA_HELP)],
    prefix: Annotated[
        str,
        typer.Argument(
            metavar="PREFIX", help="The start of the shards' path or URL, a name.tar, or a name.h5."
        ),
    ],
    shards: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="How many; by default one per 200 MB.")
    ] = None,
    compression: Annotated[
        Compression | None, typer.Option(help="Tar and HDF5 take gzip only.")
    ] = None,
    shuffle: Annotated[bool, typer.Option("--shuffle", help="Write in random order.")] = False,
    seed: options.Seed = 0,
    window: options.Window = None,
    skip_damaged: Annotated[
        bool,
        typer.Option("--skip-damaged", help="Decode every image, and keep only what is sound."),
    ] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace earlier files.")] = False,
    column: options.Columns = None,
    group: options.Group = None,
    per: options.Per = None,
    merge: options.Merge = None,
    complex: options.Complex = False,
    split: options.Split = None,
    images: options.Images = None,
    masks: options.Masks = False,
    captions: options.Captions = None,
    index: options.Index = None,
    settings: options.StorageOptions = None,
    ray: options.Ray = None,
    as_json: options.AsJson = False,
) -> None:
    """Write a dataset as TFRecord or tar shards, or as one HDF5 file."""
    from feedline.formats._format import WriteOptions
    from feedline.tools import _convert

    codec = compression.value if compression else None
    chosen = WriteOptions(prefix, shards, codec, overwrite, options.storage_options(settings))
    format = _convert.format_to_write(chosen)
    with reading_data(log_skips=True, offers_skip=not skip_damaged), ExitStack() as stack:
        if ray is not None:
            if not format.sharded:
                why = f"one {format.title} file cannot have many writers"
                raise ValueError(f"--ray is for shards: {why}")
            if not format.ray_writer:
                raise ValueError(f"--ray cannot write {format.title} shards: leave it out")
            from feedline.integrations._ray_tasks import connected

            stack.enter_context(connected(ray))
            chosen = chosen._replace(writer=pkgutil.resolve_name(format.ray_writer))
        found = options.find(source, context, to_convert=True)
        order = seed if shuffle or window else None
        report, notes = _convert.convert(found, chosen, skip_damaged, order, window)
    files = list(map(str, report.paths))
    if as_json:
        say_json(
            {
                "files": files,
                "bytes": report.bytes,
                "examples": report.records,
                "skipped": report.skipped,
                "skipped_parts": report.skipped_parts,
                "notes": notes,
            }
        )
        return
    say(*f"Wrote {report}".splitlines())  # The report escapes the names in it.
    listed = files if len(files) < 4 else [files[0], "...", files[-1]]
    say_table([[file] for file in listed])
    say_notes(notes)
