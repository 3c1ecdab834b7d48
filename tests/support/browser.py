"""Driving a browser through the built site."""

import json

from selenium.common import StaleElementReferenceException
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from support.pages import ROOT

SITE = ROOT / "build/docs"
SCREENSHOTS = ROOT / "build/screenshots"
DESKTOP, PHONE = (1400, 1000), (360, 740)


def built_pages():
    """The pages of the last build. The folder may also hold some that were deleted since."""
    index = (SITE / "searchindex.js").read_text()
    names = json.loads(index[index.index("{") : index.rindex("}") + 1])["docnames"]
    return [f"{name}.html" for name in names]


class Browser:
    def __init__(self, driver, address):
        self.driver, self.address = driver, address

    def emulate(self, size=DESKTOP, scheme="light"):
        metrics = {"width": size[0], "height": size[1], "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        self.driver.execute_cdp_cmd("Emulation.setScrollbarsHidden", {"hidden": size == PHONE})
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def open(self, page):
        self.driver.get(self.address + page)

    @property
    def page(self):
        return self.driver.current_url.removeprefix(self.address)

    def find(self, selector):
        """The first visible element that matches, once there is one."""

        def visible(driver):
            matches = driver.find_elements(By.CSS_SELECTOR, selector)
            return next((each for each in matches if each.is_displayed()), None)

        wait = WebDriverWait(self.driver, 120, 0.05, [StaleElementReferenceException])
        return wait.until(visible, f"{self.page} shows no {selector}")

    def click(self, selector):
        element = self.find(selector)
        # The theme scrolls smoothly, so a click would land before the element has arrived.
        self.run('arguments[0].scrollIntoView({behavior: "instant", block: "center"})', element)
        element.click()

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def errors(self):
        """The console's errors since the last call. A file that fails to load is one."""
        return [entry["message"] for entry in self.driver.get_log("browser")]

    def save(self, name):
        SCREENSHOTS.mkdir(exist_ok=True)
        assert self.driver.save_screenshot(SCREENSHOTS / f"{name}.png")
