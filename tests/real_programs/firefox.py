"""Each page's main path in Firefox. `make test-real-programs` runs it, and `make test` does not."""

import shutil

import pytest
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

from tests.helpers import COLOURS, picture, save, server
from tests.labelling.helpers import colour_of, saved


class Tab:
    def __init__(self, driver):
        self.driver = driver

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def until(self, is_so):
        ignored = [StaleElementReferenceException]
        return WebDriverWait(self.driver, 60, 0.05, ignored).until(lambda _: is_so())

    def shows(self, selector, text):
        self.until(lambda: text in self.find(selector).text)

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()

    def photos(self):
        """The names on the labelling page's screenful, once it is drawn."""
        script = """const all = [...document.querySelectorAll("[aria-busy=false] .tile img")];
            await Promise.all(all.map((image) => image.decode()));
            await new Promise((go) => setTimeout(go, 200));
            return all.map((image) => image.alt);"""
        return self.until(
            lambda: self.driver.execute_script(f"return (async () => {{{script}}})()")
        )


@pytest.fixture(scope="module")
def tab():
    firefox, geckodriver = shutil.which("firefox"), shutil.which("geckodriver")
    assert firefox, "needs firefox on the PATH"
    assert geckodriver, "needs geckodriver on the PATH"
    options = webdriver.FirefoxOptions()
    options.add_argument("-headless")
    with webdriver.Firefox(options, webdriver.FirefoxService(geckodriver)) as driver:
        driver.set_window_size(1280, 900)
        yield Tab(driver)


def test_the_labelling_page(tab, tmp_path):
    for colour in COLOURS:
        for seed in range(14):
            save(tmp_path / f"{colour}-{seed}.png", picture(colour, seed))
    with server("label", tmp_path, "--features", "pixels", "--size", "4") as client:
        tab.until(lambda: not client.get("/status").json()["progress"])
        tab.driver.get(str(client.base_url))
        names = tab.photos()
        tab.find("#add-class input").send_keys(", ".join(COLOURS), Keys.ENTER)
        tab.shows("#class-list", "red")
        tab.press(*(str(1 + list(COLOURS).index(colour_of(name))) for name in names))
        tab.shows("#hint", "Enter confirms")
        guessed = tab.photos()
        tab.press(Keys.ENTER)
        tab.until(lambda: len(saved(tmp_path)) == len(names + guessed))
        assert all(name.startswith(label) for name, label in saved(tmp_path).items())
        ActionChains(tab.driver).key_down(Keys.CONTROL).send_keys("z").key_up(
            Keys.CONTROL
        ).perform()
        tab.shows("#saved", "Undone")
        assert saved(tmp_path).keys() == set(names)
        tab.find("[data-view=review]").click()
        tab.shows(".empty", f"Checked {len(names)} of {len(names)} labels")
        tab.find("[data-view=all]").click()
        tab.shows("#hint", "42 photos")


def test_the_upload_page_and_the_playground(tab, saved_run, tmp_path):
    with server("serve", saved_run) as client:
        tab.driver.get(str(client.base_url))
        tab.shows("#classes", "blue, green, red")
        tab.find("input").send_keys(str(save(tmp_path / "new.png", picture("green", 99))))
        tab.shows(".chosen", "green")
        tab.find(".map button").click()
        tab.shows(".map", "evidence for green")

        tab.find("nav a").click()
        tab.until(lambda: len(tab.driver.window_handles) == 2)
        uploads, playground = tab.driver.window_handles
        tab.driver.switch_to.window(playground)
        tab.shows("#status", "100%")
        points = int(tab.find("#points").text.split()[0])
        ActionChains(tab.driver).move_to_element(tab.find("canvas")).click().perform()
        tab.shows("#points", f"{points + 1} points")
        tab.find("#back").click()
        tab.until(lambda: tab.driver.window_handles == [uploads])
        tab.driver.switch_to.window(uploads)
        tab.shows(".chosen", "green")


def test_the_report(tab, command, saved_run, photos):
    save(photos / "red/wrong.png", picture("blue", 99))
    command("evaluate", saved_run, photos, "-o", photos / "report.html")
    tab.driver.get((photos / "report.html").as_uri())
    tab.shows("#contents", "Suspect labels")
    tab.find("#suspects img").send_keys(Keys.ENTER)
    tab.shows("dialog", "red/wrong.png")
    tab.press(Keys.ESCAPE)
    tab.driver.set_window_size(500, 900)
    assert tab.driver.execute_script(
        "return [...document.images].every((image) => image.naturalWidth)"
        " && document.documentElement.scrollWidth <= innerWidth"
    )
