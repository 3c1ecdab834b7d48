"""Builds against a libjpeg-turbo outside the system's folders, and runs on other releases of it.

FEEDLINE_LIBJPEGS names a folder with one installation for each release, named for its version.
"""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from support.installing import ROOT, run

pytestmark = pytest.mark.timeout(1800)

RELEASES = sorted(
    Path(os.environ.get("FEEDLINE_LIBJPEGS") or os.devnull).absolute().glob("*/include"),
    key=lambda path: tuple(map(int, path.parent.name.split("."))),
)
TOO_OLD = [path.parent for path in RELEASES if path.parent.name.startswith(("1.", "2.0."))]
USABLE = [path.parent for path in RELEASES if path.parent not in TOO_OLD]
JPEG_TESTS = sorted(ROOT.glob("tests/image/test_jpeg*.py"))


def build(folder, **variables):
    pip = [sys.executable, "-m", "pip"]
    run(*pip, "wheel", "--no-deps", "-w", "built", ROOT, cwd=folder, **variables)
    return next((folder / "built").iterdir())


@pytest.fixture(scope="module")
def install(tmp_path_factory):
    """Installs a wheel in the one environment of this module, and returns its interpreter."""
    folder = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", "--without-pip", folder, cwd=folder)
    python = folder / "bin/python"
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "--no-compile"]

    def install(wheel):
        if not (folder / "bin/feedline").exists():
            run(*pip, wheel, "--group", "test", cwd=ROOT)
        run(*pip, "--force-reinstall", "--no-deps", wheel, cwd=folder)
        return python

    return install


def loaded(python, **variables):
    """The version that feedline reports, and the file of libjpeg that its extension loads."""
    code = """if True:
        import feedline._native.image
        files = {line.split()[-1] for line in open("/proc/self/maps") if "/libjpeg" in line}
        import feedline.image
        print(feedline.image.jpeg_library(), *files)
    """
    version, *files = run(python, "-c", code, cwd=python.parent, **variables).split()
    return version, Path(*files) if files else None


def run_jpeg_tests(python, **variables):
    printed = run(python, "-m", "pytest", "-q", *JPEG_TESTS, cwd=ROOT, **variables)
    assert "skipped" not in printed


def version_of(prefix):
    return ".".join(prefix.name.split(".")[:3])


def copy_the_systems(prefix):
    """Install the compiler's own libjpeg-turbo in `prefix`, and return the library's file."""
    compiler = os.environ.get("CXX", "c++").split()
    (prefix / "include").mkdir(parents=True)
    (prefix / "lib").mkdir()
    (prefix / "use.cpp").write_text("#include <jpeglib.h>\n#include <jerror.h>\n")
    for header in re.findall(r"\S+/j\w+\.h", run(*compiler, "-M", "use.cpp", cwd=prefix)):
        shutil.copy(header, prefix / "include")
    library = Path(run(*compiler, "-print-file-name=libjpeg.so", cwd=prefix).strip()).resolve()
    copy = prefix / "lib" / ".".join(library.name.split(".")[:3])
    shutil.copy(library, copy)
    (prefix / "lib/libjpeg.so").symlink_to(copy.name)
    return copy


def test_a_library_elsewhere_is_found_at_run_time_and_goes_into_a_repaired_wheel(install, tmp_path):
    prefix = tmp_path / "elsewhere"
    library = copy_the_systems(prefix)
    # LIBRARY_PATH makes the folder one of the compiler's own, but not one of the loader's.
    wheel = build(tmp_path, JPEG_ROOT=prefix, LIBRARY_PATH=library.parent)
    python = install(wheel)
    version, file = loaded(python)
    assert file == library
    assert f"libjpeg-turbo version {version}".encode() in library.read_bytes()

    original = library.read_bytes()
    library.write_bytes(original.replace(b"libjpeg-turbo version", b"another-thing version"))
    assert loaded(python) == ("unknown", library)
    run_jpeg_tests(python)
    library.write_bytes(original)

    run(sys.executable, "-m", "auditwheel", "repair", "-w", "repaired", wheel, cwd=tmp_path)
    shutil.rmtree(prefix)
    python = install(next((tmp_path / "repaired").iterdir()))
    repaired_version, file = loaded(python)
    assert (repaired_version, file.parent.name) == (version, "feedline.libs")
    (extension,) = file.parent.parent.glob("feedline/_native/image.*.so")
    assert str(prefix) not in run("patchelf", "--print-rpath", extension, cwd=tmp_path)


@pytest.fixture(scope="module")
def newest_wheel(tmp_path_factory):
    """A build against the newest release's headers and its shared library."""
    if not USABLE:
        pytest.skip("FEEDLINE_LIBJPEGS names no installations of libjpeg-turbo")
    folder = tmp_path_factory.mktemp("newest")
    shutil.copytree(USABLE[-1], folder / "prefix", True, shutil.ignore_patterns("*.a"))
    return build(folder, CMAKE_PREFIX_PATH=folder / "prefix")


def test_the_newest_release(install, newest_wheel):
    python = install(newest_wheel)
    version, file = loaded(python)
    assert (version, file.parents[1].name) == (version_of(USABLE[-1]), "prefix")
    run_jpeg_tests(python)


@pytest.mark.parametrize("prefix", USABLE[:-1], ids=version_of)
def test_the_newest_headers_with_an_older_library(install, newest_wheel, prefix):
    python = install(newest_wheel)
    assert loaded(python, LD_LIBRARY_PATH=prefix / "lib")[0] == version_of(prefix)
    run_jpeg_tests(python, LD_LIBRARY_PATH=prefix / "lib")


@pytest.mark.parametrize("prefix", TOO_OLD, ids=version_of)
def test_a_library_that_is_too_old_leaves_jpeg_to_pillow(install, newest_wheel, prefix, tmp_path):
    python, variables = install(newest_wheel), {"LD_LIBRARY_PATH": prefix / "lib"}
    assert loaded(python, **variables)[0] == "None"
    assert "before 2.1" in run(python, "-m", "feedline", "demo", cwd=tmp_path, **variables)


def test_the_oldest_release_linked_statically(install, tmp_path):
    if not USABLE:
        pytest.skip("FEEDLINE_LIBJPEGS names no installations of libjpeg-turbo")
    python = install(build(tmp_path, JPEG_ROOT=USABLE[0]))
    assert loaded(python) == (version_of(USABLE[0]), None)
    run_jpeg_tests(python)
