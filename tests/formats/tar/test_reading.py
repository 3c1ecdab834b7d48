"""Sound shards, in every form that tar has."""

import io
import pickle
import shutil
import subprocess
import tarfile
import warnings

import numpy as np
import pytest

import feedline as fl
from support.commands import command
from support.tar_files import checked, make_tar, members_of, npy, numbered_tars, payload, special
from support.warned import warnings_of


@pytest.mark.parametrize("mode", ["w", "w:gz", "w:bz2", "w:xz"])
def test_shards_are_read_in_order_whatever_their_compression(read, tmp_path, mode):
    numbered_tars(tmp_path, [7, 0, 30], mode)
    assert checked(read(tmp_path)) == list(range(37))
    assert checked(read(tmp_path / "train-{0002..0002}.tar")) == list(range(7, 37))
    batch = next(iter(read(tmp_path).batch(5)))
    assert batch["cls"].dtype == np.int64 and isinstance(batch["bin"], fl.Ragged)


@pytest.mark.parametrize("format", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT, tarfile.USTAR_FORMAT])
def test_long_and_foreign_names(read, tmp_path, format):
    keys = ["d" * 90 + "/" + "e" * 90, "./a", "v1.0/\u732b", "lat\udce9n", "x" * 95]
    keys += ["k" * 700] * (format != tarfile.USTAR_FORMAT)
    make_tar(tmp_path / "a.tar", [(f"{key}.seg.PNG", b"x") for key in keys[:4] + keys[5:]], format)
    expected = [{"__key__": key, "seg.png": b"x"} for key in keys[:4] + keys[5:]]
    assert list(read(tmp_path)) == expected


def test_the_last_part_of_a_suffix_sets_the_type(read, tmp_path):
    pickled, depth = pickle.dumps(print), np.arange(6, dtype=">f4").reshape(2, 3)
    members = {
        "depth.npy": npy(np.asfortranarray(depth)),
        "txt.gz": b"\x1f\x8b",
        "en.txt": "\ufeffa\r\n".encode(),
        "coarse.cls": b" -1\n",
        "pkl": pickled,
    }
    make_tar(tmp_path / "a.tar", [(f"a.{suffix}", data) for suffix, data in members.items()])
    (example,) = read(tmp_path)
    array = example.pop("depth.npy")
    assert array.dtype == np.float32 and array.flags.writeable and (array == depth).all()
    assert example == {
        "__key__": "a",
        "txt.gz": b"\x1f\x8b",
        "en.txt": "a\r\n",
        "coarse.cls": -1,
        "pkl": pickled,
    }


def test_columns_rename_and_take_the_first_alternative(read, tmp_path):
    members = [("a.png", b"1"), ("a.jpg", b"2"), ("a.cls", b"3"), ("b.PNG", b"4"), ("b.cls", b"5")]
    make_tar(tmp_path / "a.tar", members)
    dataset = read(tmp_path, {"image/encoded": "JPG; jpeg;.png", "label": "cls", "id": "__key__"})
    assert list(dataset) == [
        {"image/encoded": b"2", "label": 3, "id": "a"},
        {"image/encoded": b"4", "label": 5, "id": "b"},
    ]
    assert list(read(tmp_path, ["__key__"])) == [{"__key__": "a"}, {"__key__": "b"}]


@pytest.mark.parametrize("columns", ["jpg", [], {"a": "cls;txt"}, {"a": "jpg;"}, {"a": ["jpg"]}])
def test_wrong_columns_are_refused_before_any_file_is_opened(read, columns):
    with pytest.raises((TypeError, ValueError), match=r"columns|suffixes"):
        read("nowhere", columns)


def test_a_suffix_that_no_example_has_is_a_mistake_even_under_skip(tmp_path):
    numbered_tars(tmp_path, [3])
    with pytest.raises(fl.FeatureError, match=r"(?s)suffix jpg.*bin, cls, txt"):
        fl.read_tar(tmp_path, ["jpg"], on_error="skip")


