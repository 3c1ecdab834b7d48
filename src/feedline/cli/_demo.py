"""`feedline demo`."""

from pathlib import Path
from typing import Annotated

import typer


def demo(
    folder: Annotated[
        Path | None, typer.Argument(help="A folder of photos; by default, drawn pictures.")
    ] = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", dir_okay=False, help="The contact sheet.")
    ] = Path("feedline-demo.png"),
) -> None:
    """Pack photos into shards, read them back shuffled and augmented, and time that."""
    from feedline.cli._demo_run import run_demo

    run_demo(folder, output)
