"""What the commands show on a terminal."""

import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

from support.small_datasets import coco_content, coco_file, digits_file

# Bars wait a second, so that quick work shows none.
AT_ONCE = """
import runpy
from feedline._progress import Progress
Progress.__init__.__kwdefaults__["delay"] = 0
runpy.run_module("feedline", run_name="__main__")
"""


def on_a_terminal(folder, *arguments):
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [sys.executable, "-c", AT_ONCE, *arguments],
        cwd=folder,
        env={**os.environ, "TERM": "xterm", "COLUMNS": "100"},
        stdout=subprocess.DEVNULL,
        stderr=theirs,
    ) as process:
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # how Linux says that the other end has closed
            while data := os.read(ours, 65536):
                shown += data
        os.close(ours)
    assert process.returncode == 0, shown
    return shown.decode()


@pytest.mark.parametrize(
    ("arguments", "titles"),
    [
        (["convert", "a.h5", "[red]b\x1b[2J"], ["Looking at datasets", r"Writing [red]b\x1b[2J"]),
        (["verify", "a.h5"], ["Verifying"]),
        (
            ["inspect", "annotations/instances_val.json"],
            ["Reading instances_val", "Checking annotations", "Checking images", "Counting"],
        ),
    ],
)
def test_each_stage_has_a_bar_in_which_names_are_text(tmp_path, arguments, titles):
    content = coco_content()
    content["annotations"] *= 1000
    digits_file(tmp_path / "a.h5"), coco_file(tmp_path, content)
    shown = on_a_terminal(tmp_path, *arguments)
    assert [title for title in titles if title in shown] == titles
    assert "\x1b[2J" not in shown
