"""One real call for each extra, by the extra's name, for an environment that has only that extra.

Each runs in an empty folder. Nothing here may import pytest, or an extra before its function.
"""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np

import feedline as fl
from feedline import mri

NUMBERS = np.arange(8)


def coco():
    square = {"bbox": [2, 2, 4, 4], "segmentation": [[2, 2, 6, 2, 6, 6, 2, 6]]}
    described = {
        "images": [{"id": 1, "file_name": "a.png", "width": 8, "height": 8}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, **square}],
        "categories": [{"id": 1, "name": "square"}],
    }
    Path("coco.json").write_text(json.dumps(described))
    Path("a.png").write_bytes(_png(np.zeros((8, 8, 3), np.uint8)))
    (mask,) = fl.read_coco("coco.json", masks=True)[0]["image/object/mask"]
    assert np.count_nonzero(fl.image.decode(mask, channels="mask")) == 16


def _png(pixels):
    from PIL import Image

    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def hdf5_filters():
    # Another process writes, so that feedline has to load the filter itself.
    code = """if True:
        import h5py, hdf5plugin
        with h5py.File("rows.h5", "w") as file:
            file.create_dataset("n", data=[n // 100 for n in range(800)], **hdf5plugin.Zstd())
    """
    subprocess.run([sys.executable, "-c", code], check=True)
    assert np.array_equal(fl.read_hdf5("rows.h5").column("n"), NUMBERS.repeat(100))


def heic():
    import pillow_heif

    pillow_heif.encode("RGB", (64, 48), bytes([200, 100, 50]) * 64 * 48, file := io.BytesIO())
    image = fl.image.decode(file.getvalue())
    assert image.shape == (48, 64, 3) and np.allclose(image, [200, 100, 50], atol=8)


def ismrmrd():
    scan = fl.read_kspace(Path(__file__).parents[1] / "stored/0.2.0/ismrmrd.h5")
    assert scan.map(mri.Reconstruct())[0]["image"].shape == (4, 4)


def keras():
    os.environ["KERAS_BACKEND"] = "jax"
    import keras

    from feedline.integrations.keras import to_keras

    batches = fl.from_arrays({"x": NUMBERS[:, None].astype(np.float32)}).batch(4)
    doubled = keras.Sequential([keras.layers.Rescaling(2)]).predict(to_keras(batches, "x"))
    assert np.array_equal(doubled[:, 0], 2 * NUMBERS)


def nifti():
    volume = NUMBERS.reshape(2, 2, 2)
    fl.write_nifti("scan.nii.gz", volume, np.eye(4))
    assert np.array_equal(fl.read_volumes({"image": "scan.nii.gz"})[0]["image"], volume)


def opencl():
    """This needs a driver on the system, such as PoCL."""
    om, image = mri.radial(4, 8), mri.phantom((8, 8))
    found = mri.NUFFT(om, (8, 8), device="opencl").forward(image)
    assert np.allclose(found, mri.NUFFT(om, (8, 8)).forward(image), atol=1e-3)


def parquet():
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.table({"n": NUMBERS}), "rows.parquet")
    assert np.array_equal(fl.read_parquet("rows.parquet").column("n"), NUMBERS)


def ray():
    from support.ray_cluster import two_nodes

    with two_nodes():
        from feedline.integrations.ray import to_ray

        rows = to_ray(fl.from_arrays({"n": NUMBERS})).take_all()
    assert sorted(row["n"] for row in rows) == NUMBERS.tolist()


def remote():
    from support.web_server import WebServer

    with h5py.File("rows.h5", "w") as file:
        file["n"] = NUMBERS
    with WebServer(Path.cwd()) as server:
        assert np.array_equal(fl.read_hdf5(f"{server.url}/rows.h5").column("n"), NUMBERS)
        server.shutdown()


def tensorboard():
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    from feedline.integrations.tensorboard import ImageWriter

    with ImageWriter("logs") as writer:
        writer.write(np.zeros((1, 4, 6, 3), np.uint8), 7)
    events = EventAccumulator("logs").Reload()
    (image,) = events.Images(*events.Tags()["images"])
    assert (image.step, image.height, image.width) == (7, 4, 6)


def tiff():
    import tifffile

    # Pillow cannot read five bands, and tifffile needs imagecodecs for LZW.
    bands = np.arange(240, dtype=np.uint16).reshape(6, 8, 5)
    options = {"photometric": "minisblack", "planarconfig": "contig", "compression": "lzw"}
    tifffile.imwrite(file := io.BytesIO(), bands, **options)
    assert np.array_equal(fl.image.decode(file.getvalue(), channels="all"), bands)


def torch():
    import torch

    from feedline.integrations.torch import to_torch

    (batch,) = to_torch(fl.from_arrays({"n": NUMBERS}).batch(8))
    assert torch.equal(batch["n"], torch.arange(8))
