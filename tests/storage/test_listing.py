import pytest

import feedline as fl
from feedline.storage import _listing
from feedline.storage._patterns import natural_key, shard_gaps


def find_files(paths, **options):
    return [file.name for file in _listing.find_files(paths, **options)]


def touch(folder, *names):
    for name in names:
        (folder / name).write_bytes(b"")
    return [str(folder / name) for name in names]


def numbered(prefix, total, suffix=""):
    return [f"{prefix}-{i:05}-of-{total:05}{suffix}" for i in range(total)]


def test_natural_order():
    names = ["1", "a02", "a2", "a10", "a10b", "b", "b²"]
    assert sorted(names[3:] + names[2::-1], key=natural_key) == names


def test_every_form_of_paths(tmp_path, monkeypatch):
    files = touch(tmp_path, *numbered("train", 3, ".tfrecord"))
    monkeypatch.chdir(tmp_path)
    forms = [tmp_path, ".", "train-*", "train@3", "train@3.tfrecord", "train@*", set(files)]
    for paths in forms:
        assert find_files(paths) == files, paths
    assert find_files([files[2], tmp_path / files[0]]) == [files[2], files[0]]
    assert find_files(tmp_path.glob("*-00001-*")) == [files[1]]


def test_clutter_is_passed_over_unless_it_is_named(tmp_path):
    two, ten, notes, _ = touch(tmp_path, "2.h5", "10.h5", "notes.txt", ".hidden.h5")
    (tmp_path / "folder.h5").mkdir()
    for paths, expected in [(tmp_path, [two, ten]), (tmp_path / "*", [two, ten]), (notes, [notes])]:
        assert find_files(paths, belongs=lambda file: file.name.endswith(".h5")) == expected


def test_a_name_that_looks_like_a_pattern(tmp_path):
    for file in touch(tmp_path, "scan[1]", "me@2"):
        assert find_files(file) == [file]


@pytest.mark.parametrize("pattern", ["valid-*", "valid@8", "valid", "gone/valid-*"])
def test_no_match_gives_the_pattern(tmp_path, pattern):
    with pytest.raises(fl.StorageError) as caught:
        find_files(tmp_path / pattern)
    assert str(tmp_path / pattern) in str(caught.value)


def test_a_missing_shard(tmp_path):
    names = numbered("train", 8)
    files = touch(tmp_path, *names[:5], *names[6:])
    for paths in (tmp_path, tmp_path / "train@8"):
        with pytest.raises(fl.StorageError, match="train-00005-of-00008"):
            find_files(paths)
    with pytest.warns(fl.FeedlineWarning, match="train-00005-of-00008"):
        assert find_files(tmp_path / "train-*") == files
    assert find_files(files) == files
    for paths in (tmp_path, tmp_path / "train@8", tmp_path / "train-*"):
        assert find_files(paths, gaps=True) == files
    assert [list(gap.paths) for gap in shard_gaps(files)] == [[str(tmp_path / names[5])]]


def test_shards_may_count_from_one(tmp_path):
    files = touch(tmp_path, "a-1-of-2", "a-2-of-2")
    assert find_files(tmp_path) == files


def test_two_sets_of_one_name(tmp_path):
    files = touch(tmp_path, *numbered("a", 2), *numbered("a", 3))
    with pytest.raises(fl.StorageError, match="two sets"):
        find_files(tmp_path)
    assert find_files(tmp_path / "a@3") == files[2:]


@pytest.mark.parametrize("pattern", ["", "a@1", "a-*"])
def test_a_shard_beside_its_compressed_copy(tmp_path, pattern):
    files = touch(tmp_path, "a-0-of-1", "a-0-of-1.gz")
    with pytest.warns(fl.FeedlineWarning, match="both a-0-of-1 and a-0-of-1.gz"):
        assert find_files(tmp_path / pattern) == files


def test_an_interrupted_write(tmp_path):
    files = touch(tmp_path, *numbered("a", 3)[1:], *numbered("b", 1), ".a.publishing")
    for paths in (tmp_path, tmp_path / "a-*", tmp_path / "a@3", files[0]):
        with pytest.raises(fl.StorageError, match="interrupted"):
            find_files(paths)
    assert find_files(tmp_path / "b@1") == [files[2]]


@pytest.mark.parametrize("paths", [None, 3, [], "", [None], b"name", "a\0b"])
def test_wrong_arguments(paths):
    with pytest.raises((TypeError, ValueError)):
        find_files(paths)


def test_a_writers_prefix_gets_the_name_of_its_shards(tmp_path):
    fl.write_tfrecord([b"a", b"b"], tmp_path / "train", shards=2)
    with pytest.raises(fl.StorageError) as raised:
        fl.read_records(tmp_path / "train")
    assert len(fl.read_records(raised.value.remedy.rpartition("name ")[2].removesuffix("."))) == 2
