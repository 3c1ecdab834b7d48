"""Following a tutorial as its reader would."""

import os
import re
import shlex
import socket
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from support.pages import ROOT, TUTORIALS

PICTURES = ROOT / "docs/pictures/tutorials"
_NUMBER = re.compile(r"\d+\.\d+%?")


def blocks(name, *languages):
    """The language and the text of each such block of a tutorial."""
    text = (TUTORIALS / f"{name}.md").read_text()
    return re.findall(rf"^```({'|'.join(languages)})\n(.*?)^```", text, re.S | re.M)


def follow(name, folder):
    """Do all that a tutorial says, except to install, and return what that printed.

    A `python` block that begins "# Save this as NAME" is a file for the `sh` blocks to run.
    The other `python` blocks are one script, and `py` blocks are only compiled.
    """
    commands, script = [], ""
    for language, code in blocks(name, "python", "py", "sh"):
        if language == "py":
            compile(code, name, "exec")
        elif language == "sh":
            commands += [line for line in code.splitlines() if not line.startswith("pip install")]
        elif named := re.match(r"# Save this as (\S+)", code):
            (folder / named[1]).write_text(code)
        else:
            script += code
    if script:
        (folder / "tutorial.py").write_text(script)
        commands.append("python tutorial.py")
    return "".join(_run(command, folder) for command in commands)


def check(name, folder, tolerance=0.0, same_pixels=True):
    """Follow a tutorial, and compare what it prints and draws with what its page shows.

    Numbers with a decimal point may differ by `tolerance`, and all else must be equal. It returns
    those numbers as they were printed, with percentages as fractions.
    """
    printed = follow(name, folder)
    shown = "".join(text for _, text in blocks(name, "text"))
    assert _NUMBER.sub("_", printed) == _NUMBER.sub("_", shown), printed
    assert _numbers(printed) == pytest.approx(_numbers(shown), abs=tolerance), printed

    pictures = re.findall(r"pictures/tutorials/(.+?)\)", (TUTORIALS / f"{name}.md").read_text())
    assert sorted(pictures) == sorted(path.name for path in folder.glob("*.png"))
    for picture in pictures:
        with Image.open(PICTURES / picture) as kept, Image.open(folder / picture) as drawn:
            remedy = f"if {folder / picture} is right, copy it to {PICTURES}"
            assert kept.size == drawn.size, remedy
            # Fonts and a network's predictions may differ a little.
            assert not same_pixels or np.abs(np.asarray(kept, float) - drawn).mean() < 3, remedy
    return _numbers(printed)


def _numbers(text):
    return [float(n.rstrip("%")) / (100 if "%" in n else 1) for n in _NUMBER.findall(text)]


def _run(command, folder):
    launcher = shlex.quote(str(ROOT / "tests/support/torchrun.py"))
    script = f"""
        python() {{ {shlex.quote(sys.executable)} "$@"; }}
        torchrun() {{ python -P {launcher} "$@"; }}
        {command}
    """
    settings = {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1), "OMP_NUM_THREADS": "1"}
    result = subprocess.run(
        ["bash", "-c", script],
        cwd=folder,
        env={**os.environ, **settings},
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert result.returncode == 0, f"{command}\n{result.stdout}{result.stderr}"
    assert "FeedlineWarning" not in result.stderr, result.stderr
    return result.stdout
