"""`feedline convert`."""

import pkgutil
from contextlib import ExitStack
from typing import Annotated

import typer

from feedline.cli import _options as options
from feedline.cli._messages import reading_data
from feedline.cli._printing import say, say_json, say_notes, say_table


def convert(
    context: typer.Context,
    source: Annotated[str, typer.Argument(metavar="SOURCE", help=options.DATA_HELP)],
    prefix: Annotated[
        str,
        typer.Argument(
            metavar="PREFIX",
            help="Where to write. shards/train gives TFRecord shards with that prefix, "
            "train.tar gives tar shards, and train.h5 gives one HDF5 file. Shards may go to a URL.",
        ),
    ],
    shards: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="How many shards. By default, one per 200 MB."),
    ] = None,
    compression: Annotated[
        str | None,
        options.choice(
            "--compression", "gzip", "zlib", help="Compress the output. zlib is only for TFRecord."
        ),
    ] = None,
    shuffle: Annotated[bool, typer.Option("--shuffle", help="Write in random order.")] = False,
    seed: options.Seed = 0,
    window: options.Window = None,
    skip_damaged: Annotated[
        bool,
        typer.Option("--skip-damaged", help="Decode every image, and leave out damaged examples."),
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
    """Write a dataset as TFRecord shards, tar shards or HDF5.

    Shards are files that each hold a part of the examples. They get their names only when all of
    them are complete.

    Example: feedline convert photos/ shards/train --shuffle
    """
    from feedline.formats._format import WriteOptions
    from feedline.tools import _convert

    chosen = WriteOptions(prefix, shards, compression, overwrite, options.storage_options(settings))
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
