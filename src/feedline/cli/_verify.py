"""`feedline verify`."""

import os

import typer

from feedline._wording import counted
from feedline.cli import _options as options
from feedline.cli._messages import reading_data
from feedline.cli._printing import say, say_json, say_notes


def verify(
    path: options.DataPath,
    images: options.Images = None,
    masks: options.Masks = False,
    settings: options.StorageOptions = None,
    ray: options.Ray = None,
    as_json: options.AsJson = False,
) -> None:
    """Check every checksum and image, and list all faults."""
    from feedline.tools import _verify
    from feedline.tools._open_data import Reading

    reading = Reading(images=images, masks=masks, storage_options=options.storage_options(settings))
    with reading_data(log_skips=False):
        if ray is None:
            found = _verify.verify(path, reading)
        else:
            from feedline.integrations._ray_tasks import connected, map_files

            # The workers have working folders of their own.
            folder = images and os.path.abspath(os.path.expanduser(images))
            with connected(ray):
                found = _verify.verify(path, reading._replace(images=folder), map_files)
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
            for place, cause, count in found.faults
        ]
        sound = {"examples": found.examples, "images": found.images, "exif_turned": found.turned}
        say_json({**sound, "faults": faults, "notes": found.notes})
    else:
        for place, cause, count in found.faults:
            more = f" and the next {count - 1:,}" if count > 1 else ""
            say(f"{place}{more}: {cause}")
        say_notes(found.notes)
        if found.turned:
            turned = counted(found.turned, "image")
            say(f"Note: EXIF orientation would turn {turned}; Decode does so only with exif=True.")
        say(
            f"{counted(len(found.faults), 'fault') if found.faults else 'No faults'}. "
            f"Sound: {counted(found.examples, 'example')}, with {counted(found.images, 'image')}."
        )
        if found.faults and found.examples:
            say("`feedline convert --skip-damaged` copies what is sound.")
    raise typer.Exit(1 if found.faults else 0)
