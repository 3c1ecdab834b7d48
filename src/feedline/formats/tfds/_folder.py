"""The folder of one version of a dataset, and what its small files say."""

from __future__ import annotations

import contextlib
import json
import posixpath
from collections.abc import Callable, Iterable
from typing import Any

from feedline._errors import Location, StorageError, counted, first_few, warn
from feedline._threading import cached_property
from feedline.formats.tfds._schema import AS_STORED, Field, parse_features
from feedline.formats.tfds._splits import SHARD, Split, listed_splits, named_splits
from feedline.formats.tfrecord._stored import quoted
from feedline.storage._background import CheckIn, for_each
from feedline.storage._file import File, is_file
from feedline.storage._remote import DeniedError, MissingError

FEATURES, INFO = "features.json", "dataset_info.json"
_FORMAT_NAMES = {"array_record": "ArrayRecord", "parquet": "Parquet", "riegeli": "Riegeli"}
_LARGEST = 64 << 20  # of a file that describes the dataset
_MOST_UNNAMED = 10**6  # classes that are given their numbers as names


class TfdsFolder:
    """`file(name)` gives a file in it. `names()` lists it, where no file lists the shards."""

    def __init__(
        self, path: str, file: Callable[[str], File], names: Callable[[], Iterable[str]]
    ) -> None:
        self.path, self._file, self._names = path, file, names
        self._found: dict[str, File | None] = {}

    @classmethod
    def beside(cls, files: list[File]) -> TfdsFolder:
        """The folder of these shards, which must all lie in one."""
        by_name = {posixpath.basename(file.name): file for file in files}
        folder = cls(posixpath.dirname(files[0].name), files[0].sibling, by_name.keys)
        folder._found.update(by_name)
        return folder

    def find(self, name: str) -> File | None:
        if name not in self._found:
            try:
                file = self._file(name)
                self._found[name] = file if file.needs_copy or is_file(file.name) else None
            except MissingError:
                self._found[name] = None
        return self._found[name]

    def has(self, name: str) -> bool:
        """For a file that may well be absent, of which some stores say only that it is denied."""
        try:
            return self.find(name) is not None
        except DeniedError:
            return False

    @cached_property
    def info(self) -> dict[str, Any]:
        return self._json(INFO) if self.has(INFO) else {}

    @cached_property
    def fields(self) -> list[Field]:
        if self.has(FEATURES):
            return parse_features(self._json(FEATURES), self.path_of(FEATURES))
        if "features" in self.info:
            return parse_features(self.info["features"], self.path_of(INFO))
        cause = f"there is no {FEATURES}, which TensorFlow Datasets writes since version 4."
        raise StorageError(cause, AS_STORED, Location(self.path))

    @cached_property
    def splits(self) -> dict[str, Split]:
        splits = listed_splits(self.info, self.path_of(INFO))
        if not splits or not all(split.shards for split in splits.values()):
            named = named_splits(self._names())
            splits |= {k: v for k, v in named.items() if k not in splits or not splits[k].shards}
        return splits

    def require_tfrecord(self) -> None:
        format, others = self.info.get("fileFormat"), self.info.get("alternativeFileFormats")
        if format and format != "tfrecord" and "tfrecord" not in str(others):
            name = _FORMAT_NAMES.get(str(format)) or quoted(str(format)[:80])
            raise StorageError(
                f"this dataset is stored as {name} files, and read_tfds reads only TFRecord.",
                "Prepare it as TFRecord, or change it with `tfds convert_format`.",
                Location(self.path),
            )

    def shards(self, split: Split, numbers: Iterable[int]) -> list[File]:
        """Raises if any of them is missing."""

        def find(name: str, _: CheckIn) -> File | None:
            return self.find(name)

        names = [split.shards[number] for number in numbers]
        files = for_each(find, names, "Finding files")
        missing = [name for name, file in zip(names, files, strict=True) if file is None]
        if missing or not split.shards:
            lacks = f"{len(missing):,} of its {counted(len(split.shards), 'shard')}"
            lacks = f"{lacks}: {first_few(missing, 3)}" if missing else "its shards"
            others = [s.name for s in self.splits.values() if s.shards and self.has(s.shards[0])]
            others = [name for name in others if name != split.name]
            instead = f", or name a split that is there: {first_few(others, 20)}" * bool(others)
            cause = f"the split {quoted(split.name)} lacks {lacks}" + "." * (len(missing) <= 3)
            raise StorageError(cause, f"Restore what is missing{instead}.", Location(self.path))
        return [file for file in files if file]

    @cached_property
    def class_names(self) -> dict[str, tuple[str, ...]]:
        names = {field.key: self._classes(field) for field in self.fields}
        return {key: found for key, found in names.items() if found}

    def _classes(self, field: Field) -> tuple[str, ...]:
        if not isinstance(count := field.classes, int):
            return count or ()
        if not (field.labels_file.isprintable() and self.has(field.labels_file)):
            return tuple(map(str, range(count))) if count <= _MOST_UNNAMED else ()
        lines = self.read(field.labels_file).decode(errors="replace").split("\n")
        names = tuple(filter(None, map(str.strip, lines)))
        if count and count != len(names):
            text = f"it has {counted(len(names), 'name')} for {count:,} classes, so none is used."
            warn(text, self.path_of(field.labels_file))
            return ()
        return names

    def path_of(self, name: str) -> str:
        return file.name if (file := self._found.get(name)) else posixpath.join(self.path, name)

    def read(self, name: str) -> bytes:
        file = self.find(name)
        assert file
        if file.size > _LARGEST:
            cause = f"it has {file.size:,} bytes, and the limit is {_LARGEST >> 20} MiB."
            raise StorageError(cause, AS_STORED, Location(file.name))
        return file.read(0, file.size)

    def _json(self, name: str) -> dict[str, Any]:
        try:
            if isinstance(document := json.loads(self.read(name)), dict):
                return document
            reason = "it is not an object"
        except (ValueError, RecursionError) as error:
            reason = str(error)
        cause = f"this is not the JSON that TensorFlow Datasets writes: {reason}."
        raise StorageError(cause, f"Restore it. {AS_STORED}", Location(self.path_of(name)))


def described_folder(shards: list[File]) -> TfdsFolder | None:
    """The folder of these shards, if TensorFlow Datasets has described them there."""
    # Looking costs a request, so remote shards must first be named as TFDS names them.
    if shards[0].needs_copy and not SHARD.fullmatch(posixpath.basename(shards[0].name)):
        return None
    folder = TfdsFolder.beside(shards)
    with contextlib.suppress(StorageError):  # Other tools write files with these names.
        if folder.has(FEATURES) and b"tensorflow_datasets." in folder.read(FEATURES):
            return folder
        if "name" in folder.info and isinstance(folder.info.get("splits"), list):
            return folder
    return None
