"""Private limits that tests change, where an input that reaches one would be too large or slow."""

import importlib

LIMITS = {
    "mapped_buffer_bytes": "feedline._buffers._MAPPED",
    "bytes_in_flight": "feedline.dataset._budget.BYTES_IN_FLIGHT",
    "lowest_ceiling": "feedline.dataset._budget._LOWEST_CEILING",
    "piece_bytes": "feedline.dataset.indexed._pieces._PIECE_BYTES",
    "indexed_task_seconds": "feedline.dataset.indexed._prefetch._TASK_SECONDS",
    "streaming_task_seconds": "feedline.dataset.streaming._tasks._TASK_SECONDS",
    "shuffled_piece_bytes": "feedline.dataset.streaming._window._PIECE_BYTES",
    "remembered_examples": "feedline.dataset.streaming._iterator._REMEMBERED",
    "hdf5_block_rows": "feedline.formats.hdf5._writer._BLOCK_ROWS",
    "parquet_piece_bytes": "feedline.formats.parquet._file._PIECE_BYTES",
    "always_inflated_bytes": "feedline.formats.sharded._spill._ALWAYS_COPIED",
    "quickly_counted_bytes": "feedline.formats.sharded._stream._QUICKLY_COUNTED",
    "shard_bytes": "feedline.formats.sharded._writer.SHARD_BYTES",
    "tar_gap_bytes": "feedline.formats.tar._index._LONGEST_GAP",
    "record_bytes": "feedline.formats.tfrecord._encode.LONGEST_RECORD",
    "gap_bytes": "feedline.formats.tfrecord._index._LONGEST_GAP",
    "records_in_shard": "feedline.formats.tfrecord._index._MOST_RECORDS",
    "stream_block_bytes": "feedline.formats.tfrecord._stream._BLOCK",
    "sampled_records": "feedline.formats.tfrecord._survey._MOST_RECORDS",
    "nufft_cycles_per_thread": "feedline.mri.backends.cpu._transform._CYCLES_PER_THREAD",
    "copied_block_bytes": "feedline.storage._copies.BLOCK",
    "local_piece_bytes": "feedline.storage._file._PIECE",
    "copied_part_bytes": "feedline.storage._multipart._COPIED_PART",
    "uploaded_part_bytes": "feedline.storage._multipart._UPLOADED_PART",
    "smallest_part_bytes": "feedline.storage._multipart._SMALLEST_PART",
    "retry_pauses": "feedline.storage._remote.PAUSES",
    "silent_seconds": "feedline.storage._remote._SILENT_SECONDS",
    "first_remote_piece_bytes": "feedline.storage._remote_file._FIRST_PIECE",
    "remote_piece_bytes": "feedline.storage._remote_file._PIECE",
    "upload_piece_bytes": "feedline.storage._spool.PIECE_BYTES",
    "spool_bytes": "feedline.storage._spool.SPOOL_BYTES",
    "uploads_at_once": "feedline.storage._spool._UPLOADS_AT_ONCE",
}
# These import a limit by name. One that is first imported during a test would keep its value.
_IMPORTERS = (
    "feedline.dataset._results",
    "feedline.formats.hdf5._source",
    "feedline.integrations._ray_write",
)


def set_limits(monkeypatch, **values):
    """Change limits until the test ends. One that the package no longer has is an error."""
    for module in _IMPORTERS:
        importlib.import_module(module)
    for name, value in values.items():
        monkeypatch.setattr(LIMITS[name], value)
