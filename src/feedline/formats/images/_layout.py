"""How the commands read a folder whose subfolders may not be classes."""

from __future__ import annotations

from dataclasses import dataclass, field

from feedline._arguments import hint
from feedline._errors import Location, StorageError, counted, first_few, printable
from feedline.dataset._ragged import Indices
from feedline.formats.images._classes import Classes, class_folders
from feedline.formats.images._masks import pair_by_stem
from feedline.formats.images._notes import (
    images_and_masks,
    masks_of_split,
    on_other_files,
    only_holder,
    split_folder,
    splits,
    training_split,
    with_images,
)
from feedline.formats.images._tree import Tree, below
from feedline.storage._left_out import count_by_kind

# Classes named `photos` and `labels` may share some stems by chance.
_PAIRED_SHARE = 0.75


@dataclass
class Layout:
    """The arguments of `read_images`, with paths within the tree, and notes on the choice."""

    folder: str = ""
    masks: str | None = None
    classes: Classes = None
    notes: list[str] = field(default_factory=list)
    #: The split that was chosen, and the folders of all of them.
    split: str = ""
    splits: list[str] = field(default_factory=list)
    #: Whether some images have no mask.
    lacks_masks: bool = False


def choose_layout(tree: Tree, split: str | None, whole: bool) -> Layout:
    """With `whole`, every subfolder is read unless `split` chooses one."""
    layout = Layout()
    while _descend(tree, layout, split, whole):
        pass
    if split and not layout.split:
        found = with_images(tree, layout.folder) or splits(tree, "")
        names = first_few(found, 5)
        remedy = f"Its subfolders with images are: {names}" if names else "Leave out --split."
        cause = f"there is no split {printable(split)}{hint(split, found) or '.'}"
        raise StorageError(cause, remedy, Location(tree.name))
    lacking = _check_masks(tree, layout)
    masks = layout.masks
    if whole and not split and layout.folder and not _covers_tree(tree, layout):
        layout = Layout()
    layout.notes += [f"there is no mask for {counted(lacking, 'image')}."] * bool(lacking)
    _choose_classes(tree, layout)
    if masks and layout.classes is False and not layout.folder:
        layout.notes.append(f"{printable(masks)} may hold masks, but is read as images.")
    if layout.folder:
        layout.notes += _on_the_rest(tree, layout)
    return layout


def _descend(tree: Tree, layout: Layout, split: str | None, whole: bool) -> bool:
    """Go one folder down, if the subfolders are not classes."""
    folder = layout.folder
    if 2 * tree.own_count(folder) >= tree.count(folder):
        return False
    names = splits(tree, folder)
    if split and not layout.split and (name := split_folder(tree, folder, split)):
        masks = masks_of_split(tree, folder, name) if layout.masks is None else ""
        if masks and _take_pair(tree, layout, below(folder, name), below(folder, masks)):
            layout.split = name
        else:
            _take_split(tree, layout, name, names or [name])
    elif layout.masks is None and (pair := images_and_masks(tree, folder)):
        images, masks = (below(folder, name) for name in pair)
        if not _take_pair(tree, layout, images, masks):
            layout.classes = False
            layout.notes.append(
                f"{printable(f'{images} and {masks}')} seem to be images and their masks, but "
                "their stems do not pair them. All are read as images, without classes."
            )
            return False
    elif name := only_holder(tree, folder):
        _enter(tree, layout, name)
    elif names and not (whole or split or layout.split):
        _take_split(tree, layout, training_split(names), names)
    else:
        return False
    return True


def _enter(tree: Tree, layout: Layout, name: str) -> None:
    layout.folder = below(layout.folder, name)
    if layout.masks is not None and name in tree.folders(layout.masks):
        layout.masks = below(layout.masks, name)


def _take_split(tree: Tree, layout: Layout, name: str, names: list[str]) -> None:
    layout.split, layout.splits = name, [below(layout.folder, each) for each in names]
    if others := [each for each in names if each != name]:
        layout.notes.append(
            f"the subfolders seem to be splits, and only {printable(name)} is read. "
            f"For another, pass --split: {first_few(others, 4)}" + "." * (len(others) <= 4)
        )
    _enter(tree, layout, name)


def _take_pair(tree: Tree, layout: Layout, images: str, masks: str) -> bool:
    """Go down to the images, if any of them has a mask."""
    try:
        paired = _pairs(tree, images, masks).max() >= 0
    except StorageError:
        paired = False
    if paired:
        layout.folder, layout.masks = images, masks
        both = printable(f"{images} and {masks}")
        layout.notes.append(f"{both} seem to be images and their masks, and are paired by stem.")
    return bool(paired)


def _pairs(tree: Tree, images: str, masks: str) -> Indices:
    return pair_by_stem(_within(tree, images), _within(tree, masks), tree.name, images)


def _check_masks(tree: Tree, layout: Layout) -> int:
    """Count the images without a mask. A split that has none at all is read without them."""
    if layout.masks is None:
        return 0
    pairs = _pairs(tree, layout.folder, layout.masks)
    if lacking := int((pairs < 0).sum()):
        layout.lacks_masks = lacking < len(pairs)
        layout.masks = layout.masks if layout.lacks_masks else None
    return lacking


def _covers_tree(tree: Tree, layout: Layout) -> bool:
    """Whether the layout leaves out no subfolder, and clearly finds classes or masks."""
    images, in_subfolders = tree.count(layout.folder), tree.count("") - tree.own_count("")
    if layout.masks is None:
        return images == in_subfolders and not tree.own_count(layout.folder)
    files = images + tree.count(layout.masks)
    paired = 2 * int((_pairs(tree, layout.folder, layout.masks) >= 0).sum())
    return files == in_subfolders and paired >= _PAIRED_SHARE * files


def _choose_classes(tree: Tree, layout: Layout) -> None:
    folder = layout.folder
    loose, count = tree.own_count(folder), tree.count(folder)
    if loose == count or layout.classes is False:
        return
    if loose:
        layout.classes = False
        layout.notes.append(
            f"there are images beside the subfolders ({first_few(tree.own_images(folder), 1)}), "
            "so all are read without classes. To read the subfolders as classes, pass "
            "classes=[...] to fl.read_images."
        )
    elif folder in layout.splits:
        own = class_folders(tree, folder)
        # A split such as val/images has no classes to share.
        alike = [each for each in layout.splits if set(class_folders(tree, each)) & set(own)]
        shared = sorted({name for each in alike for name in class_folders(tree, each)})
        if any(class_folders(tree, each) != shared for each in alike):
            layout.classes = tuple(shared)
            layout.notes.append(
                "the splits differ in their classes: give each the same classes=, or their "
                "labels will not agree."
            )


def _on_the_rest(tree: Tree, layout: Layout) -> list[str]:
    """Notes on what lies outside the folders that are read."""
    read = tuple(f"{folder}/" for folder in (layout.folder, layout.masks) if folder)
    every_image = list(tree.images(""))
    images = [path for path in every_image if not path.startswith(read)]
    others = [path for path in (*tree.beside, *tree.others()) if not path.startswith(read)]
    notes = [f"left out {count_by_kind(('image', path) for path in images)}."] * bool(images)
    return notes + on_other_files(others, every_image, True, tree.broken_links)


def _within(tree: Tree, folder: str) -> list[str]:
    return [path[len(folder) :].lstrip("/") for path in tree.images(folder)]
