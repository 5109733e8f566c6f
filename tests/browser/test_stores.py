"""Models by name: a dropped .ollama folder, and the stores that `ggufscope serve` offers."""

import shutil

from playwright.sync_api import expect

from tests.support.command import serving
from tests.support.stores import CHATML, adapter, add_to_ollama, add_with_companions, blob_of, download


def fill(stores, tiny):
    add_with_companions(stores.ollama, "seeing/1b", tiny)
    add_to_ollama(stores.ollama, "hf.co/o/r/Q8_0", model=tiny, template="{{ .Prompt }}")
    add_to_ollama(stores.ollama, "gone/latest", model="weights")
    blob_of(stores.ollama, "weights").unlink()


def test_a_dropped_ollama_folder_lists_names_and_opens_each_with_its_own_settings(app, stores, tiny):
    fill(stores, tiny)
    add_to_ollama(stores.ollama, "misfit/latest", model=tiny, adapter=adapter(tiny.with_name("a"), width=128))
    shutil.copy(tiny, stores.ollama / "blobs" / f"sha256-{'0' * 64}-partial")
    app.drop(stores.ollama.parent)
    page, models = app.page, app.page.get_by_role("option")
    names = ["ollama:hf.co/o/r:Q8_0", "ollama:gone:latest", "ollama:misfit:latest", "ollama:seeing:1b"]
    expect(models.locator(".link")).to_have_text(names)

    def choose(name):
        page.get_by_role("navigation", name="Open models").get_by_text(".ollama", exact=True).click()
        models.filter(has_text=name).click()

    choose("gone")
    app.expect_error("is missing. Run ollama pull gone:latest")
    choose("seeing")
    section = page.get_by_role("region", name="Ollama")
    for text in (CHATML, '"<|im_end|>"', "temperature0.6", '"Be brief."', "ollama:seeing:1b+projector"):
        expect(section).to_contain_text(text)
    choose("hf.co")  # the same blob
    app.expect_text('template for it is only "{{ .Prompt }}". So it sends messages')
    choose("seeing")
    expect(section).to_contain_text(CHATML)
    choose("misfit")
    app.until("model-open", app.button("ollama:misfit:latest+adapter").click)
    app.expect_tabs(".ollama", names[3], names[0], names[2], f"{names[2]}+adapter")
    page.get_by_role("tab", name="Checks").click()
    app.expect_text("Against ollama:misfit:latest")
    app.expect_text("adapter-base")


def test_a_static_page_says_how_to_open_an_ollama_name(app):
    expect(app.page.get_by_role("region", name="On this machine")).to_have_count(0)
    app.paste("ollama:llama3")
    app.expect_error("Drop the .ollama folder here")


def test_serve_offers_the_stored_models_on_the_start_page(new_app, hub, stores, tiny, synthetic):
    fill(stores, tiny)
    hub.add("o/c", *(synthetic / "checkpoint").iterdir())
    download(hub, stores.hub, "o/c", whole=True)
    with serving() as url:
        app = new_app()
        page, models = app.page, app.page.get_by_role("listbox", name="Stored models").get_by_role("option")
        page.goto(url)
        expect(models.locator(".link")).to_have_text(["hf.co/o/r:Q8_0", "seeing:1b", "o/c/model.safetensors"])
        page.get_by_text("1 other could not be read").click()
        expect(page.get_by_text("Run ollama pull gone:latest")).to_be_visible()

        page.get_by_label("Filter models").fill("hugging")
        expect(models).to_have_count(1)
        app.until("model-open", models.click)
        app.expect_text("Nothing is wrong in the header, tokenizer or chat template")
        app.close_tabs()

        app.until("model-open", models.filter(has_text="seeing").click)
        expect(page.get_by_role("region", name="Ollama")).to_contain_text(CHATML)
        app.until("model-open", app.button("ollama:seeing:1b+projector").click)
        app.expect_text("A projector.")
        app.until("model-open", lambda: app.go("model=ollama:HF.co/o/r:q8_0"))
        app.expect_tabs("ollama:seeing:1b", "ollama:seeing:1b+projector", "ollama:hf.co/o/r:Q8_0")
        app.go("model=ollama:seing:1b")
        app.expect_error("Did you mean ollama:seeing:1b?")
    assert not hub.seen
