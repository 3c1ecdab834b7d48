"""Timing a training pipeline on the user's own data, and reading the figures for them."""

from __future__ import annotations

import time
import warnings
from dataclasses import replace
from typing import Any, NamedTuple

from feedline._errors import FeatureError, FeedlineWarning, ImageError, Location
from feedline._machine import usable_cores
from feedline._progress import Progress
from feedline.dataset._dataset import Dataset
from feedline.formats._format import DataFiles, Example, Format, OpenedDataset, literal
from feedline.image import Decode, RandomResizedCrop, preset
from feedline.image._decode import check_image
from feedline.image._left_behind import LEFT_BEHIND
from feedline.image._signatures import as_encoded
from feedline.tools._keys import encoded_key, sample

#: For volumes, the side of a patch and the size of a batch.
PATCH_SIDE, PATCHES_A_BATCH = 96, 4
_CROP = 224
_IDLE = 0.02  # A consumer that waits less than this share of its time is the bottleneck.
_BUSY = 0.5  # Reads that compute for less than this share of their time are waiting for storage.
_CROWDED = 0.7  # A thread that gets less of a core shows that other work is using the machine.
_PROBE_SECONDS = 0.04
_LARGE = 4  # Reduced decoding pays well for images with this many times the crop's side.


class BenchOptions(NamedTuple):
    seconds: float = 5.0
    batch_size: int = 64
    #: How long a training step takes, in seconds.
    step: float = 0.0
    threads: int | None = None
    window: int | None = None
    preset: str | None = None
    augment: bool = False
    fast: bool = False


class BenchReport(NamedTuple):
    python: str
    examples: int
    examples_per_second: float
    #: How many cores were kept busy.
    cores: float
    #: As from `iterator.stats()`.
    stats: dict[str, Any]
    #: "consumer", "storage", or the name of a stage.
    bottleneck: str
    advice: list[str]


def bench(found: DataFiles, opened: OpenedDataset, options: BenchOptions) -> BenchReport:
    examples = sample(opened.dataset)
    if not examples:
        raise FeatureError("there is no example to read.", "", Location(found.path))
    key = encoded_key(examples)
    if key is None and (options.preset or options.augment or options.fast):
        raise ValueError(
            "--preset, --augment and --fast are for encoded images, and there are none"
        )
    sizes = _sizes(examples, key) if key else []
    window = f", window={options.window}" if options.window else ""
    dataset = opened.dataset.shuffle(0, window=options.window).repeat()
    python = f"{opened.python}.shuffle(0{window}).repeat()"
    if key:
        transform, text = _decoder(key, len(set(sizes)) == 1, options)
        dataset, python = dataset.map(transform), f"{python}.map({text})"
    dataset, python = dataset.batch(options.batch_size), f"{python}.batch({options.batch_size})"
    if options.threads:
        dataset = dataset.prefetch(threads=options.threads)
        python += f".prefetch(threads={options.threads})"
    with warnings.catch_warnings():
        # Only the images are timed, so it does not matter that a crop leaves boxes behind.
        warnings.filterwarnings("ignore", f".*{LEFT_BEHIND}", FeedlineWarning)
        count, rate, cores, stats = _run(dataset, options)
    share = _share_of_a_core()
    bottleneck = find_bottleneck(stats, cores / share, options.step)
    advice = _advice(bottleneck, found.format, options, sizes, stats["threads"])
    if share < _CROWDED:
        advice.insert(0, f"Other work is using the machine: a thread gets {share:.0%} of a core.")
    if count > len(opened.dataset) and bottleneck != "consumer":
        advice.append(
            "The data was read more than once, so it came from memory: "
            "more data than fits there may be slower."
        )
    return BenchReport(python, count, rate, cores, stats, bottleneck, advice)


def find_bottleneck(stats: dict[str, Any], cores: float, step: float) -> str:
    running = stats["elapsed"] - stats["first_wait"]
    if step and stats["wait"] < _IDLE * running:
        return "consumer"
    stages: dict[str, float] = stats["stages"]
    slowest = max(stages, key=stages.__getitem__)
    if slowest != "read":
        return slowest
    # Threads that queue for a lock or a core wait too, but then at least one of them is computing.
    computing = cores * stats["elapsed"] - (sum(stages.values()) - stages["read"])
    return "storage" if computing < _BUSY * min(stages["read"], stats["elapsed"]) else "read"


