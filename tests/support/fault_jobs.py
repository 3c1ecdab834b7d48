"""Twelve numbered examples for each reader. With `damaged`, example 5 cannot be read.

Each function writes its files, and gives a way to open them as examples of `{"n": number}`.
"""

import io
import json
import os
import zlib
from functools import partial

import h5py
import numpy as np
from PIL import Image

import feedline as fl
from feedline.compat import imagenet
from feedline.formats.sharded._index_file import write_index
from feedline.formats.tfrecord._index import TFRECORD
from feedline.formats.tfrecord._reader import find_shards
from support.kspace_files import write_cfl

NUMBERS, DAMAGED = range(1, 13), 5
ROWS = np.repeat(np.array(NUMBERS, "u1")[:, None], 64, axis=1)


def numbered(dataset, key):
    return dataset.map(partial(_number, key))


def _number(key, example):
    """Any value that is not the example's number, such as a fill value, shows in the result."""
    assert len(example.get("image/object/area", [0])) == 1
    return {"n": np.unique(np.real(example[key])).item()}


def png(number, damaged=False):
    Image.new("RGB", (4, 4), (number,) * 3).save(data := io.BytesIO(), "PNG")
    return data.getvalue()[: 30 if damaged and number == DAMAGED else None]


def decoded(dataset):
    return numbered(dataset.map(fl.image.Decode()), "image")


def images(folder, damaged):
    (folder / "elsewhere").mkdir()
    for name in "photos/a", "photos/b/deep":
        (folder / name).mkdir(parents=True)
    (folder / "photos/c").symlink_to("../elsewhere")
    (folder / "photos/b/loop").symlink_to("..")
    for n in NUMBERS:
        (folder / "photos" / ("a", "b/deep", "c")[n % 3] / f"{n}.png").write_bytes(png(n, damaged))
    return lambda on_error: decoded(fl.read_images(folder / "photos", on_error=on_error))


def coco(folder, damaged):
    (folder / "images").mkdir()
    for n in set(NUMBERS) - ({DAMAGED} if damaged else set()):
        (folder / f"images/{n}.png").write_bytes(png(n))
    sizes = [{}, {"height": 4, "width": 4}]
    listed = [{"id": n, "file_name": f"{n}.png", **sizes[n % 2]} for n in NUMBERS]
    boxes = [{"id": n, "image_id": n, "category_id": 1, "bbox": [0, 0, 2, 2]} for n in NUMBERS]
    content = {"images": listed, "annotations": boxes, "categories": [{"id": 1, "name": "a"}]}
    (folder / "a.json").write_text(json.dumps(content))
    return lambda on_error: decoded(fl.read_coco(folder / "a.json", on_error=on_error))


def _shards(folder, damaged, compressed=False):
    """Their names do not say what they are, so the reader must look into them."""
    examples = [{"x": n, "mark": b"example %d." % n} for n in NUMBERS]
    for number, path in enumerate(fl.write_tfrecord(examples, folder / "t", shards=2).paths):
        data = path.read_bytes()
        data = data.replace(b"example 5.", b"example 5!") if damaged else data
        (folder / f"part{number}").write_bytes(zlib.compress(data) if compressed else data)
        path.unlink()
    (folder / "README").write_text("Twelve examples.")


def tfrecord(folder, damaged):
    _shards(folder, damaged)
    return lambda on_error: numbered(fl.read_tfrecord(folder, on_error=on_error), "x")


def tfrecord_compressed(folder, damaged):
    _shards(folder, damaged, compressed=True)
    return lambda on_error: numbered(fl.read_tfrecord(folder / "part*", on_error=on_error), "x")


def tfrecord_indexed(folder, damaged):
    _shards(folder, damaged)
    paths, index = [folder / "part0", folder / "part1"], folder / "index.json"
    write_index(TFRECORD, find_shards(paths, None), str(index), {}, True, False)
    features = {"x": fl.Fixed((), "int64")}
    return lambda on_error: numbered(
        fl.read_tfrecord(paths, features, on_error=on_error, index=index), "x"
    )


