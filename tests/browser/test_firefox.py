"""The main journeys in Firefox, which Playwright cannot drive as it is shipped."""

import json
import re
import shutil

import numpy as np
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from tests.support.large_copy import assert_is_fixed_copy, write_large
from tests.support.reference import gguf_values


def test_open_explore_compare_diagnose_report_and_save_past_4_gib(firefox, site_url, tiny, cases, hub, tmp_path):
    wait = WebDriverWait(firefox, 90, poll_frequency=0.2)

    def find(path):
        return wait.until(lambda _: firefox.find_element(By.XPATH, path))

    def sees(pattern):
        return wait.until(lambda _: re.search(pattern, firefox.find_element(By.TAG_NAME, "body").text), pattern)

    def go(state):
        firefox.execute_script("location.hash = arguments[0]", state)

    def click(text):
        find(f"//button[normalize-space(.)='{text}' and not(@disabled)]").click()

    hub.add("o/r", tiny)
    firefox.get(site_url)
    click("Settings")
    find("//label[contains(., 'Hub address')]//input").send_keys(hub.url, Keys.ENTER)
    go("model=o/r")
    sees("Tiny Llama")
    go("view=tensor&tensor=blk.1.ffn_up.weight")
    sees("Every weight shown|Exact")
    ActionChains(firefox).move_to_element(find("//canvas[@aria-label='Weights']")).perform()
    row, col, value = sees(r"row (\d+), column (\d+)\s+(\S+) q =").groups()
    assert np.float32(value) == gguf_values(tiny, "blk.1.ffn_up.weight")[int(row), int(col)]

    find("//input[@type='file']").send_keys(str(cases / "nan_scale.gguf"))
    sees("Local file")
    for place, text in {
        "explore": "attn_q.weight",
        "tokenizer&pane=chat": r"(?s)add_generation_prompt.*<\|im_start\|>assistant",
        "graph": "token_embd",
        "run": "llama serve",
        "compare&pane=slice&tensor=blk.0.ffn_down.weight": r"32 of [\d,]+ weights differ, first at \[48, 288\]",
    }.items():
        go(f"view={place}")
        sees(text)
    go("view=checks")
    click("Scan the weights")
    sees("holds 32 NaN")
    click("Save report")
    click("JSON")
    saved = tmp_path / "downloads" / "nan_scale-report.json"
    wait.until(lambda _: saved.exists() and saved.read_text().endswith("}\n"))
    assert json.loads(saved.read_text())["findings"][0]["code"] == "non-finite-values"
    assert firefox.execute_script("return navigator.serviceWorker.controller !== null")

    find("//input[@type='file']").send_keys(str(large := write_large(tmp_path / "large.gguf")))
    sees("general.alignment is 8")
    click("Fix")
    click("Save a copy")
    copy = tmp_path / "downloads" / "large-edited.gguf"
    try:
        wait.until(lambda _: copy.exists() and copy.stat().st_size > 2**32 and not any(copy.parent.glob("*.part")))
        assert_is_fixed_copy(copy, large)
    finally:
        shutil.rmtree(copy.parent)
