"""The words of errors. Remedies name arguments in Python, and options on the command line."""

import pickle

import h5py
import pytest

import feedline as fl
from feedline._errors import Location, for_command_line, or_skip
from support.commands import command


def test_each_audience_gets_its_own_words_and_the_users_text_stays(tmp_path, capsys):
    with h5py.File(path := tmp_path / "in.h5", "w") as file:
        file["masks=True"], file["scans/0"] = [1], [1]
    with pytest.raises(fl.FeatureError, match="use read_hdf5_group") as raised:
        fl.read_hdf5(path, ["scans"])
    shown = command(capsys, "inspect", path, "--column", "scans", code=1).err
    assert "use --group" in shown and "read_hdf5_group" not in shown
    assert "'masks=True'" in shown
    # As when the error comes back from a worker.
    assert for_command_line(pickle.loads(pickle.dumps(raised.value)).remedy) in shown


def test_control_characters_in_a_name_are_escaped():
    assert str(Location("a\x1b[2J", 1, 2000, "é\n")) == r"a\x1b[2J: record 1 at byte 2,000 (é\n)"


def test_a_cure_is_left_out_whatever_its_wording():
    remedy = "First. " + or_skip("Ask v1.2", "read a.b on", without_verify="Mend it") + " Last."
    error = pickle.loads(pickle.dumps(fl.ImageError("bad", remedy, Location("a"))))
    assert for_command_line(error.remedy) == "First. Ask v1.2. Last."
    assert error._offer([]).remedy == "First. Mend it. Last."
    offered = for_command_line(error._offer(["skip"]).remedy, offers_skip=True)
    assert offered == "First. Mend it, or pass --skip-damaged to read a.b on. Last."
