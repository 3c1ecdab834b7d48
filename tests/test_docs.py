import re

import pytest

from support.pages import ROOT, pages, run_page


@pytest.mark.parametrize("page", pages(needing_extras=False))
def test_the_code_of_a_page_runs(page, tmp_path):
    run_page(page, tmp_path)


def test_links_lead_to_files():
    for page in [ROOT / "README.md", ROOT / "examples/README.md", *ROOT.glob("docs/*.md")]:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
