"""One page for many tests, since starting its Python costs more than most of them do."""

import contextlib
from unittest import mock

from playwright.sync_api import Page

# What these do cannot be undone through the page's controls, so the next test gets a new page.
_LASTING = ("on", "once", "route", "add_init_script", "goto", "reload", "emulate_media", "set_offline")
# Notes the use of controls whose setting all tabs share. `text` is what the Tokenize pane held at first.
_WATCH = """() => {
  window.used = {};
  const note = ({target}) => {
    const text = document.querySelector("[aria-label='Text to tokenize']");
    if (text) used.text ??= text.value;
    if (document.querySelector(".run-field") || /[#&]v?ram=/.test(location.hash)) used.machine = true;
    if (target.matches?.("select") && target.textContent.includes("Not weighted")) used.imatrix = true;
  };
  for (const kind of ["focusin", "click", "input", "popstate"]) addEventListener(kind, note, true);
}"""
_CLOSE_ALL = """async () => {
  document.querySelector("dialog")?.close();
  const closers = "nav[aria-label='Open models'] [aria-label^='Close '], .banners [aria-label=Dismiss]";
  for (let left = 200; left && document.querySelector(closers); left--) {
    document.querySelector(closers).click();
    await new Promise(done => setTimeout(done));
  }
  location.hash = "none";  // or the next model would open at the place of the last address
  await new Promise(done => setTimeout(done));
  history.replaceState({tab: null}, "", location.pathname);
}"""
_IS_AS_NEW = """() => performance.getEntriesByName("engine-ready").length === 1
  && !document.querySelector("nav[aria-label='Open models'] *, .banner, dialog")
  && !location.hash && !localStorage.length && !used.imatrix"""
_CLEAR_MARKS = """() => performance.getEntriesByType("mark")
  .forEach(({name}) => name === "engine-ready" || performance.clearMarks(name))"""


def _restore_shared_controls(app, used):
    page = app.page
    app.open_link("./sample.gguf")
    if "machine" in used:
        app.go("view=run&vram=&ram=")
        app.button("POSIX shell").click()
        app.button("llama cli").click()
    if "text" in used:
        app.go("view=tokenizer&pane=tokenize")
        for direction, box, text in (
            ("Ids to text", "Token ids", ""),
            ("Text to ids", "Text to tokenize", used["text"]),
        ):
            app.button(direction).click()
            if app.button("Clear").count():
                app.button("Clear").click()
            page.get_by_label(box).fill(text)
        for switch, is_on in {"Add BOS and EOS": True, "Parse special tokens": True, "Read escapes": False}.items():
            page.get_by_label(switch).set_checked(is_on)


class SharedPage:
    def __init__(self, make_app):
        self._make_app, self._app = make_app, None

    @contextlib.contextmanager
    def lent(self):
        """Yields the page at Start, with Python ready and no tab, banner, setting or history."""
        if not (self._app and self._app.page.evaluate(_IS_AS_NEW)):
            self.close()
            self._app = self._make_app().visit()
            self._app.until("engine-ready")
            self._app.page.evaluate(_WATCH)
        page = self._app.page
        page.evaluate(_CLEAR_MARKS)
        viewport = page.viewport_size
        with contextlib.ExitStack() as stack:
            spies = [
                stack.enter_context(mock.patch.object(owner, name, wraps=getattr(owner, name)))
                for owner in (page, page.context)
                for name in _LASTING
                if hasattr(owner, name)
            ]
            spies.append(workers := mock.Mock(wraps=Page.workers.fget))  # through which a test changes the engine
            stack.enter_context(mock.patch.object(Page, "workers", property(workers)))
            yield self._app
        if any(spy.called for spy in spies):
            self.close()
        elif self._app:
            try:
                self._reset(viewport)
            except BaseException:
                self.close()
                raise

    def _reset(self, viewport):
        app, page = self._app, self._app.page

        def accept(dialog):
            dialog.accept()

        page.mouse.move(0, 0)
        page.on("dialog", accept)
        page.evaluate(_CLOSE_ALL)
        if (used := page.evaluate("used")).keys() & {"text", "machine"}:
            _restore_shared_controls(app, used)
            page.evaluate(_CLOSE_ALL)
            page.evaluate("used = {imatrix: used.imatrix}")
        page.remove_listener("dialog", accept)
        if page.viewport_size != viewport:
            page.set_viewport_size(viewport)
        if app.has_settings:
            app.settings(token="", hub="", index="").has_settings = False
        if (box := page.get_by_role("textbox", name="Hugging Face link")).input_value():
            box.fill("")
        page.evaluate("document.activeElement.blur()")
        session = page.context.new_cdp_session(page)
        session.send("Page.resetNavigationHistory")
        session.detach()

    def close(self):
        if self._app:
            self._app.page.context.close()
        self._app = None
