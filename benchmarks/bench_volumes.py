"""Shuffled patches of image and label: from .nii.gz against MONAI, and from HDF5 against h5py.

Memory is measured in a process for each case.
"""

import gc
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import h5py
import nibabel
import numpy as np
from scipy import ndimage

import feedline as fl
from benchmarks.harness import Options, empty_cache, process_status, race, report
from feedline import volume

SHAPE, SIZE, CHUNKS = (256, 320, 320), (96, 96, 96), (32, 32, 32)
CASES, PER_VOLUME, BATCH, SHARE = 12, 32, 4, 1 / 3
PATCHES = CASES * PER_VOLUME
MB = 1 << 20
CHUNK_CACHE = 512 * MB
# Steps in flight, kept buffers, heaps, and tables. HDF5 adds its chunks and two slabs.
BUDGET = (128 + 96 + 64 + 64) * MB


def run(options: Options) -> None:
    usual = options.scratch / "usual"
    for number in range(CASES):
        write_case(usual, f"{number}", *scan(number))
    compare_memory(options.scratch)
    time_steps(usual, options.rounds)
    compare_with_h5py(usual, options.rounds)
    empty_cache()
    compare_with_monai(usual, options.rounds)


def scan(seed):
    """Smooth tissue with noise, in air, as in CT. Two classes take about 3% of the labels."""
    rng = np.random.default_rng(seed)
    coarse = ndimage.zoom(rng.standard_normal([n // 32 for n in SHAPE], np.float32), 4, order=3)
    field = ndimage.zoom(coarse, 8, order=1)
    x, y = np.ogrid[-1 : 1 : SHAPE[0] * 1j, -1 : 1 : SHAPE[1] * 1j]
    body = (x**2 + y**2 < 0.9)[..., None]
    tissue = 150 * field + 20 * rng.standard_normal(SHAPE, np.float32)
    label = (field > 1.3).astype(np.uint8) + (field > 2.0)
    return np.where(body, tissue, -1000).astype(np.int16), label * body


def write_case(folder, name, image, label):
    folder.mkdir(exist_ok=True)
    with h5py.File(folder / f"{name}.h5", "w") as file:
        for key, values in {"image": image, "label": label}.items():
            file.create_dataset(key, data=values, chunks=CHUNKS, compression="gzip")
            nibabel.save(nibabel.Nifti1Image(values, np.eye(4)), folder / f"{name}_{key}.nii.gz")


def patches(folder, kind, per_volume=PER_VOLUME, **options):
    columns = {
        key: (folder / "*.h5", key) if kind == "HDF5" else folder / f"*_{key}.nii.gz"
        for key in ("image", "label")
    }
    return fl.read_patches(columns, SIZE, per_volume=per_volume, **options).shuffle()


def drain(batches):
    for batch in batches:
        assert batch["image"].shape[-3:] == batch["label"].shape[-3:] == SIZE


def first_epoch(read):
    """Each has a new cache folder. They are deleted later, so that this is not timed."""
    usual = os.environ["FEEDLINE_CACHE"]
    os.environ["FEEDLINE_CACHE"] = tempfile.mkdtemp(dir=usual)
    drain(read().batch(BATCH))
    os.environ["FEEDLINE_CACHE"] = usual


def compare_with_h5py(folder, rounds):
    from benchmarks import volume_peers as peers

    paths = [folder / f"{number}.h5" for number in range(CASES)]

    def check(dataset):
        reference = peers.Hdf5Patches(paths, SIZE, 1, MB)
        for patch in dataset.take(2 * CASES):
            sliced = reference.patch(int(patch["name"]), patch["corner"])
            assert all(np.array_equal(patch[key], sliced[key]) for key in sliced)

    theirs = partial(peers.h5py_loaders, paths, SIZE, PER_VOLUME, BATCH)
    for cache_bytes, title in (0, "with no caches"), (CHUNK_CACHE, "through our disk cache"):
        ours = patches(folder, "HDF5", cache_bytes=cache_bytes)
        loaders = {"feedline": ours.batch(BATCH), **theirs(cache_bytes)}
        seconds = race({name: partial(drain, loader) for name, loader in loaders.items()}, rounds)
        check(ours)  # By now it reads its copies, if it makes any.
        report_patches(f"Patches from deflated HDF5, {title}", seconds, 3)
        fastest = min(list(loaders)[1:], key=seconds.__getitem__)
        del ours, loaders
        gc.collect()
    contenders = {
        "feedline": partial(first_epoch, partial(patches, folder, "HDF5")),
        fastest: lambda: drain(theirs(CHUNK_CACHE)[fastest]),
    }
    report_patches("Patches from deflated HDF5, opening and first epoch", race(contenders, rounds))


def compare_with_monai(folder, rounds):
    from monai.transforms import SpatialCrop

    from benchmarks import volume_peers as peers

    files = [{key: folder / f"{n}_{key}.nii.gz" for key in peers.KEYS} for n in range(CASES)]
    load = partial(peers.monai_cases, files, SIZE, SHARE)
    read = partial(patches, folder, "NIfTI", foreground="label", share=SHARE)
    cases = load()
    for ours in read(2):
        crop = SpatialCrop(roi_start=ours["corner"], roi_end=ours["corner"] + SIZE)
        for key in peers.KEYS:
            theirs = crop(cases._cache[int(ours["name"])][key])[0].numpy()
            assert ours[key].dtype == theirs.dtype and np.array_equal(ours[key], theirs)
    loaders = {"feedline": read().batch(BATCH), **peers.monai_loaders(cases, PER_VOLUME, BATCH)}
    seconds = race({name: partial(drain, loader) for name, loader in loaders.items()}, rounds)
    report_patches("Patches from .nii.gz, after the first epoch", seconds, 1.5)
    fastest = min(list(loaders)[1:], key=seconds.__getitem__)
    del loaders, cases
    gc.collect()

    contenders = {
        "feedline": partial(first_epoch, read),
        fastest: lambda: drain(peers.monai_loaders(load(), PER_VOLUME, BATCH)[fastest]),
    }
    report_patches("Patches from .nii.gz, opening and first epoch", race(contenders, rounds))


def time_steps(folder, rounds):
    both = ("image", "label")
    steps = [
        volume.Flip(both),
        volume.Rotate90(both, axes=(0, 1, 2)),
        volume.ZScore("image"),
        volume.Gain("image", (0.75, 1.25)),
        volume.Gamma("image", (0.7, 1.5)),
        volume.Noise("image", 0.1),
    ]
    dataset = patches(folder, "NIfTI", statistics="image")
    contenders = {"feedline, reading": partial(drain, dataset.batch(BATCH))}
    for step in steps:
        dataset = dataset.map(step)
        contenders[f"feedline, and {type(step).__name__}"] = partial(drain, dataset.batch(BATCH))
    report_patches("Patches from .nii.gz, with one step after another", race(contenders, rounds))


def report_patches(title, seconds, target=None):
    report(f"{title}: a patch", {name: s / PATCHES for name, s in seconds.items()}, None, target)


def compare_memory(scratch):
    (scratch / "many").mkdir()
    for path in (scratch / "usual").iterdir():
        for copy in range(10):  # Each link has a copy of its own in the cache.
            os.link(path, scratch / "many" / f"{copy}-{path.name}")
    write_case(scratch / "large", "0", *(np.tile(values, (2, 1, 5)) for values in scan(0)))
    print("\nPeak memory of opening and the first epoch, above that after the imports")
    sizes = {"usual": CASES, "many": 10 * CASES, "large": 1}
    for kind, more in ("NIfTI", 0), ("HDF5", CHUNK_CACHE + 128 * MB):
        for name, count in sizes.items():
            arguments = [scratch / name, kind, str(max(PATCHES // count, 8))]
            command = [sys.executable, "-m", __spec__.name, *arguments]
            grown = int(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
            empty_cache()
            title = f"{kind}, {count} of {'ten times the' if count == 1 else 'the usual'} size"
            verdict = (
                f"budget {(BUDGET + more) // MB}: {'met' if grown <= BUDGET + more else 'MISSED'}"
            )
            print(f"  {title:<48}{grown // MB:>8,} MiB  ({verdict})", flush=True)


if __name__ == "__main__":
    fl.read_patches  # noqa: B018
    before = process_status("VmRSS")
    drain(
        patches(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]), foreground="label").batch(BATCH)
    )
    print(process_status("VmHWM") - before)
