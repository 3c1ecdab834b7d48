"""Peak memory on 64 threads, whatever the sizes of inputs and outputs.

Each case runs in a process of its own. The figure is how far its peak rose during the pass.
"""

import io
import os
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
from PIL import Image

import feedline as fl
from benchmarks.harness import Options, process_status
from feedline.image import Decode, Process, RandomCrop

THREADS = 64
KB, MB = 1 << 10, 1 << 20
IN_FLIGHT = DECODING = UNKNOWN_RESULTS = 128 * MB
BUFFERS, HEAPS = 96 * MB, 64 * MB
TINY, HUGE = 20_000, 2_000  # how many examples of 1 kB come before how many of 1 MB
CASES = {}


def case(title, more=0):
    """Add a case. `more` is what its steps may hold beyond the budgets of every pass."""

    def add(build):
        CASES[build.__name__] = title, build, IN_FLIGHT + BUFFERS + HEAPS + more
        return build

    return add


def run(options: Options) -> None:
    _write(options.scratch)
    print(f"\nPeak memory on {THREADS} threads, above that before the pass")
    # glibc makes up to eight heaps for each core, so this many on a machine with 64.
    environment = {**os.environ, "MALLOC_ARENA_MAX": str(8 * THREADS)}
    for name, (title, _, budget) in CASES.items():
        command = [sys.executable, "-m", __spec__.name, name, options.scratch]
        ended = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True)
        grown = int(ended.stdout)
        verdict = "met" if grown <= budget else "MISSED"
        print(f"  {title:<62}{grown // MB:>6,} MiB  (budget {budget // MB}: {verdict})", flush=True)


def _write(folder):
    with h5py.File(folder / "rows.h5", "w") as file:
        file["image"] = np.ones((64, 512, 512), np.float32)
    sizes = [KB] * TINY + [MB] * 256
    examples = ({"data": bytes(size), "name": f"{n}"} for n, size in enumerate(sizes))
    fl.write_tfrecord(examples, folder / "growing", shards=1)
    examples = ({"data": bytes(MB), "name": f"{n}"} for n in range(256))
    fl.write_tfrecord(examples, folder / "large", shards=16)
    for number, size in enumerate([KB] * 4000 + [MB] * 400):
        (folder / "files").mkdir(exist_ok=True)
        with open(folder / "files" / f"{number}.jpg", "wb") as file:
            file.truncate(size)


def _numbers(count):
    return fl.from_arrays({"n": np.arange(count)})


def _counted(count):
    return fl.from_generator(lambda: ({"n": n} for n in range(count)))


def _large(example):
    return {"n": example["n"], "data": np.ones(MB, np.uint8)}


def _growing(example):
    return {"n": example["n"], "data": np.ones(KB if example["n"] < TINY else MB, np.uint8)}


def _small(example):
    return {"data": np.frombuffer(example["data"], np.uint8)[:KB].copy()}


def _corner(example):
    return {"data": example["data"][:KB]}


def _waiting(example):
    time.sleep(0.005)
    return example


def _pictures(side, format, count, **options):
    out = io.BytesIO()
    Image.new("RGB", (side, side), "teal").save(out, format, **options)
    return fl.from_arrays({"image/encoded": [out.getvalue()] * count})


class _GrowingList:
    def __len__(self):
        return TINY + HUGE

    def __getitem__(self, index):
        return _growing({"n": index})


class _GrowingSource(fl.Source):
    keys = ("data",)

    def __len__(self):
        return TINY + HUGE

    def read(self, indices, keys, context):
        return {"data": [_growing({"n": index})["data"] for index in indices]}


@case("1 MB rows of HDF5 to 1 kB crops, batches of 32")
def crops(folder):
    rows = fl.read_hdf5(folder / "rows.h5").shuffle().repeat()
    return rows.map(Process(crop=RandomCrop(16))).batch(32).take(100)


@case("The same, batches of 1,024")
def crops_in_large_batches(folder):
    rows = fl.read_hdf5(folder / "rows.h5").shuffle().repeat()
    return rows.map(Process(crop=RandomCrop(16))).batch(1024).take(3)


@case("The same, as a stream")
def crops_of_a_stream(folder):
    rows = fl.read_hdf5(folder / "rows.h5").repeat(40).filter(lambda example: True)
    return rows.map(Process(crop=RandomCrop(16))).batch(32)


