import io
import logging

import numpy as np
import pytest

import feedline as fl
from feedline.compat import tfrecord_lib as lib

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")


@pytest.mark.parametrize(
    ("arguments", "kind", "values"),
    [
        ((np.int32(3),), "int64", [3]),
        (([True, 2],), "int64", [1, 2]),
        (([1, 2.5],), "float", [1.0, 2.5]),
        ((1, "float"), "float", [1.0]),
        ((np.eye(2, dtype="f4"),), "float", [1.0, 0.0, 0.0, 1.0]),
        (([], "bytes_list"), "bytes", []),
        (([b"a\0", "é"],), "bytes", [b"a\0", b"\xc3\xa9"]),
    ],
)
def test_convert_to_feature(arguments, kind, values):
    assert repr(lib.convert_to_feature(*arguments)) == repr({f"{kind}_list": {"value": values}})


@pytest.mark.parametrize("arguments", [([],), (None,), ([1, b"a"],), (2.5, "int64"), (1, "int")])
def test_values_that_make_no_feature(arguments):
    with pytest.raises(ValueError):
        lib.convert_to_feature(*arguments)


@pytest.mark.parametrize("mask", [[[0, 15]], [[0, 300]], [[True, False]], [[[1.0], [0.0]]]])
def test_masks_keep_their_values(mask):
    found = lib.read_image(io.BytesIO(lib.encode_mask_as_png(np.array(mask))))
    np.testing.assert_array_equal(found, np.reshape(mask, (1, 2)))


def test_a_mask_that_png_cannot_hold():
    with pytest.raises(ValueError, match="whole numbers"):
        lib.encode_mask_as_png(np.array([[0.5]]))


def annotate(number, name):
    features = lib.image_info_to_feature_dict(2, 3, name, 2**40 + number, b"abc", "jpg")
    return (
        lib.Example(features=lib.Features(feature=features)) if number % 2 else features
    ), number


@pytest.mark.parametrize("processes", [None, 0, 3])
def test_write_tf_record_dataset(tmp_path, caplog, processes):
    caplog.set_level(logging.INFO)
    lib.check_and_make_dir(tmp_path / "out")
    prefix = tmp_path / "out" / "val"
    lib.write_tf_record_dataset(
        prefix, [0], lambda n: annotate(n, ""), 3, 0, unpack_arguments=False
    )
    assert lib.write_tf_record_dataset(prefix, enumerate("abcde"), annotate, 2, processes) == 10
    assert sorted(path.name for path in prefix.parent.iterdir()) == [
        "val-00000-of-00002.tfrecord",
        "val-00001-of-00002.tfrecord",
    ]
    examples = list(fl.read_tfrecord(prefix.parent))
    assert b"".join(example["image/filename"] for example in examples) == b"acebd"
    assert examples[-1]["image/source_id"] == b"1099511627779"
    assert examples[-1]["image/key/sha256"].startswith(b"ba7816bf") and len(examples[-1]) == 7
    assert "On image 0" in caplog.text and "skipped 10 annotations" in caplog.text
