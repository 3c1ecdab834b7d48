"""`feedline index`."""

import pkgutil
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer

from feedline._errors import FeedlineError, counted
from feedline.cli import _options as options
from feedline.cli._messages import reading_data
from feedline.cli._printing import say

if TYPE_CHECKING:
    from feedline.formats.sharded._index import ShardFormat
    from feedline.storage._file import File

_PATH_HELP = (
    "TFRecord or tar shards: a file, a folder, a quoted glob or name@N, each local or a URL."
)


def index(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help=_PATH_HELP)],
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="The file or URL to write.")
    ],
    settings: options.StorageOptions = None,
    skip_damaged: Annotated[
        bool, typer.Option("--skip-damaged", help="Note damage in the index, and carry on.")
    ] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace FILE even if it is not an index.")
    ] = False,
) -> None:
    """Count the records of shards once, and save the counts.

    Pass the file to a reader as index=, or to a command as --index. Then no machine has to read
    all the shards before it can start.

    Example: feedline index s3://bucket/data -o s3://bucket/data/index.json
    """
    from feedline.formats.sharded._index_file import write_index
    from feedline.storage._remote import redact

    storage_options = options.storage_options(settings)
    with reading_data(log_skips=True, offers_skip=not skip_damaged):
        format, files = _find_shards(paths, storage_options)
        counts = write_index(format, files, output, storage_options, skip_damaged, overwrite)
    shards = counted(len(counts), "shard")
    say(f"{redact(output)}: {counted(sum(counts), format.noun)} in {shards}.")


def _find_shards(paths: list[str], storage: dict[str, Any]) -> "tuple[ShardFormat, list[File]]":
    """The first path decides the format. TFRecord's shards may hold records of any kind."""
    from feedline.formats._format import ReadOptions
    from feedline.formats.tfrecord._index import TFRECORD
    from feedline.formats.tfrecord._reader import find_shards
    from feedline.storage._listing import find_files
    from feedline.tools._open import find_dataset

    format = None
    with suppress(FeedlineError, ValueError):
        format = find_dataset(paths[0], ReadOptions(), storage).format
    if format and format.name == "parquet":
        raise ValueError("Parquet files need no index, since their footers have the counts")
    if not format or not format.shard_format:
        return TFRECORD, find_shards(paths, storage)
    files = find_files(paths, storage, belongs=format.matches, kind=format.noun)
    return pkgutil.resolve_name(format.shard_format), files
