"""What version 0.2.0 stored in tests/stored/0.2.0, and how: `python -m support.stored_0_2_0 NEW`.

That needs the environment of the peers. Those files stand for users' files and results. If a test
of them fails, mend the code, and not them or this.
"""

import bz2
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import cramjam
import h5py
import numpy as np

import feedline as fl
from feedline.storage._file import LocalFile
from support import kspace_files, tfds_files, wire
from support.stored_0_1_0 import EPOCH, STEPS, _write_json
from support.stored_0_2_0_pipelines import PIPELINES, THROUGH_THE_CACHE, picture, volume

FOLDER = Path(__file__).parents[1] / "stored" / "0.2.0"
COUNT = 12
AFFINE = np.array([[0, -2, 0, 10], [1.5, 0, 0, -20], [0, 0, 3, 30], [0, 0, 0, 1]])
#: For each NIfTI file: the array that was written, and the type that holds it there.
NIFTI = {
    "float.nii": (volume(0)[:2, :3, :4] / np.float32(7), "float32"),
    "bool.nii.gz": (volume(1)[:2, :3, :4] % 2 == 0, "uint8"),
    "int64.nii.gz": (volume(2)[:2, :3, :4].astype(np.int64) - 300, "int16"),
    "channels.nii.gz": (np.arange(48, dtype=np.uint8).reshape(2, 3, 4, 2), "uint8"),
}


def tar_example(n):
    """A value of each kind that `write_tar` stores in a way of its own."""
    return {
        "cls": n,
        "year": 2000 + n,
        "caption": f"caf\xe9 {n}",
        "html": f"<b>{n}</b>",
        "depth": np.full((2, 3), n, np.uint16),
        "score": n / 4,
        "json": {"n": n},
        "tags": ["a", n],
        "raw/blob": b"\0\xff" * n,
        "png": picture(n),
    }


def hdf5_example(n):
    return {"n": n, "steps": [np.full(3, n / 2, np.float32), np.full(3, np.nan, np.float32)]}


def copy(target):
    """The stored files with another path and other times, on which no fingerprint may depend."""
    shutil.copytree(FOLDER, target)
    for path in target.rglob("*"):
        os.utime(path, (10**9, 10**9))
    return target


def read_json(name):
    return json.loads((FOLDER / name).read_text())


def columns(batches):
    """Each column of all the batches as one array, and the batches' sizes."""
    batches = list(batches)
    found = {key: np.concatenate([_array(batch[key]) for batch in batches]) for key in batches[0]}
    return found | {"batch sizes": np.array([len(next(iter(each.values()))) for each in batches])}


def _array(column):
    return np.array(column.tolist()) if isinstance(column, fl.Ragged) else np.asarray(column)


def rest_and_more(iterator, dataset):
    """The rest of an epoch, and the first batch of the next."""
    return [*iterator, *itertools.islice(dataset, 1)]


def check_values(name, batches, first=0):
    """These must be the stored batches from the `first` on."""
    with np.load(FOLDER / "values.npz") as file:
        stored = {key.partition(":")[2]: file[key] for key in file if key.startswith(f"{name}:")}
    start, found = stored["batch sizes"][:first].sum(), columns(batches)
    assert found.keys() == stored.keys()
    for key, values in found.items():
        expected = stored[key][first if key == "batch sizes" else start :]
        if expected.dtype.kind in "fc":  # The last bits of floats depend on the processor.
            np.testing.assert_allclose(values, expected, 1e-4, 1e-5, err_msg=key, strict=True)
        else:
            is_text = expected.dtype.kind in "SU"  # The type holds the longest one's length.
            np.testing.assert_array_equal(values, expected, key, strict=not is_text)


def check_from_the_start(name, folder):
    dataset = PIPELINES[name](folder)
    dataset.set_epoch(EPOCH)
    check_values(name, rest_and_more(iter(dataset), dataset))


def check_resumed(name, folder):
    dataset = PIPELINES[name](folder)
    iterator = iter(dataset)
    iterator.load_state_dict(read_json("checkpoints.json")[name])
    check_values(name, rest_and_more(iterator, dataset), STEPS)


@contextmanager
def cache_for_any_machine(folder):
    """The cache knows a file by its path, inode and times. Within this, only its name counts."""
    with (
        mock.patch.dict(os.environ, FEEDLINE_CACHE=str(folder)),
        mock.patch.object(LocalFile, "cache_key", lambda file: (os.path.basename(file.name),)),
    ):
        yield


def check_with_the_stored_cache(name, folder, scratch):
    """An entry may be used or passed over, but never misread."""
    with cache_for_any_machine(shutil.copytree(FOLDER / "cache", scratch / "cache")):
        check_from_the_start(name, folder)


def _command(*arguments):
    subprocess.run([sys.executable, "-m", "feedline", *arguments], check=True)


