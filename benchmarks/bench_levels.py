"""feedline against itself: each level of vector instructions, and one core against all."""

import contextlib
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import feedline as fl
from benchmarks.harness import Options, jpeg_photos, race
from feedline import mri
from feedline._machine import usable_cores
from feedline._native.order import simd_level, simd_levels

RECORDS, PHOTOS, TRANSFORMS = 200_000, 512, 20
_jobs = {}  # of a worker


def run(options: Options) -> None:
    rng = np.random.default_rng(0)
    small = ({"image": rng.bytes(850), "label": n} for n in range(RECORDS))
    fl.write_tfrecord(small, options.scratch / "small", shards=8)
    counts = {"small records in order": RECORDS, "small records, shuffled": RECORDS}
    if photos := jpeg_photos(options, PHOTOS, "ImageNet by level"):
        examples = (
            {"image/encoded": photos[n % len(photos)].read_bytes(), "image/class/label": 1}
            for n in range(PHOTOS)
        )
        fl.write_tfrecord(examples, options.scratch / "validation", shards=4)
        counts["ImageNet evaluation"] = PHOTOS
    counts["8-coil NUFFT, forward plus adjoint"] = TRANSFORMS
    levels, cores = simd_levels()[::-1], usable_cores()
    settings = dict.fromkeys([(levels[0], cores), (levels[0], 1), *((x, cores) for x in levels)])
    with contextlib.ExitStack() as stack:
        workers = {}
        for level, threads in settings:
            os.environ["FEEDLINE_SIMD"] = level
            pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            workers[f"{level}, {threads} core{'s' * (threads > 1)}"] = stack.enter_context(pool)
            pool.submit(_prepare, options.scratch, level, threads, bool(photos)).result()
        for job, count in counts.items():
            runs = {
                name: lambda pool=pool, job=job: pool.submit(_work, job).result()
                for name, pool in workers.items()
            }
            first, *others = (run() for run in runs.values())
            for other in others:
                tolerance = 0 if first.dtype.kind == "i" else 1e-4
                assert np.linalg.norm(other - first) <= tolerance * np.linalg.norm(first), job
            seconds = race(runs, options.rounds)
            print(f"\nfeedline alone: {job}")
            for name, taken in seconds.items():
                share = next(iter(seconds.values())) / taken
                print(f"  {name:<44}{count / taken:>14,.0f}/s  {share:.2f}x", flush=True)


def _prepare(folder, level, threads, has_photos):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    assert (simd_level(), usable_cores()) == (level, threads)

    def ends(dataset, key):
        def epoch():
            dataset.set_epoch(0)
            return np.array([batch[key].ravel()[[0, -1]] for batch in dataset])

        return epoch

    small = fl.read_tfrecord(folder / "small@8")
    _jobs["small records in order"] = ends(small.batch(256), "label")
    _jobs["small records, shuffled"] = ends(small.shuffle().batch(256), "label")
    if has_photos:
        _jobs["ImageNet evaluation"] = ends(fl.read_imagenet(folder).batch(64), "image")
    shape = (256, 256)
    nufft = mri.NUFFT(mri.propeller(), shape, 1e-4)
    images = (mri.simulate_maps(shape, 8) * mri.phantom(shape)).astype(np.complex64)
    _jobs["8-coil NUFFT, forward plus adjoint"] = lambda: np.array(
        [nufft.adjoint(nufft.forward(images))[:, 128, 128].copy() for _ in range(TRANSFORMS)]
    )


def _work(job):
    return _jobs[job]()
