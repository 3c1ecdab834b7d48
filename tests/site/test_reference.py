"""The built API reference, checked against the recorded list of public names."""

import functools
import re

import pytest
from bs4 import BeautifulSoup

from support.browser import SITE
from support.pages import ROOT

_, *PARTS = re.split(r"^## (.*)\n", (ROOT / "tests/api/public_api.txt").read_text(), flags=re.M)
RECORDED = {
    module: lines.strip().splitlines()
    for module, lines in zip(PARTS[::2], PARTS[1::2], strict=True)
    if module.startswith("feedline")
}


@functools.cache
def page(module):
    return BeautifulSoup((SITE / f"generated/api/{module}.html").read_text(), "html.parser").article


@functools.cache
def entries():
    """The heading of each entry, by its full name."""
    return {each["id"]: each for module in RECORDED for each in page(module).select("dt.sig[id]")}


def shows(owner, member):
    """Whether a class's entry, or that of a base which it links to, describes a member."""
    body = entries()[owner].find_next_sibling("dd")
    fields = body.select(":scope > dl.field-list strong")
    bases = [
        link["title"]
        for paragraph in body.find_all("p", recursive=False)
        if paragraph.text.startswith("A subclass of")
        for link in paragraph.select("a")
    ]
    return (
        f"{owner}.{member}" in entries()
        or member in [each.text for each in fields]
        or any(shows(base, member) for base in bases)
    )


@pytest.mark.parametrize("module", RECORDED)
def test_each_public_name_has_an_entry(module):
    missing = []
    for line in RECORDED[module]:
        name, member = re.match(r"(\w+)(?:\.([a-zA-Z]\w*))?", line).groups()
        if f"{module}.{name}" not in entries() or (
            member and not shows(f"{module}.{name}", member)
        ):
            missing.append(line)
    assert not missing
    listed = BeautifulSoup((SITE / "reference/api.html").read_text(), "html.parser").article
    assert listed.select(f'table a[href$="/{module}.html"]'), "Add it to docs/reference/api.md."


@pytest.mark.parametrize("module", RECORDED)
def test_nothing_private_shows(module):
    assert not re.findall(r"feedline[\w.]*\._[a-z]\w*|<factory>| at 0x", page(module).text)
    assert not [
        each for each in page(module).select("dt.sig") if re.search(r"\b_[a-zA-Z]", each.text)
    ]


@pytest.mark.parametrize(
    ("name", "signature"),
    [
        ("Dataset", "class feedline.Dataset"),
        ("from_source", "feedline.from_source(source, *, on_error: 'raise' | 'skip' = 'raise')"),
        ("Stream.take", "take(n)"),
        ("augment.Blur", "class feedline.augment.Blur(sigma, *, p=1.0)"),
        ("mri.NUFFT.forward", "forward(x)"),
    ],
)
def test_signatures_are_short_and_list_the_options(name, signature):
    assert " ".join(entries()[f"feedline.{name}"].text.split()).rstrip("¶") == signature
