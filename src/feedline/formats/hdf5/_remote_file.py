# TEMPORARY: this whole file.
from feedline.formats.hdf5._file import Hdf5File as BlockFile

__all__ = ["BlockFile"]
