"""Each byte of a volume's header changed, and each cut, gives a volume or feedline's own error."""

import numpy as np
import pytest

from support.volume_files import flips_and_cuts, read_or_refuse, save_hdf5, save_npy, voxels

pytestmark = pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")


def test_npy(tmp_path, cache):
    sound = save_npy(tmp_path / "a.npy", voxels()).read_bytes()
    for number, data in enumerate(flips_and_cuts(sound, 130)):
        (path := tmp_path / f"{number}.npy").write_bytes(data)
        assert read_or_refuse(path) is None or len(data) == len(sound)


def test_the_list_of_chunks_in_hdf5(tmp_path, cache):
    path, _ = save_hdf5(tmp_path / "a.h5", voxels(), chunks=(5, 7, 5), compression="gzip")
    sound = path.read_bytes()
    start, intact = sound.index(b"TREE\1"), 0
    for number, rest in enumerate(flips_and_cuts(sound[start:], 120)):
        (path := tmp_path / f"{number}.h5").write_bytes(sound[:start] + rest)
        intact += np.array_equal(read_or_refuse((path, "x")), voxels())
    assert 0 < intact < 240
