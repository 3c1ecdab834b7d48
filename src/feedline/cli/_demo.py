"""`feedline demo`."""

from pathlib import Path
from typing import Annotated

import typer

from feedline.cli._printing import say


def demo(
    folder: Annotated[
        Path | None, typer.Argument(help="A folder of photos; by default, drawn pictures.")
    ] = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", dir_okay=False, help="The contact sheet.")
    ] = Path("feedline-demo.png"),
) -> None:
    """Pack photos into shards, read them back shuffled and augmented, and time that."""
    from feedline.cli._round_trip import run_demo

    result = run_demo(folder, output)
    say(f"Packed {result.packed:,} images into {result.shards} temporary shards.")
    if result.skipped:
        say(f"Passed over {result.skipped:,} that could not be decoded.")
    say(
        f"Read {result.read:,} shuffled, randomly cropped 224 x 224 images on "
        f"{result.threads} threads: {result.read / result.seconds:,.0f} images per second."
    )
    say(f"Saved a contact sheet to {output}")
