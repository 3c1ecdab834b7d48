"""Each way of installing gives a working `feedline demo`, in a clean environment elsewhere."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.timeout(1800)


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    result = subprocess.run(
        list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def install_and_demo(folder, *arguments):
    """What pip printed, and the JPEG library that the installed package reports."""
    run(sys.executable, "-m", "venv", "--without-pip", "clean", cwd=folder)
    python = folder / "clean/bin/python"
    log = run(sys.executable, "-m", "pip", "--python", python, "install", *arguments, cwd=folder)
    assert "images per second" in run(folder / "clean/bin/feedline", "demo", cwd=folder)
    assert (folder / "feedline-demo.png").exists()
    code = "import feedline; print(feedline.image.jpeg_library())"
    return log, run(python, "-c", code, cwd=folder).strip()


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdist")
    run(sys.executable, "-m", "build", "--sdist", "--outdir", folder, cwd=ROOT)
    return next(folder.iterdir())


def test_the_sdist(sdist, tmp_path):
    assert install_and_demo(tmp_path, sdist)[1] != "None"


def test_a_git_url(tmp_path):
    assert install_and_demo(tmp_path, f"git+{ROOT.as_uri()}")[1] != "None"


def test_a_repaired_wheel_brings_its_own_libjpeg(tmp_path):
    (built,) = (ROOT / "build/wheel").glob("*.whl")
    run(sys.executable, "-m", "auditwheel", "repair", "-w", "repaired", built, cwd=tmp_path)
    (wheel,) = (tmp_path / "repaired").iterdir()
    assert "manylinux" in wheel.name
    with zipfile.ZipFile(wheel) as archive:
        assert any(name.endswith("/NOTICE") for name in archive.namelist())
    assert install_and_demo(tmp_path, wheel)[1] != "None"
    (extension,) = tmp_path.glob("clean/lib/*/site-packages/feedline/_native/image.*.so")
    linked = [line for line in run("ldd", extension, cwd=tmp_path).splitlines() if "jpeg" in line]
    assert all("feedline.libs" in line for line in linked)  # none, if it was linked statically


def test_a_build_without_libjpeg_headers(sdist, tmp_path):
    hidden = "cmake.define.CMAKE_IGNORE_PATH=/usr/include;/usr/local/include;/include"
    log, library = install_and_demo(tmp_path, "-v", "-C", hidden, sdist)
    assert "Building without libjpeg-turbo" in log
    assert library == "None"
