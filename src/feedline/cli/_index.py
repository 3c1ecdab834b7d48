"""`feedline index`."""

from typing import Annotated

import typer

from feedline._errors import counted
from feedline.cli import _options as options
from feedline.cli._messages import reading_data
from feedline.cli._printing import say

_PATH_HELP = "Shards: a file, a folder, a quoted glob or name@N, each local or a URL."


def index(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help=_PATH_HELP)],
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="The file or URL to write.")
    ],
    settings: options.StorageOptions = None,
    skip_damaged: Annotated[
        bool, typer.Option("--skip-damaged", help="Record damage instead of stopping at it.")
    ] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace FILE even if it is not an index.")
    ] = False,
) -> None:
    """Count the records of shards once, for index= to use on any machine."""
    from feedline.formats.sharded._index_file import write_index
    from feedline.formats.tfrecord._index import TFRECORD
    from feedline.formats.tfrecord._reader import find_shards
    from feedline.storage._remote import redact

    storage_options = options.storage_options(settings)
    with reading_data(log_skips=True, offers_skip=not skip_damaged):
        files = find_shards(paths, storage_options)
        counts = write_index(TFRECORD, files, output, storage_options, skip_damaged, overwrite)
    say(f"{redact(output)}: {counted(sum(counts), 'record')} in {counted(len(counts), 'shard')}.")
