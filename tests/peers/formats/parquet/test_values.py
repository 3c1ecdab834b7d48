"""Types, nulls and schemas, against what pyarrow and Hugging Face's `datasets` read."""

import datetime
import decimal
import io
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import feedline as fl
from feedline.dataset._ragged import Spans
from support.commands import report
from support.peers import peer

pa, pq = peer("pyarrow"), peer("pyarrow.parquet")


def plain(value):
    if isinstance(value, dict):
        return {key: plain(inner) for key, inner in value.items()}
    if isinstance(value, fl.Ragged):
        return list(map(plain, value))
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def write(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)
    return path


def both_ways(path, columns=None, **options):
    """The rows in order, once a full shuffle, which reads copies, has given the same."""
    ordered = list(map(plain, fl.read_parquet(path, columns, **options).with_index()))
    shuffled = map(plain, fl.read_parquet(path, columns, **options).with_index().shuffle())
    assert sorted(shuffled, key=lambda row: row["index"]) == ordered
    return [{key: row[key] for key in row if key != "index"} for row in ordered]


SCALARS = [
    (pa.int8(), st.integers(-128, 127)),
    (pa.int64(), st.integers(-(2**63), 2**63 - 1)),
    (pa.uint64(), st.integers(0, 2**64 - 1)),
    (pa.float32(), st.floats(width=32, allow_nan=False)),
    (pa.bool_(), st.booleans()),
    (pa.string(), st.text(max_size=5)),
    (pa.large_binary(), st.binary(max_size=5)),
    (pa.binary(2), st.binary(min_size=2, max_size=2)),
]


@st.composite
def arrays(draw):
    type, values = draw(st.sampled_from(SCALARS))
    has_nulls = draw(st.booleans())
    for kind in draw(st.lists(st.sampled_from(["list", "large", "fixed", "struct"]), max_size=3)):
        if has_nulls and "fixed_size_list" not in str(type):  # pyarrow cannot read those.
            values = st.one_of(values, values, st.none())
        if kind == "struct":
            type = pa.struct([("s", type)])
            values = st.fixed_dictionaries({"s": values})
        elif kind == "fixed":
            type, values = pa.list_(type, 2), st.lists(values, min_size=2, max_size=2)
        else:
            type = (pa.list_ if kind == "list" else pa.large_list)(type)
            values = st.lists(values, max_size=3)
    if has_nulls and "fixed_size_list" not in str(type):
        values = st.one_of(values, values, st.none())
    return pa.array(draw(st.lists(values, min_size=1, max_size=9)), type)


def without_structs(value):
    if isinstance(value, dict):
        return without_structs(value["s"])
    if value is None:
        raise LookupError
    return list(map(without_structs, value)) if isinstance(value, list) else value


@given(arrays())
def test_any_nesting_gives_pyarrows_values_and_a_null_fails_its_row(tmp_path_factory, array):
    path = write(tmp_path_factory.mktemp("any") / "a.parquet", {"x": array}, row_group_size=4)
    dataset, expected = fl.read_parquet(path), []
    for index, value in enumerate(pq.read_table(path)["x"].to_pylist()):
        try:
            expected.append(without_structs(value))
        except LookupError:
            with pytest.raises(fl.FeatureError, match=f"row {index}: .* null"):
                dataset[index]
    if expected:
        assert [row.popitem()[1] for row in both_ways(path, on_error="skip")] == expected


def test_columns_have_their_own_types(tmp_path):
    time = datetime.datetime(2020, 1, 2, 3)
    tensors = np.arange(12, dtype=np.int16).reshape(2, 2, 3)
    columns = {
        "half": np.float16([0.5, 2]),
        "category": pa.array(["b", "a"]).dictionary_encode(),
        "time": pa.array([time] * 2, pa.timestamp("ms")),
        "day": [time.date()] * 2,
        "price": [decimal.Decimal("1.10")] * 2,
        "point": pa.array([[1, 2], [3, 4]], pa.list_(pa.uint8(), 2)),
        "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(tensors),
        "tags": pa.array([[("a", 1)], []], pa.map_(pa.string(), pa.int32())),
        "a.b": [1, 2],
        "a": [{"b": 3}, {"b": 4}],
        "__index_level_0__": [7, 8],
    }
    (batch,) = fl.read_parquet(write(tmp_path / "a.parquet", columns)).batch(2)
    assert plain(batch) == {
        "half": [0.5, 2],
        "category": ["b", "a"],
        "time": [time] * 2,
        "day": [time.date()] * 2,
        "price": ["1.10"] * 2,
        "point": [[1, 2], [3, 4]],
        "tensor": tensors.tolist(),
        "tags/key": [["a"], []],
        "tags/value": [[1], []],
        "a.b": [1, 2],
        "a/b": [3, 4],
    }
    kinds = [batch[key].dtype for key in ("half", "point", "tensor")]
    assert kinds == [np.float16, np.uint8, np.int16]


