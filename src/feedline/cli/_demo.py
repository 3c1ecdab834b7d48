"""`feedline demo`."""

from pathlib import Path
from typing import Annotated

import typer


def demo(
    folder: Annotated[
        Path | None, typer.Argument(help="A folder of photos. Without it, pictures are drawn.")
    ] = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", dir_okay=False, help="The picture to write.")
    ] = Path("feedline-demo.png"),
) -> None:
    """Try feedline on your photos, or on drawn pictures.

    It packs them into temporary shards, times reading them back shuffled and augmented, and saves
    a sheet of the results.
    """
    from feedline.cli._demo_run import run_demo

    run_demo(folder, output)
