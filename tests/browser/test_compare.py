import re

import gguf
import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.command import run_json, serving
from tests.support.conversions import normal, reordered, write_checkpoint, write_gguf
from tests.support.reference import gguf_values

NAME = "blk.4.ffn_down.weight"


def heatmap(app, title):
    return app.page.get_by_label(re.compile(f"^Heatmap of {title}"))


def readout(app, title):
    """(row, column, value) under a heatmap."""
    output = app.page.get_by_role("region", name=re.compile(f"^{title}")).locator("output")
    expect(output).to_contain_text("]")
    row, col, value = re.match(r"\[(\d+), (\d+)\] (\S+)", output.inner_text()).groups()
    return int(row), int(col), np.float32(value)


def test_two_quants_move_together_and_show_ggufs_values(app, synthetic):
    paths = [synthetic / f"m-{kind}.gguf" for kind in ("Q4_K_M", "Q4_0", "Q8_0")]
    for path in (synthetic / "imatrix.dat", *paths[::-1]):
        app.open(path)
    app.go(f"view=compare&with=m-Q4_0.gguf&pane=slice&tensor={NAME}")
    app.button("More models").click()
    app.button("m-Q8_0.gguf").last.click()
    app.page.keyboard.press("Escape")
    expect(heatmap(app, "C: m-Q8_0")).to_be_visible()
    (pair,) = run_json("diff", *paths[:2], "--tensors", NAME, "--imatrix", synthetic / "imatrix.gguf", status=1)[
        "tensors"
    ]
    figures = app.page.get_by_role("region", name="Error of the whole tensor")
    expect(figures).to_contain_text(f"Weighted error{100 * pair['weighted_error']:.3g}%RMSE{pair['rmse']:.4g}")
    expect(app.page.get_by_role("img", name="Importance of each column")).to_have_count(4)

    heatmap(app, "A").hover(position={"x": 300, "y": 60})
    before = readout(app, "A")
    for _ in range(4):
        app.page.mouse.wheel(0, -250)
    app.settle()
    heatmap(app, "B").hover(position={"x": 330, "y": 80})
    rows, cols = ("|".join(str(start + step) for step in range(1, 8)) for start in before[:2])
    expect(app.page.locator("output").first).to_contain_text(re.compile(rf"\[({rows}), ({cols})\]"))  # B has zoomed too
    row, col, _ = readout(app, "A")
    values = [gguf_values(path, NAME)[row, col] for path in paths]
    shown = [readout(app, title) for title in ("A", "B", "C", "Residual")]
    assert shown == [(row, col, value) for value in (*values, values[1] - values[0])]
    expect(app.page.locator("output").first).to_contain_text(re.compile("= .* × .* − "))

    app.page.get_by_role("navigation").get_by_role("button", name="imatrix.dat", exact=True).click()
    app.page.get_by_role("tab", name="Imatrix").click()
    app.page.get_by_role("option").filter(has_text="blk.0.ffn_down").click()
    stored = {tensor.name: tensor.data for tensor in gguf.GGUFReader(synthetic / "imatrix.gguf").tensors}
    heatmap(app, "blk.0.ffn_down").hover()
    _, col, value = readout(app, "blk.0.ffn_down")
    means = stored["blk.0.ffn_down.weight.in_sum2"] / stored["blk.0.ffn_down.weight.counts"]
    assert value == pytest.approx(means.reshape(-1)[col])


