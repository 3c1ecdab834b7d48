"""packaging/system-packages.sh, on a PATH that holds only stand-ins for the system's programs."""

import shutil
import subprocess

import pytest

from support.pages import ROOT

# It fails on the first of these words that a file in the folder `lacking` is named after.
PYTHON = """
for word in ensurepip Python.h assert; do
  case $2 in *$word*) [ -e lacking/$word ] && exit 1;; esac
done
case $2 in *print*) echo python3.12;; esac
"""
COMPILER = 'case "$*" in *jpeglib*) [ ! -e lacking/jpeglib ];; esac'
APT = 'echo "$*" >>apt.log; [ $1 = update ] || rm lacking/*'
SUDO = '[ $1 = -n ] || exec "$@"'


def check(folder, lacking, user=0, **programs):
    """The script's exit code, its errors, and the last command that apt was given."""
    for name in ("bin", "lacking"):
        (folder / name).mkdir()
    for word in lacking:
        (folder / "lacking" / word).touch()
    for name in ("bash", "env", "rm"):
        (folder / "bin" / name).symlink_to(shutil.which(name))
    usual = {"python3": PYTHON, "g++": COMPILER, "id": f"echo {user}", "apt-get": APT}
    for name, code in (usual | programs).items():
        if code is not None:
            (folder / "bin" / name).write_text(f"#!/bin/sh\n{code}\n")
            (folder / "bin" / name).chmod(0o755)
    (folder / "apt.log").write_text("nothing\n")
    script, env = ROOT / "packaging/system-packages.sh", {"PATH": str(folder / "bin")}
    done = subprocess.run([script], cwd=folder, env=env, capture_output=True, text=True)
    return done.returncode, done.stderr, (folder / "apt.log").read_text().splitlines()[-1]


def test_a_system_that_has_everything_is_left_alone(tmp_path):
    assert check(tmp_path, []) == (0, "", "nothing")


@pytest.mark.parametrize("rights", [{}, {"user": 1000, "sudo": SUDO}])
def test_only_what_is_missing_is_installed(tmp_path, rights):
    installed = "install -qq -y python3.12-venv libjpeg-dev"
    assert check(tmp_path, ["ensurepip", "jpeglib"], **rights) == (0, "", installed)


@pytest.mark.parametrize(
    ("lacking", "programs", "told"),
    [
        (["Python.h"], {}, "sudo apt-get update && sudo apt-get install -y python3.12-dev\n"),
        (["jpeglib"], {"sudo": "exit 1"}, "sudo apt-get install -y libjpeg-dev\n"),
        ([], {"python3": None, "g++": None}, "-y python3-dev python3-venv g++ libjpeg-dev\n"),
        (["jpeglib"], {"apt-get": None, "dnf": ""}, "sudo dnf install -y libjpeg-turbo-devel\n"),
        (["jpeglib"], {"apt-get": None}, "libjpeg-turbo's headers\nInstall them"),
        (["jpeglib"], {"apt-get": "exit 100", "sudo": SUDO}, "apt-get install -y libjpeg-dev\n"),
        (["jpeglib"], {"apt-get": "", "sudo": SUDO}, "did not help"),
        (["assert"], {}, "needs Python 3.11 or later"),
    ],
)
def test_it_stops_with_the_remedy(tmp_path, lacking, programs, told):
    code, errors, apt = check(tmp_path, lacking, user=1000, **programs)
    assert (code, apt) == (1, "nothing")
    assert told in errors
