"""What version 0.1.0 stored in tests/stored/0.1.0, and how: `python -m support.stored_0_1_0 NEW`.

Those files stand for users' files. If a test of them fails, mend the code, and not them or this.
"""

import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

import feedline as fl
from feedline.image import Decode, RandomCrop, RandomResizedCrop

COUNT = 24
DTYPES = ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
DTYPES += ["float16", "float32", "float64", "complex64", "complex128"]
SEQUENCES = ["frames", "words"]
EPOCH, STEPS = 3, 2  # where each checkpoint was taken
OTHER_WORLD = {"world_size": 3, "size": 2}


def array(dtype, n):
    """2 x 3 values that need every byte of their type."""
    if dtype == "bool":
        return (np.arange(6) + n).reshape(2, 3) % 3 == 0
    if np.dtype(dtype).kind in "iu":
        limits = np.iinfo(dtype)
        return np.array([[limits.min, n, limits.max], [1, 2 * n, limits.max - n]], dtype)
    values = np.array([[n / 3, -0.0, np.inf], [np.nan, -n - 0.1, 1e-7]]).astype(dtype)
    if values.dtype.kind == "c":
        values.imag = n / 7
    return values


def example(n):
    """A value of each kind that both writers store in a way of its own."""
    return {
        "n": n,
        "weight": n / 4,
        "label": np.uint8(n),
        "text": f"caf\xe9 {n}",
        "blob": b"\0\xff" * n,
        "vector": np.arange(n % 4, dtype=np.int16),
        "matrix": np.full((1 + n % 3, 2), n, np.float32),
        "tags": [b"tag\0"] * (1 + n % 2),
        "kspace": np.full((1, 2, 2), n + 1j, np.complex64),
        **{f"arrays/{dtype}": array(dtype, n) for dtype in DTYPES},
    }


def clip(n):
    frames = np.arange(2 * n + 2, dtype=np.float32).reshape(-1, 2)
    return {"n": n, "frames": frames, "words": [b"w%d" % step for step in range(n + 1)]}


def video(n):
    """Steps with one description for them all, and with one each."""
    frames = np.stack([array("uint16", step) for step in range(n + 1)])
    return {"n": n, "frames": frames, "parts": [array("int8", n), array("float64", n)[0]]}


def _png():
    """Each pixel holds its own place, so a crop shows where it was taken."""
    file = io.BytesIO()
    Image.fromarray(np.arange(256, dtype=np.uint8).reshape(16, 16)).save(file, "PNG")
    return file.getvalue()


def _draw(element, rng):
    return {**element, "draw": int(rng.bit_generator.random_raw()) >> 40}


def elastic(folder, rank=1, world_size=2, size=3, index=None):
    records = fl.read_tfrecord(folder / "plain@2", index=index).select("n")
    return records.shuffle(7).shard(rank, world_size).map(_draw, seed=1).batch(size)


def _crops(folder, crop):
    decode = Decode(crop=crop, mirror=True, channels=1, interpolation="nearest", seed=2)
    return fl.read_tfrecord(folder / "pictures@1").shuffle(1).map(decode).batch(2)


def _numbers(start, stop):
    return fl.from_arrays({"n": np.arange(start, stop)})


def _hdf5(folder):
    return fl.read_hdf5(folder / "rows.h5", ["n"])


def _stream(folder):
    records = fl.stream_tfrecord(folder / "gzip@3").select("n")
    return records.shuffle(4, window=5).shard(0, 2, even=None).map(_draw).batch(2)


