"""Ten minutes of mixed work in one process, watching its memory, threads and descriptors."""

import gc
import io
import itertools
import os
import sys
import time

import numpy as np
from PIL import Image

import feedline as fl
from benchmarks.harness import Options, process_status
from feedline import mri

MINUTES = 10
COUNT = 256
# Memory wavers as the allocator keeps and frees pages; a leak moves its floor.
MEMORY_SLACK = 10e6


def run(options: Options) -> None:
    jobs = _jobs(options.scratch)
    print(f"\nSoak: the lowest figures of each minute\n{'minute':>8}{'rounds':>8}", end="")
    print(f"{'memory':>12}{'threads':>9}{'descriptors':>13}")
    floors = []
    for minute in range(1, MINUTES + 1):
        samples, end = [], time.monotonic() + 60
        while time.monotonic() < end:
            for job in jobs:
                job()
            gc.collect()  # a traceback's frames refer to each other
            threads, descriptors = (len(os.listdir(f"/proc/self/{x}")) for x in ("task", "fd"))
            samples.append((process_status("VmRSS"), threads, descriptors))
        floors.append(np.min(samples, axis=0))
        memory, threads, descriptors = floors[-1]
        print(f"{minute:>8}{len(samples):>8}{memory / 1e6:>9.1f} MB", end="")
        print(f"{threads:>9}{descriptors:>13}", flush=True)
    growth = floors[-1] - floors[1]
    if (growth > (MEMORY_SLACK, 0, 0)).any():
        sys.exit(f"Bytes, threads and descriptors grew by {growth} after the second minute.")


def _jobs(folder):
    shape = (64, 64)
    examples = [
        {"image/encoded": _picture(n), "id": n, "scan": mri.phantom(shape).real * np.float32(n)}
        for n in range(COUNT)
    ]
    plain = fl.write_tfrecord(examples, folder / "plain", shards=4).paths
    packed = fl.write_tfrecord(examples, folder / "packed", shards=4, compression="gzip").paths
    fl.write_hdf5(examples, folder / "rows.h5", compression="gzip")
    decode = fl.image.preset("resnet_v1", augment=True)
    photos = fl.read_tfrecord(plain).shuffle().map(decode).batch(32)
    endless = iter(fl.read_tfrecord(packed).shuffle().repeat().map(decode).batch(32))
    maps, angles = mri.simulate_maps(shape, 4), itertools.count()

    def whole(batches):
        ids = np.concatenate([batch["id"] for batch in batches])
        assert np.array_equal(np.sort(ids), np.arange(COUNT))

    def abandon_and_resume():
        iterator = iter(photos)
        head = [next(iterator), next(iterator)]
        resumed = iter(photos)
        resumed.load_state_dict(iterator.state_dict())
        whole([*head, *resumed])

    def rewrite():
        source = fl.read_tfrecord(plain).shuffle()
        written = fl.write_tfrecord(source, folder / "copy", shards=2, overwrite=True)
        whole(fl.read_tfrecord(written.paths).batch(32))

    def fail():
        try:
            list(fl.read_tfrecord(plain).map(lambda example: 1 // (int(example["id"]) - 99)))
        except ZeroDivisionError:
            return
        raise AssertionError("the error was lost")

    def reconstruct():
        om = mri.radial(64 + next(angles) % 16, 128)
        sense = mri.Sense(mri.NUFFT(om, shape), maps)
        assert np.isfinite(mri.cg(sense, sense.forward(examples[1]["scan"]), 10)).all()

    return [
        lambda: whole(photos),
        lambda: whole(itertools.islice(endless, COUNT // 32)),
        lambda: whole(fl.stream_tfrecord(packed).shuffle(0, window=64).map(decode).batch(32)),
        lambda: whole(fl.read_hdf5(folder / "rows.h5").shuffle().map(decode).batch(32)),
        abandon_and_resume,
        rewrite,
        fail,
        reconstruct,
    ]


def _picture(seed):
    """Mostly JPEG, and now and then a PNG, which takes Pillow's route."""
    rng, out = np.random.default_rng(seed), io.BytesIO()
    picture = Image.fromarray(rng.integers(0, 256, (12, 12, 3), np.uint8))
    picture.resize(rng.integers(240, 400, 2).tolist()).save(out, "JPEG" if seed % 16 else "PNG")
    return out.getvalue()
