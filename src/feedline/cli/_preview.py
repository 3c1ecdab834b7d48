"""`feedline preview`."""

import shlex
from typing import Annotated

import typer

from feedline._errors import counted
from feedline.cli import _options as options
from feedline.cli._messages import reading_data
from feedline.cli._printing import say, say_json, say_notes


def preview(
    context: typer.Context,
    path: options.DataPath,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="The .png or .jpg file to write.")
    ] = "feedline-preview.png",
    count: Annotated[
        int,
        typer.Option(
            "--count", "-n", min=1, max=400, metavar="N", help="How many examples to draw."
        ),
    ] = 24,
    size: Annotated[
        int, typer.Option(min=32, max=1024, metavar="PIXELS", help="The side of each picture.")
    ] = 256,
    seed: options.Seed = 0,
    preset: options.Preset = None,
    augment: options.Augment = False,
    tensorboard: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Also write the pictures there, for TensorBoard."),
    ] = None,
    key: Annotated[
        str | None, typer.Option("--key", metavar="KEY", help="The column that holds the images.")
    ] = None,
    label: options.Label = None,
    column: options.Columns = None,
    group: options.Group = None,
    per: options.Per = None,
    merge: options.Merge = None,
    complex: options.Complex = False,
    split: options.Split = None,
    images: options.Images = None,
    masks: options.Masks = False,
    captions: options.Captions = None,
    index: options.Index = None,
    settings: options.StorageOptions = None,
    as_json: options.AsJson = False,
) -> None:
    """Draw a sheet of examples, with labels, boxes and masks.

    Example: feedline preview data/ --preset resnet_v1 --augment -o sheet.png
    """
    import numpy as np

    from feedline import image
    from feedline.integrations.tensorboard import ImageWriter
    from feedline.tools import _preview
    from feedline.tools._contact_sheet import contact_sheet, sheet_path
    from feedline.tools._open import by_layout, open_dataset
    from feedline.tools._preview_scans import preview_scans

    target = sheet_path(output)
    if augment and not preset:
        raise ValueError("--augment needs a --preset, such as resnet_v1")
    transform = image.preset(preset, augment) if preset else None
    chosen = _preview.PreviewOptions(count, size, key, label, transform, seed)
    with reading_data(log_skips=True):
        found = options.find(path, context)
        found = by_layout(found, bool(key or label))
        opened = open_dataset(found)
        _preview.check_outside(output, found)
        if opened.scans:
            shown = preview_scans(found, opened.scans, opened.notes, chosen)
        else:
            shown = _preview.preview(found, opened, chosen)
    contact_sheet(shown.pictures, shown.captions, size, shown.columns).save(target)
    if tensorboard:
        with ImageWriter(tensorboard) as writer:
            pictures = list(map(np.asarray, shown.pictures))
            writer.write(pictures, 0, name="preview", count=len(pictures))
    if as_json:
        say_json(
            {"file": output, "key": shown.key, "captions": shown.captions, "notes": shown.notes}
        )
        return
    say_notes(shown.notes)
    examples = counted(len(opened.dataset), "example")
    say(f"Drew {shown.examples} of {examples}, from {shown.key}, on {output}")
    if tensorboard:
        say(f"See them with: tensorboard --logdir {shlex.quote(tensorboard)}")
