"""The text of a pipeline's `repr`.

Each method notes its step as a short text when it is called. The nodes could not tell the steps
later, since they move some and join others. A text holds on to no data and survives pickling.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from feedline._errors import counted, printable

#: A pipeline's steps, from its reader on. That of a join has a further line for each part.
Steps = tuple[str, ...]

_WIDTH = 96
_MOST_PARTS = 4
_MOST_STEPS = 24
_MOST_COLUMN_TEXT = 4 * _WIDTH


def call_text(name: str, *arguments: object, **options: object) -> str:
    """Return a step as a call. Texts are shown as they are, and options of None are left out."""
    given = [f"{key}={value}" for key, value in options.items() if value is not None]
    return f"{name}({shortened(', '.join([*map(str, arguments), *given]), _WIDTH - 20)})"


def name_of(function: object) -> str:
    """Return the name of a function, or of an object's class. Its `repr` might show a secret."""
    while isinstance(function, functools.partial):
        function = function.func
    try:
        name = function.__name__  # type: ignore[attr-defined]
    except Exception:  # A user's `__getattr__` may raise anything.
        name = None
    return name if isinstance(name, str) else type(function).__name__


def join_text(name: str, parts: Sequence[Steps], **options: object) -> str:
    """Return a join's step, with the steps of its first parts on a line each."""
    lines = [
        shortened(".".join(step.partition("\n")[0] for step in part), _WIDTH)
        for part in parts[:_MOST_PARTS]
    ]
    if len(parts) > _MOST_PARTS:
        lines.append(f"... and {len(parts) - _MOST_PARTS:,} more")
    return "\n    ".join([call_text(name, counted(len(parts), "dataset"), **options), *lines])


def shortened(text: str, width: int) -> str:
    """Return the text on one line, without its middle if it is longer than `width`."""
    text, kept = printable(text), (width - 3) // 2
    return text if len(text) <= width else f"{text[:kept]}...{text[-kept:]}"


def description(title: str, keys: Sequence[object] | None, steps: Steps) -> str:
    if len(steps) > _MOST_STEPS:
        kept = _MOST_STEPS // 2
        steps = (*steps[:kept], f"... {counted(len(steps) - 2 * kept, 'step')}", *steps[-kept:])
    return "\n  ".join([f"{title}\n{_columns_text(keys)}\nSteps:", *steps])


def _columns_text(keys: Sequence[object] | None) -> str:
    if keys is None:
        return "Columns: not known until an element is read"
    lines = ["Columns:"]
    for number, key in enumerate(keys):
        is_full = sum(map(len, lines)) > _MOST_COLUMN_TEXT
        if is_full:
            entry = f"... and {len(keys) - number:,} more"
        else:
            entry = shortened(repr(key), _WIDTH - 20) + "," * (number + 1 < len(keys))
        if len(lines[-1]) + len(entry) >= _WIDTH:
            lines.append(" ")
        lines[-1] += f" {entry}"
        if is_full:
            break
    return "\n".join(lines) if keys else "Columns: none"
