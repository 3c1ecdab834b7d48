import re

import numpy as np
from PIL import Image

from support.commands import feedline


def test_the_demo_needs_no_data(tmp_path):
    output = feedline("demo", cwd=tmp_path).stdout
    assert "Packed 96 images" in output
    assert re.search(r"[1-9][\d,]* images per second", output)
    assert [path.name for path in tmp_path.iterdir()] == ["feedline-demo.png"]
    with Image.open(tmp_path / "feedline-demo.png") as sheet:
        assert np.asarray(sheet).std() > 20


def test_the_demo_shows_the_users_photos_and_counts_the_broken(tmp_path):
    (tmp_path / "photos").mkdir()
    Image.new("RGB", (90, 70), (200, 30, 40)).save(tmp_path / "photos" / "[red]é.PNG")
    (tmp_path / "photos" / "broken.jpg").write_bytes(b"\xff\xd8\xff nothing")
    output = feedline("demo", tmp_path / "photos", "-o", tmp_path / "sheet.png").stdout
    assert "Passed over 1" in output
    with Image.open(tmp_path / "sheet.png") as sheet:
        assert sheet.getpixel((100, 100)) == (200, 30, 40)


def test_a_missing_folder_is_named(tmp_path):
    assert "nowhere" in feedline("demo", "nowhere", code=1, cwd=tmp_path).stderr
