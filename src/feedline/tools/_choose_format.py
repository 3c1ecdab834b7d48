"""Telling the format of files, and which one to read where there are several."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress

from feedline._errors import Location, StorageError, printable
from feedline.formats._format import Format
from feedline.storage._file import File
from feedline.storage._file_types import what_it_is
from feedline.storage._left_out import stem

#: With this many images for each file of other data, that data is a stray, whatever its size.
STRAY = 100
_LARGER = 10
_SIZES_ASKED = 8


def matches(format: Format, file: File) -> bool | None:
    """None if that takes a look into a local file that cannot be read."""
    try:
        return format.matches(file)
    except StorageError:
        if file.needs_copy:
            raise
        return None


def is_example(known: list[Format], name: str) -> bool:
    """Whether a file with this name is one example, as an image is."""
    return any(each.counts(name) for each in known)


def is_data(known: list[Format], file: File) -> bool:
    """Whether a file in a folder is one of a dataset's several files, and not clutter.

    One that cannot be read counts, so that it is reported.
    """
    if any(each.is_part(file.name) for each in known):
        return False
    answers = (matches(each, file) for each in known if each.unit == "files")
    return not is_example(known, file.name) and any(answer is not False for answer in answers)


def examples_prevail(
    examples: Sequence[Callable[[], File]], data: Sequence[Callable[[], File]]
) -> bool:
    """Whether a folder is mostly images. A few pictures do not outweigh one large shard."""
    if len(examples) >= STRAY * len(data) or len(examples) <= len(data):
        return len(examples) > len(data)
    return _bytes(data) <= _LARGER * _bytes(examples)


def choose_format(
    known: list[Format], files: list[File], path: str, given: list[str]
) -> tuple[Format, list[File]]:
    """The format of most of the files, and those files. One that takes the options `given` wins."""
    groups: dict[Format, list[File]] = defaultdict(list)
    unreadable: list[File] = []  # The other files decide for these.
    for file in files:
        (groups[found] if (found := _format_of(known, file)) else unreadable).append(file)
    takers = [f for f in groups if f.unit != "folder" and given and {*given} <= {*f.options}]
    groups = {each: groups[each] for each in takers or groups}
    if not groups:
        return known[0], files
    _drop_companions(known, groups)
    if len(groups) > 1 and (images := next((f for f in groups if f.unit == "folder"), None)):
        others = [file for f, group in groups.items() if f is not images for file in group]
        if examples_prevail([f.latest for f in groups[images]], [f.latest for f in others]):
            groups = {images: groups[images]}
        else:
            del groups[images]
    format = max(groups, key=lambda each: len(groups[each]))
    group = groups[format]
    if 2 * len(group) <= sum(map(len, groups.values())):
        raise several_datasets([each[0] for each in groups.values()], path)
    if format.unit != "files" and len(group) > 1 and not all(format.counts(f.name) for f in group):
        raise several_datasets(group, path)
    chosen = {*group, *unreadable}
    return format, [file for file in files if file in chosen]


def several_datasets(files: list[File], path: str) -> StorageError:
    two = printable(" and ".join(file.name for file in files[:2]))
    cause = f"this names more than one dataset: {two}."
    return StorageError(cause, "Name one file, or give a pattern in quotes.", Location(path))


def _format_of(known: list[Format], file: File) -> Format | None:
    if named := next((each for each in known if each.counts(file.name)), None):
        return named
    default, *others = (each for each in known if each.unit in ("files", "file"))
    # Where a look into a file costs a request, the default may know it by its name first.
    candidates = [default, *others] if file.needs_copy else [*others, default]
    candidates += [each for each in known if each.unit == "folder"]
    answers = []
    for format in candidates:
        if answer := matches(format, file):
            return format
        answers.append(answer)
    if None in answers:
        return None
    for format in known:
        format.refuse(file.name)
    if guess := what_it_is(file):
        cause = f"the commands cannot read this file: it seems to be {guess[0]}."
        raise StorageError(cause, guess[1], Location(file.name))
    return default


def _drop_companions(known: list[Format], groups: dict[Format, list[File]]) -> None:
    """A table beside each shard, with the shard's stem, describes that shard."""
    stems: set[str] = set()
    for format in filter(groups.__contains__, known):
        own = {stem(file.name) for file in groups[format]}
        if format.unit == "files" and 2 * len(own & stems) >= len(own):
            del groups[format]
        stems |= own


def _bytes(files: Sequence[Callable[[], File]]) -> float:
    """About how large they are together."""
    total, some = 0, files[:: len(files) // _SIZES_ASKED + 1]
    for file in some:
        with suppress(StorageError):  # Its reader will report it.
            total += file().size
    return total * len(files) / len(some)
