import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from support.pages import ROOT, pages, run_page
from support.peers import missing, peer


@pytest.mark.parametrize("page", pages(needing_extras=True))
def test_the_code_of_a_page_runs(page, tmp_path):
    try:
        run_page(page, tmp_path)
    except AssertionError as error:
        if absent := re.search(r"No module named '(\w+)'", str(error)):
            missing(f"{page} needs {absent[1]}, which is not installed")
        raise


def test_the_pictures_are_what_the_commands_draw(tmp_path):
    peer("pycocotools")
    folder = ROOT / "docs/pictures"
    subprocess.run([sys.executable, folder / "make.py", tmp_path], check=True)
    names = sorted(path.name for path in tmp_path.iterdir())
    assert names == sorted(path.name for path in folder.glob("*.png"))
    for name in names:
        with Image.open(folder / name) as kept, Image.open(tmp_path / name) as drawn:
            # Fonts and the last bits of a solve may differ.
            assert np.abs(np.asarray(kept, float) - drawn).mean() < 2, name
