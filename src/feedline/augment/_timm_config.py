"""Reading the text that configures timm's RandAugment."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from feedline.augment._amounts import as_number
from feedline.augment._policy_changes import MOST_OPS

_WHOLE, _DECIMAL = r"\d{1,9}", r"\d{1,9}(?:\.\d*)?"
# For each word: its field, the form of its value, and the bounds of that.
_NUMBERS = {
    "n": ("ops", _WHOLE, 1, MOST_OPS),
    "p": ("probability", _DECIMAL, 0, 1),
    "m": ("magnitude", _WHOLE, 0, 1000),
    "mstd": ("deviation", _DECIMAL, 0, float("inf")),
    "mmax": ("cap", _WHOLE, 1, 1000),
    "inc": ("increasing", _WHOLE, 0, 1),
}
_BLURS = (
    "timm's blur there is Pillow's box filter. Use OneOf([Grayscale(), Solarize(...), Blur(...)])."
)
_UNSUPPORTED = {
    "t3a": _BLURS,
    "t3aw": _BLURS,
    "w0": "timm has dropped it too. Its weighted list is now tweights.",
    "mstdinf": "timm passes over it. For a uniform magnitude, write mstd101.",
}


class TimmConfig(NamedTuple):
    """The words of a config, with timm's defaults."""

    ops: int = 2
    probability: float = 0.5
    magnitude: int = 10
    deviation: float = 0
    cap: int = 10
    increasing: int = 0
    weighted: bool = False


def read_config(config: Any) -> TimmConfig:
    """Parse a text such as "rand-m9-mstd0.5-inc1". No word is passed over."""
    if not isinstance(config, str):
        raise TypeError(f'config must be a text such as "rand-m9-mstd0.5-inc1", not {config!r}')
    first, *words = config.split("-")
    if first != "rand":
        raise ValueError(f'a config of RandAugment begins with "rand", but {config!r} does not')
    found: dict[str, Any] = {}
    for word in words:
        name, value = _read_word(word, config)
        if name in found:
            raise ValueError(f"{word!r} in {config!r} sets what an earlier word has set")
        found[name] = value
    return TimmConfig(**found)


def _read_word(word: str, config: str) -> tuple[str, float]:
    if word == "tweights":
        return "weighted", True
    if word in _UNSUPPORTED:
        raise ValueError(f"{word!r} in {config!r} is not supported: {_UNSUPPORTED[word]}")
    for key, (name, form, least, most) in _NUMBERS.items():
        if match := re.fullmatch(f"{key}({form})", word, re.ASCII):
            number = int(match[1]) if form == _WHOLE else float(match[1])
            return name, as_number(f"{key} in {config!r}", number, least, most)
    raise ValueError(
        f"{word!r} in {config!r} is not a word of timm's RandAugment. "
        "The words have the forms n2, p0.5, m9, mstd0.5, mmax10, inc1 and tweights."
    )