def test_a_hugging_face_dataset(tmp_path, rng, capsys):
    datasets = peer("datasets")
    pixels = rng.integers(0, 256, (6, 8, 9, 3), np.uint8)
    files = []
    for image in pixels:
        Image.fromarray(image).save(file := io.BytesIO(), "PNG")
        files.append(file.getvalue())
    box = datasets.List(datasets.Value("float32"), length=4)
    features = {
        "image": datasets.Image(),
        "label": datasets.ClassLabel(names=["ant", "bee"]),
        "depth": datasets.Array2D((8, 9), "uint8"),
        "objects": datasets.List({"bbox": box, "category": datasets.ClassLabel(names=["x"])}),
    }
    stored = {
        "image": [{"bytes": data, "path": f"{n}.png"} for n, data in enumerate(files)],
        "label": [0, 1, -1] * 2,
        "depth": pixels[..., 0].tolist(),
        "objects": [[{"bbox": [1, 2, 3, n], "category": 0}] * (n % 3) for n in range(6)],
    }
    theirs = datasets.Dataset.from_dict(stored, datasets.Features(features))
    theirs.to_parquet(path := tmp_path / "a.parquet")
    dataset = fl.read_parquet(path)
    (batch,) = dataset.batch(6)
    assert type(batch["image"]) is Spans and batch["image"].tolist() == files
    assert batch["label"].dtype == np.int64 and batch["label"].tolist() == stored["label"]
    assert np.array_equal(batch["depth"], pixels[..., 0]) and batch["depth"].dtype == np.uint8
    assert [each.shape for each in batch["objects/bbox"]] == [(n % 3, 4) for n in range(6)]
    assert pickle.loads(pickle.dumps(dataset)).shuffle().class_names("label") == ("ant", "bee")
    assert dataset.class_names("objects/category") == ("x",)
    chosen = fl.read_parquet(path, {"image/encoded": "image", "name": "image.path", "y": "label"})
    decoded = chosen.map(fl.image.Decode())[4]
    assert np.array_equal(decoded["image"], np.asarray(theirs[4]["image"]))
    assert decoded["name"] == "4.png" and chosen.class_names() == ("ant", "bee")
    counts = report(capsys, "inspect", path)["classes"]["counts"]
    assert [each["name"] for each in counts] == [None, "ant", "bee"]


def test_boxes_are_the_same_as_a_struct_of_lists_and_a_list_of_structs(tmp_path):
    boxes = [[[0.0, 1, 2, 3], [4, 5, 6, 7]], [], [[1.0, 1, 2, 2]]]
    write(tmp_path / "a.parquet", {"o": [{"box": b, "n": [5] * len(b)} for b in boxes]})
    write(tmp_path / "b.parquet", {"o": [[{"box": one, "n": 5} for one in b] for b in boxes]})
    rows = both_ways(tmp_path, ["o"])
    assert rows[:3] == rows[3:] == [{"o/box": b, "o/n": [5] * len(b)} for b in boxes]
    write(tmp_path / "0.parquet", {"o": [[]]})
    assert both_ways(tmp_path) == [{"o/box": [], "o/n": []}, *rows]
    assert both_ways(tmp_path, ["o/n"])[:2] == [{"o/n": []}, {"o/n": [5, 5]}]


def test_decode_takes_boxes_from_lists_of_lists(tmp_path):
    Image.new("RGB", (8, 8)).save(file := io.BytesIO(), "PNG")
    columns = {"image/encoded": [file.getvalue()] * 2, "boxes": [[[0.0, 0, 0.5, 0.5]], []]}
    decode = fl.image.Decode(boxes="boxes", resize=(4, 4))
    found = fl.read_parquet(write(tmp_path / "a.parquet", columns)).map(decode)
    assert [each["boxes"].tolist() for each in found] == columns["boxes"]


def test_tensors_keep_their_axes(tmp_path):
    stored = np.arange(48).reshape(2, 2, 3, 4)
    for name, tensors in ("a", stored), ("b", stored.transpose(0, 3, 2, 1)):
        array = pa.FixedShapeTensorArray.from_numpy_ndarray(tensors)
        path = write(tmp_path / f"{name}.parquet", {"x": array})
        assert np.array_equal(fl.read_parquet(path).column("x"), tensors)
    with pytest.raises(fl.FeatureError, match=r"b\.parquet: 'x' has the shape .*a\.parquet"):
        fl.read_parquet(tmp_path)


