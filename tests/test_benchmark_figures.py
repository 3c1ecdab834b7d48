"""The chart and the pages show the ratios of benchmarks/results.json."""

import re
from xml.etree import ElementTree

from benchmarks import chart
from support.pages import ROOT

RATIOS = {label: chart.as_text(ratio) for label, ratio in chart.ratios().items()}


def rows(page):
    """The first and the last cell of each row in a page's tables."""
    text = (ROOT / page).read_text().replace("`", "")
    return re.findall(r"^\| (.*?) \|.*\| ([^|]*) \|$", text, re.M)


def test_the_chart_is_up_to_date():
    texts = [each.text for each in ElementTree.parse(chart.PICTURE).iterfind(".//{*}text")]
    assert texts[-2 * len(RATIOS) :] == [*RATIOS, *RATIOS.values()]


def test_the_tables_have_each_bar_with_its_ratio():
    assert not set(RATIOS.items()) - set(rows("docs/reference/benchmarks.md"))


def test_the_headline_ratios_are_among_them():
    shown = [last.split()[0] for _, last in rows("README.md") if re.match(r"[\d.]+x ", last)]
    assert shown and set(shown) <= set(RATIOS.values())
