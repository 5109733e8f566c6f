import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import servers
from tests.support.page import App, launch

PATIENCE_MS = 60_000
OPTIMIZE_LATE = "--js-flags=--wasm-tiering-budget=200000000"  # most pages close before recompiling Python pays
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        yield launch(playwright, OPTIMIZE_LATE)


@pytest.fixture(scope="session")
def site_url(site):
    """Every browser test runs from a sub-path of a plain static server."""
    with servers.static_server(site.parent.parent) as server:
        yield f"{server.url}/{site.parent.name}/{site.name}/"


@pytest.fixture
def new_app(browser, site_url):
    """Makes pages that have not been visited yet. An uncaught error in any fails the test."""
    contexts, errors = [], []

    def make(**options):
        contexts.append(
            browser.new_context(**{"viewport": {"width": 1440, "height": 900}, "service_workers": "block"} | options)
        )
        contexts[-1].set_default_timeout(PATIENCE_MS)
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: errors.append(error))
        return App(page, site_url)

    yield make
    for context in contexts:
        context.close()
    assert not errors


@pytest.fixture
def app(new_app):
    return new_app().visit()


@pytest.fixture
def hub_app(app, hub):
    return app.settings(hub=hub.url)