#: Each source, and each step that has an order or draws of its own.
PIPELINES = {
    "elastic": elastic,
    "window": lambda folder: (
        fl.read_tfrecord(folder / "gzip@3").select("n").shuffle(2, window=12).shard(1, 2).batch(2)
    ),
    "random crop": lambda folder: _crops(folder, RandomCrop(2)),
    "random resized crop": lambda folder: _crops(folder, RandomResizedCrop(2)),
    "split and repeats": lambda _: (
        _numbers(0, 8).shuffle(3).split(0.25, 0.75)[1].repeat_each(2).map(_draw).repeat(2).batch(5)
    ),
    "joins": lambda _: (
        fl.mix([fl.concat([_numbers(0, 4), _numbers(10, 14)]).shuffle(), _numbers(20, 24)], [1, 2])
        .shard(4, 5, even="pad")
        .map(_draw)
    ),
    "draws for batches": lambda _: _numbers(0, 12).shuffle().batch(3).map(_draw),
    "hdf5": lambda folder: _hdf5(folder).shuffle(5).batch(5, drop_remainder=True),
    "hdf5 window": lambda folder: _hdf5(folder).shuffle(5, window=10).batch(5),
    "hdf5 group": lambda folder: (
        fl.read_hdf5_group(folder / "rows.h5", "arrays").select("name").shuffle().batch(4)
    ),
    "k-space": lambda folder: (
        fl.read_kspace(folder / "rows.h5").with_index().select("index").shuffle().batch(6)
    ),
    "images": lambda folder: fl.read_images(folder / "images").select("image/filename").shuffle(),
    "coco": lambda folder: fl.read_coco(folder / "coco.json").select("image/source_id").shuffle(),
    "stream": _stream,
    "generator": lambda _: (
        fl.from_generator(lambda: ({"n": n} for n in range(12))).shuffle(6, window=4).batch(3)
    ),
}


def plain(elements):
    """Examples or batches, as JSON holds them."""
    listed = [{k: getattr(v, "tolist", lambda v=v: v)() for k, v in e.items()} for e in elements]
    return json.loads(json.dumps(listed, default=bytes.decode))


def resumed(dataset, state):
    """The rest of the checkpoint's pass, and the pass after it."""
    iterator = iter(dataset)
    iterator.load_state_dict(state)
    return {"rest": plain(iterator), "next": plain(dataset)}


def _checkpoint(dataset):
    """From an unbroken run, so that resuming is not its own judge."""
    dataset.set_epoch(EPOCH)
    iterator = iter(dataset)
    before = plain(next(iterator) for _ in range(STEPS))
    state = iterator.state_dict()
    return {"before": before, "state": state, "rest": plain(iterator), "next": plain(dataset)}


def _write_json(path, entries):
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    path.write_text(f"{{\n{lines}\n}}\n")


def make(folder):
    (folder / "images").mkdir(parents=True)
    examples = list(map(example, range(COUNT)))
    fl.write_tfrecord(examples, folder / "plain", shards=2)
    fl.write_tfrecord(examples, folder / "gzip", shards=3, compression="gzip")
    clips = map(clip, range(3))
    fl.write_tfrecord(clips, folder / "clips", compression="zlib", sequence_features=SEQUENCES)
    fl.write_tfrecord(
        map(video, range(3)), folder / "videos", sequence_features=["frames", "parts"]
    )
    fl.write_tfrecord([{"image/encoded": _png()}] * 8, folder / "pictures")
    fl.write_hdf5(examples, folder / "rows.h5", compression="gzip", chunk_rows=6)
    images = [{"id": n, "file_name": f"{n}.png"} for n in range(4)]
    for image in images:
        (folder / "images" / image["file_name"]).write_bytes(_png())
    _write_json(folder / "coco.json", {"images": images})
    index = ["index", folder / "plain@2", folder / "gzip@3", "-o", folder / "index.json"]
    subprocess.run([sys.executable, "-m", "feedline", *index], check=True)

    checkpoints = {name: _checkpoint(build(folder)) for name, build in PIPELINES.items()}
    _write_json(folder / "checkpoints.json", checkpoints)
    state, ranks = checkpoints["elastic"]["state"], range(OTHER_WORLD["world_size"])
    elsewhere = {str(rank): resumed(elastic(folder, rank, **OTHER_WORLD), state) for rank in ranks}
    _write_json(folder / "other_world.json", elsewhere)


if __name__ == "__main__":
    make(Path(sys.argv[1]))
