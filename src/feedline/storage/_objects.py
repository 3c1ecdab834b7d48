# TEMPORARY: this whole file.
from feedline.storage import _file

File = str | _file.File
RemoteFile = _file.File


def name_of(file: File) -> str:
    return file if isinstance(file, str) else file.name


def as_file(file: File) -> _file.File:
    return _file.LocalFile(file) if isinstance(file, str) else file
