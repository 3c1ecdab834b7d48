"""From a reader's `columns` to the files of each case. Files pair by name, never by position."""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from feedline._errors import (
    FeatureError,
    FeedlineError,
    IncompleteExampleError,
    Location,
    first_few,
    or_skip,
    printable,
    warn,
)
from feedline.formats.volumes._finding import Column, Entry, find_entries
from feedline.formats.volumes._names import CHANNEL_NAME
from feedline.storage._patterns import natural_key
from feedline.storage._remote import Options

#: For each case's name, its files by channel. A file that is no channel is under "".
_Files = dict[str, dict[str, Entry]]


class CaseFiles(NamedTuple):
    name: str
    #: For each column, its file, or one for each channel.
    entries: dict[str, list[Entry]]


def pair_files(
    columns: Mapping[str, Column], stack: Collection[str], options: Options | None
) -> tuple[list[CaseFiles], list[FeedlineError]]:
    """The whole cases in natural order, and an error for each case that lacks a file."""
    found = {key: find_entries(column, options, key in stack) for key, column in columns.items()}
    found = {key: _without_others_files(entries, found) for key, entries in found.items()}
    found = _by_own_parts(found)
    names = {key: {entry.name for entry in entries} for key, entries in found.items()}
    files = {}
    for key, entries in found.items():
        others = {name for other in names if other != key for name in names[other]}
        if not entries[0].channel and (key in stack or _confirms_channels(names[key], others)):
            entries = list(map(_as_channel, entries))
        files[key] = _by_name(key, entries)
    if all(len(cases) == 1 for cases in files.values()) and _is_one_case(columns, found):
        (name,) = next(iter(files.values()))
        files = {key: {name: next(iter(cases.values()))} for key, cases in files.items()}
    channels = {key: _usual_channels(cases) for key, cases in files.items()}
    whole, unpaired = [], []
    for name in sorted({name for cases in files.values() for name in cases}, key=natural_key):
        if error := _lack(name, files, channels):
            unpaired.append(error)
        else:
            entries_of = {key: [files[key][name][c] for c in channels[key]] for key in files}
            whole.append(CaseFiles(name, entries_of))
    if not whole:
        for error in unpaired:
            error.remedy = _how_to_pair(files)
    return whole, unpaired


def _by_own_parts(found: dict[str, list[Entry]]) -> dict[str, list[Entry]]:
    """Rename listed files such as `a_t1` and `a_seg` to `a`, if only then they pair."""

    def shared(entries_of: dict[str, list[Entry]]) -> set[str]:
        names = ({_as_channel(e).name for e in entries} for entries in entries_of.values())
        return set.intersection(*names)

    renamed = {
        key: [entry._replace(name=entry.own_part or entry.name) for entry in entries]
        for key, entries in found.items()
    }
    if shared(found) or not shared(renamed):
        return found
    endings = [entries[0].ending for entries in found.values()]
    if len({tuple(re.findall("[0-9]+", ending)) for ending in endings} - {()}) > 1:
        warn(
            f"the listed files are paired although they end differently: {first_few(endings, 4)}. "
            "If these are not different frames or visits, give patterns to say so."
        )
    return renamed


def _is_one_case(columns: Mapping[str, Column], found: Mapping[str, list[Entry]]) -> bool:
    """Whether the user named the files of one case, which then pair whatever their names."""
    firsts = [entries[0] for entries in found.values()]
    # A list of one file may be a split with one case, so it keeps the check that longer ones have.
    are_splits = all(column.is_list for column in columns.values())
    in_one_folder = len({os.path.dirname(entry.file.name) for entry in firsts}) == 1
    return not any(entry.matched for entry in firsts) and (in_one_folder or not are_splits)


def _without_others_files(entries: list[Entry], found: Mapping[str, list[Entry]]) -> list[Entry]:
    """Beside a column of `*_seg.nii`, one of `*.nii` does not take the labels for more cases."""
    lengths = {entry.path: len(entry.name) for entry in entries}
    others = (entry for column in found.values() for entry in column if entry.matched)
    taken = {entry.path for entry in others if len(entry.name) < lengths.get(entry.path, 0)}
    return [entry for entry in entries if entry.path not in taken] or entries


def _confirms_channels(names: set[str], others: set[str]) -> bool:
    """Whether more of the other columns' names fit ours without nnU-Net's `_0000` than with it."""
    bases = {match[1] for match in map(CHANNEL_NAME.fullmatch, names) if match}
    return len(bases & (others - names)) > len(names & others)


def _as_channel(entry: Entry) -> Entry:
    match = CHANNEL_NAME.fullmatch(entry.name)
    return entry._replace(name=match[1], channel=f"_{match[2]}") if match else entry


def _by_name(key: str, entries: list[Entry]) -> _Files:
    cases: _Files = defaultdict(dict)
    for entry in entries:
        first = cases[entry.name].setdefault(entry.channel, entry)
        if first.path != entry.path:
            raise FeatureError(
                printable(
                    f"two files of {key!r} have the case name {entry.name!r}: "
                    f"{first.path} and {entry.path}."
                ),
                "Give a pattern in which * matches what tells the cases apart. If the files are "
                f"channels, list a pattern for each and pass stack={key!r}.",
            )
    return dict(cases)


def _usual_channels(cases: _Files) -> list[str]:
    """The channels that most cases have. Of two sets that are as common, the larger one counts."""
    counts = Counter(tuple(sorted(channels, key=natural_key)) for channels in cases.values())
    return list(max(counts, key=lambda channels: (counts[channels], len(channels))))


def _lack(
    name: str, files: Mapping[str, _Files], channels: Mapping[str, Sequence[str]]
) -> FeedlineError | None:
    present = next(entry for cases in files.values() for entry in cases.get(name, {}).values())
    for key, cases in files.items():
        if name not in cases:
            cause = f"the case {name!r} has no file for {key!r}."
        elif set(cases[name]) != set(channels[key]):
            ours, usual = _listed(cases[name]), _listed(channels[key])
            cause = f"the case {name!r} has the channels {ours} of {key!r}, and others {usual}."
        else:
            continue
        remedy = or_skip("Restore the file", "leave the case out")
        return IncompleteExampleError(printable(cause), remedy, Location(present.file.name))
    return None


def _listed(channels: Collection[str]) -> str:
    return first_few([each or "(no number)" for each in sorted(channels, key=natural_key)], 8)


def _how_to_pair(files: Mapping[str, Any]) -> str:
    examples = "; ".join(f"{key} has {first_few(list(files[key]), 2)}" for key in files)
    return (
        f"No case is whole: {printable(examples)}. A case's name is what * matched, so put the "
        'rest in the pattern, as in "*_seg.nii.gz".'
    )
