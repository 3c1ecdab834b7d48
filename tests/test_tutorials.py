from support.pages import ROOT, TUTORIALS
from support.tutorials import check


def test_own_source(tmp_path):
    check("own-source", tmp_path)


def test_every_tutorial_is_followed_by_a_test():
    tests = "".join(
        (ROOT / folder / "test_tutorials.py").read_text() for folder in ("tests", "tests/peers")
    )
    assert not [page for page in TUTORIALS.glob("*.md") if f'check("{page.stem}"' not in tests]
