"""`feedline verify`."""

import os

import typer

from feedline._errors import counted
from feedline.cli import _options as options
from feedline.cli._messages import reading_data
from feedline.cli._printing import say, say_json, say_notes


def verify(
    path: options.DataPath,
    column: options.VolumeColumns = None,
    per: options.Per = None,
    split: options.Split = None,
    images: options.Images = None,
    masks: options.Masks = False,
    settings: options.StorageOptions = None,
    ray: options.Ray = None,
    as_json: options.AsJson = False,
) -> None:
    """Check every checksum and image, and list all faults.

    The exit code is 0 only if everything could be checked and nothing is damaged.

    Example: feedline verify shards/
    """
    from feedline.formats._format import ReadOptions
    from feedline.tools import _verify
    from feedline.tools._open import find_to_verify

    if ray is not None and images:  # The workers have working folders of their own.
        images = os.path.abspath(os.path.expanduser(images))
    given = ReadOptions(column, per=per, split=split, images=images, masks=masks)
    with reading_data(log_skips=False):
        storage = options.storage_options(settings)
        if ray is None:
            report = _verify.verify(found := find_to_verify(path, given, storage))
        else:
            from feedline.integrations._ray_tasks import connected, map_files

            with connected(ray):
                report = _verify.verify(found := find_to_verify(path, given, storage), map_files)
    if as_json:
        faults = [
            {
                "path": place.path,
                "index": place.index_in_file,
                "count": count,
                "offset": place.offset,
                "name": place.name,
                "cause": cause,
            }
            for place, cause, count in report.problems
        ]
        sound = {"examples": report.examples, "images": report.images, "exif_turned": report.turned}
        sound |= {"unchecked_images": report.unchecked} if report.unchecked else {}
        say_json({**sound, "faults": faults, "notes": report.notes})
    else:
        for place, cause, count in report.problems:
            more = f" and the next {count - 1:,}" if count > 1 else ""
            say(f"{place}{more}: {cause}")
        say_notes(report.notes)
        if report.turned:
            turned = counted(report.turned, "image")
            say(f"Note: EXIF orientation would turn {turned}; Decode does so only with exif=True.")
        verdict = [f"Could not check {counted(report.unchecked, 'image')}"] * bool(report.unchecked)
        verdict += [counted(len(report.problems), "fault")] * bool(report.problems)
        total = f"{counted(report.examples, 'example')}, with {counted(report.images, 'image')}"
        total = counted(report.examples, "case") if found.format.unit == "cases" else total
        say(f"{'. '.join(verdict) or 'No faults'}. Sound: {total}.")
        if report.problems and report.examples and not found.format.not_converted:
            say("`feedline convert --skip-damaged` copies what is sound.")
    raise typer.Exit(1 if report.problems or report.unchecked else 0)
