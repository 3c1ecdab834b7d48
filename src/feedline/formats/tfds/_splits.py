"""The splits that dataset_info.json lists, and the parts of them that a `split` text names."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from feedline._arguments import hint
from feedline._errors import Location, StorageError, first_few

_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
_MOST_SHARDS = 10**6
_PART = re.compile(r"([^\[\]]+)(?:\[([^\[\]]*)\])?")
_BOUND = re.compile(r"(?:(-?[0-9][0-9_]{0,24}(?:\.[0-9]*)?|-?\.[0-9]+)(%|shard)?)?")
#: The usual name of a shard: the dataset, the split, the format, its number and their count.
SHARD = re.compile(r"[^-]+-(.+)\.(tfrecord)-[0-9]{5,6}-of-([0-9]{5,6})")


class Split(NamedTuple):
    name: str
    #: The names of its shards within the folder.
    shards: tuple[str, ...]
    #: The examples in each, if dataset_info.json gives them.
    lengths: tuple[int, ...] | None


class Part(NamedTuple):
    """A run of one split's examples."""

    split: str
    start: float | None = None
    stop: float | None = None
    unit: str = ""

    @property
    def is_whole(self) -> bool:
        return self.start is None and self.stop is None

    def span(self, lengths: Sequence[int]) -> range:
        """Its examples, with the rounding of TensorFlow Datasets."""
        total = sum(lengths)

        def place(bound: float) -> int:
            if self.unit == "shard":
                return sum(lengths[: int(bound)])
            number = round(bound * total / 100) if self.unit == "%" else int(bound)
            if abs(number) > total:
                name = first_few([self.split], 1)
                raise ValueError(f"split asks for example {number:,}, and {name} has {total:,}")
            return number + total * (number < 0)

        start = 0 if self.start is None else place(self.start)
        return range(start, total if self.stop is None else place(self.stop))


def parse_parts(text: str, names: Collection[str]) -> list[Part]:
    """The parts of a text such as "train[:80%]+test". `names` are the dataset's splits."""
    if not isinstance(text, str):
        raise TypeError(f'split must be a str such as "train" or "train[:80%]", not {text!r:.80}')
    parts: list[Part] = []
    for term in re.split(r"\s*\+\s*", text.strip()):
        if term == "all":
            parts += map(Part, names)
        elif (match := _PART.fullmatch(term)) and match[1] not in names:
            known = first_few(list(names), 60) + hint(match[1], names)
            raise ValueError(f"there is no split {match[1]!r:.80}: the splits are {known}")
        elif match and (part := _part(*match.groups())):
            parts.append(part)
        else:
            forms = '"train", "train[:80%]", "train[10:20]", "train[:2shard]" or "train+test"'
            raise ValueError(f"split must be like {forms}, not {text!r:.80}")
    return parts


def _part(name: str, selector: str | None) -> Part | None:
    if selector is None:
        return Part(name)
    texts = selector.split(":")
    bounds = [match for match in map(_BOUND.fullmatch, texts) if match]
    units = {bound[2] for bound in bounds if bound[2]}
    if len(bounds) != len(texts) or len(bounds) > 2 or len(units) > 1:
        return None
    unit = units.pop() if units else ""
    numbers = [float(bound[1].replace("_", "")) if bound[1] else None for bound in bounds]
    if any(abs(each) > 100 if unit == "%" else each % 1 for each in filter(None, numbers)):
        return None
    if len(numbers) == 2:
        return Part(name, numbers[0], numbers[1], unit)
    if unit != "shard" or numbers[0] is None:
        return None
    return Part(name, numbers[0], numbers[0] + 1 or None, unit)


def listed_splits(info: Any, path: str) -> dict[str, Split]:
    """The splits of a parsed dataset_info.json. Those of no known shards have none."""
    try:
        return {split["name"]: _listed(info["name"], split) for split in info.get("splits", [])}
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError) as error:
        reason = f"an entry lacks {error}" if isinstance(error, KeyError) else str(error)
        cause = f"this does not list splits as TensorFlow Datasets does: {reason!r:.200}."
        raise StorageError(cause, "Restore it.", Location(path)) from None


def _listed(dataset: str, split: Any) -> Split:
    name, lengths = split["name"], tuple(map(int, split.get("shardLengths", ())))
    template = split.get("filepathTemplate") or _TEMPLATE
    if len(lengths) > _MOST_SHARDS or not all(0 <= length < 1 << 48 for length in lengths):
        raise ValueError("the counts of a split are impossible")
    count = f"{len(lengths):05}"
    template = template.replace("{SHARD_X_OF_Y}", "{SHARD_INDEX}-of-{NUM_SHARDS}")
    values = {"DATASET": dataset, "SPLIT": name, "FILEFORMAT": "tfrecord", "NUM_SHARDS": count}
    for variable, value in values.items():
        if len(template := template.replace(f"{{{variable}}}", value[:1000])) > 1000:
            raise ValueError("the names of its shards are too long")
    if template.startswith("/") or ".." in template.split("/") or not template.isprintable():
        raise ValueError("its shards are not named as files within the folder")
    numbers = (str(number).zfill(len(count)) for number in range(len(lengths)))
    shards = tuple(template.replace("{SHARD_INDEX}", number) for number in numbers)
    if len(set(shards)) < len(shards) or not isinstance(name, str):
        raise ValueError("its shards have no names of their own")
    return Split(name, shards, lengths or None)


def named_splits(names: Iterable[str]) -> dict[str, Split]:
    """The splits that the names of these files show, with the shards that they should have."""
    splits = {}
    for match in filter(None, map(SHARD.fullmatch, names)):
        if match[1] not in splits:
            prefix, total = match[0][: match.end(2)], match[3]
            shards = (f"{prefix}-{n:0{len(total)}}-of-{total}" for n in range(int(total)))
            splits[match[1]] = Split(match[1], tuple(shards), None)
    return splits
