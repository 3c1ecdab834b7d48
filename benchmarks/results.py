"""results.json, which holds the medians that the chart and the documentation show."""

import json
import platform
import re
from collections.abc import Mapping
from datetime import date
from pathlib import Path

PATH = Path(__file__).with_name("results.json")

# The median seconds of each contender, by the title of each race that the running suite reported.
races: dict[str, dict[str, float]] = {}


def load() -> dict:
    """By suite: when and where it ran, and its races."""
    return json.loads(PATH.read_text()) if PATH.exists() else {}


def save(suite: str) -> None:
    """Replace one suite's entry with the races of this process, if there were any."""
    if not races:
        return
    from feedline import __version__

    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    entry = {
        "date": str(date.today()),
        "feedline": __version__,
        "processor": model[1] if model else platform.machine(),
        "seconds": {
            title: {name: float(f"{taken:.5g}") for name, taken in seconds.items()}
            for title, seconds in races.items()
        },
    }
    PATH.write_text(json.dumps(dict(sorted((load() | {suite: entry}).items())), indent=2) + "\n")


def ratios(seconds: Mapping[str, float]) -> dict[str, float]:
    """The speed of each of our contenders over the fastest peer's. Without a peer there are none.

    Names that begin with "feedline" are ours, those that begin with "limit" are bounds, and
    the rest are peers.
    """
    peers = [time for name, time in seconds.items() if not name.startswith(("feedline", "limit"))]
    ours = [name for name in seconds if name.startswith("feedline") and peers]
    return {name: min(peers) / seconds[name] for name in ours}
