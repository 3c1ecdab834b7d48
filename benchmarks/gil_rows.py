"""The shuffled and batched pipelines of the suite `gil`, and the files that they read."""

import io
import json
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
from PIL import Image

import feedline as fl
from benchmarks import bench_augment, bench_fastmri
from benchmarks.harness import linked_photos
from feedline import augment as aug
from feedline.image import Decode, RandomCrop

BATCH = 256  # unless a row's title says otherwise
PHOTOS, SMALL_FILES, RECORDS = 1024, 20_000, 200_000
TRAIN = fl.image.preset("torchvision", augment=True)
CIFAR = Decode(crop=RandomCrop(32, padding=4), mirror=True)
ENCODED, LABEL = "image/encoded", "image/class/label"


class Files:
    """Writes each kind of file into a folder of its own, when it is first asked for."""

    def __init__(self, scratch: Path, photos: list[Path]) -> None:
        self.scratch, self.photos = scratch, photos

    def __call__(self, write: Callable[[Path, list[Path]], None]) -> Path:
        folder = self.scratch / write.__name__
        if not folder.exists():
            folder.mkdir(parents=True)
            write(folder, self.photos)
        return folder


def photo_examples(photos):
    for number, path in enumerate(islice(cycle(photos), PHOTOS)):
        yield {ENCODED: path.read_bytes(), LABEL: number % 999 + 1}


def small_pictures(photos, side):
    """Parts of the photos, scaled down as those of CIFAR and Tiny ImageNet are."""
    rng, wide = np.random.default_rng(0), side * 3 // 2
    scaled = [Image.open(path).convert("RGB").resize((wide, wide)) for path in photos[:256]]
    for picture in cycle(scaled):
        picture.info.clear()  # A colour profile would outweigh the pixels, and slow the peers.
        left, top = rng.integers(wide - side, size=2)
        yield picture.crop((left, top, left + side, top + side))


def write_classes(folder, pictures, suffix):
    for number, picture in enumerate(islice(pictures, SMALL_FILES)):
        (folder / f"class{number % 10}").mkdir(exist_ok=True)
        picture.save(folder / f"class{number % 10}" / f"{number}{suffix}")


def imagenet_shards(folder, photos):
    fl.write_tfrecord(photo_examples(photos), folder / "train", shards=4)


def photo_folder(folder, photos):
    linked_photos(folder, photos, PHOTOS)


def tar_shards(folder, photos):
    examples = ({"jpg": one[ENCODED], "cls": one[LABEL]} for one in photo_examples(photos))
    fl.write_tar(examples, folder / "train", shards=4)


def parquet_file(folder, photos):
    import pyarrow.parquet

    table = pyarrow.Table.from_pylist(list(photo_examples(photos)))
    pyarrow.parquet.write_table(table, folder / "train.parquet", row_group_size=100)


def tfds_folder(folder, photos):
    def feature(kind, **content):
        return {"type": f"tensorflow_datasets.core.features.{kind}", "content": content}

    examples = ({"image": one[ENCODED], "label": one[LABEL]} for one in photo_examples(photos))
    for path in fl.write_tfrecord(examples, folder / "photos-train.tfrecord", shards=1).paths:
        Path(path).rename(folder / "photos-train.tfrecord-00000-of-00001")
    image = feature("image_feature.Image", shape=[None, None, 3], dtype="uint8")
    label = feature("class_label_feature.ClassLabel", num_classes=1001)
    features = feature("features_dict.FeaturesDict", image=image, label=label)
    info = {"name": "photos", "splits": [{"name": "train", "shardLengths": [str(PHOTOS)]}]}
    (folder / "features.json").write_text(json.dumps(features))
    (folder / "dataset_info.json").write_text(json.dumps(info))


def coco_folder(folder, photos):
    rng, images, objects = np.random.default_rng(0), [], []
    for number, path in enumerate(linked_photos(folder / "images", photos, PHOTOS)):
        width, height = Image.open(path).size
        images.append({"id": number, "file_name": path.name, "width": width, "height": height})
        for box in (rng.uniform(0.1, 0.5, (7, 4)) * [width, height, width, height]).tolist():
            objects.append({"id": len(objects), "image_id": number, "category_id": 1, "bbox": box})
    content = {"images": images, "annotations": objects, "categories": [{"id": 1, "name": "a"}]}
    (folder / "instances.json").write_text(json.dumps(content))


def small_jpegs(folder, photos):
    write_classes(folder, small_pictures(photos, 64), ".jpg")


def small_pngs(folder, photos):
    write_classes(folder, small_pictures(photos, 32), ".png")


def png_shards(folder, photos):
    def examples():
        for number, picture in enumerate(islice(small_pictures(photos, 32), SMALL_FILES)):
            picture.save(file := io.BytesIO(), "PNG")
            yield {ENCODED: file.getvalue(), LABEL: number % 10}

    fl.write_tfrecord(examples(), folder / "train", shards=4)


def deflated_rows(folder, photos):
    rows = np.stack(list(islice(small_pictures(photos, 148), 4096)))
    with h5py.File(folder / "rows.h5", "w") as file:
        file.create_dataset("image", data=rows, chunks=(1, *rows.shape[1:]), compression=1)
        file["label"] = np.arange(len(rows))


