"""Small datasets in each format that the command line takes."""

import io
import json

import h5py
import numpy as np
from PIL import Image

import feedline as fl


def encoded(pixels, format="PNG", **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, format, **options)
    return file.getvalue()


def noise(seed, size=(24, 32)):
    return np.random.default_rng(seed).integers(0, 256, (*size, 3), np.uint8)


def photo_examples(count=12):
    return [
        {"image/encoded": encoded(noise(n), "JPEG"), "image/class/label": n % 3 // 2, "id": n}
        for n in range(count)
    ]


def photo_shards(folder, examples=None, **options):
    """Three shards, whose paths it gives."""
    examples = examples or photo_examples()
    return fl.write_tfrecord(examples, folder / "train", shards=3, **options).paths


def flip_byte(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 0xFF
    path.write_bytes(data)


def digits_file(path, **options):
    """40 rows of images and labels, beside a dataset of another length."""
    images = np.random.default_rng(0).integers(0, 256, (40, 1, 12, 12), np.uint8)
    with h5py.File(path, "w") as file:
        file.create_dataset("features", data=images, **options)
        file["targets"] = (np.arange(40) % 4 == 0).astype(np.uint8)[:, None]
        file["names"] = [b"other", b"fourth"]
    return images


def coco_content():
    """Two images of 40 x 60. The first has one object, at rows 10 to 30 and columns 6 to 21."""
    runs = [6 * 40 + 10, *[20, 20] * 14, 20, 10 + 39 * 40]
    return {
        "images": [
            {"id": 2**33, "file_name": "a.png", "height": 40, "width": 60},
            {"id": 7, "file_name": "b.png", "height": 40, "width": 60},
        ],
        "categories": [{"id": 18, "name": "chien é"}],
        "annotations": [
            {
                "id": 1,
                "image_id": 2**33,
                "category_id": 18,
                "bbox": [6, 10, 15, 20],
                "area": 300,
                "iscrowd": 0,
                "segmentation": {"size": [40, 60], "counts": runs},
            }
        ],
    }


def coco_mask():
    mask = np.zeros((40, 60), np.uint8)
    mask[10:30, 6:21] = 1
    return mask


def coco_file(folder, content=None, encoding="utf-8"):
    """COCO's own layout, with the object white on black."""
    for name in "val", "annotations":
        (folder / name).mkdir(exist_ok=True)
    (folder / "val/a.png").write_bytes(encoded(coco_mask() * 255))
    (folder / "val/b.png").write_bytes(encoded(coco_mask() * 0))
    path = folder / "annotations/instances_val.json"
    path.write_text(json.dumps(content or coco_content(), ensure_ascii=False), encoding)
    return path