def stream(folder, damaged):
    _shards(folder, damaged)
    return lambda on_error: numbered(fl.stream_tfrecord(folder, on_error=on_error), "x")


def stream_compressed(folder, damaged):
    _shards(folder, damaged, compressed=True)
    return lambda on_error: numbered(fl.stream_tfrecord(folder, on_error=on_error), "x")


def compat_imagenet(folder, damaged):
    examples = [{"image/encoded": png(n), "image/class/label": n + 1} for n in NUMBERS]
    fl.write_tfrecord(examples, folder / "validation", shards=2, suffix="")

    def read(on_error):
        batches = imagenet.load_data_tfrecord_tf(folder, 1, num_val_files=2)["validation"]
        return batches.map(lambda batch: {"n": batch[1]})

    return read


def _write_rows(path, rows, damaged, name="x", **options):
    """Chunks of one row. The chunk of the damaged example is cut short."""
    with h5py.File(path, "a") as file:
        dataset = file.create_dataset(name, data=rows, chunks=(1, *rows.shape[1:]), **options)
        for row in np.flatnonzero(rows.reshape(len(rows), -1)[:, 0] == DAMAGED)[: int(damaged)]:
            corner = (row, *[0] * (rows.ndim - 1))
            dataset.id.write_direct_chunk(corner, dataset.id.read_direct_chunk(corner)[1][:-3])


def _hdf5(path):
    return lambda on_error: numbered(fl.read_hdf5(path, on_error=on_error), "x")


def hdf5_deflated(folder, damaged):
    _write_rows(folder / "a.h5", ROWS[:6], damaged, compression="gzip")
    with h5py.File(folder / "b.nxs", "w") as file:
        file["x"] = ROWS[6:]
    return _hdf5(folder)


def hdf5_lzf(folder, damaged):
    _write_rows(folder / "a.h5", ROWS, damaged, compression="lzf")
    return _hdf5(folder / "a.h5")


def hdf5_variable(folder, damaged):
    fl.write_hdf5([{"image/encoded": png(n, damaged)} for n in NUMBERS], folder / "a.h5")
    return lambda on_error: decoded(fl.read_hdf5(folder / "a.h5", on_error=on_error))


def hdf5_group(folder, damaged):
    for n in NUMBERS:
        _write_rows(folder / "a.h5", ROWS[n - 1 : n], damaged, str(n), compression="gzip")
    return lambda on_error: numbered(
        fl.read_hdf5_group(folder / "a.h5", on_error=on_error), "image"
    )


def hdf5_linked(folder, damaged):
    _write_rows(folder / "source.h5", ROWS, damaged, compression="gzip")
    with h5py.File(folder / "a.h5", "w") as file:
        file["x"], file["other"] = h5py.ExternalLink("source.h5", "x"), ROWS
    return _hdf5(folder / "a.h5")


def write_virtual(path, sources, name="x"):
    """The rows of (file, dataset, array) after one another."""
    whole = np.concatenate([rows for _, _, rows in sources])
    layout, start = h5py.VirtualLayout(whole.shape, whole.dtype), 0
    for file, dataset, rows in sources:
        layout[start : start + len(rows)] = h5py.VirtualSource(file, dataset, rows.shape)
        start += len(rows)
    with h5py.File(path, "a") as file:
        file.create_virtual_dataset(name, layout)
    return path


def hdf5_virtual(folder, damaged):
    """One source is compressed, one is behind a link, and one is virtual itself."""
    _write_rows(folder / "0.h5", ROWS[:6], damaged, compression="gzip")
    for name, rows in ("1.h5", ROWS[6:8]), ("2.h5", ROWS[8:10]), ("3.h5", ROWS[10:]):
        with h5py.File(folder / name, "w") as file:
            file["x"] = rows
    with h5py.File(folder / "a.h5", "w") as file:
        file["link"] = h5py.ExternalLink("1.h5", "x")
    write_virtual(folder / "inner.h5", [("2.h5", "x", ROWS[8:10]), ("3.h5", "x", ROWS[10:])])
    sources = [("0.h5", "x", ROWS[:6]), (".", "link", ROWS[6:8]), ("inner.h5", "x", ROWS[8:])]
    path = write_virtual(folder / "a.h5", sources)
    return lambda on_error: numbered(fl.read_hdf5(path, ["x"], on_error=on_error), "x")