def _share_of_a_core() -> float:
    """Measure what a busy thread gets, so that a crowded processor is not taken for storage."""
    began, used = time.perf_counter(), time.thread_time()
    while time.thread_time() - used < _PROBE_SECONDS:
        pass
    return min(1.0, _PROBE_SECONDS / (time.perf_counter() - began))


def _sizes(examples: list[Example], key: str) -> list[tuple[int, int]]:
    """Give the images' sizes. If none is sound, raise: a repeating pass would never end."""
    sizes, errors = [], []
    for example in examples:
        try:
            sizes.append(check_image(as_encoded(example[key]) or b"")[:2])
        except ImageError as error:
            errors.append(error)
    if not sizes:
        raise ImageError(f"no sampled image is sound: {errors[0].cause}", "Run `feedline verify`.")
    return sizes


def _decoder(key: str, one_size: bool, options: BenchOptions) -> tuple[Decode, str]:
    """Give a `Decode` and its Python. Without a preset, it crops only if the sizes differ."""
    fast = ", fast=True" * options.fast
    if options.preset:
        transform = preset(options.preset, options.augment, fast=options.fast)
        text = (
            f"fl.image.preset({literal(options.preset)}{', augment=True' * options.augment}{fast})"
        )
        if key != transform.key:
            text = f"dataclasses.replace({text}, key={literal(key)})"
        return replace(transform, key=key), text
    if one_size and not options.augment:
        return Decode(key, fast=options.fast), f"fl.image.Decode({literal(key)}{fast})"
    crop = f"crop=fl.image.RandomResizedCrop({_CROP}), mirror=True"
    transform = Decode(key, crop=RandomResizedCrop(_CROP), mirror=True, fast=options.fast)
    return transform, f"fl.image.Decode({literal(key)}, {crop}{fast})"


def _run(batches: Dataset, options: BenchOptions) -> tuple[int, float, float, dict[str, Any]]:
    """Examples read, their rate after the first batch, busy cores, and the iterator's figures."""
    used = time.process_time()
    with iter(batches) as iterator, Progress("Timing", 100) as progress:
        first = _rows(next(iterator))
        began, count, percent = time.perf_counter(), 0, 0
        while True:
            if options.step:
                time.sleep(options.step)
            count += _rows(next(iterator))
            if (elapsed := time.perf_counter() - began) >= options.seconds:
                break
            if (now := int(100 * elapsed / options.seconds)) > percent:
                progress.advance(now - percent)
                percent = now
        stats, used = iterator.stats(), time.process_time() - used
    return first + count, count / elapsed, used / stats["elapsed"], stats


def _rows(batch: Example) -> int:
    return len(next(iter(batch.values())))


def _advice(
    bottleneck: str,
    format: Format,
    options: BenchOptions,
    sizes: list[tuple[int, int]],
    threads: int,
) -> list[str]:
    advice = []
    if bottleneck == "consumer":
        return ["The data keeps up with the training step: a faster pipeline would gain nothing."]
    if bottleneck == "storage":
        if not options.window and format.unit == "files":
            advice.append("Keep reads close together: --window 10000, or shuffle(window=10_000).")
        more = 4 * threads
        advice.append(f"Keep more reads in flight: --threads {more}, or prefetch(threads={more}).")
        advice.append("Copy the data to a local SSD.")
    elif bottleneck == "Decode":
        if not options.fast and any(min(size) >= _LARGE * _CROP for size in sizes):
            advice.append("Large JPEGs can be decoded at reduced size: --fast, or fast=True.")
        advice.append("Store JPEGs at about the size that the model takes; PNG is slower.")
        advice.append("If the decoded images fit in memory, cache() them before random transforms.")
    else:
        advice.append("Read only the columns that the model takes, with select().")
        if format.unit != "cases":
            advice.append("Small examples go faster in larger batches: try a larger --batch-size.")
        advice += format.advice
    if bottleneck in ("storage", "read") and format.unit in ("file", "folder"):
        advice.insert(0, "Pack the files into shards with `feedline convert`.")
    if bottleneck != "storage":
        advice.append(
            f"Use all {usable_cores()} cores: --threads {usable_cores()}."
            if threads < usable_cores()
            else f"Give the process more cores: it may use {usable_cores()}."
        )
    return advice
