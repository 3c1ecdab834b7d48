import re

import pytest
from PIL import Image

from support.commands import command
from support.examples import run_example
from support.pages import ROOT, all_pages, pages, run_page


@pytest.mark.parametrize("page", pages(needing_extras=False))
def test_the_code_of_a_page_runs(page, tmp_path):
    run_page(page, tmp_path)


@pytest.mark.parametrize("page", all_pages(), ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
    broken = []
    for target, anchor in re.findall(r'(?:\]\(|src=")(?!https?:)([^)#"]*)#?([^)"]*)', prose):
        linked = page.parent / target if target else page
        if not linked.exists() or (anchor and anchor not in anchors(linked)):
            broken.append(f"{target}#{anchor}")
    assert not broken


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_the_recipe_of_the_readme_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("cat", "dog"):
        (tmp_path / "imagenet/train" / name).mkdir(parents=True)
        for number in range(3):
            Image.new("RGB", (300, 200), "teal").save(f"imagenet/train/{name}/{number}.jpg")
    recipe = re.search(r"```py\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    shapes = []
    exec(recipe, {"train_step": lambda *arrays: shapes.extend(each.shape for each in arrays)})
    assert shapes == [(6, 3, 224, 224), (6, 1000)]


def test_the_report_of_inspect_is_real(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    run_example("sample_data.py")
    printed = command(capsys, "inspect", "sample-data/mnist.h5").out
    (shown,) = re.findall(r"```text\n(.*?)```", (ROOT / "docs/reference/cli.md").read_text(), re.S)
    for paragraph in shown.split("\n\n"):
        assert paragraph in printed
