# TEMPORARY: this whole file.
from feedline.storage._objects import File, as_file


def stored_size(file: File) -> int:
    return as_file(file).size
