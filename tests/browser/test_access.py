"""axe-core, the keyboard, and small screens."""

import shutil

from playwright.sync_api import expect

from sitebuild.environment import NODE_MODULES
from tests.support.tour import tour

SERIOUS = """async () => (await axe.run({resultTypes: ["violations"]})).violations
  .filter(({impact}) => impact === "serious" || impact === "critical")
  .flatMap(({id, nodes}) => nodes.slice(0, 3).map(({html}) => `${id}: ${html.slice(0, 160)}`))"""
# Controls that lie outside the window with no way to scroll to them, and controls that the Tab key cannot reach.
OUT_OF_REACH = """() => [
  ...document.querySelectorAll("button:enabled, input, select, a, [role=tree], [role=listbox], [role=grid]"),
]
  .filter((control) => control.checkVisibility())
  .filter((control) => {
    if (control.tabIndex < 0 && !control.parentElement.closest("[tabindex='0']")) return true;
    for (let at = control.parentElement; at; at = at.parentElement) {
      if (/auto|scroll/.test(getComputedStyle(at).overflow) || at.matches(".graph")) return false;
    }
    const {right, bottom} = control.getBoundingClientRect();
    return right > innerWidth + 1 || bottom > innerHeight + 1;
  })
  .map((control) => control.outerHTML.slice(0, 160))"""


def test_no_view_has_a_serious_finding_in_either_theme_or_hides_a_control_at_1280_by_720(
    new_app, tiny, cases, tmp_path
):
    app, found = new_app(viewport={"width": 1280, "height": 720}).visit(), {}
    app.page.evaluate((NODE_MODULES / "axe-core" / "axe.min.js").read_text("utf-8"))
    for view in tour(app, tiny, cases / "nan_scale.gguf", tmp_path):
        found[view] = app.page.evaluate(OUT_OF_REACH) + app.page.evaluate(SERIOUS)
        app.page.emulate_media(color_scheme="dark")
        found[view] += app.page.evaluate(SERIOUS.replace("{resultTypes", '{runOnly: ["color-contrast"], resultTypes'))
        app.page.emulate_media(color_scheme="light")
    assert len(found) == 26
    assert {view: faults for view, faults in found.items() if faults} == {}


def press_tab_until(page, target):
    for _ in range(60):
        if target.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"The Tab key does not reach {target}")


def test_a_phone_shows_start_and_overview_and_a_keyboard_reaches_a_weight(new_app):
    app = new_app(viewport={"width": 375, "height": 667}).visit()
    page, width = app.page, "document.documentElement.scrollWidth"
    assert (page.evaluate(OUT_OF_REACH), page.evaluate(width)) == ([], 375)
    press_tab_until(page, app.button("Built-in sample"))
    app.until("model-open", lambda: page.keyboard.press("Enter"))
    expect(page.get_by_role("grid")).to_be_visible()
    assert (page.evaluate(OUT_OF_REACH), page.evaluate(width)) == ([], 375)

    page.set_viewport_size({"width": 1280, "height": 720})
    press_tab_until(page, page.get_by_role("grid"))
    for key in ("ArrowDown", "ArrowDown"):
        page.keyboard.press(key)
    app.until("view-complete", lambda: page.keyboard.press("Enter"))
    press_tab_until(page, app.plot)
    for key in ("Enter", "ArrowRight"):
        page.keyboard.press(key)
    page.wait_for_function(r"() => /at=\d+,[1-9]/.test(location.hash)")


def test_crowded_tabs_keep_the_end_of_each_name_in_sight(app, tiny, tmp_path):
    app.page.set_viewport_size({"width": 1280, "height": 720})
    quants = ["Q4_K_M", "IQ3_XXS", "Q8_0", "BF16"]
    names = [f"A-Model-With-A-Very-Long-Name-8B-Instruct-{quant}.gguf" for quant in quants]
    app.open(*(shutil.copy(tiny, tmp_path / name) for name in names))
    for name, quant in zip(names, quants, strict=True):
        tab = app.button(name)
        assert tab.locator(".clip").evaluate("head => head.scrollWidth > head.clientWidth")
        expect(tab.get_by_text(f"{quant}.gguf")).to_be_in_viewport(ratio=1)
