"""The site that `make docs` built, served on loopback, and a headless Chromium to open it."""

import functools
import http.server
import os
import shutil
import threading

import pytest

# A bare `pytest` in another environment passes over this folder.
webdriver = pytest.importorskip("selenium.webdriver", reason="Run `make test-docs`.")

from support.browser import SITE, Browser  # noqa: E402

# Selenium would otherwise download a driver, and report its use.
os.environ.update(SE_OFFLINE="true", SE_AVOID_STATS="true")

CHROMIUM_FLAGS = [
    "--headless=new",
    "--no-sandbox",  # The sandbox does not start as root, or in most containers.
    "--disable-dev-shm-usage",
    "--disable-gpu",
    # Only the test's own server can be reached.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-extensions",
    "--disable-features=MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,Translate",
    "--disable-sync",
    "--no-first-run",
    "--no-pings",
]


class _QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="session")
def address():
    assert (SITE / "index.html").exists(), "Run `make docs` first."
    handler = functools.partial(_QuietHandler, directory=SITE)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture(scope="session")
def driver():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    chromedriver = shutil.which("chromedriver")
    assert program and chromedriver, "Run `apt-get install chromium chromium-driver` first."
    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    for flag in CHROMIUM_FLAGS:
        options.add_argument(flag)
    # Selenium Manager does not run when the driver is named.
    with webdriver.Chrome(options, webdriver.ChromeService(chromedriver)) as started:
        yield started


@pytest.fixture
def browser(driver, address):
    """A window of a desktop's size. The test fails if the console shows an error."""
    opened = Browser(driver, address)
    opened.emulate()
    yield opened
    assert not opened.errors()
