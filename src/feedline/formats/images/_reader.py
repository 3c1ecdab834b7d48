"""`read_images`: image files as a dataset."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from feedline._arguments import OnError, skips_errors
from feedline._errors import Location, StorageError, counted, first_few, warn
from feedline.dataset._arrays import _as_column
from feedline.dataset._checkpoint import digest
from feedline.dataset._dataset import Dataset, from_source
from feedline.formats._reader_names import shown_as
from feedline.formats.images._classes import (
    Classes,
    checked_classes,
    examples_of_tree,
    labels_of_list,
)
from feedline.formats.images._find import FileList, find_images
from feedline.formats.images._masks import check_pairs, pair_by_stem
from feedline.formats.images._names import Names
from feedline.formats.images._notes import left_out, on_other_files
from feedline.formats.images._source import ImageSource, Masks
from feedline.formats.images._tree import Tree
from feedline.storage._patterns import Paths
from feedline.storage._remote import checked_options


def read_images(
    folder: Paths,
    *,
    classes: Iterable[str] | Literal[False] | None = None,
    masks: Paths | None = None,
    columns: Mapping[str, Any] | None = None,
    on_error: OnError = "raise",
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """Read image files as a dataset, with one example for each file.

    The images stay encoded until a `fl.image.Decode`. Hidden files are passed over, and a warning
    tells of any other data that is left out. HEIC files count only with the extra `heic`.

    Args:
        folder: A folder or a zip, whose images are read with those of its subfolders, in natural
            order (2 before 10). It may also be a glob, a list of files in the order that you want,
            or a URL of any of these.
        classes: None makes each subfolder a class, numbered from 0 in the order of the sorted
            names. A list of names, or a dict from names to labels, fixes the labels. False reads
            all images without classes.
        masks: The masks, in any of the forms that `folder` takes. They are paired with the images
            by stem, which is the file's name without its suffix.
        columns: A dict of further columns, each with a value for every image. A column is a list or
            an array in the images' order, or a dict or a pandas Series by `image/filename`.
        on_error: "raise" stops at a damaged image or one without a mask, and "skip" passes over it.
        storage_options: The options for the fsspec file system of a URL, which needs the extra
            `remote`.

    Returns:
        A dataset with the file's bytes as `image/encoded`, and its path as `image/filename`. That
        is the path within the folder, or for a list the path as you gave it. With classes there are
        also `image/class/label` (`int64`) and `image/class/text`, and with masks `mask/encoded`.
        The path and the class's name are `bytes`.

    Example:
        >>> from pathlib import Path
        >>> from PIL import Image
        >>> for name in ("cat", "dog"):
        ...     Path("pets", name).mkdir(parents=True)
        ...     Image.new("RGB", (64, 48)).save(f"pets/{name}/0.jpg")
        >>> pets = fl.read_images("pets")
        >>> list(pets.class_names()), pets.column("image/class/label").tolist()
        (['cat', 'dog'], [0, 1])
    """
    skip, options = skips_errors(on_error), checked_options(storage_options)
    chosen = checked_classes(classes)
    if columns is not None and not isinstance(columns, Mapping):
        raise TypeError(f"columns must be a dict of values by name, not {type(columns).__name__}")
    images = find_images("folder", folder, options, skip, chosen or ())
    paired = None if masks is None else find_images("masks", masks, options, skip)
    source, notes = open_images(images, chosen, paired, columns or {}, skip)
    if notes:
        warn("\n".join(notes), images.name if isinstance(images, Tree) else "")
    return shown_as(from_source(source), "read_images", folder)


def open_images(
    images: Tree | FileList,
    classes: Classes,
    masks: Tree | FileList | None,
    columns: Mapping[str, Any],
    skip: bool,
) -> tuple[ImageSource, list[str]]:
    """The source, and notes on what it leaves out and on what the folder seems to be."""
    notes: list[str] = []
    above = _folder_of(images)
    if isinstance(images, Tree):
        if isinstance(masks, Tree):
            _keep_apart(images, masks)
        paths, labels = examples_of_tree(images, classes, notes)
        notes += left_out(images, paths, labels=not columns)
        images = FileList(paths, paths, images.files(paths))
    else:
        labels = labels_of_list(map(images.files.path, range(len(images.given))), classes)
        notes += on_other_files(list(images.others), images.relative, labels=not columns)
    paired = None if masks is None else _paired(images.relative, above, masks, skip, notes)
    names = Names(images.given)
    relative = names if images.relative is images.given else Names(images.relative)
    source = ImageSource(images.files, names, digest([relative.joined]), labels, paired, skip)
    source.add_columns({key: _column(key, values, images.given) for key, values in columns.items()})
    return source, notes


def _keep_apart(images: Tree, masks: Tree) -> None:
    if images.name == masks.name:
        remedy = 'Give a pattern for each, as in read_images("a/*.jpg", masks="a/*.png").'
        cause = "this is the folder of both the images and the masks."
        raise StorageError(cause, remedy, Location(images.name))
    images.leave_out(masks)
    masks.leave_out(images)


def _folder_of(images: Tree | FileList) -> str:
    if isinstance(images, Tree):
        return images.name
    return images.files.path(0).removesuffix(images.relative[0])


def _paired(
    images: list[str], above: str, masks: Tree | FileList, skip: bool, notes: list[str]
) -> Masks:
    paths = list(masks.images("")) if isinstance(masks, Tree) else masks.relative
    place = _folder_of(masks)
    pairs = pair_by_stem(images, paths, place, above)
    notes += check_pairs(images, paths, pairs, place, skip)
    return Masks(masks.files(paths) if isinstance(masks, Tree) else masks.files, pairs)


def _column(key: str, values: Any, names: list[str]) -> Any:
    if isinstance(values, Mapping) or _is_indexed_by_names(values):
        values = {_as_name(name): value for name, value in values.items()}
        if absent := [name for name in names if name not in values]:
            raise ValueError(
                f"the column {key!r} has no value for {counted(len(absent), 'image')} "
                f"({first_few(absent, 3)}). Its keys must be those of image/filename. "
                "To give values in the images' order, pass a list or an array"
            )
        values = [values[name] for name in names]
    column = _as_column(key, values)
    if len(column) != len(names):
        raise ValueError(
            f"the column {key!r} has {counted(len(column), 'value')} for "
            f"{counted(len(names), 'image')}"
        )
    return column


def _is_indexed_by_names(values: Any) -> bool:
    """Whether it is a pandas Series whose index holds names, and not row numbers."""
    keys = values.keys() if hasattr(values, "items") else ()
    return any(isinstance(_as_name(key), str) for key in keys)


def _as_name(key: Any) -> Any:
    return os.fsdecode(key) if isinstance(key, bytes | os.PathLike) else key
