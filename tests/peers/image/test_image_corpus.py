"""Real photos and unusual files, against TensorFlow and Pillow."""

import io

import numpy as np
import pytest
from PIL import Image, ImageOps

import feedline as fl
from feedline.image import Decode, Process, RandomCrop, decode
from feedline.image._decode import check_image
from support.images import apply, decoded, deep_png, encode, picture, pillow
from support.peers import corpus, peer
from support.processes import run_python

tf = peer("tensorflow")
PHOTOS, IMAGES = (sorted(corpus(folder).iterdir()) for folder in ("photos", "images"))
REFUSED = "turbo_monkey12.jpg"
RECIPES = {
    "resnet_v1": (256, 224, lambda x: x[..., ::-1] - np.float32([103.939, 116.779, 123.68]), 1),
    "resnet_v2": (342, 299, lambda x: x / 127.5 - 1, 127.5),
    "inception_v3": (342, 299, lambda x: x / 127.5 - 1, 127.5),
    "mobilenet_v1": (256, 224, lambda x: x / 127.5 - 1, 127.5),
    "mobilenet_v2": (256, 224, lambda x: x / 127.5 - 1, 127.5),
    "efficientnet_b0": (256, 224, lambda x: x, 1),
    "efficientnet_b3": (342, 300, lambda x: x, 1),
}


def tensorflow_decode(data, dct="INTEGER_FAST", fancy=False, channels=3):
    """TensorFlow's pixels; Pillow's where TensorFlow has no decoder."""
    try:
        if data.startswith(b"\xff\xd8"):
            return tf.io.decode_jpeg(data, channels, dct_method=dct, fancy_upscaling=fancy).numpy()
        return tf.io.decode_image(data, channels, expand_animations=False).numpy()
    except tf.errors.InvalidArgumentError:
        return pillow(data)


def tensorflow_crop(image, short_side, crop):
    sides = tf.cast(tf.shape(image)[:2], tf.float32)
    resized = tf.image.resize(image, tf.cast(sides * (short_side / tf.reduce_min(sides)), tf.int32))
    top, left = ((side - crop) // 2 for side in resized.shape[:2])
    return resized.numpy()[top : top + crop, left : left + crop]


def readable(paths):
    return [(path.name, path.read_bytes()) for path in paths if path.name != REFUSED]


def test_every_tensorflow_preset_on_every_file():
    assert len(PHOTOS) > 200 and len(IMAGES) > 30
    for name, data in readable(PHOTOS + IMAGES):
        image = tensorflow_decode(data)
        crops = {size: tensorflow_crop(image, *size) for size in {r[:2] for r in RECIPES.values()}}
        for model, (short_side, crop, normalize, levels) in RECIPES.items():
            got = decoded(fl.image.preset(model), data)[0]
            error = np.abs(got - normalize(crops[short_side, crop])).max() * levels
            assert error <= 0.01, (name, model)


def test_the_torchvision_preset_on_every_file():
    mean, std = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
    for name, data in readable(PHOTOS + IMAGES):
        image = Image.fromarray(decode(data))
        width, height = (int(256 * side / min(image.size)) for side in image.size)
        top, left = round((height - 224) / 2), round((width - 224) / 2)
        expected = np.asarray(image.resize((width, height), Image.BILINEAR))[top:, left:]
        got = decoded(fl.image.preset("torchvision"), data)[0].transpose(1, 2, 0)
        levels = np.rint((got * std + mean) * 255)
        assert np.abs(levels - expected[:224, :224]).max() <= 1, name


def test_whole_photos_equal_pillows():
    for name, data in readable(PHOTOS):
        assert np.array_equal(decode(data), pillow(data)), name


@pytest.mark.parametrize("path", [p for p in IMAGES if p.name != REFUSED], ids=lambda p: p.name)
def test_unusual_files_whole_and_cropped(path):
    data, crop = path.read_bytes(), RandomCrop((21, 27))
    for dct, method in (("accurate", "INTEGER_ACCURATE"), ("fast", "INTEGER_FAST")):
        for fancy in (True, False):
            expected = tensorflow_decode(data, method, fancy)
            options = {"dct": dct, "fancy_upsampling": fancy}
            np.testing.assert_array_equal(
                decoded(Decode(**options), data)[0], expected, strict=True
            )
            parts = apply(Process(crop=crop), {"image": [expected] * 4})["image"]
            np.testing.assert_array_equal(decoded(Decode(crop=crop, **options), *[data] * 4), parts)
    stored = Image.open(io.BytesIO(data))
    assert check_image(data) == (stored.height, stored.width, stored.getexif().get(274, 1))
    if stored.mode == "RGB":
        np.testing.assert_array_equal(decode(data, exif=True), ImageOps.exif_transpose(stored))
    if stored.format == "JPEG" and stored.mode != "CMYK":
        grey = tensorflow_decode(data, "INTEGER_ACCURATE", channels=1)
        np.testing.assert_array_equal(decode(data, channels=1), grey)
    if stored.format == "PNG" and "16" in path.name:
        deep = tf.io.decode_png(data, 3, tf.uint16).numpy()
        np.testing.assert_array_equal(decode(data, dtype="uint16"), deep)


def test_what_both_refuse_is_a_clear_error():
    with pytest.raises(fl.ImageError, match="12-bit"):
        decode(corpus("images", REFUSED).read_bytes())


@pytest.mark.parametrize("compression", [1, 5])
def test_16_bit_colour_from_other_encoders(compression):
    cv2 = peer("cv2")
    samples = np.random.default_rng(0).integers(0, 65536, (9, 11, 3), np.uint16)
    options = [cv2.IMWRITE_TIFF_COMPRESSION, compression]
    tiff = cv2.imencode(".tiff", samples[..., ::-1], options)[1].tobytes()
    for data in (tiff, tf.io.encode_png(samples).numpy(), deep_png(samples)):
        np.testing.assert_array_equal(decode(data, dtype="uint16"), samples)


def test_photos_in_tensorflows_shards_come_out_as_its_batches(tmp_path):
    for shard, numbers in enumerate(np.array_split(range(len(PHOTOS)), 3)):
        with tf.io.TFRecordWriter(str(tmp_path / f"validation-{shard:05d}-of-00003")) as writer:
            for number in numbers:
                example = tf.train.Example()
                feature = example.features.feature
                feature["image/encoded"].bytes_list.value.append(PHOTOS[number].read_bytes())
                feature["image/class/label"].int64_list.value.append(number + 1)
                writer.write(example.SerializeToString())
    seen = []
    for batch in fl.read_imagenet(tmp_path).shuffle().batch(64):
        for image, label in zip(batch["image"], batch["label"], strict=True):
            crop = tensorflow_crop(tensorflow_decode(PHOTOS[label].read_bytes()), 256, 224)
            np.testing.assert_array_equal(image, RECIPES["resnet_v1"][2](crop))
            seen.append(label)
    assert sorted(seen) == list(range(len(PHOTOS))) != seen


@pytest.mark.parametrize("framework", ["tensorflow", "torch", "cv2"])
def test_after_a_framework_with_a_libjpeg_of_its_own(framework, tmp_path):
    data = encode(picture(90, 120))
    (tmp_path / "photo").write_bytes(data)
    code = f"""
        import sys, {framework}, feedline as fl
        print(fl.image.decode(open(sys.argv[1], "rb").read()).tobytes().hex())
    """
    assert run_python(code, tmp_path / "photo").split()[-1] == pillow(data).tobytes().hex()
