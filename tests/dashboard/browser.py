"""Drives Chromium through Horizon, as one user."""

import shutil

from selenium import webdriver
from selenium.common import exceptions
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.ui import WebDriverWait

from tests.testbed.client import until
from tests.testbed.processes import settings

URL = settings.URLS["horizon"]
SCREENSHOTS = settings.ROOT / "build" / "screenshots"
PANELS = ("queue", "servers", "flavors", "bookings", "shares", "credits", "usage")

_OPTIONS = (
    "--headless=new",
    "--no-sandbox",  # which it needs to run as root
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--lang=en-US",
    "--window-size=1400,900",
)
_ROWS = """
const texts = cells => [...cells].map(cell => cell.innerText.trim());
const titles = texts(document.querySelectorAll('.table_column_header th'));
return [...document.querySelectorAll('.datatable tbody tr:not(.empty)')].map(
    row => Object.fromEntries(texts(row.cells).map((text, at) => [titles[at], text])));
"""
_POST = """
const form = Object.assign(document.createElement('form'), {method: 'POST'});
form.setAttribute('action', arguments[0]);
const token = document.cookie.match(/csrftoken=(\\w+)/)[1];
for (const [name, value] of Object.entries({...arguments[1], csrfmiddlewaretoken: token}))
    form.append(Object.assign(document.createElement('input'), {name, value}));
document.body.append(form);
form.submit();
"""


class Browser:
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        options.ignore_local_proxy_environment_variables()
        for each in _OPTIONS:
            options.add_argument(each)
        service = webdriver.ChromeService(shutil.which("chromedriver"))
        self.driver = webdriver.Chrome(options, service)

    def wait(self, probe):
        ignored = [exceptions.StaleElementReferenceException, exceptions.JavascriptException]
        return WebDriverWait(self.driver, 60, 0.2, ignored).until(lambda _: probe())

    def find(self, selector, text=""):
        """The first visible and enabled element that matches, once there is one."""

        def first():
            found = self.driver.find_elements(By.CSS_SELECTOR, selector)
            usable = (it for it in found if it.is_displayed() and it.is_enabled())
            return next((it for it in usable if text in it.text), None)

        return self.wait(first)

    def _loading(self, action):
        self.driver.execute_script("window.isOld = true")
        action()
        is_new = "return !window.isOld && document.readyState == 'complete'"
        self.wait(lambda: self.driver.execute_script(is_new))

    def log_in(self, user):
        self.driver.delete_all_cookies()
        self.driver.get(f"{URL}/auth/login/?next=/fairshare/")
        self.find("#id_username").send_keys(user)
        self._loading(lambda: self.find("#id_password").send_keys(settings.password(), Keys.ENTER))
        return self

    def open(self, panel, query=""):
        """Returns the rows of its table. No page may load from elsewhere, or run a name."""
        self.driver.get(f"{URL}/fairshare/{'' if panel == 'queue' else panel + '/'}?{query}")
        self.find(".fairshare")
        loaded = "return performance.getEntriesByType('resource').map(each => each.name)"
        assert {it.startswith(f"{URL}/") for it in self.driver.execute_script(loaded)} == {True}
        self.assert_no_markup_has_run()
        return self.rows()

    def assert_no_markup_has_run(self):
        assert not self.driver.find_elements(By.CSS_SELECTOR, "img[src=x]")
        assert not self.driver.execute_script("return window.hacked")

    def rows(self):
        return self.driver.execute_script(_ROWS)

    def reload_until(self, panel, check):
        return until(lambda: check(self.open(panel)), f"the page {panel}", interval=1)

    @property
    def text(self):
        return self.find("#content_body").text

    @property
    def message(self):
        return self.find(".messages .alert").text

    def press(self, *keys):
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()

    def tab_to(self, selector):
        """Moves the focus there with the Tab key alone."""
        for _ in range(200):
            if self.driver.execute_script(
                "return document.activeElement.matches(arguments[0])", selector
            ):
                return
            self.press(Keys.TAB)
        raise AssertionError(f"the keyboard does not reach {selector}")

    def enter(self, selector):
        """By keyboard, for something that leads to another page."""
        self.tab_to(selector)
        self._loading(lambda: self.press(Keys.ENTER))

    def open_dialog(self, selector):
        self.tab_to(selector)
        self.press(Keys.ENTER)
        is_open = "return !!document.activeElement.closest('.modal.in')"
        self.wait(lambda: self.driver.execute_script(is_open))
        return self.find(".modal.in")

    def fill(self, **values):
        """Date fields are typed in the browser's own order, so values are set."""
        for name, value in values.items():
            self.driver.execute_script(
                "arguments[0].value = arguments[1]", self.find(f".modal [name={name}]"), value
            )

    def post(self, path, **fields):
        """A form that no page has offered to this user."""
        self._loading(lambda: self.driver.execute_script(_POST, path, fields))

    def screenshot(self, name):
        SCREENSHOTS.mkdir(exist_ok=True)
        self.driver.save_screenshot(SCREENSHOTS / f"{name}.png")

    def launch(self, name, flavor, time_limit):
        """With Horizon's own wizard."""

        def choose(step, text):
            self.find(".modal .nav-item", step).click()
            row = self.find(".modal .transfer-available tbody tr", text)
            row.find_element(By.CSS_SELECTOR, ".actions_column button").click()

        self.driver.get(f"{URL}/project/instances/")
        self.find(".table_actions .btn-launch").click()
        self.find(".modal #name").send_keys(name)
        choose("Source", "tiny")
        choose("Flavor", flavor)
        self.find(".modal .nav-item", "Scheduler Hints").click()
        self.find(".modal .metadata-tree .list-group-item", "Time Limit and Waiting").click()
        hint = self.find(".modal .metadata-tree .list-group-item.level-1", "Time limit")
        hint.find_element(By.CSS_SELECTOR, ".btn").click()
        self.find(".modal metadata-tree-item input").send_keys(time_limit)
        self.screenshot("wizard")
        self._loading(self.find(".modal .finish").click)