@case("1 kB images resized to 1 MB, batches of 8")
def enlarged(folder):
    images = fl.from_arrays({"image": np.ones((2000, 32, 32, 1), np.uint8)})
    return images.map(Process(resize=(1024, 1024))).batch(8)


@case("A stream of 1 kB records, mapped to 1 MB each")
def enlarged_stream(folder):
    records = fl.stream_tfrecord(folder / "growing@1").take(2000)
    return records.map(lambda example: np.ones(MB, np.uint8)).batch(8)


@case("Records of 1 kB, then of 1 MB, mapped to 1 kB")
def growing_records(folder):
    return fl.read_tfrecord(folder / "growing@1").repeat(4).map(_small).batch(32)


@case("The same, as a stream")
def growing_stream(folder):
    return fl.stream_tfrecord(folder / "growing@1").repeat(4).map(_small).batch(32)


@case("Image files of 1 kB, then of 1 MB")
def growing_files(folder):
    return fl.read_images(folder / "files")


@case("A function that gives 1 kB, then 1 MB")
def growing_results(folder):
    return _numbers(TINY + HUGE).map(_growing)


@case("The same, in a stream")
def growing_results_in_a_stream(folder):
    return _numbers(TINY + HUGE).filter(lambda example: True).map(_growing)


@case("The same, in two worker processes")
def growing_results_of_processes(folder):
    return _numbers(TINY + HUGE // 2).map(_growing, processes=2)


@case("A sequence that gives 1 kB, then 1 MB")
def growing_sequence(folder):
    return fl.from_sequence(_GrowingList())


@case("A Source that gives 1 kB, then 1 MB", more=UNKNOWN_RESULTS)
def growing_source(folder):
    return fl.from_source(_GrowingSource())


@case("1 MB between two maps, batches of 512")
def intermediate(folder):
    return _numbers(3072).map(_large).map(_small).batch(512)


@case("8 MB between two maps, batches of 32")
def large_intermediate(folder):
    images = _numbers(512).map(lambda example: {"data": np.ones(8 * MB, np.uint8)})
    return images.map(_small).batch(32)


@case("1 MB made by a map and left out by select")
def unselected(folder):
    return _numbers(3072).map(_large).select("n").batch(512)


@case("The names of 1 MB records, in a shuffle window")
def names(folder):
    records = fl.stream_tfrecord(folder / "large@16").repeat(8)
    return records.select("name").shuffle(window=2048).batch(32)


@case("1 kB views of 1 MB, in a shuffle window")
def views_in_a_window(folder):
    return _counted(2048).map(_large).map(_corner).shuffle(window=2048).batch(32)


@case("1 kB views of 1 MB, in cache()")
def views_in_a_cache(folder):
    return _numbers(2048).map(_large).map(_corner).cache().batch(512)


@case("One 1 MB row in 64 passes a filter into a window of 32", more=2 * 32 * MB)
def filtered(folder):
    rows = fl.read_hdf5(folder / "rows.h5").with_index().repeat(48).map(lambda example: example)
    return rows.filter(lambda example: example["index"] == 0).shuffle(window=32)


@case("One rank of 64 takes 1 MB rows into a window of 32", more=2 * (64 + 32) * MB)
def sharded(folder):
    rows = fl.read_hdf5(folder / "rows.h5").repeat(48).map(lambda example: example)
    return rows.filter(lambda example: True).shard(0, 64).shuffle(window=32)


@case("Four maps of 1 MB examples in a stream, and a slow loop")
def many_stages(folder):
    stream = _counted(1500).map(_large)
    for _ in range(3):
        stream = stream.map(_waiting)
    return (_waiting(example) for example in stream.prefetch(threads=THREADS))


@case("PNG of 4 megapixels, decoded to 64 x 64", more=DECODING)
def decoded_png(folder):
    return _pictures(2048, "PNG", 128).map(Decode(resize=(64, 64))).batch(8)


@case("Progressive JPEG of 9 megapixels, decoded to 64 x 64", more=DECODING)
def decoded_jpeg(folder):
    return _pictures(3072, "JPEG", 128, progressive=True).map(Decode(resize=(64, 64))).batch(8)


if __name__ == "__main__":
    pipeline = CASES[sys.argv[1]][1](Path(sys.argv[2]))
    if hasattr(pipeline, "prefetch"):
        pipeline = pipeline.prefetch(threads=THREADS)
    Path("/proc/self/clear_refs").write_text("5")  # This resets the peak.
    before = process_status("VmRSS")
    for _ in pipeline:
        pass
    print(process_status("VmHWM") - before)
