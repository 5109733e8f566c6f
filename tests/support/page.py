"""Driving the page as a user would."""

import io
import json
import os
import re

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from sitebuild.tasks import chromium_on_path

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def launch(playwright, *flags):
    return playwright.chromium.launch(executable_path=chromium_on_path(), args=[*QUIET, *flags])


class App:
    def __init__(self, page, url):
        self.page, self.url, self.has_settings = page, url, False

    def visit(self, state=""):
        self.page.goto(self.url + state)
        return self

    def marks(self, name):
        return self.page.evaluate("name => performance.getEntriesByName(name).map(mark => mark.startTime)", name)

    def between(self, start, end):
        return self.marks(end)[-1] - self.marks(start)[-1]

    def until(self, mark, action=None):
        """Do something, then wait for one more of a performance mark."""
        before = len(self.marks(mark)) if action else 0
        if action:
            action()
        marked = "([name, n]) => performance.getEntriesByName(name).length > n"
        self.page.wait_for_function(marked, arg=[mark, before], polling=40)  # the default makes the page draw frames

    def pick(self, *paths):
        self.page.locator("input[type=file]").set_input_files(paths)

    def drop(self, *paths):
        """A real drop from the operating system, which can hold folders."""
        session = self.page.context.new_cdp_session(self.page)
        data = {"items": [], "files": [os.fspath(path) for path in paths], "dragOperationsMask": 1}
        for kind in ("dragEnter", "dragOver", "drop"):
            session.send("Input.dispatchDragEvent", {"type": kind, "x": 300, "y": 300, "data": data})

    def open(self, *paths):
        self.until("model-open", lambda: self.drop(*paths))
        return self

    def paste(self, link):
        box = self.page.get_by_role("textbox", name="Hugging Face link")
        box.fill(link)
        box.press("Enter")

    def open_link(self, link):
        self.until("model-open", lambda: self.paste(link))
        return self

    def go(self, state):
        self.page.evaluate("state => { location.hash = state }", state)

    def explore(self):
        self.page.get_by_role("tab", name="Explore").click()
        return self

    def show(self, tensor, more="", mark="view-complete"):
        self.until(mark, lambda: self.go(f"view=tensor&tensor={tensor}{more}"))
        return self

    def settings(self, **fields):
        labels = {"token": "Access token", "hub": "Hub address", "index": "Package index"}
        self.page.get_by_role("banner").get_by_role("button", name="Settings").click()
        for field, value in fields.items():
            self.page.get_by_label(labels[field]).fill(value)
        self.button("Save").click()
        self.has_settings = True
        return self

    def close_tabs(self):
        while (close := self.page.get_by_role("navigation", name="Open models").get_by_label("Close ")).count():
            close.first.click()

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=isinstance(name, str))

    def saved_json(self, menu):
        self.button(menu).click()
        with self.page.expect_download() as download:
            self.button("JSON").click()
        return json.loads(download.value.path().read_text())

    def row(self, text):
        return self.page.get_by_role("treeitem").filter(has=self.page.get_by_text(text, exact=True))

    def expect_text(self, text):
        expect(self.page.locator("body")).to_contain_text(text)

    def expect_error(self, text):
        expect(self.page.get_by_role("alert").filter(has_text=text)).to_be_visible()

    def expect_tabs(self, *names):
        tabs = self.page.get_by_role("navigation", name="Open models").locator("[aria-current]")
        expect(tabs).to_have_text(list(names))

    def status_bytes(self, label):
        return int(self.page.get_by_role("contentinfo").get_by_text(label).get_attribute("data-bytes"))

    @property
    def plot(self):
        return self.page.get_by_label("Weights", exact=True)

    def point(self, across=0.5, down=0.5):
        box = self.plot.bounding_box()
        return int(box["x"] + across * box["width"]), int(box["y"] + down * box["height"])

    def zoom(self, steps, across=0.5, down=0.5):
        """Each step doubles it."""
        self.page.mouse.move(*self.point(across, down))
        for _ in range(abs(steps)):
            self.page.mouse.wheel(0, -250 if steps > 0 else 250)
        self.settle()

    def settle(self):
        """Wait until the picture is exact and painted."""
        self.page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
        expect(self.page.get_by_text(re.compile("^Exact|^Every weight shown"))).to_be_visible()
        self.page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")

    def hover(self, across=0.5, down=0.5):
        """(row, column, value, the tooltip's text)"""
        self.page.mouse.move(*self.point(across, down))
        self.page.evaluate("new Promise(done => requestAnimationFrame(done))")
        tip = self.page.get_by_role("tooltip")
        expect(tip).to_contain_text(re.compile("=|decoded by gguf"))
        text = tip.inner_text()
        row, col, value = re.match(r"row (\d+), column (\d+).*\s+(\S+)", text).groups()
        return int(row), int(col), np.float32(value), text

    def pixels(self):
        """The plot as it is on screen: (height, width, RGB) in device pixels."""
        self.page.mouse.move(0, 0)
        return np.asarray(Image.open(io.BytesIO(self.plot.screenshot())).convert("RGB")).astype(int)
