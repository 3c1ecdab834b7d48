"""`feedline recon`."""

import re
import time
from functools import partial
from pathlib import Path
from typing import Annotated, Any, cast

import typer

from feedline._arguments import hint, one_of
from feedline._errors import counted
from feedline.cli._options import AsJson
from feedline.cli._printing import say, say_json, say_notes

# Options that only some methods use. To accept one and ignore it would mislead.
_USED_BY = {
    "iterations": ("cg", "espirit", "tv", "wavelet"),
    "l2": ("cg", "espirit"),
    "strength": ("tv", "wavelet"),
    "loss": ("tv",),
}


def recon(
    file: Annotated[
        str,
        typer.Argument(
            metavar="FILE", help="K-space from BART, ISMRMRD, fastMRI or the CG-SENSE challenge."
        ),
    ],
    output: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="The .png, .npy or .h5 file to write. By default it is a .png with the input's "
            "name, in the current folder.",
        ),
    ] = None,
    method: Annotated[
        str,
        typer.Option(
            "--method",
            "-m",
            metavar="NAME",
            help="How to reconstruct: gridding, cg (CG-SENSE), espirit (cg with ESPIRiT's coil "
            "maps), tv (total variation) or wavelet.",
        ),
    ] = "gridding",
    maps: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="How to estimate coil maps: lowpass or espirit. wavelet uses espirit by default.",
        ),
    ] = None,
    sets: Annotated[
        int,
        typer.Option(
            min=1,
            metavar="N",
            help="How many sets of ESPIRiT maps. Use 2 if the object wraps around the image.",
        ),
    ] = 1,
    trajectory: Annotated[
        str | None,
        typer.Option(
            "--trajectory",
            "-t",
            metavar="FILE",
            help="Where the samples lie in k-space: a .cfl, .npy or HDF5 file, or 'cartesian'.",
        ),
    ] = None,
    units: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The trajectory's units: cycles/fov, cycles/pixel or radians/pixel.",
        ),
    ] = None,
    shape: Annotated[
        str | None, typer.Option(metavar="SIZE", help="The size to reconstruct, such as 384x384.")
    ] = None,
    crop: Annotated[
        str | None,
        typer.Option(
            metavar="SIZE",
            help="Keep only the centre: a size such as 192x192, or 'header' for the file's own.",
        ),
    ] = None,
    norm: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="The scale of the FFT: backward, or ortho as in fastMRI."
        ),
    ] = "backward",
    example: Annotated[
        int | None,
        typer.Option(
            min=0, metavar="N", help="Reconstruct only this slice or frame, counted from 0."
        ),
    ] = None,
    iterations: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            help="How many iterations. By default 10 for cg and espirit, 100 for tv, and 50 for "
            "wavelet.",
        ),
    ] = None,
    l2: Annotated[
        float | None,
        typer.Option("--l2", metavar="NUMBER", help="The relative damping of cg and espirit."),
    ] = None,
    strength: Annotated[
        float | None,
        typer.Option(
            metavar="NUMBER",
            help="How strongly to regularise. By default 0.002 for wavelet, 0.003 for tv, and "
            "0.3 for tv with --loss l1.",
        ),
    ] = None,
    loss: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="How tv measures the error: l2, or l1 for data with spikes."
        ),
    ] = None,
    coils: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Compress to this many coils.")
    ] = None,
    whiten: Annotated[
        bool, typer.Option(help="Decorrelate the coils, if the file has a noise scan.")
    ] = True,
    phase: Annotated[
        bool, typer.Option("--complex", help="Keep the phase. The output must be .npy or .h5.")
    ] = False,
    device: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="Where to compute: cpu, opencl, opencl:N or opencl:local."
        ),
    ] = "cpu",
    as_json: AsJson = False,
) -> None:
    """Reconstruct images from raw MRI data.

    Example: feedline recon knee.h5 --method wavelet -o knee.png
    """
    from feedline import mri
    from feedline.cli._recon_images import (
        checked_output,
        reconstruct_all,
        save_images,
        scans_used,
        with_columns,
    )
    from feedline.formats.kspace._reader import read_kspace
    from feedline.storage._remote import require_local

    require_local(file)
    method = {"cg-sense": "cg"}.get(method.lower(), method.lower())
    chosen = {"iterations": iterations, "l2": l2, "strength": strength, "loss": loss}
    by_header = (crop or "").lower() == "header"
    make = partial(
        mri.Reconstruct,
        cast(Any, method),  # Reconstruct and read_kspace check the texts that were typed.
        maps=None if maps is None else one_of("--maps", maps.lower(), ("lowpass", "espirit")),
        sets=sets,
        iterations=iterations,
        l2=l2 or 0.0,
        strength=strength,
        loss=cast(Any, loss or "l2"),
        coils=coils,
        crop="header" if by_header else _sizes("--crop", crop, "header"),
        norm=cast(Any, norm),
        magnitude=not phase,
        device=device,
    )
    try:
        transform = make()
    except RuntimeError as error:  # no driver, which is the machine's fault and not a bug
        raise OSError(str(error)) from error
    for name, methods in _USED_BY.items():
        if chosen[name] is not None and method not in methods:
            raise ValueError(f"--{name} goes with --method {' or '.join(methods)}, not {method}")
    output = output or f"{Path(file).stem or 'recon'}.png"
    target = checked_output(output, [file, trajectory], phase)
    read = partial(read_kspace, file, trajectory, cast(Any, units), shape=_sizes("--shape", shape))
    dataset = with_columns(read, crop=by_header, noise=whiten)
    if "noise" in (dataset._info.keys or ()):
        transform = make(noise="noise")
    if example is not None:
        if example >= len(dataset):
            raise ValueError(f"--example must be below {len(dataset)}, the number of images")
        dataset = dataset.skip(example).take(1)

    start = time.perf_counter()
    images = reconstruct_all(dataset, transform, file)
    seconds = time.perf_counter() - start
    save_images(images, target)
    notes = scans_used(dataset, transform)
    if as_json:
        shapes = [image.shape for image in images]
        how = {"method": method, "device": device, "seconds": seconds}
        say_json({"file": output, "shapes": shapes, **how, "notes": notes})
        return
    count = counted(len(images), "image")
    sizes = ", ".join(dict.fromkeys(" x ".join(map(str, image.shape)) for image in images))
    say(f"Reconstructed {count} of {sizes} by {method} on {device} in {seconds:.2f} s.")
    say_notes(notes)
    say(f"Saved to {output}")


def _sizes(option: str, text: str | None, *words: str) -> tuple[int, ...] | None:
    """`words` are what the option takes beside sizes."""
    if text is None:
        return None
    parts = re.split(r"[xX\u00d7,\s]+", text.strip("() "))
    if not all(part.isdecimal() for part in parts):
        raise ValueError(f"{option} takes sizes such as 256x256, not {text!r}{hint(text, words)}")
    return tuple(map(int, parts * 2 if len(parts) == 1 else parts))