def test_rare_suffixes_and_mixed_image_formats_draw_a_warning(read, tmp_path):
    make_tar(tmp_path / "a.tar", [*members_of(range(5)), ("4.json", b"{}")])
    with pytest.warns(fl.FeedlineWarning, match=r"left out: json \(1\)"):
        assert checked(read(tmp_path)) == list(range(5))
    make_tar(tmp_path / "a.tar", [("a.jpg", b""), ("b.jpg", b""), ("c.png", b"")])
    with pytest.warns(fl.FeedlineWarning, match='"image/encoded": "jpg;png"'):
        read(tmp_path)


def test_arrays_stack_unless_they_differ(read, tmp_path):
    members = [
        (f"{n}.{name}.npy", npy(np.full(shape, n)))
        for n in range(4)
        for name, shape in (("same", (2, 3)), ("boxes", (n, 4)), ("scalar", ()))
    ]
    make_tar(tmp_path / "a.tar", members)
    (batch,) = read(tmp_path).batch(4)
    assert batch["same.npy"].shape == (4, 2, 3) and batch["scalar.npy"].tolist() == [0, 1, 2, 3]
    assert [each.tolist() for each in batch["boxes.npy"]] == [[[n] * 4] * n for n in range(4)]


def test_an_array_that_the_sample_missed_names_the_cure(read, tmp_path):
    make_tar(tmp_path / "a.tar", [(f"{n}.npy", npy(np.zeros(2))) for n in range(40)])
    make_tar(tmp_path / "b.tar", [("odd.npy", npy(np.zeros(3)))])
    with pytest.raises(fl.FeatureError, match=r"(?s)b.tar.*\(odd\).*ragged=\['npy'\]"):
        list(read(tmp_path))
    assert [len(each["npy"]) for each in read(tmp_path, ragged=["npy"])] == [2] * 40 + [3]


def test_a_misspelt_name_gets_the_nearest_one(tmp_path):
    fl.write_tar([{"depth": np.zeros(2), "cls": 1}], tmp_path / "a")
    with pytest.raises(fl.FeatureError, match=r"Did you mean 'depth.npy'\?"):
        fl.read_tar(tmp_path, ["depth"])
    with pytest.raises(ValueError, match=r"Did you mean 'depth.npy'\?"):
        fl.read_tar(tmp_path, ragged=["depth"])
    with pytest.raises(ValueError, match=r"one of None, 'gzip', not 'gz'. Did you mean 'gzip'\?"):
        fl.write_tar([{"cls": 1}], tmp_path / "b", compression="gz")


def test_what_is_not_a_value_is_passed_over_and_counted(read, tmp_path, capsys):
    clutter = [
        special("folder.d", tarfile.DIRTYPE),
        special("link.bin", tarfile.SYMTYPE),
        special("hard.bin", tarfile.LNKTYPE),
        special("pipe.bin", tarfile.FIFOTYPE),
        ("._0.bin", b"resource fork"),
        ("__meta__/a.txt", b""),
        ("LICENSE", b"x" * 3000),
    ]
    members = members_of(range(4))
    make_tar(tmp_path / "a.tar", [members[0], *clutter, *members[1:], *clutter])
    make_tar(tmp_path / "b.tar", [])
    (tmp_path / "c.tar").touch()
    (tmp_path / "a.parquet").write_bytes(b"PAR1")
    assert checked(read(tmp_path)) == list(range(4))
    said = command(capsys, "inspect", tmp_path).out
    for words in "2 folders", "4 links", "4 hidden files", "2 dotless names", "2 empty shards":
        assert words in said
    assert "parquet" in said.lower()


def test_a_shard_of_links_is_not_an_empty_dataset(tmp_path):
    make_tar(tmp_path / "a.tar", [special("a.jpg", tarfile.SYMTYPE)])
    with pytest.raises(fl.FeatureError, match="tar -h"):
        fl.read_tar(tmp_path)


@pytest.mark.parametrize("mode", ["w", "w:gz"])
@pytest.mark.parametrize("columns", [None, ["bin", "cls"]])
def test_members_that_lie_apart_are_grouped_but_not_streamed(tmp_path, mode, columns):
    members = sorted(members_of(range(2000)), key=lambda member: member[0][-3:])
    make_tar(tmp_path / "a.tar", members, tarfile.GNU_FORMAT, mode)
    assert checked(fl.read_tar(tmp_path)) == list(range(2000))
    for on_error in "raise", "skip":
        with pytest.raises(fl.FeedlineError, match="tar --sort=name"):
            next(iter(fl.stream_tar(tmp_path, columns, on_error=on_error)))


