import re

import pytest

from support.commands import command
from support.examples import run_example
from support.pages import ROOT, pages, run_page


@pytest.mark.parametrize("page", pages(needing_extras=False))
def test_the_code_of_a_page_runs(page, tmp_path):
    run_page(page, tmp_path)


def test_links_lead_to_files_and_headings():
    for page in [ROOT / "README.md", ROOT / "examples/README.md", *ROOT.glob("docs/*.md")]:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
        for target, anchor in re.findall(r'(?:\]\(|src=")(?!https?:)([^)#"]*)#?([^)"]*)', prose):
            linked = page.parent / target if target else page
            assert linked.exists(), f"{page.name} links to {target}"
            assert not anchor or anchor in anchors(linked), f"{page.name} links to #{anchor}"


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_the_report_of_inspect_is_real(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    run_example("sample_data.py")
    printed = command(capsys, "inspect", "sample-data/mnist.h5").out
    (shown,) = re.findall(r"```text\n(.*?)```", (ROOT / "docs/cli.md").read_text(), re.S)
    for paragraph in shown.split("\n\n"):
        assert paragraph in printed
