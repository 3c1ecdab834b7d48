import re

import numpy as np
from PIL import Image

import feedline as fl
from support.pages import ROOT
from support.processes import run_script


def test_the_script_writes_the_page_with_a_picture_for_every_operation(tmp_path):
    run_script("-W", "error", ROOT / "docs/pictures/gallery.py", tmp_path)
    page = (tmp_path / "reference/gallery.md").read_text()
    assert page == (ROOT / "docs/reference/gallery.md").read_text()
    made, kept = (docs / "pictures/gallery" for docs in (tmp_path, ROOT / "docs"))
    assert {path.name for path in made.iterdir()} == {path.name for path in kept.iterdir()}
    assert sum(path.stat().st_size for path in kept.iterdir()) < 600_000

    rows = {name: code for code, name in re.findall(r"^\| `(.*?)`.*!\[(.*?)\]", page, re.M)}
    for name in (*fl.augment.__all__, "Views", "RandomScale", "CenterPad"):
        assert any(title.partition("-")[0] == name and name in rows[title] for title in rows), name
    pictures = set()
    for path in made.iterdir():
        with Image.open(path) as picture:
            assert np.std(picture) > 20, path.name
            pictures.add(picture.tobytes())
        # Releases of Pillow draw text and encode a little differently, so this compares blocks.
        with Image.open(path) as new, Image.open(kept / path.name) as old:
            apart = np.abs(np.asarray(new.reduce(8), int) - np.asarray(old.reduce(8))).mean()
            assert apart < 3, f"{path.name} is out of date: run python docs/pictures/gallery.py"
    assert len(pictures) == len(rows) + 1
