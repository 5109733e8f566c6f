import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from selenium import webdriver

from tests.support import servers
from tests.support.page import App, launch
from tests.support.shared_page import SharedPage

PATIENCE_MS = 60_000
OPTIMIZE_LATE = "--js-flags=--wasm-tiering-budget=200000000"  # most pages close before recompiling Python pays
expect.set_options(timeout=PATIENCE_MS)


def without_address_bar_popups(playwright):
    """Each context would load them, for 2 s of CPU. The flag replaces Playwright's, so it repeats that list."""
    with launch(playwright) as plain:
        command = plain.new_browser_cdp_session().send("SystemInfo.getInfo")["commandLine"]
    disabled = re.findall(r"--disable-features=(\S+)", command)
    return f"--disable-features={','.join([*disabled, 'WebUIOmniboxPopup', 'WebUIOmniboxAimPopup'])}"


@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        yield launch(playwright, OPTIMIZE_LATE, without_address_bar_popups(playwright))


@pytest.fixture(scope="session")
def site_url(site):
    """Every browser test runs from a sub-path of a plain static server."""
    with servers.static_server(site.parent.parent) as server:
        yield f"{server.url}/{site.parent.name}/{site.name}/"


def unvisited(browser, site_url, errors, **options):
    context = browser.new_context(**{"viewport": {"width": 1440, "height": 900}, "service_workers": "block"} | options)
    context.set_default_timeout(PATIENCE_MS)
    page = context.new_page()
    page.on("pageerror", lambda error: errors.append(error))
    return App(page, site_url)


@pytest.fixture
def new_app(browser, site_url):
    """Makes pages that have not been visited yet. An uncaught error in any fails the test."""
    apps, errors = [], []

    def make(**options):
        apps.append(unvisited(browser, site_url, errors, **options))
        return apps[-1]

    yield make
    for each in apps:
        each.page.context.close()
    assert not errors


@pytest.fixture(scope="package")
def shared(browser, site_url):
    errors = []
    page = SharedPage(lambda: unvisited(browser, site_url, errors, permissions=["clipboard-read", "clipboard-write"]))
    yield page, errors
    page.close()
    assert not errors


@pytest.fixture
def app(shared, request):
    """The page that tests share. An uncaught error fails the test, and after a failure the next gets a new page."""
    (page, errors), failed_before = shared, request.session.testsfailed
    with page.lent() as lent:
        yield lent
        if errors or request.session.testsfailed > failed_before:
            page.close()
    uncaught, errors[:] = list(errors), []
    assert not uncaught


@pytest.fixture
def hub_app(app, hub):
    return app.settings(hub=hub.url)


@pytest.fixture
def firefox(tmp_path):
    browser, driver = shutil.which("firefox-esr") or shutil.which("firefox"), shutil.which("geckodriver")
    if not (browser and driver):
        pytest.skip("needs Firefox and geckodriver on PATH")
    options = webdriver.FirefoxOptions()
    options.binary_location = browser
    options.add_argument("-headless")
    options.set_preference("browser.download.folderList", 2)
    options.set_preference("browser.download.dir", str(tmp_path / "downloads"))
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as session:
        session.set_window_size(1440, 1000)
        yield session