def test_a_hub_gguf_is_compared_with_its_base_model_and_small_files_are_drawn(hub_app, hub, tmp_path):
    app, query, odd = hub_app, normal(32, 32), normal(3, 32)
    converted = {"blk.0.attn_q.weight": query, "blk.1.attn_q.weight": reordered(query, 4), "extra": odd}
    checkpoint = {f"model.layers.{i}.self_attn.q_proj.weight": query for i in range(2)} | {"unnamed": odd}
    hub.add("o/base", *write_checkpoint(tmp_path / "hf", checkpoint, {"rope_theta": 5e5}).iterdir())
    hub.add("o/gguf", write_gguf(tmp_path / "m.gguf", "llama", converted, {"llama.rope.freq_base": 1e4}))
    hub.cards["o/gguf"] = {"base_model": "o/base"}
    app.open_link("o/gguf").go("view=compare")
    app.button("Compare with its base model, o/base").click()
    changes = app.page.get_by_role("listbox", name="Differences in the headers").get_by_role("option")
    expect(changes).to_contain_text([re.compile("rope_theta.*10000.*500000"), "extra", "unnamed"])
    app.button("Pair by hand").click()
    app.page.get_by_label("Tensor of A").fill("extra")
    app.page.get_by_label("Tensor of B").fill("unnamed")
    app.page.keyboard.press("Enter")
    expect(changes).to_have_count(1)
    app.button("Values").click()
    app.button(re.compile(r"Compare every value \(downloads")).click()
    pairs = app.page.get_by_role("listbox", name="Pairs of tensors").get_by_role("option")
    expect(pairs).to_contain_text([re.compile("blk.0.attn_q.*was left out"), "identical", "identical"])
    app.button("Export").click()
    with app.page.expect_download() as saved:
        app.button("Markdown").click()
    assert "was left out of m.gguf" in saved.value.path().read_text()

    changed = query.copy()
    changed[7, 3] += 1
    for folder, values in (("first", query), ("second", changed)):
        (tmp_path / folder).mkdir()
        app.open(write_gguf(tmp_path / folder / "q.gguf", "llama", {"w": values}, kind=gguf.GGMLQuantizationType.Q8_0))
    app.go("view=compare&with=q.gguf&pane=slice")
    app.expect_text("1 of 32 blocks differ")
    expect(app.page.get_by_role("heading", name="q.gguf")).to_have_text(["A: q.gguf (2)", "B: q.gguf"])
    app.button("Go to largest").click()
    expect(app.page.get_by_role("region", name="Blocks whose bytes differ")).to_contain_text("[7, 3] 1.0")

    a, b = normal(4, 32), normal(16, 4)
    keys = {"general.type": "adapter", "adapter.lora.alpha": 8.0}
    app.open(write_gguf(tmp_path / "lora.gguf", "llama", {"w.lora_a": a, "w.lora_b": b}, keys)).go("view=adapter")
    app.expect_text("Rank 4. Alpha is 8, which scales B·A by 2.")
    heatmap(app, "w").hover(position={"x": 100, "y": 100})
    row, col, value = readout(app, "w")
    assert value == pytest.approx(2 * (b @ a)[row, col], abs=1e-6)

    for name, sign in (("up.gguf", 1), ("down.gguf", -1)):
        app.open(write_gguf(tmp_path / name, "controlvector", {f"direction.{n}": sign * odd[n] for n in (1, 2)}))
    app.go("view=directions")
    first = app.page.get_by_role("listbox", name="Layers").get_by_role("option").first
    expect(first).to_contain_text(re.compile(f"Layer 1{np.linalg.norm(odd[1]):.5g}.*-1.0000"))


def test_the_verdict_and_results_outlast_panes_an_imatrix_and_another_b(new_app, tmp_path):
    app = new_app()
    weights, name = (
        {"blk.0.ffn_up.weight": normal(64, 64), "blk.0.ffn_down.weight": normal(64, 64)},
        "blk.0.ffn_up.weight",
    )
    sums = {f"{name}.in_sum2": 1 + normal(1, 64), f"{name}.counts": np.ones((1, 1), np.float32)}
    paths = [
        write_gguf(tmp_path / "a.gguf", "llama", weights),
        write_gguf(tmp_path / "other b.gguf", "llama", weights, kind=gguf.GGMLQuantizationType.Q8_0),
        write_gguf(tmp_path / "short.gguf", "llama", {name: weights[name]}),
        write_gguf(tmp_path / "imatrix.gguf", "llama", sums, {"general.type": "imatrix"}),
    ]
    verdict = app.page.get_by_role("group", name="Verdict")
    pairs = app.page.get_by_role("listbox", name="Pairs of tensors").get_by_role("option")
    models = app.page.get_by_role("navigation", name="Open models")
    with serving(*paths) as url:
        app.page.goto(f"{url}&view=compare&with=short.gguf&pane=values")
        expect(verdict).to_contain_text("They differ. Only in A: blk.0.ffn_down.weight.")
        expect(app.page.get_by_text("is not open")).to_have_count(0)
        expect(pairs).to_contain_text([re.compile("ffn_down.*Only in A"), re.compile("ffn_up.*identical")])

        app.page.get_by_label("Model B").select_option(label="other b.gguf")
        app.page.get_by_label("Colour by").select_option("weighted")
        app.button("Weighted error").click()
        models.get_by_role("button", name="Close imatrix.gguf").click()
        expect(app.page.get_by_label("Colour by")).to_have_value("relative")
        expect(app.button("Relative error ↓")).to_be_visible()
        expect(pairs).to_contain_text(["%", "%"])
        expect(app.button(re.compile("Compare every value"))).to_have_count(0)

        app.go(f"view=compare&with=other b.gguf&pane=slice&tensor={name}&rows=40:48&cols=8:16")
        expect(verdict).to_contain_text("Values differ in 2 of 2 pairs.")
        heatmap(app, "A").hover()
        before = readout(app, "A")
        app.page.get_by_label("Model B").select_option(label="short.gguf")
        heatmap(app, "B: short").hover()
        assert 40 <= before[0] < 48
        assert readout(app, "A")[:2] == pytest.approx(before[:2], abs=1)
