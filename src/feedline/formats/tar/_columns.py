"""Which members make which columns: from the user's `columns`, or from what the shards hold."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from feedline._arguments import nearest
from feedline._errors import (
    CorruptRecordError,
    FeatureError,
    Location,
    first_few,
    naming,
    printable,
    warn,
)
from feedline.formats._format import literal

KEY = "__key__"
#: For each key, the suffixes that it is taken from. The first that an example has counts.
Choice = dict[str, tuple[str, ...]]
ColumnsArgument = Mapping[str, str] | Sequence[str] | None

IMAGE_SUFFIXES = ("jpg", "jpeg", "png", "webp", "tif", "tiff", "bmp", "gif", "avif", "heic")
_TYPED = ("cls", "txt", "npy")
_LOWER_CASE = str.maketrans({chr(code): chr(code + 32) for code in range(65, 91)})


def kind_of(suffix: str) -> str:
    """The last part of a suffix if it sets a type, and "" for plain bytes."""
    last = suffix.rpartition(".")[2]
    return last if last in _TYPED or suffix == KEY else ""


def stored_suffix(suffix: str) -> str:
    return suffix.translate(_LOWER_CASE)


def checked_columns(columns: ColumnsArgument) -> Choice | None:
    if columns is None:
        return None
    if isinstance(columns, str | bytes) or not isinstance(columns, Iterable):
        raise TypeError(f'columns must be a list or a dict, as in ["jpg", "cls"], not {columns!r}')
    pairs: Any = columns.items() if isinstance(columns, Mapping) else ((c, c) for c in columns)
    chosen = {}
    for key, text in pairs:
        if not isinstance(key, str) or not isinstance(text, str):
            raise TypeError(f'columns takes suffixes such as "jpg;png", not {key!r}: {text!r}')
        suffixes = [stored_suffix(part.strip().lstrip(".")) for part in text.split(";")]
        if not all(suffixes):
            raise ValueError(f"{text!r} in columns has an empty suffix")
        if len(set(map(kind_of, suffixes))) > 1:
            raise ValueError(f"the suffixes of {text!r} give values of different types")
        chosen[key] = tuple(dict.fromkeys(suffixes))
    if not chosen:
        raise ValueError("columns is empty: leave it out to read every suffix")
    return chosen


class Census:
    """How many members have each suffix, among some examples."""

    def __init__(self) -> None:
        self.examples = 0
        self.suffixes: Counter[str] = Counter()
        #: Why a shard's only example was not counted.
        self.damage = ""

    def usual(self) -> Choice:
        """A column for each suffix that at least half of the examples have."""
        suffixes = sorted(s for s, count in self.suffixes.items() if 2 * count >= self.examples)
        return {KEY: (KEY,)} | {suffix: (suffix,) for suffix in suffixes if suffix != KEY}

    def proposed(self) -> Choice:
        """Like `usual`, but image formats that stand in for each other make one column."""
        groups: dict[str, list[str]] = {}
        for suffix, count in self.suffixes.most_common():
            stem, _, last = suffix.rpartition(".")
            if last in IMAGE_SUFFIXES and count < self.examples:
                groups.setdefault(stem, []).append(suffix)
        chosen = self.usual()
        for stem, group in groups.items():
            total = sum(self.suffixes[suffix] for suffix in group)
            if len(group) > 1 and self.examples / 2 <= total <= self.examples:
                chosen = {key: value for key, value in chosen.items() if key not in group}
                chosen[f"{stem or 'image'}/encoded"] = tuple(group)
        return chosen

    def left_out(self, chosen: Choice) -> list[str]:
        """Words for each suffix that no column takes."""
        taken = {suffix for suffixes in chosen.values() for suffix in suffixes}
        counts = self.suffixes.most_common()
        return [f"{suffix} ({count:,})" for suffix, count in counts if suffix not in taken]

    def infer(self, path: str) -> Choice:
        """The usual columns, with a warning if there is more."""
        chosen, better = self.usual(), self.proposed()
        if better != chosen:
            advice = f"Pass columns={literal(as_argument(better))}."
            warn(f"the examples' images have different suffixes. {advice}", path, stacklevel=4)
        elif rare := self.left_out(chosen):
            few = f"under half of {self.examples:,} examples have these suffixes"
            advice = "Pass columns= to choose."
            warn(f"{few}, which are left out: {first_few(rare, 8)}. {advice}", path, stacklevel=4)
        return chosen

    def check(self, chosen: Choice, path: str) -> None:
        """Refuse a column that no example has, which is a mistake and not damage."""
        for suffixes in chosen.values():
            if self.examples and not any(self.suffixes[s] or s == KEY for s in suffixes):
                present = first_few([suffix for suffix, _ in self.suffixes.most_common()], 20)
                remedy = naming("Give {} some of these: ", "columns=", "--column") + f"{present}."
                if close := nearest(suffixes[0], self.suffixes):
                    remedy += f" Did you mean {close!r}?"
                raise FeatureError(
                    f"no example has a member with the suffix {printable(' or '.join(suffixes))}.",
                    remedy,
                    Location(path),
                )


def no_whole_example(cause: str, path: str) -> CorruptRecordError:
    """For data whose only example lies beside damage, and may have lost members."""
    return CorruptRecordError(
        cause, "Pass columns=, since no whole example shows them.", Location(path)
    )


def as_argument(chosen: Choice) -> dict[str, str] | list[str]:
    """The `columns` that gives this choice."""
    texts = {key: ";".join(suffixes) for key, suffixes in chosen.items()}
    return list(texts) if all(key == text for key, text in texts.items()) else texts
