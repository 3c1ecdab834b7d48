"""ImageNet shards to batches for `resnet_v1`, against tf.data and DALI's CPU pipeline."""

import os
import struct
import subprocess
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import feedline as fl
from benchmarks.harness import Options, jpeg_photos, race, report
from feedline._machine import usable_cores
from feedline._native import image as native
from feedline.augment._steps import FIELDS
from feedline.dataset._context import Context
from feedline.dataset._ragged import byte_spans
from feedline.image._canvas import Canvas, PixelFormat
from feedline.image._plans import Plans

BATCH, SHARDS, SIZE, SHORT_SIDE = 64, 4, 224, 256
BATCHES_PER_CORE = 6
# The peers are spared the swap to BGR, which costs them time; feedline makes it.
MEAN = [123.68, 116.779, 103.939]
MEMORY_LIMIT_MB = 400
THREADS = usable_cores()
REGION_LIMIT = "limit: libjpeg-turbo's region decode alone"

MEMORY_SCRIPT = f"""
import sys, feedline as fl
from benchmarks.harness import process_status
for augment in (False, True):
    dataset = fl.read_imagenet(sys.argv[1], augment=augment).shuffle().batch({BATCH})
    for batch in dataset.repeat(2):
        pass
print(process_status("VmHWM"))
"""


