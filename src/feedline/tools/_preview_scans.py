"""The `preview` command's work on stored volumes, which are never held whole."""

from __future__ import annotations

import math

import numpy as np
from PIL import Image

from feedline._arguments import one_of
from feedline._errors import FeatureError, FeedlineError, Location
from feedline._progress import Progress
from feedline.formats._format import DataFiles, Scans
from feedline.formats._scan_threads import on_all_cores
from feedline.tools._draw_planes import are_colours, draw_scan, sheet_columns
from feedline.tools._preview import PreviewOptions, PreviewReport


def preview_scans(
    found: DataFiles, scans: Scans, notes: list[str], options: PreviewOptions
) -> PreviewReport:
    """Cases drawn at random, in the dataset's order. Damaged ones go into the notes."""
    if options.preset:
        raise ValueError("--preset is for images, and these are volumes")
    keys, notes = list(scans.dtypes), list(notes)
    label = scans.label if options.label is None else one_of("--label", options.label, keys)
    key = next((each for each in keys if each != label), keys[0])
    key = key if options.key is None else one_of("--key", options.key, keys)

    def draw(index: int) -> list[tuple[Image.Image, str]]:
        return draw_scan(scans.cases[index], key, label, options.size, index)

    order = np.random.default_rng(options.seed).permutation(list(scans.cases)).tolist()
    shown: dict[int, list[tuple[Image.Image, str]]] = {}
    with Progress("Drawing", min(len(order), options.number)) as progress:
        while order and (wanted := options.number - len(shown)):
            some, order = order[:wanted], order[wanted:]
            for index, result in zip(some, on_all_cores(draw, some), strict=True):
                if isinstance(result, FeedlineError):
                    notes.append(f"passed over example {index}: {result}".partition("\n")[0])
                else:
                    shown[index] = result
                    progress.advance()
    if not shown:
        raise FeatureError("no example can be shown.", "".join(notes[-1:]), Location(found.path))
    first = scans.cases[min(shown)]
    if (channels := math.prod(first.volumes[key].shape[len(first.shape) :])) > 1:
        shown_as = "as colours" if are_colours(channels, scans.dtypes[key]) else "by the first"
        notes.append(f"the {channels} channels of {key} are shown {shown_as}.")
    pictures, captions = zip(*(pair for n in sorted(shown) for pair in shown[n]), strict=True)
    columns = sheet_columns(len(shown), len(pictures))
    return PreviewReport(key, list(pictures), list(captions), notes, len(shown), columns)
