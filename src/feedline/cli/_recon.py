"""`feedline recon`."""

import re
import time
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from feedline._arguments import one_of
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
        str, typer.Argument(help="K-space from BART, ISMRMRD, fastMRI or the CG-SENSE challenge.")
    ],
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", help="A .png, .npy or .h5 file. By default NAME.png, here."),
    ] = None,
    method: Annotated[
        str,
        typer.Option(
            "--method",
            "-m",
            help="gridding, cg (CG-SENSE), espirit (cg on ESPIRiT's maps), tv or wavelet.",
        ),
    ] = "gridding",
    maps: Annotated[
        str | None,
        typer.Option(
            help="How to find coil maps: lowpass, or espirit, which is wavelet's default."
        ),
    ] = None,
    sets: Annotated[
        int, typer.Option(min=1, help="Of ESPIRiT's maps. 2 unfolds an object that wraps around.")
    ] = 1,
    trajectory: Annotated[
        str | None,
        typer.Option("--trajectory", "-t", help="A .cfl, .npy or HDF5 file, or 'cartesian'."),
    ] = None,
    units: Annotated[
        str | None,
        typer.Option(help="The trajectory's: cycles/fov, cycles/pixel or radians/pixel."),
    ] = None,
    shape: Annotated[str | None, typer.Option(help="The size to reconstruct, as 384x384.")] = None,
    crop: Annotated[
        str | None, typer.Option(help="The centre to keep, as 192x192, or 'header'.")
    ] = None,
    norm: Annotated[str, typer.Option(help="backward, or ortho for fastMRI's scale.")] = "backward",
    example: Annotated[
        int | None, typer.Option(min=0, help="Only this slice or frame, from 0.")
    ] = None,
    iterations: Annotated[
        int | None,
        typer.Option(min=1, help="By default 10 for cg and espirit, 100 for tv, 50 for wavelet."),
    ] = None,
    l2: Annotated[float | None, typer.Option("--l2", help="cg's relative damping.")] = None,
    strength: Annotated[
        float | None,
        typer.Option(help="By default 0.002 for wavelet; 0.003 for tv, or 0.3 with l1."),
    ] = None,
    loss: Annotated[
        str | None, typer.Option(help="tv's data term: l2, or l1 against spikes.")
    ] = None,
    coils: Annotated[int | None, typer.Option(min=1, help="Compress to this many coils.")] = None,
    whiten: Annotated[
        bool, typer.Option(help="Decorrelate the coils, if the file has a noise scan.")
    ] = True,
    phase: Annotated[
        bool, typer.Option("--complex", help="Keep the phase, in .npy and .h5.")
    ] = False,
    device: Annotated[str, typer.Option(help="cpu, opencl, opencl:N or opencl:local.")] = "cpu",
    as_json: AsJson = False,
) -> None:
    """Reconstruct images from raw MRI data."""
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
        method,
        maps=None if maps is None else one_of("--maps", maps.lower(), ("lowpass", "espirit")),
        sets=sets,
        iterations=iterations,
        l2=l2 or 0.0,
        strength=strength,
        loss=loss or "l2",
        coils=coils,
        crop="header" if by_header else _sizes("--crop", crop),
        norm=norm,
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
    read = partial(read_kspace, file, trajectory, units, shape=_sizes("--shape", shape))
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


def _sizes(option: str, text: str | None) -> tuple[int, ...] | None:
    if text is None:
        return None
    parts = re.split(r"[xX\u00d7,\s]+", text.strip("() "))
    if not all(part.isdecimal() for part in parts):
        raise ValueError(f"{option} takes sizes such as 256x256, not {text!r}")
    return tuple(map(int, parts * 2 if len(parts) == 1 else parts))