def test_an_image_with_a_path_and_no_bytes_fails(tmp_path):
    images = [{"bytes": b"a", "path": None}, {"bytes": None, "path": "far/\x1b.jpg"}, None]
    path = write(tmp_path / "a.parquet", {"image": images})
    for dataset in fl.read_parquet(path), fl.read_parquet(path).subset([1, 0]):
        with pytest.raises(fl.FeatureError, match=r"row 1: .*path far/\\x1b.jpg and no bytes"):
            list(dataset)
    assert both_ways(path, on_error="skip") == [{"image": b"a"}]


def test_text_that_is_not_utf8_fails_its_row(tmp_path):
    texts = pa.array([b"a", b"\xff", b"b"]).view(pa.string())
    path = write(tmp_path / "a.parquet", {"x": texts})
    assert both_ways(path, on_error="skip") == [{"x": "a"}, {"x": "b"}]


def test_schemas_are_matched_by_name(tmp_path):
    first = pa.schema([pa.field("n", pa.int32(), False), ("s", pa.string()), ("l", pa.null())])
    pq.write_table(pa.table([[1], ["a"], [None]], schema=first), tmp_path / "a.parquet")
    write(tmp_path / "b.parquet", {"l": [[]], "n": [5], "s": ["b"]})
    lists = pa.array([[["x"]]], pa.large_list(pa.list_(pa.large_string())))
    write(
        tmp_path / "c.parquet", {"l": lists, "s": pa.array(["c"], pa.large_string()), "n": [2**40]}
    )
    write(tmp_path / "d.parquet", {"other": pa.array([], pa.int8())})
    assert both_ways(tmp_path, on_error="skip") == [
        {"n": 5, "s": "b", "l": []},
        {"n": 2**40, "s": "c", "l": [["x"]]},
    ]
    assert fl.read_parquet(tmp_path).column("n").tolist() == [1, 5, 2**40]


@pytest.mark.parametrize("other", [{"x": [0.5]}, {"x": ["1"]}, {"x": [[1]]}, {}])
def test_a_real_clash_names_both_files(tmp_path, other):
    write(tmp_path / "a.parquet", {"x": [1], "y": [1]})
    write(tmp_path / "b.parquet", {**other, "y": [2]})
    with pytest.raises(fl.FeatureError, match=r"b\.parquet: .*'x'.*a\.parquet"):
        fl.read_parquet(tmp_path, on_error="skip")
    assert both_ways(tmp_path, ["y"]) == [{"y": 1}, {"y": 2}]
    with pytest.raises(fl.FeatureError, match=r"no column 'z'.\nIts columns are x, y"):
        fl.read_parquet(tmp_path, ["z"])
    with pytest.raises(fl.FeatureError, match="no column 'z'"):
        fl.read_parquet(tmp_path, {"a": "z", "a/b": "y"})


def test_a_misspelt_column_gets_the_nearest_name(tmp_path):
    write(tmp_path / "a.parquet", {"label": [1], "weight": [1]})
    for columns in ["lable"], {"weight": "lable"}:
        with pytest.raises(fl.FeatureError, match=r"Did you mean 'label'\?"):
            fl.read_parquet(tmp_path, columns)


def test_partitions_are_columns(tmp_path, capsys):
    table = pa.table({"label": ["a/b c", "cat", None], "year": [7, -1, 7], "n": [0, 1, 2]})
    pq.write_to_dataset(table, tmp_path / "lr=1/data", partition_cols=["label", "year"])
    (tmp_path / "lr=1/data/_SUCCESS").touch()
    rows = both_ways(tmp_path / "lr=1/data", on_error="skip")
    assert rows == table.to_pylist()[:2]
    assert sorted(fl.read_parquet(tmp_path / "lr=1/data", {"y": "year"}).column("y")) == [-1, 7, 7]
    assert report(capsys, "inspect", tmp_path / "lr=1/data")["examples"] == 3


def test_splits_in_one_folder_draw_a_warning(tmp_path):
    for split in "train", "test":
        write(tmp_path / f"{split}-00000-of-00001.parquet", {"x": [1]})
    with pytest.warns(fl.FeedlineWarning, match=r"test, train.*train\*"):
        fl.read_parquet(tmp_path)
    assert len(fl.read_parquet(tmp_path / "train*")) == 1


def test_splits_in_folders_draw_a_warning(tmp_path):
    for name in "train/0000", "test/0000", "val/train-00000-of-00001":
        (tmp_path / name).parent.mkdir()
        write(tmp_path / f"{name}.parquet", {"x": [1]})
    with pytest.warns(fl.FeedlineWarning, match=r"test, train.*train/\*"):
        fl.read_parquet(tmp_path / "t*/*")
    assert len(fl.read_parquet(tmp_path / "train/*")) == len(fl.read_parquet(tmp_path / "val")) == 1
