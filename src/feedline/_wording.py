"""Pieces of messages: counts, short lists, and remedies that name an argument."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from feedline._errors import printable


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith(('s', 'ch')) else 's'}"


def first_few(items: Sequence[object], most: int) -> str:
    """Up to `most` of the user's names, and an ellipsis if there are more."""
    return printable(", ".join(map(str, items[:most])) + ", ..." * (len(items) > most))


class Remedy(str):
    """Advice that names Python's arguments, with its wording for the command line beside it."""

    with_options: str

    def __new__(cls, text: str, with_options: str = "") -> Self:
        remedy = super().__new__(cls, text)
        remedy.with_options = with_options or text
        return remedy

    def __add__(self, more: str) -> Remedy:
        return Remedy(f"{self}{more}", self.with_options + for_command_line(more))

    def __radd__(self, before: str) -> Remedy:
        return Remedy(before) + self


def naming(template: str, argument: str, option: str) -> Remedy:
    """A remedy whose `{}` is `argument` in Python and `option` on the command line."""
    return Remedy(template.format(argument), template.format(option))


def or_skip(remedy: str, purpose: str = "read past it") -> Remedy:
    """What to do about damage, and how to go on without doing it."""
    return naming(f"{remedy}, or pass {{}} to {purpose}.", 'on_error="skip"', "--skip-damaged")


def for_command_line(remedy: str) -> str:
    return remedy.with_options if isinstance(remedy, Remedy) else remedy


VERIFY_OR_SKIP = or_skip("Run `feedline verify` to list all damage")
RENAME_OR_OVERWRITE = naming("Choose another name, or pass {}.", "overwrite=True", "--overwrite")
ONE_DATASET_EACH = naming("If each dataset is one example, use {}.", "read_hdf5_group", "--group")
