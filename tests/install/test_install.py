"""Each way of installing gives the whole package and a working demo, in a clean environment."""

import sys
import sysconfig
import tarfile
import zipfile
from pathlib import Path

import pytest

from support.installing import ROOT, new_environment, pip_install, run, run_with_support

pytestmark = pytest.mark.timeout(1800)

TUTORIAL = "docs/tutorials/own-source.md"  # It needs no extra.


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


def check_and_demo(python, folder, source=ROOT):
    """Check an installation, and return the JPEG library that it reports."""
    (package,) = python.parents[1].glob("lib/*/site-packages/feedline")
    check_whole(package, source)
    assert "images per second" in run(python.with_name("feedline"), "demo", cwd=folder)
    assert (folder / "feedline-demo.png").exists()
    code = """if True:
        import feedline, importlib.metadata
        assert feedline.__version__ == importlib.metadata.version("feedline")
        print(feedline.image.jpeg_library())
    """
    return run(python, "-c", code, cwd=folder).strip()


def follow_the_tutorial(python, folder):
    assert "```python\n" in (ROOT / TUTORIAL).read_text()
    folder.mkdir()
    code = f"import pathlib, support.pages as p; p.run_page({TUTORIAL!r}, pathlib.Path.cwd())"
    run_with_support(python, code, folder)


def test_the_sdist(sdist, installed, tmp_path):
    with tarfile.open(sdist) as archive:  # `make dev` puts extensions in the source tree
        assert not [name for name in archive.getnames() if name.endswith(".so")]
    assert check_and_demo(installed, tmp_path) != "None"


def test_a_git_url(tmp_path):
    committed = tmp_path / "committed"
    run("git", "clone", ROOT, committed, cwd=tmp_path)
    python = new_environment(tmp_path / "clean")
    pip_install(python, f"git+{ROOT.as_uri()}")
    assert check_and_demo(python, tmp_path, source=committed) != "None"
    follow_the_tutorial(python, tmp_path / "tutorial")


def test_a_repaired_wheel_brings_its_own_libjpeg(wheel, tmp_path):
    run(sys.executable, "-m", "auditwheel", "repair", "-w", "repaired", wheel, cwd=tmp_path)
    (repaired,) = (tmp_path / "repaired").iterdir()
    assert "manylinux" in repaired.name
    with zipfile.ZipFile(repaired) as archive:
        assert any(name.endswith("/NOTICE") for name in archive.namelist())
    python = new_environment(tmp_path / "clean")
    pip_install(python, repaired)
    assert check_and_demo(python, tmp_path) != "None"
    (extension,) = tmp_path.glob("clean/lib/*/site-packages/feedline/_native/image.*.so")
    linked = [line for line in run("ldd", extension, cwd=tmp_path).splitlines() if "jpeg" in line]
    assert all("feedline.libs" in line for line in linked)  # none, if it was linked statically
    follow_the_tutorial(python, tmp_path / "tutorial")


def test_a_checkout_without_libjpeg_headers(tmp_path):
    hidden = "cmake.define.CMAKE_IGNORE_PATH=/usr/include;/usr/local/include;/include"
    python = new_environment(tmp_path / "clean")
    assert "Building without libjpeg-turbo" in pip_install(python, "-v", "-C", hidden, ROOT)
    assert check_and_demo(python, tmp_path) == "None"
