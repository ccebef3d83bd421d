"""report.html in a real browser."""

import shutil

from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait
from selenium_axe_python import Axe

DESKTOP = (1400, 900)
PHONE = (390, 800)


def _program(*names):
    path = next(filter(None, map(shutil.which, names)), None)
    assert path, f"these tests need {names[0]}; CONTRIBUTING.md says how to install it"
    return path


def _chromium(dark):
    options = webdriver.ChromeOptions()
    options.binary_location = _program("chromium")
    for flag in ("--headless", "--no-sandbox", "--disable-background-networking", "--disable-component-update"):
        options.add_argument(flag)
    driver = webdriver.Chrome(options, webdriver.ChromeService(_program("chromedriver")))
    scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
    driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [scheme]})
    return driver


def _firefox(dark):
    options = webdriver.FirefoxOptions()
    options.binary_location = _program("firefox-esr", "firefox")
    options.add_argument("-headless")
    options.set_preference("layout.css.prefers-color-scheme.content-override", 0 if dark else 1)
    return webdriver.Firefox(options, webdriver.FirefoxService(_program("geckodriver")))


class Browser:
    def __init__(self, name, dark=False):
        self.driver = {"chromium": _chromium, "firefox": _firefox}[name](dark)

    def open(self, folder, fragment="", size=DESKTOP):
        self.driver.set_window_size(*size)
        self.driver.get("about:blank")
        self.driver.get((folder / "report.html").as_uri() + fragment)
        assert self.all("#contents a") or not self.all("section:not([hidden])"), "the script did not run to its end"

    def one(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def all(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def text(self, selector):
        return self.one(selector).text

    def script(self, source, *arguments):
        return self.driver.execute_script(source, *arguments)

    def press(self, *keys):
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()

    def wait_for(self, condition):
        WebDriverWait(self.driver, 10, 0.05).until(lambda _: condition())

    @property
    def focused(self):
        return self.driver.switch_to.active_element

    @property
    def cells(self):
        """The mark of each cell that the map shows."""
        return dict(
            self.script("return [...document.querySelectorAll('tbody button')].map(b => [b.value, b.textContent])")
        )

    def row(self, op):
        """The text of each place in an op's row of the map."""
        source = "return [...document.querySelectorAll('tbody tr')].map(row => [...row.cells].map(c => c.textContent))"
        return next(marks for name, *marks in self.script(source) if name == op)

    def is_in_view(self, selector):
        source = """
            const box = document.querySelector(arguments[0]).getBoundingClientRect();
            const top = document.elementFromPoint(box.left + box.width / 2, box.top + Math.min(box.height / 2, 20));
            return document.querySelector(arguments[0]).contains(top);
        """
        return self.script(source, selector)

    def serious_violations(self):
        axe = Axe(self.driver)
        axe.inject()
        violations = [each for each in axe.run()["violations"] if each["impact"] in ("serious", "critical")]
        return [(each["id"], each["nodes"][0]["html"], each["nodes"][0]["failureSummary"]) for each in violations]
