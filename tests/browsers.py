"""Drive the report in a real browser."""

import json
import os
import shutil
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select, WebDriverWait

DRIVERS = {"chromium": "chromedriver", "firefox": "geckodriver"}
TIMEOUT = 60


class GeckoService(webdriver.FirefoxService):
    def send_remote_shutdown_command(self):
        """geckodriver rejects the command, and Selenium leaks the response. It is terminated next."""


def is_installed(browser):
    return bool(shutil.which(DRIVERS[browser]))


def start_driver(browser, download_directory):
    """Drivers are given by path, so that Selenium downloads nothing."""
    driver_path = shutil.which(DRIVERS[browser])
    if browser == "firefox":
        options = webdriver.FirefoxOptions()
        options.add_argument("-headless")
        options.set_preference("browser.download.folderList", 2)
        options.set_preference("browser.download.dir", str(download_directory))
        options.set_preference("browser.download.alwaysOpenPanel", False)
        return webdriver.Firefox(options, GeckoService(driver_path))
    options = webdriver.ChromeOptions()
    for flag in ("headless", "disable-gpu", "disable-background-networking", "disable-dev-shm-usage"):
        options.add_argument(f"--{flag}")
    if os.name == "posix" and os.getuid() == 0:
        options.add_argument("--no-sandbox")  # Chromium refuses to start as root otherwise
    preferences = {
        "download.default_directory": str(download_directory),
        "profile.default_content_setting_values.automatic_downloads": 1,
    }
    options.add_experimental_option("prefs", preferences)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(options, webdriver.ChromeService(driver_path))


class ReportPage:
    def __init__(self, driver, download_directory):
        self.driver = driver
        self.download_directory = Path(download_directory)

    def wait_until(self, condition):
        return WebDriverWait(self.driver, TIMEOUT, 0.02).until(lambda _: condition())

    def open(self, path):
        self.driver.get(Path(path).resolve().as_uri())
        self.wait_until(lambda: self.driver.find_elements(By.CSS_SELECTOR, "body.ready"))

    def find(self, selector):
        element = self.driver.find_element(By.CSS_SELECTOR, selector)
        self.driver.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
        return element

    def click(self, selector):
        self.find(selector).click()

    def choose_option(self, selector, label):
        Select(self.find(selector)).select_by_visible_text(label)

    def read_texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(element => element.textContent)"
        return self.driver.execute_script(script, selector)

    def read_table(self, selector):
        script = "return [...arguments[0].rows].map(row => [...row.cells].map(cell => cell.textContent))"
        return self.driver.execute_script(script, self.find(selector))

    def select_group(self, name):
        self.click(f"#groups li:nth-child({self.read_texts('#groups .name').index(name) + 1}) button")

    def replace_text(self, selector, text):
        """The tab key ends the edit."""
        self.driver.execute_script("arguments[0].focus(); arguments[0].select()", self.find(selector))
        webdriver.ActionChains(self.driver).send_keys(text, webdriver.Keys.TAB).perform()

    def download(self, selector, name):
        """Click, and return the content of the file."""
        path = self.download_directory / name
        path.unlink(missing_ok=True)
        self.click(selector)
        # Firefox makes an empty file first, and replaces it.
        self.wait_until(lambda: path.exists() and path.stat().st_size)
        return path.read_bytes()

    def export_annotations(self):
        return json.loads(self.download("#export", "annotations.json"))
