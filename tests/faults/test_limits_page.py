import re

import feedline as fl
from support.pages import ROOT

PAGE = (ROOT / "docs/reference/limits.md").read_text()


def test_it_has_every_error_class():
    classes = [name for name in dir(fl) if name.endswith(("Error", "Warning"))]
    assert classes and [name for name in classes if not re.search(f"[`.]{name}`", PAGE)] == []


def test_it_has_the_variables_that_the_code_reads():
    sources = [*ROOT.glob("src/feedline/**/*.py"), *ROOT.glob("native/**/*.[ch]*")]
    code = "".join(path.read_text() for path in sources)
    read = re.findall(r'(?:environ\.get|getenv)\("(FEEDLINE_\w+)"', code)
    assert set(read) == set(re.findall(r"FEEDLINE_\w+", PAGE))
