"""A reader's call, as the `repr` of its dataset or stream shows it."""

import os
from collections.abc import Mapping
from itertools import islice
from typing import TypeVar

from feedline.dataset._description import call_text, shortened
from feedline.dataset._pipeline import Pipeline
from feedline.storage._remote import redact

_P = TypeVar("_P", bound=Pipeline)


def shown_as(pipeline: _P, reader: str, *arguments: object) -> _P:
    """Make the reader's call the only step that its new pipeline shows, and return the pipeline."""
    on_error = "'skip'" if pipeline._node.info.skips else None
    pipeline._shown = (call_text(reader, *map(_text, arguments), on_error=on_error),)
    return pipeline


def _text(value: object) -> str:
    """Return a path without its secrets, a number, or the start of a collection of these."""
    if isinstance(value, str | os.PathLike):
        return shortened(repr(redact(os.fsdecode(value))), 48)
    if isinstance(value, Mapping):
        first = [f"{key!r}: {_text(each)}" for key, each in islice(value.items(), 1)]
        return f"{{{', '.join(first + ['...'] * (len(value) > 1))}}}"
    if isinstance(value, list | tuple):
        most = 4 if value and isinstance(value[0], int) else 1
        return f"[{', '.join([*map(_text, value[:most])] + ['...'] * (len(value) > most))}]"
    return str(value) if isinstance(value, int) else "..."
