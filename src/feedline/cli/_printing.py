"""Output in which the user's text stays text.

Each argument is one line. A line break inside it can only be the user's, and is escaped too.
"""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

from feedline._errors import printable


def say(*lines: str) -> None:
    _write(lines, sys.stdout)


def say_json(report: dict[str, Any]) -> None:
    say(*json.dumps(report, indent=2).splitlines())


def say_notes(notes: Iterable[str]) -> None:
    for note in notes:
        say(f"Note: {note}")


def say_table(rows: Sequence[Sequence[str]]) -> None:
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say(("  " + "  ".join(map(str.ljust, row, widths))).rstrip())


def complain(*lines: str) -> None:
    _write(lines, sys.stderr)


def _write(lines: Iterable[str], stream: TextIO) -> None:
    encoding = stream.encoding or "utf-8"
    text = "\n".join(map(printable, lines))
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
