"""Volumes for the commands. The readers are imported only for a path that holds some."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from feedline._arguments import OnError
from feedline.formats._format import DataFiles, Format, OpenedDataset, VerifyReport
from feedline.formats.volumes import _detect
from feedline.formats.volumes._detect_folders import volumes_below
from feedline.storage._file import File
from feedline.storage._folders import Folder
from feedline.storage._remote import Options


class VolumeFormat(Format):
    name, title, unit = "volumes", "Volumes", "cases"
    options, noun = ("column",), "volumes"
    advice = (
        "A .nii.gz is inflated into the cache when it is first read, so later epochs are faster.",
    )
    not_converted = (
        "convert does not take volumes, since a patch can be read from them as they are, and not "
        "from a shard. Train with fl.read_patches, or give fl.read_volumes to a writer."
    )

    def matches(self, file: File) -> bool:
        return self.is_part(file.name)

    def is_part(self, name: str) -> bool:
        return _detect.is_single_file(name)

    def describes_folder(self, path: str, storage: Options | None) -> bool:
        return _detect.is_decathlon_json(path, storage)

    def gather(self, given: DataFiles, folders: Mapping[str, Folder]) -> DataFiles | None:
        # Images take no --column.
        contents = volumes_below(folders, bool(given.options.column)) if folders else None
        if given.whole and contents and contents.images:
            return None  # Volumes are never converted, so the images are what is meant.
        is_asked = folders and any(map(_detect.may_name_files, given.options.column or ()))
        if not (is_asked or (contents if folders else _detect.among(given.files))):
            return None
        from feedline.formats.volumes import _command_paths
        from feedline.formats.volumes._command_columns import by_columns

        if given.options.column:
            return by_columns(given)
        if contents:
            return _command_paths.by_folder(given, contents)
        return _command_paths.by_files(given)

    def gather_columns(self, given: DataFiles) -> DataFiles | None:
        if not any(map(_detect.may_name_files, given.options.column or ())):
            return None
        from feedline.formats.volumes._command_columns import by_columns, names_files

        return by_columns(given) if names_files(given) else None

    def open(self, found: DataFiles, on_error: OnError) -> OpenedDataset:
        from feedline.formats.volumes._command_open import open_cases

        return open_cases(found, on_error)

    def parts(self, found: DataFiles) -> list[DataFiles]:
        from feedline.formats.volumes._report_faults import parts_to_check

        return parts_to_check(found)

    def verify(
        self, found: DataFiles, report: VerifyReport, read_all: Callable[[OpenedDataset], int]
    ) -> None:
        from feedline.formats.volumes._report_faults import check_part

        check_part(found, report)
