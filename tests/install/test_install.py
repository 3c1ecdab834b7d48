"""Each way of installing gives the whole package and a working demo, in a clean environment."""

import sys
import sysconfig
import tarfile
import zipfile
from pathlib import Path

import pytest

from support.installing import ROOT, run

pytestmark = pytest.mark.timeout(1800)


def files_in(folder):
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {str(path) for path in paths if "__pycache__" not in path.parts}


def check_whole(package, source):
    """The installed package holds every file of the source, each extension, and nothing else."""
    suffix = sysconfig.get_config_var("EXT_SUFFIX")
    extensions = {f"_native/{path.stem}{suffix}" for path in source.glob("native/bindings/*.cpp")}
    shipped = {name for name in files_in(source / "src/feedline") if not name.endswith(".so")}
    assert {".py", ".pyi", ".cl", ".typed"} <= {Path(name).suffix for name in shipped}
    assert files_in(package) == shipped | extensions


def install_and_demo(folder, *arguments, source=ROOT):
    """What pip printed, and the JPEG library that the installed package reports."""
    run(sys.executable, "-m", "venv", "--without-pip", "clean", cwd=folder)
    python = folder / "clean/bin/python"
    pip = [sys.executable, "-m", "pip", "--python", python]
    log = run(*pip, "install", "--no-compile", *arguments, cwd=folder)
    (package,) = folder.glob("clean/lib/*/site-packages/feedline")
    check_whole(package, source)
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
    with tarfile.open(sdist) as archive:  # `make dev` puts extensions in the source tree
        assert not [name for name in archive.getnames() if name.endswith(".so")]
    assert install_and_demo(tmp_path, sdist)[1] != "None"


def test_a_git_url(tmp_path):
    committed = tmp_path / "committed"
    run("git", "clone", ROOT, committed, cwd=tmp_path)
    assert install_and_demo(tmp_path, f"git+{ROOT.as_uri()}", source=committed)[1] != "None"


def test_a_repaired_wheel_brings_its_own_libjpeg(tmp_path):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", "built", ROOT, cwd=tmp_path)
    (built,) = (tmp_path / "built").iterdir()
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
