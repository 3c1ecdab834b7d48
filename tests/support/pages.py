"""The code in the documentation."""

import re
from pathlib import Path

from support.processes import run_python

ROOT = Path(__file__).parents[2]
TUTORIALS = ROOT / "docs/tutorials"


def all_pages():
    """Every Markdown file of the project."""
    return sorted([*ROOT.glob("*.md"), ROOT / "examples/README.md", *ROOT.glob("docs/**/*.md")])


def pages(needing_extras):
    """The pages that have code to run, except the tutorials, which have tests of their own."""
    texts = {path: path.read_text() for path in all_pages() if path.parent != TUTORIALS}
    return sorted(
        str(path.relative_to(ROOT))
        for path, text in texts.items()
        if "```python\n" in text and ("<!-- needs extras -->" in text) == needing_extras
    )


def run_page(page, folder):
    """Run a page's `python` blocks as one script; `py` blocks are fragments, and only compiled."""
    text = (ROOT / page).read_text()
    for fragment in re.findall(r"^```py\n(.*?)^```", text, re.S | re.M):
        compile(fragment, page, "exec")
    script = folder / "page.py"
    script.write_text("\n".join(re.findall(r"^```python\n(.*?)^```", text, re.S | re.M)))
    run_python("import runpy; runpy.run_path('page.py', run_name='__main__')", cwd=folder)
