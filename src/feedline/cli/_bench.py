"""`feedline bench`."""

from typing import Annotated

import typer

from feedline._errors import counted
from feedline.cli import _options as options
from feedline.cli._messages import reading_data
from feedline.cli._printing import say, say_json, say_notes, say_table

_BOTTLENECKS = {
    "consumer": "the training step",
    "storage": "storage, for which the threads wait",
    "read": "reading and parsing",
    "Decode": "decoding images",
    "batch": "forming batches",
}


def bench(
    context: typer.Context,
    path: options.DataPath,
    seconds: Annotated[
        float, typer.Option(min=0.01, metavar="S", help="How many seconds to run.")
    ] = 5,
    batch_size: Annotated[
        int,
        typer.Option(
            min=1,
            max=10**7,
            metavar="N",
            help="The examples in a batch. For volumes the default is 4.",
        ),
    ] = 64,
    step_ms: Annotated[
        float,
        typer.Option(
            min=0,
            max=1e6,
            metavar="MS",
            help="Wait this long after each batch, as your training step would.",
        ),
    ] = 0,
    threads: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="How many threads. By default, one for each core."),
    ] = None,
    window: options.Window = None,
    preset: options.Preset = None,
    augment: options.Augment = False,
    fast: Annotated[
        bool, typer.Option("--fast", help="Decode large JPEGs at a reduced size.")
    ] = False,
    patch: Annotated[
        int | None,
        typer.Option(
            min=1, max=4096, metavar="N", help="Volumes: the side of a patch. By default 96."
        ),
    ] = None,
    column: options.Columns = None,
    group: options.Group = None,
    per: options.Per = None,
    merge: options.Merge = None,
    complex: options.Complex = False,
    split: options.Split = None,
    images: options.Images = None,
    index: options.Index = None,
    settings: options.StorageOptions = None,
    as_json: options.AsJson = False,
) -> None:
    """Time the loading of your data, and name the bottleneck.

    It runs a shuffled, batched pipeline, and says what to try if that is too slow.

    Example: feedline bench shards/ --step-ms 80
    """
    from feedline.tools import _bench
    from feedline.tools._open import open_dataset

    step = step_ms / 1e3
    chosen = _bench.BenchOptions(seconds, batch_size, step, threads, window, preset, augment, fast)
    with reading_data(log_skips=True):
        found = options.find(path, context)
        opened = open_dataset(found)
        if opened.scans:
            opened = opened.scans.patches(patch or _bench.PATCH_SIDE)
            if getattr(context.get_parameter_source("batch_size"), "name", "") == "DEFAULT":
                chosen = chosen._replace(batch_size=_bench.PATCHES_A_BATCH)
        elif patch:
            raise ValueError("--patch is only for volumes")
        timing = _bench.bench(found, opened, chosen)
    if as_json:
        say_json({**timing._asdict(), "notes": opened.notes})
        return
    stats = timing.stats
    say_notes(opened.notes)
    say(f"Timed {timing.python}", "")
    say(
        f"{timing.examples_per_second:,.0f} examples per second: "
        f"{counted(stats['elements'], 'batch')} in {stats['elapsed']:.1f} s, "
        f"on {counted(stats['threads'], 'thread')} that kept {timing.cores:.1f} cores busy."
    )
    if stats["skipped"]:
        say(f"Passed over {counted(stats['skipped'], 'damaged example')}.")
    say(
        f"The first batch took {stats['first_wait'] * 1e3:,.0f} ms. After it, the consumer waited "
        f"{stats['wait'] / (stats['elapsed'] - stats['first_wait']):.1%} of the time."
    )
    say("", "Time in each stage, summed over threads")
    total = sum(stats["stages"].values())
    stages = stats["stages"].items()
    say_table([[name, f"{t:7.2f} s", f"{t / total:6.1%}"] for name, t in stages])
    say("", f"The bottleneck is {_BOTTLENECKS.get(timing.bottleneck, timing.bottleneck)}.")
    for advice in timing.advice:
        say(f"  - {advice}")
