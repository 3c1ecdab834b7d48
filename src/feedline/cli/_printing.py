"""Output in which the user's text stays text."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

from feedline._errors import printable


def say(text: str = "") -> None:
    _write(text, sys.stdout)


def say_json(report: dict[str, Any]) -> None:
    say(json.dumps(report, indent=2))


def say_notes(notes: Iterable[str]) -> None:
    for note in notes:
        say(f"Note: {printable(note)}")


def say_table(rows: Sequence[Sequence[str]]) -> None:
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say(("  " + "  ".join(map(str.ljust, row, widths))).rstrip())


def complain(text: str) -> None:
    _write(text, sys.stderr)


def _write(text: str, stream: TextIO) -> None:
    encoding = stream.encoding or "utf-8"
    lines = "\n".join(map(printable, text.split("\n")))
    print(lines.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
