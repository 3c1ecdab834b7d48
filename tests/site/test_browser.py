import pytest
from PIL import Image, ImageStat
from selenium.webdriver import Keys

from support.browser import DESKTOP, PHONE, SCREENSHOTS, built_pages

# What a page shows wrongly. A table or a block of code may be wider than the screen, if it scrolls.
FAULTS = """
const scrolls = (box) =>
  box.tagName != "ARTICLE" &&
  (getComputedStyle(box).overflowX == "auto" || scrolls(box.parentElement));
const outside = (box) => box.getBoundingClientRect().right > innerWidth + 1;
return [
  ...[...document.images].filter((each) => !each.naturalWidth).map((each) => `no ${each.src}`),
  ...[...document.querySelectorAll("article *")]
    .filter((box) => outside(box) && !scrolls(box.parentElement))
    .map((box) => `too wide: ${box.outerHTML.slice(0, 100)}`),
  ...performance.getEntriesByType("resource")
    .filter((each) => !each.name.startsWith(location.origin))
    .map((each) => `from elsewhere: ${each.name}`),
  ...(document.documentElement.scrollWidth > innerWidth ? ["the page scrolls sideways"] : []),
];
"""


def test_each_page_loads_whole_and_fits_a_phone(browser):
    browser.emulate(PHONE)
    faults, pictures = {}, 0
    # The pages of the example programs are all alike, so one stands for the rest.
    programs = [page for page in built_pages() if "/examples/" in page and "index" not in page]
    for page in sorted(set(built_pages()) - set(programs[1:])):
        browser.open(page)
        pictures += browser.run("return document.images.length")
        if found := browser.run(FAULTS) + browser.errors():
            faults[page] = found
    assert not faults
    assert pictures > 30


@pytest.mark.parametrize(
    ("words", "page"),
    [
        ("tar shards", "guides/tar.html"),
        ("loader slow", "guides/slow-loader.html"),
        ("read_parquet", "generated/api/feedline.html#feedline.read_parquet"),
        ("set_epoch", "generated/api/feedline.html#feedline.Dataset.set_epoch"),
        ("TorchNUFFT", "generated/api/feedline.integrations.torch.html#feedline.integrations"),
    ],
)
def test_search_puts_the_page_among_its_first_results(browser, words, page):
    browser.open("index.html")
    browser.find("input.sidebar-search").send_keys(words, Keys.ENTER)
    browser.click(f'ul.search li:nth-child(-n + 5) > a[href^="{page}"]')
    browser.find("article section")
    assert browser.page.startswith(page)


def test_the_sidebar_leads_to_a_guide_and_its_text_to_the_reference(browser):
    browser.open("index.html")
    captions = browser.run(
        'return [...document.querySelectorAll(".sidebar-tree .caption")].map((c) => c.textContent)'
    )
    assert captions[1:] == [
        *("Tutorials", "Concepts", "Guides", "Reference", "Changelog", "Contributing")
    ]
    browser.click('.sidebar-tree a[href$="file-formats.html"] ~ label')
    browser.click('.sidebar-tree a[href="guides/tar.html"]')
    assert browser.find(".sidebar-tree .current-page").text == "Tar shards"
    browser.click('article a[href*="/api/feedline.html#"]')
    assert browser.find("dt:target").get_attribute("id").startswith("feedline.")


def test_the_menu_of_a_phone_leads_to_the_example_programs(browser):
    browser.emulate(PHONE)
    browser.open("index.html")
    browser.click(".mobile-header .nav-overlay-icon")
    browser.run('document.querySelector(".sidebar-drawer").getAnimations().map((a) => a.finish())')
    browser.click('.sidebar-tree a[href$="examples/index.html"]')
    browser.click('article a[href="deit.html"]')
    assert "RandAugment" in browser.find("article pre").text


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_screenshots_follow_the_colour_scheme(browser, scheme):
    for name, page, size in [
        ("front", "index.html", DESKTOP),
        ("tutorial", "tutorials/classify-photos.html", DESKTOP),
        ("concepts", "concepts.html", DESKTOP),
        ("gallery", "reference/gallery.html", DESKTOP),
        ("module", "generated/api/feedline.html", DESKTOP),
        ("class", "generated/api/feedline.image.html#feedline.image.Decode", DESKTOP),
        ("phone", "generated/api/feedline.html#feedline.read_tar", PHONE),
    ]:
        browser.emulate(size, scheme)
        browser.open(page)
        # The theme glides to an anchor, and the picture is to show where it ends.
        browser.run('document.querySelector(":target")?.scrollIntoView({behavior: "instant"})')
        browser.save(f"{name}-{scheme}")
        with Image.open(SCREENSHOTS / f"{name}-{scheme}.png") as picture:
            levels = ImageStat.Stat(picture.convert("L"))
        assert (levels.median[0] > 128) == (scheme == "light") and levels.stddev[0] > 10, name
