# TEMPORARY: this whole file.
from feedline.formats.sharded import _index_file
from feedline.formats.tfrecord._index import TFRECORD
from feedline.formats.tfrecord._open import find_shards
from feedline.storage._patterns import Paths
from feedline.storage._remote import Options


def write_index(
    paths: Paths, output: str, options: Options, skips_errors: bool, overwrite: bool
) -> list[int]:
    files = find_shards(paths, options)
    return _index_file.write_index(TFRECORD, files, output, options, skips_errors, overwrite)