def small_records(folder, _):
    rng = np.random.default_rng(0)
    examples = (
        {"image": rng.bytes(784), "label": n, "weight": n / 4, "name": b"sample-%012d" % n}
        for n in range(RECORDS)
    )
    fl.write_tfrecord(examples, folder / "small", shards=8)


def volumes(folder, _):
    from benchmarks.bench_volumes import scan, write_case

    for number in range(2):
        write_case(folder, f"{number}", *scan(number))


def kspace(folder, _):
    bench_fastmri.write_files(folder)


def imagenet(files, step):
    return fl.read_tfrecord(files(imagenet_shards) / "train@4").shuffle().map(step)


def training_crops(files):
    return fl.read_imagenet(files(imagenet_shards), "train", augment=True).shuffle()


def tar(files, read=fl.read_tar):
    return read(files(tar_shards) / "*.tar", {ENCODED: "jpg", LABEL: "cls"})


def folder_of(files, write, step):
    return fl.read_images(files(write)).shuffle().map(step)


def mixed(batches):
    return batches.map(aug.Mixup(1000, mixup=0.8, cutmix=1.0, smoothing=0.1, label=LABEL))


def detection(files):
    folder = files(coco_folder)
    step = Decode(resize=(512, 512), mirror=True, boxes="image/object/bbox")
    return fl.read_coco(folder / "instances.json", folder / "images").shuffle().map(step)


def patches(files):
    from benchmarks.bench_volumes import patches

    return patches(files(volumes), "NIfTI", 256, foreground="label")


def fastmri(files):
    scans = fl.read_kspace(files(kspace), columns=("kspace", "target", "max", "crop"))
    masked = scans.shuffle().map(fl.mri.Undersample(4, center=0.08, kind="random"))
    return masked.map(fl.mri.Reconstruct(to="input", crop="header", norm="ortho"))


class Row(NamedTuple):
    title: str
    make: Callable[[Files], fl.Dataset | fl.Stream]
    most: float | None = None  # the target for the share


ROWS = [
    Row(
        "ImageNet shards, training crop",
        lambda f: training_crops(f).batch(BATCH),
        0.015,
    ),
    Row(
        "A folder of photos, training crop",
        lambda f: folder_of(f, photo_folder, TRAIN).batch(BATCH),
        0.015,
    ),
    Row("DeiT from shards", lambda f: mixed(imagenet(f, bench_augment.DEIT).batch(BATCH)), 0.02),
    Row(
        "DeiT from tar",
        lambda f: mixed(tar(f).shuffle().map(bench_augment.DEIT).batch(BATCH)),
        0.02,
    ),
    Row(
        "A folder of 64 x 64 JPEGs",
        lambda f: folder_of(f, small_jpegs, Decode(crop=RandomCrop(56), mirror=True)).batch(BATCH),
        0.08,
    ),
    Row("A folder of 32 x 32 PNGs", lambda f: folder_of(f, small_pngs, CIFAR).batch(BATCH), 0.08),
    Row(
        "HDF5, a deflated 66 kB chunk a row, no cache",
        lambda f: fl.read_hdf5(f(deflated_rows) / "rows.h5", cache_bytes=0).shuffle().batch(BATCH),
        0.08,
    ),
    Row(
        "900-byte records",
        lambda f: fl.read_tfrecord(f(small_records) / "small@8").shuffle().batch(BATCH),
        0.08,
    ),
    Row("ImageNet shards, training crop, batch 64", lambda f: training_crops(f).batch(64)),
    Row("DeiT from shards, batch 64", lambda f: mixed(imagenet(f, bench_augment.DEIT).batch(64))),
    Row(
        "900-byte records as a stream",
        lambda f: (
            fl.stream_tfrecord(f(small_records) / "small@8").shuffle(window=10_000).batch(BATCH)
        ),
    ),
    Row(
        "32 x 32 PNGs from shards",
        lambda f: fl.read_tfrecord(f(png_shards) / "train@4").shuffle().map(CIFAR).batch(BATCH),
    ),
    Row(
        "Tar as a stream, training crop",
        lambda f: tar(f, fl.stream_tar).shuffle(window=256).map(TRAIN).batch(BATCH),
    ),
    Row(
        "Parquet, training crop",
        lambda f: (
            fl.read_parquet(f(parquet_file) / "train.parquet").shuffle().map(TRAIN).batch(BATCH)
        ),
    ),
    Row(
        "A TFDS folder, training crop",
        lambda f: (
            fl.read_tfds(f(tfds_folder))
            .shuffle()
            .map(fl.transforms.Rename({"image": ENCODED}))
            .map(TRAIN)
            .batch(BATCH)
        ),
    ),
    Row("COCO with boxes, 512 x 512, batch 16", lambda f: detection(f).batch(16)),
    Row(
        "torchvision's ResNet recipe",
        lambda f: mixed(imagenet(f, bench_augment.RESNET).batch(BATCH)),
    ),
    Row("DINO, ten views, batch 32", lambda f: imagenet(f, bench_augment.DINO).batch(32)),
    Row("Patches of .nii.gz, from the disk cache, batch 4", lambda f: patches(f).batch(4)),
    Row("fastMRI, masked and reconstructed, batch 4", lambda f: fastmri(f).batch(4)),
]