def _make_shards(folder):
    examples = list(map(tar_example, range(COUNT)))
    fl.write_tar(examples, folder / "train", shards=3, compression="gzip")
    fl.write_tar(({"cls": n} for n in range(8)), folder / "plain")
    plain = folder / "plain-00000-of-00001.tar"
    (folder / "slow.tar.bz2").write_bytes(bz2.compress(plain.read_bytes()))
    tars = [folder / "train@3", plain, folder / "slow.tar.bz2"]
    _command("index", *tars, "-o", folder / "tar-index.json")

    records = [{"n": wire.ints(n)} for n in range(COUNT)]
    snappy = folder / "records.tfrecord.snappy"
    snappy.write_bytes(bytes(cramjam.snappy.compress(wire.framed(map(wire.example, records)))))
    _command("index", snappy, "-o", folder / "snappy-index.json")
    described = tfds_files.features(n=tfds_files.tensor([], "int64"))
    tfds_files.write_folder(folder / "tfds", described, train=[records[:5], records[5:]])


def _make_images(folder):
    for kind, n in itertools.product(["images", "masks"], range(6)):
        path = folder / "pairs" / kind / f"{n}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(tfds_files.png(picture(n) if kind == "images" else picture(n)[..., 0] % 3))
    with zipfile.ZipFile(folder / "classes.zip", "w") as archive:
        for n in range(6):
            archive.writestr(f"{['ant', 'bee'][n % 2]}/{n}.png", tfds_files.png(picture(n)))
    _command("convert", folder / "pairs", folder / "converted")
    _command("convert", folder / "pairs", folder / "converted-pairs.tar.gz")


def _make_hdf5(folder):
    fl.write_hdf5(map(hdf5_example, range(3)), folder / "lists.h5")
    episodes = {f"data/demo_{n}/n": np.arange(4) + 4 * n for n in (1, 2, 10)}
    kspace_files.write_hdf5(folder / "episodes.h5", **episodes)
    (folder / "cases").mkdir()
    for n in range(3):
        image, label = volume(n), np.zeros(volume(n).shape, np.uint8)
        label[1 + n : 4 + n, 2:4, 5:8], label[-2, -3, n] = 1, 2
        with h5py.File(folder / f"cases/{n}.h5", "w") as file:
            file["n"] = n
            file.create_dataset("image", data=image, chunks=(8, 8, 8), compression="gzip")
            file.create_dataset("label", data=label, compression="gzip")
        np.save(folder / f"cases/{n}.npy", image[:5, :6, :7])
        fl.write_nifti(folder / f"cases/{n}.nii.gz", image, AFFINE)


def _make_kspace(folder):
    from support import ismrmrd_files

    (folder / "fastmri").mkdir()
    for n in range(2):
        kspace_files.write_fastmri(folder / f"fastmri/{n}.h5", 2, 1, (4, 32), (4, 4), (0, 0))
    lines = [
        ismrmrd_files.readout(
            np.full((1, 4), line + 1j * n),
            counters={"kspace_encode_step_1": line, "slice": n},
            center_sample=2,
        )
        for n, line in itertools.product(range(3), range(4))
    ]
    ismrmrd_files.write(folder / "ismrmrd.h5", lines, ismrmrd_files.encoding((4, 4), "cartesian"))


def _make_parquet(folder):
    """The stored files are pyarrow 19.0.0's, since that version cannot read those of later ones."""
    import pyarrow.parquet

    for part in range(2):
        numbers = range(part * COUNT, (part + 1) * COUNT)
        table = pyarrow.table({"n": numbers, "text": [f"caf\xe9 {n}" for n in numbers]})
        pyarrow.parquet.write_table(table, folder / f"part-{part}.parquet", row_group_size=4)


def _make_results(folder):
    """The values come from unbroken runs, so that resuming is not its own judge."""
    states, values = {}, {}
    for name, build in PIPELINES.items():
        dataset = build(folder)
        dataset.set_epoch(EPOCH)
        iterator = iter(dataset)
        batches = [next(iterator) for _ in range(STEPS)]
        states[name] = iterator.state_dict()
        found = columns(batches + rest_and_more(iterator, dataset))
        assert len(found["batch sizes"]) > STEPS + 1, name
        values |= {f"{name}:{key}": column for key, column in found.items()}
    _write_json(folder / "checkpoints.json", states)
    np.savez_compressed(folder / "values.npz", **values)
    with cache_for_any_machine(folder / "cache"):
        for name in THROUGH_THE_CACHE:
            list(PIPELINES[name](folder))
    shutil.rmtree(folder / "cache/locks")


def make(folder):
    from support import stored_0_2_0_trainers

    (folder / "nifti").mkdir(parents=True)
    for name, (array, _) in NIFTI.items():
        fl.write_nifti(folder / "nifti" / name, array, AFFINE)
    for step in _make_shards, _make_images, _make_hdf5, _make_kspace, _make_parquet, _make_results:
        step(folder)
    with tempfile.TemporaryDirectory() as scratch:
        _write_json(folder / "trainers.json", stored_0_2_0_trainers.states(Path(scratch)))


if __name__ == "__main__":
    make(Path(sys.argv[1]))
