import os
import re

from playwright.sync_api import expect

from tests.support.sparse_designs import DESIGNS
from tests.support.tiny_models import write_shards


def test_the_figures_verdict_and_commands_follow_the_inputs(app, tmp_path):
    app.page.set_viewport_size({"width": 1280, "height": 720})
    app.open(DESIGNS["grouped-query"]().write(tmp_path / "<b>it's.gguf")).go("view=run")
    page = app.page
    cache = page.get_by_role("row").filter(has_text="cache")
    expect(cache).to_contain_text("1.0 GiB")  # 8,192 tokens × 32 layers × 2 × 1,024 × 2 bytes
    page.get_by_label("Context", exact=True).fill("16384")
    page.get_by_label("Cache type").select_option("f8_e4m3")
    expect(page.get_by_role("listitem", name="server")).to_contain_text("-c 16384 -ctk f8_e4m3 -ctv f8_e4m3")
    expect(cache).to_contain_text("1.0 GiB")
    page.get_by_label("Cache type").select_option("f32")
    expect(cache).to_contain_text("4.0 GiB")
    server, verdict = page.get_by_role("listitem", name="server"), page.get_by_role("region", name="Memory")
    page.get_by_label("VRAM").fill("24,5")
    app.expect_text("which is not a size")
    expect(server.locator("code")).to_have_text(re.compile("-c 16384 -ctk f32 -ctv f32 --port 8080$"))
    expect(cache).to_contain_text("4.0 GiB")
    page.get_by_label("VRAM").fill("24G")
    page.get_by_label("RAM", exact=True).fill("x")
    expect(verdict).to_contain_text('RAM is "x"')
    expect(server).to_contain_text("-c 16384 -ctk f32 -ctv f32 -ngl 33")
    page.get_by_label("RAM", exact=True).fill("")
    page.get_by_label("Context", exact=True).fill("16,5")
    expect(verdict).to_contain_text("The context must be")
    expect(server).to_have_count(0)
    expect(verdict).not_to_contain_text("Fits in VRAM")
    page.get_by_label("Context", exact=True).fill("16,384")
    app.expect_text("Fits in VRAM")
    assert page.url.endswith("#view=run&ctx=16,384&cache=f32&vram=24G")

    app.button("PowerShell").click()
    expect(server).to_contain_text("llama serve -m '<b>it''s.gguf' -c 16384")
    app.button("llama-cli").click()
    line = "llama-server -m '<b>it''s.gguf' -c 16384 -ctk f32 -ctv f32 -ngl 33 --port 8080"
    expect(server).to_contain_text(line)
    server.get_by_role("button").click()
    expect(server).to_contain_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == line

    plot = page.get_by_role("img", name="Memory against context length")
    plot.click(position={"x": plot.bounding_box()["width"] - 5, "y": 50})
    expect(page.get_by_role("tooltip")).to_contain_text("cache 32.0 GiB")
    expect(server).to_contain_text("-c 131072")
    page.get_by_label("RAM", exact=True).fill("8")
    app.expect_text("Does not fit")

    app.go("view=run&ctx=2K&cache=q9&vram=6G&ram=64G")
    expect(verdict).to_contain_text('The cache type is "q9"')
    expect(server).to_have_count(0)
    page.get_by_label("Cache type").select_option("q8_0")
    expect(server).to_contain_text(re.compile(r"-c 2048 -ctk q8_0 -ctv q8_0 -ngl [12]\d"))
    app.go("view=explore")
    app.go("view=run")
    expect(page).to_have_url(re.compile("#view=run&ctx=2K&cache=q8_0&vram=6G&ram=64G$"))


def test_a_repo_gets_verdicts_from_one_header_for_each_model(hub_app, hub, tmp_path):
    for design, name, kinds in (("grouped-query", "big", "Q4_0 Q8_0 F16"), ("tied", "small", "Q8_0")):
        model = DESIGNS[design]()
        for model.type in kinds.split():
            hub.add("o/r", model.write(tmp_path / f"{name}-{model.type}.gguf"))
    aids = ["mmproj-F16.gguf", "imatrix.gguf", "eagle3-big-Q8_0.gguf"]
    hub.add("o/r", **dict.fromkeys(aids, tmp_path / "small-Q8_0.gguf"))
    hub.add("o/r", *write_shards(tmp_path / "big-Q6_K-00001-of-00004.gguf", 4)[:3])
    os.truncate(cut := model.write(tmp_path / "big-Q5_0.gguf"), 2**20)
    hub.add("o/r", cut)

    def read():
        return {re.search(r"[^/]+\.gguf", seen.path)[0] for seen in hub.seen if ".gguf" in seen.path}

    def row(name):
        return hub_app.page.get_by_role("option").filter(has_text=name)

    hub_app.paste("o/r")
    expect(row("big-F16")).to_be_visible()
    expect(row("big-Q6_K")).to_contain_text("3 of 4 files")
    assert not read()
    hub_app.page.get_by_label("VRAM").fill("12G")
    expect(row("big-Q4_0")).to_contain_text("Fits in VRAM")
    expect(row("big-F16")).to_contain_text("-ngl 23")
    expect(row("big-Q6_K")).to_contain_text("No verdict: only 3 of 4 files")
    expect(row("big-Q5_0")).to_contain_text("No verdict: a file is cut short")
    for name, label in (("mmproj", "projector"), ("eagle3", "draft head")):
        expect(row(name)).to_contain_text(label)
        expect(row(name)).not_to_contain_text("needs")
    assert read() == {"big-Q4_0.gguf", "big-Q5_0.gguf", "small-Q8_0.gguf"}

    hub_app.page.get_by_label("Context").fill("16K")
    expect(row("big-F16")).to_contain_text("-ngl 21")

    hub_app.until("model-open", row("big-F16").click)
    hub_app.go("view=run")
    hub_app.expect_text("llama serve -hf o/r:F16 -c 16384 -ngl 21 --no-mmproj")
    link = hub_app.page.get_by_role("link", name="big-F16.gguf")
    expect(link).to_have_attribute("href", re.compile(f"{hub.url}/o/r/resolve/\\w+/big-F16.gguf"))

    hub_app.page.evaluate("history.go(-2)")  # to the list
    hub_app.page.get_by_label("Filter models").wait_for()
    hub_app.page.get_by_label("Context").fill("2K")
    row("big-F16").click()
    hub_app.expect_text("llama serve -hf o/r:F16 -c 2048")


def test_a_checkpoint_that_the_converter_refuses_gets_advice_in_place_of_its_command(app, packed_checkpoints):
    folder = packed_checkpoints / "bnb-nf4-double"
    app.open(folder / "model.safetensors", folder / "config.json").go("view=run")
    answer = app.page.get_by_role("status", name="Conversion")
    expect(answer).to_contain_text("Does not convert to GGUF")
    expect(answer).to_contain_text("Convert the unquantized model")
    expect(app.page.get_by_role("listitem", name="dequantize")).to_contain_text("from_pretrained(old).dequantize()")
    expect(app.page.get_by_role("listitem", name="convert")).to_have_count(0)