def run(options: Options) -> None:
    count = BATCH * BATCHES_PER_CORE * THREADS
    if not (photos := [path.read_bytes() for path in jpeg_photos(options, count, "ImageNet")]):
        return
    records = [photos[i % len(photos)] for i in range(count)]
    shards = write_shards(options.scratch, records)
    print(f"\n{len(photos)} photos of {np.mean([len(p) for p in photos]) / 1e3:.0f} kB on average")

    for augment, title, target in ((False, "evaluation", 2.0), (True, "training crop", 1.8)):
        ours = fl.read_imagenet(options.scratch, augment=augment)
        ours = (ours.shuffle() if augment else ours).batch(BATCH)
        tf_data = tf_pipeline(shards, augment)
        dali = dali_pipeline(shards, augment)
        check_agreement(ours, tf_data, dali, count, augment)
        contenders = {
            "feedline": lambda ours=ours: consume(ours),
            "tf.data": lambda tf_data=tf_data: consume(tf_data),
            # DALI always has one batch made ahead. So it gives one more, to make as many as the
            # others while it is timed; and a pause lets it make the next without slowing them.
            "DALI (CPU)": lambda dali=dali: consume(dali.run() for _ in range(count // BATCH + 1)),
            "pause": lambda: time.sleep(0.4),
            REGION_LIMIT: region_decoder(records, fl.image.preset("resnet_v1", augment)),
        }
        seconds = race(contenders, options.rounds)
        del seconds["pause"]
        report(f"ImageNet {title}, float32, batch {BATCH}", seconds, count, target)

    if sys.platform == "linux":
        command = [sys.executable, "-c", MEMORY_SCRIPT, str(options.scratch)]
        peak = int(subprocess.check_output(command)) / 1e6
        verdict = "met" if peak < MEMORY_LIMIT_MB else "MISSED"
        print(f"\nImageNet peak memory: {peak:.0f} MB  (target {MEMORY_LIMIT_MB} MB: {verdict})")


def consume(batches):
    for _ in batches:
        pass


def write_shards(folder: Path, records: list[bytes]) -> list[str]:
    """Shards written by TensorFlow, each with the index file that DALI needs."""
    import tensorflow as tf

    (folder / "dali").mkdir()
    paths = [str(folder / f"validation-{shard:05d}-of-{SHARDS:05d}") for shard in range(SHARDS)]
    for path, numbers in zip(paths, np.array_split(range(len(records)), SHARDS), strict=True):
        lines, offset = [], 0
        with tf.io.TFRecordWriter(path) as writer:
            for number in numbers:
                example = tf.train.Example()
                feature = example.features.feature
                feature["image/encoded"].bytes_list.value.append(records[number])
                feature["image/class/label"].int64_list.value.append(number % 1000 + 1)
                feature["image/class/text"].bytes_list.value.append(b"a class")
                payload = example.SerializeToString()
                writer.write(payload)
                length = len(payload) + struct.calcsize("<QII")
                lines.append(f"{offset} {length}\n")
                offset += length
        Path(dali_index(path)).write_text("".join(lines))
    return paths


def dali_index(shard: str) -> str:
    return os.path.join(os.path.dirname(shard), "dali", os.path.basename(shard))


def tf_pipeline(shards: list[str], augment: bool):
    import tensorflow as tf

    features = {
        "image/encoded": tf.io.FixedLenFeature((), tf.string),
        "image/class/label": tf.io.FixedLenFeature((), tf.int64),
    }
    jpeg = {"channels": 3, "dct_method": "INTEGER_FAST", "fancy_upscaling": False}

    # Broadcasting over three channels is slow in TensorFlow, so the mean has the image's shape.
    mean = tf.constant(np.broadcast_to(np.float32(MEAN), (SIZE, SIZE, 3)))

    def centre_crop(data):
        image = tf.io.decode_jpeg(data, **jpeg)
        sides = tf.cast(tf.shape(image)[:2], tf.float32)
        size = tf.cast(sides * (SHORT_SIDE / tf.reduce_min(sides)), tf.int32)
        corner = (size - SIZE) // 2
        return tf.slice(tf.image.resize(image, size), [corner[0], corner[1], 0], [SIZE, SIZE, 3])

    def training_crop(data):
        corner, size, _ = tf.image.sample_distorted_bounding_box(
            tf.io.extract_jpeg_shape(data),
            tf.zeros((1, 0, 4)),
            min_object_covered=0,
            aspect_ratio_range=(3 / 4, 4 / 3),
            area_range=(0.08, 1),
            max_attempts=10,
            use_image_if_no_bounding_boxes=True,
        )
        image = tf.io.decode_and_crop_jpeg(data, tf.concat([corner[:2], size[:2]], 0), **jpeg)
        return tf.image.resize(tf.image.random_flip_left_right(image), (SIZE, SIZE))

    def prepare(example):
        image = (training_crop if augment else centre_crop)(example["image/encoded"])
        return image - mean, example["image/class/label"] - 1

    auto = tf.data.AUTOTUNE
    dataset = tf.data.TFRecordDataset(shards, num_parallel_reads=auto if augment else None)
    dataset = dataset.batch(BATCH).map(lambda r: tf.io.parse_example(r, features), auto).unbatch()
    dataset = dataset.map(prepare, auto, deterministic=not augment).batch(BATCH).prefetch(auto)
    options = tf.data.Options()
    options.threading.max_intra_op_parallelism = 1
    return dataset.with_options(options)


def dali_pipeline(shards: list[str], augment: bool):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from nvidia.dali import fn, pipeline_def, tfrecord, types

    @pipeline_def(batch_size=BATCH, num_threads=THREADS, device_id=None)
    def pipeline():
        example = fn.readers.tfrecord(
            path=shards,
            index_path=[dali_index(shard) for shard in shards],
            features={
                "image/encoded": tfrecord.FixedLenFeature((), tfrecord.string, ""),
                "image/class/label": tfrecord.FixedLenFeature([1], tfrecord.int64, -1),
            },
        )
        data = example["image/encoded"]
        jpeg = {"device": "cpu", "output_type": types.RGB, "use_fast_idct": True}
        if augment:
            image = fn.decoders.image_random_crop(
                data, random_area=[0.08, 1], random_aspect_ratio=[3 / 4, 4 / 3], **jpeg
            )
            image = fn.resize(image, size=(SIZE, SIZE), antialias=False)
        else:
            image = fn.decoders.image(data, **jpeg)
            image = fn.resize_crop_mirror(
                image, resize_shorter=SHORT_SIDE, crop=(SIZE, SIZE), antialias=False
            )
        image = fn.crop_mirror_normalize(
            image,
            crop=(SIZE, SIZE),
            mean=MEAN,
            mirror=fn.random.coin_flip() if augment else 0,
            dtype=types.FLOAT,
            output_layout="HWC",
        )
        return image, example["image/class/label"]

    built = pipeline()
    built.build()
    return built


def region_decoder(records: list[bytes], decode: fl.image.Decode, own: bool = False):
    """libjpeg-turbo with its own Huffman decoder, on bytes in memory, for just the pixels that
    the crop of `decode` needs, with its DCT and upsampling. Nothing is read, checked, resized or
    normalised. `own` puts feedline's entropy decoder in the place of the library's."""
    spans, context = byte_spans(records), Context(len(records))
    sizes = decode._read_headers(spans, context).sizes
    crops = decode._plan(sizes, decode._setting_of(decode._style()), context)
    step = crops.length / crops.resized
    plans = Plans.whole(crops.length)
    plans.length[:] = plans.resized[:] = plans.size[:] = plans.canvas[:] = crops.size * step
    plans.start[:] = crops.start + crops.offset * step
    largest = plans.select([plans.canvas.prod(axis=1).argmax()])
    style = PixelFormat(native.Filter.NEAREST, np.dtype(np.uint8), 3, "HWC")
    canvases = [Canvas(style, largest) for _ in range(THREADS)]
    fast_dct = decode.dct == "fast"
    jpeg = native.JpegOptions(fast_dct, decode.fancy_upsampling, False, own_entropy_decoder=own)
    offsets = np.zeros(len(records), np.int64)
    no_steps = np.empty((len(records), 0, FIELDS + 3)), np.empty((len(records), 0, 3), np.uint8)

    def decode_share(rows, canvas):
        source = (spans.buffer, spans.starts, spans.ends, rows)
        target = native.Target(canvas.format, plans.table, offsets, canvas.bytes, *no_steps, False)
        native.render_jpegs(*source, jpeg, target)

    def decode_all():
        with ThreadPoolExecutor(THREADS) as pool:
            shares = np.array_split(np.arange(len(records)), THREADS)
            consume(pool.map(decode_share, shares, canvases))

    return decode_all


def check_agreement(ours, tf_data, dali, count: int, augment: bool) -> None:
    """Evaluation must give TensorFlow's pixels, and DALI's to within its own resizing. Random
    crops can only agree on average."""
    means, labels = [], []
    for batch, (tf_images, tf_labels) in zip(ours, tf_data, strict=True):
        dali_images, dali_labels = (np.array(output.as_tensor()) for output in dali.run())
        images = [batch["image"][..., ::-1], tf_images.numpy(), dali_images]
        assert {(image.shape, image.dtype.name) for image in images} == {
            ((BATCH, SIZE, SIZE, 3), "float32")
        }
        if not augment:
            assert np.abs(images[0] - images[1]).max() <= 0.01
            assert np.abs(images[0] - images[2]).mean() < 10
        means.append([image[:, ::7, ::7].mean(axis=(0, 1, 2), dtype=float) for image in images])
        labels.append([batch["label"], tf_labels.numpy(), dali_labels.ravel() - 1])
    assert np.ptp(np.mean(means, axis=0), axis=0).max() < 5
    assert (np.sort(np.concatenate(labels, axis=1)) == np.sort(np.arange(count) % 1000)).all()
