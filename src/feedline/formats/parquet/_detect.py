"""Telling Parquet files from the other files in a folder."""

import os

from feedline.storage._file import File


def is_parquet(file: File) -> bool:
    """By its name, or by its content if the name has no suffix, as Hive's do not."""
    name = os.path.basename(file.name).lower()
    if name.startswith("_"):  # Such files, as `_metadata`, hold no rows.
        return False
    has_suffix = name.endswith((".parquet", ".parq", ".pq"))
    return has_suffix or ("." not in name and file.peek(0, 4) == b"PAR1")