def test_the_same_key_in_two_shards_is_two_examples(read, tmp_path):
    for name in "ab":
        make_tar(tmp_path / f"{name}.tar", members_of([1]))
    assert checked(read(tmp_path)) == [1, 1]


def test_shards_that_cat_has_joined_lose_nothing(read, tmp_path):
    paths = numbered_tars(tmp_path, [3, 4])
    (tmp_path / "both").write_bytes(b"".join(path.read_bytes() for path in paths))
    said = warnings_of(lambda: read(tmp_path / "both"))
    assert len(said) == (read is fl.read_tar) and all("`cat` has joined" in text for text in said)
    with warnings.catch_warnings(action="ignore"):
        assert checked(read(tmp_path / "both")) == list(range(7))


@pytest.mark.parametrize("format", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT])
def test_a_member_past_8_gib_is_stepped_over(tmp_path, format):
    large = tarfile.TarInfo("0.video")
    large.size = 9 << 30
    make_tar(tmp_path / "rest", members_of(range(3)))
    with open(tmp_path / "a.tar", "wb") as file:
        file.seek(file.write(large.tobuf(format)) + large.size)
        file.write((tmp_path / "rest").read_bytes())
    dataset = fl.read_tar(tmp_path / "a.tar", ["__key__", "bin", "cls", "txt"])
    assert checked(dataset) == [0, 1, 2]


def test_a_stream_does_not_hold_a_large_member_that_it_leaves_out(read, tmp_path):
    members = members_of(range(3))
    members.insert(4, ("1.video", bytes(5 << 20)))
    make_tar(tmp_path / "a.tar", [*members, ("3.video", bytes(5 << 20))])
    examples = iter(read(tmp_path, ["__key__", "bin", "cls", "txt"], on_error="skip"))
    assert checked(examples) == [0, 1, 2]
    assert "(3): it has no member with the suffix bin. Its suffixes are video." in str(
        examples.skipped[0]
    )


@pytest.mark.skipif(not shutil.which("tar"), reason="needs GNU tar")
@pytest.mark.parametrize("format", ["gnu", "posix", "ustar", "v7", "oldgnu"])
def test_what_gnu_tar_writes(read, tmp_path, format):
    (folder := tmp_path / "files").mkdir()
    for name, data in members_of(range(9)):
        (folder / name).write_bytes(data)
    sparse = ["--sparse"] * (format in ("gnu", "posix", "oldgnu"))
    with open(folder / ("holes.bin" if sparse else "holes"), "wb") as file:
        for n in range(40 if sparse else 0):
            file.seek(n << 16)
            file.write(b"data")
    names = sorted((path.name for path in folder.iterdir()), key=lambda n: n.replace("h", "4~"))
    options = [f"--format={format}", "--blocking-factor=256", *sparse]
    subprocess.run(["tar", *options, "-cf", tmp_path / "a.tar", *names], cwd=folder, check=True)
    assert checked(read(tmp_path / "a.tar")) == list(range(9))


def test_only_the_chosen_members_are_read(tmp_path):
    stored = make_tar(tmp_path / "a.tar", members_of(range(1, 9)))
    context = fl.Context(8)
    source = fl.read_tar(tmp_path)._node.origin
    members = source._fetch(np.arange(8), ["cls"], context)
    assert len(members.buffer) == 8 * (stored[2].offset - stored[1].offset)
    assert payload(1) not in members.buffer.tobytes()


@pytest.mark.parametrize("text", ["0", "007", "9" * 18, str(2**63 - 1), "+5", "1_0", "12\n"])
def test_a_class_is_read_as_python_reads_it(tmp_path, text):
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        for name, data in (("a.cls", b"3"), ("b.cls", text.encode())):
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    assert fl.read_tar(tmp_path / "a.tar").batch(2)[0]["cls"].tolist() == [3, int(text)]