def hdf5_endless(folder, damaged):
    """Two sources take turns, and the shape follows from theirs."""
    layout = h5py.VirtualLayout(ROWS.shape, "u1", maxshape=(None, 64))
    for n in 0, 1:
        _write_rows(
            folder / f"{n}.h5", ROWS[n::2], damaged, compression="gzip", maxshape=(None, 64)
        )
        source = h5py.VirtualSource(f"{n}.h5", "x", (6, 64), maxshape=(None, 64))
        layout[n : h5py.h5s.UNLIMITED : 2] = source[: h5py.h5s.UNLIMITED]
    with h5py.File(folder / "a.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    return _hdf5(folder / "a.h5")


def hdf5_numbered(folder, damaged):
    """The sources are named by a pattern, and there are as many as HDF5 finds."""
    for n in range(3):
        _write_rows(folder / f"{n}.h5", ROWS[4 * n : 4 * n + 4], damaged, compression="gzip")
    space = h5py.h5s.create_simple((0, 64), (h5py.h5s.UNLIMITED, 64))
    space.select_hyperslab((0, 0), (h5py.h5s.UNLIMITED, 1), (4, 1), (4, 64))
    plist = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    plist.set_virtual(space, b"%b.h5", b"x", h5py.h5s.create_simple((4, 64)))
    with h5py.File(folder / "a.h5", "w") as file:
        h5py.h5d.create(file.id, b"x", h5py.h5t.NATIVE_UINT8, space, dcpl=plist)
    return _hdf5(folder / "a.h5")


def hdf5_external(folder, damaged):
    parts = [(str(folder / f"{n}.raw"), 0, 64 * rows) for n, rows in enumerate([4, 1, 7])]
    with h5py.File(folder / "a.h5", "w") as file:
        file.create_dataset("x", data=ROWS, external=parts)
    if damaged:
        os.remove(parts[1][0])
    return _hdf5(folder / "a.h5")


def kspace(folder, damaged):
    """fastMRI's layout, the same as a virtual dataset, and BART's."""
    grids, scans = ROWS.reshape(12, 1, 8, 8).astype("c8"), folder / "scans"
    scans.mkdir()
    _write_rows(scans / "a.h5", grids[:6], damaged, "kspace", compression="gzip")
    _write_rows(folder / "source.h5", grids[6:9], False)
    write_virtual(scans / "b.h5", [(str(folder / "source.h5"), "x", grids[6:9])], "kspace")
    write_cfl(scans / "c", grids[9:].T.reshape(8, 8, 1, 1, 3))
    return lambda on_error: numbered(
        fl.read_kspace(scans, "cartesian", on_error=on_error), "kspace"
    )


class _Files(fl.Source):
    keys = ("x",)

    def __init__(self, folder):
        self.paths = [folder / f"{n}.png" for n in NUMBERS]

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return {"x": np.array(Image.open(io.BytesIO(self.paths[index].read_bytes())))}

    def read(self, indices, keys, context):
        values = np.zeros((len(indices), 4, 4, 3), "u1")
        for row, index in enumerate(indices):
            try:
                values[row] = self[index]["x"]
            except OSError as error:
                context.fail(row, error)
        return {"x": values}


def sequence(folder, damaged, wrap=fl.from_sequence):
    for n in NUMBERS:
        (folder / f"{n}.png").write_bytes(png(n, damaged))
    return lambda on_error: numbered(wrap(_Files(folder), on_error=on_error), "x")


def source(folder, damaged):
    return sequence(folder, damaged, fl.from_source)


JOBS = {
    job.__name__: job
    for job in (
        *(images, coco, tfrecord, tfrecord_compressed, tfrecord_indexed, stream, stream_compressed),
        *(compat_imagenet, hdf5_deflated, hdf5_lzf, hdf5_variable, hdf5_group, hdf5_linked),
        *(hdf5_virtual, hdf5_endless, hdf5_numbered, hdf5_external, kspace, sequence, source),
    )
}
