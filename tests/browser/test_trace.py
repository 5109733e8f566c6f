"""The Trace view. Its figures are held against the library's, and what only it shows against arithmetic."""

import io
import re

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import ggufscope
from tests.support import planting
from tests.support.conversions import normal, write_gguf

IDS = [3, 14, 15, 9, 26, 5, 35, 8, 9, 7]
WIDTH, HEADS, VOCAB, EXPERTS = 32, 4, 40, 4
VIRIDIS_ENDS = [0x44, 0x01, 0x54], [0xFD, 0xE7, 0x25]


@pytest.fixture
def weights():
    """Of a Mixtral with three layers."""
    shapes = {f"attn_{name}": (WIDTH, WIDTH) for name in ("q", "k", "v", "output")} | {"ffn_gate_inp": (EXPERTS, WIDTH)}
    shapes |= {f"ffn_{name}_exps": (EXPERTS, WIDTH, WIDTH) for name in ("gate", "up", "down")}
    found = {f"blk.{n}.{name}": 2 * normal(*shape) for n in range(3) for name, shape in shapes.items()}
    found |= {f"blk.{n}.{name}_norm": 1 + normal(WIDTH) for n in range(3) for name in ("attn", "ffn")}
    found |= {name: 5 * normal(VOCAB, WIDTH) for name in ("token_embd", "output")} | {"output_norm": 1 + normal(WIDTH)}
    return {f"{name}.weight": values for name, values in found.items()}


def write_model(path, weights, architecture="llama"):
    keys = {"block_count": 3, "context_length": 64, "embedding_length": WIDTH, "feed_forward_length": WIDTH}
    keys |= {"attention.head_count": HEADS, "expert_count": EXPERTS, "expert_used_count": 2, "vocab_size": VOCAB}
    keys = {f"{architecture}.{key}": value for key, value in keys.items()} | {"tokenizer.ggml.model": "none"}
    keys |= {f"{architecture}.attention.layer_norm_rms_epsilon": 1e-5, f"{architecture}.rope.freq_base": 1e4}
    write_gguf(path, architecture, weights, keys)
    unsigned = {key: (4, value) for key, value in keys.items() if isinstance(value, int)}
    return planting.plant(path, path, lambda found, _: found.update(unsigned))


def traced(path, prompt=IDS, **options):
    with ggufscope.open(path) as model:
        return model.trace(prompt, into=(values := {}), **options), values


def prompt_box(app):
    return app.page.get_by_role("textbox", name="Prompt")


def trace(app, ids=IDS):
    if ids:
        app.button("Ids").click()
        prompt_box(app).fill(str(ids))
    app.until("trace-end", app.button("Trace").click)


def verdict(app):
    return app.page.get_by_role("region", name="Verdict")


def cell(app, role, layer):
    row = app.page.get_by_role("grid").get_by_role("row").filter(has=app.page.get_by_text(role, exact=True))
    return row.locator("td").nth(layer)


def colours_of(element):
    return np.asarray(Image.open(io.BytesIO(element.screenshot())).convert("RGB"))


def value_at(app, place, row, col, title="This model"):
    """By the address."""
    app.go(f"view=trace&{place}&pin={row},{col}")
    output = app.page.get_by_role("region", name=title, exact=True).locator("output")
    expect(output).to_contain_text(f"[{row}, {col}]")
    return float(output.locator("b").inner_text())


def test_the_sample_is_traced_by_keyboard_and_a_cell_opens_its_values_and_weights(app, site):
    expected, values = traced(site / "sample.gguf", "Hello world")
    steps, page = {step.name: step for step in expected.steps}, app.page
    app.open_link("./sample.gguf")
    page.get_by_role("tab", name="Trace").click()
    prompt_box(app).fill("Hello world")
    app.until("trace-end", lambda: page.keyboard.press("Enter"))
    expect(verdict(app)).to_have_text(expected.headline)
    top = page.get_by_role("list", name="Likeliest next tokens").get_by_role("listitem")
    expect(top).to_contain_text([f"{100 * each.probability:.1f}%" for each in expected.top])
    expect(top.nth(3)).to_contain_text(expected.top[3].piece.replace(" ", "␣"))

    app.button("RMS").click()
    role, layer = max(steps, key=lambda name: steps[name].rms).split("-")
    expect(cell(app, role, int(layer))).to_have_css("background-color", "rgb({}, {}, {})".format(*VIRIDIS_ENDS[1]))
    query = steps["Qcur-1"]
    expect(cell(app, "Qcur", 1)).to_have_accessible_name(f"RMS {query.rms:.4g} · max abs {query.max_abs:.4g}")

    page.get_by_role("grid").focus()  # from the last layer's output
    for key in ("ArrowLeft", "ArrowLeft", "ArrowUp", "Enter"):
        page.keyboard.press(key)
    expect(page).to_have_url(re.compile("step=ffn_out-1"))
    assert "Hello" not in page.url
    assert value_at(app, "step=ffn_out-1", 2, 77) == pytest.approx(values["ffn_out-1"][2, 77], rel=1e-4)
    expect(page.locator("output")).to_contain_text("␣world")
    app.until("view-complete", app.button("blk.1.ffn_down.weight (MXFP4)").click)
    page.go_back()
    expect(page.locator("output")).to_contain_text("[2, 77]")

    prompt_box(app).fill("Hello")
    app.expect_text("The results below are from before this change.")
    app.button("Ids").click()
    prompt_box(app).fill("1, 99999")
    app.button("Trace").click()
    app.expect_error("has no token 99999")
    expect(verdict(app)).to_have_count(0)


def test_best_guesses_attention_and_experts_follow_from_the_steps(app, weights, tmp_path):
    _, values = traced(path := write_model(tmp_path / "m.gguf", weights))
    app.open(path).go("view=trace&pane=lens")
    trace(app)
    rows = app.page.get_by_role("table", name="Best guess after each layer").locator("tbody tr")
    for turn, tokens in (("", slice(2, 10)), ("Earlier tokens", slice(0, 8))):
        if turn:
            app.button(turn).click()
        for layer in range(3):
            x = values[f"l_out-{layer}"][tokens]
            normed = x / np.sqrt(np.mean(x * x, 1, keepdims=True) + 1e-5) * weights["output_norm.weight"]
            powers = np.exp(normed @ weights["output.weight"].T)
            guesses = [f"#{each.argmax()} {100 * each.max() / each.sum():.0f}%" for each in powers]
            expect(rows.nth(layer).get_by_role("cell")).to_have_text(guesses)

    q, k = (values[f"{name}cur_pos-1"].reshape(len(IDS), HEADS, -1).swapaxes(0, 1) for name in "QK")
    powers = np.tril(np.exp(q @ k.swapaxes(1, 2) / np.sqrt(WIDTH / HEADS)))
    shares = powers / powers.sum(-1, keepdims=True)
    mean = value_at(app, "pane=attention&layer=1", 6, 4, "Attention")
    assert mean == pytest.approx(shares[:, 6, 4].mean(), rel=1e-4)
    app.page.get_by_label("Head", exact=True).select_option("2")
    expect(app.page.locator("output b")).to_have_text(re.compile(re.escape(f"{shares[2, 6, 4]:.8f}"[:6])))
    pixels = colours_of(app.page.get_by_label("Heatmap of Attention"))
    assert [pixels[5, 5].tolist(), pixels[5, -5].tolist()] == [VIRIDIS_ENDS[1], VIRIDIS_ENDS[0]]  # all, and the future

    logits = values["ffn_norm-2"] @ weights["blk.2.ffn_gate_inp.weight"].T
    best = np.argsort(-logits)[:, :2]
    powers = np.exp(np.take_along_axis(logits, best, 1))
    parts = powers / powers.sum(1, keepdims=True)
    assert value_at(app, "pane=experts&layer=2", 4, best[4, 1], "Experts' weights") == pytest.approx(parts[4, 1], 1e-4)
    listed = [f"{at} #{IDS[at]} {best[at, 0]} ({parts[at, 0]:.3g}) {best[at, 1]} ({parts[at, 1]:.3g})" for at in (0, 1)]
    expect(app.page.get_by_role("listbox", name="Chosen experts").get_by_role("option")).to_contain_text(listed)


def test_the_first_divergence_from_a_model_is_marked_explained_and_drawn(app, weights, tmp_path):
    sound = write_model(tmp_path / "sound.gguf", weights)
    bad = write_model(tmp_path / "<b>bad.gguf", weights | {(name := "blk.1.attn_v.weight"): weights[name].T})
    expected, own = traced(bad, against=sound)
    assert expected.first_divergence == "Vcur-1"
    app.open(sound).open(bad).go("view=trace")
    app.page.get_by_label("Against").select_option("sound.gguf")
    trace(app)
    expect(verdict(app)).to_contain_text(f"The first step that diverges is Vcur-1.{expected.divergence.message}")
    expect(verdict(app)).to_contain_text("sound.gguf has blk.1.attn_v.weight transposed")
    expect(verdict(app)).to_contain_text(f"KL divergence {expected.kl_divergence:.3g}")
    expect(app.page.get_by_role("grid").get_by_label(re.compile("diverge"))).to_have_count(1)
    expect(cell(app, "Vcur", 1)).to_have_accessible_name(re.compile("first divergence"))
    pixels = colours_of(cell(app, "Vcur", 1))
    assert pixels[len(pixels) // 2, pixels.shape[1] // 2].tolist() == [0xE0, 0x31, 0x31]
    difference = traced(sound)[1]["Vcur-1"] - own["Vcur-1"]
    assert value_at(app, "against=sound.gguf", 3, 5, "Difference") == pytest.approx(difference[3, 5], rel=1e-4)

    app.button("sound.gguf").click()
    app.go("view=trace")
    trace(app)
    app.button("<b>bad.gguf").click()
    assert value_at(app, "step=Kcur-2", 1, 2) == pytest.approx(own["Kcur-2"][1, 2], rel=1e-4)
    app.expect_text("The values of sound.gguf were not kept")
    app.button("Close sound.gguf").click()
    expect(verdict(app)).to_have_count(0)


def test_a_dropped_or_picked_dump_brings_its_prompt_and_one_that_is_unfit_gets_no_verdict(app, weights, tmp_path):
    _, values = traced(path := write_model(tmp_path / "m.gguf", weights))
    modules = {f"model.layers.{n}.self_attn.v_proj": values[f"Vcur-{n}"][None] for n in range(3)}
    np.savez_compressed(tmp_path / "hooks.npz", input_ids=[IDS], **modules)
    app.open(path).go("view=trace")
    app.drop(tmp_path / "hooks.npz")
    expect(prompt_box(app)).to_have_value(", ".join(map(str, IDS)))
    trace(app, None)
    expect(verdict(app)).to_contain_text(re.compile("No divergence from hooks.npz.* 3 of 60 steps"))
    prompt_box(app).fill("1 2 3")
    app.button("Trace").click()
    app.expect_error("hooks.npz is of another prompt")
    app.button("Use the dump's prompt").click()

    (folder := tmp_path / "steps").mkdir()
    for name in ("l_out-0", "attn_norm-1"):
        np.save(folder / name, values[name] * (3 if name == "attn_norm-1" else 1))
    with app.page.expect_file_chooser() as choosing:
        app.button("Pick a folder of .npy").click()
    choosing.value.set_files(folder)
    expect(app.page.get_by_label("Against")).to_contain_text("steps")
    trace(app, None)
    expect(verdict(app)).to_contain_text("The first step that diverges is attn_norm-1.")

    np.save(tmp_path / "embd.npy", values["embd"][::-1])
    app.drop(tmp_path / "embd.npy")
    expect(app.page.get_by_label("Against")).to_contain_text("embd.npy")
    app.button("Trace").click()
    app.expect_error("embd.npy seems to be of another prompt")
    expect(app.page.get_by_role("progressbar")).to_have_count(0)
    expect(verdict(app)).to_have_count(0)

    (tmp_path / "cut.npz").write_bytes((tmp_path / "hooks.npz").read_bytes()[:500])
    app.drop(tmp_path / "cut.npz")
    app.expect_error("cut.npz")
    app.open(write_model(tmp_path / "new.gguf", weights, "unheard-of")).go("view=trace")
    app.expect_error('the forward pass of "unheard-of" is not implemented')
    app.expect_tabs("m.gguf", "new.gguf")


def test_overflow_and_the_first_nan_are_marked_and_add_ons_show_their_effect(app, weights, tmp_path):
    direction = normal(WIDTH)
    app.open(write_gguf(tmp_path / "steer.gguf", "controlvector", {"direction.1": direction}))
    app.open(write_model(tmp_path / "m.gguf", weights)).go("view=trace")
    app.page.get_by_role("region", name="What to trace").get_by_role("button", name="steer.gguf").click()
    app.page.get_by_label("Against").select_option(label="This model, with nothing applied")
    trace(app)
    expect(verdict(app)).to_contain_text("steer.gguf first changes l_out-1.")
    assert value_at(app, "apply=steer.gguf&against=without", 2, 9, "Difference") == pytest.approx(-direction[9], 1e-3)

    pair = {"blk.0.attn_v.weight.lora_a": normal(2, WIDTH), "blk.0.attn_v.weight.lora_b": normal(WIDTH, 2)}
    keys = {"general.type": "adapter", "adapter.type": "lora", "adapter.lora.alpha": 2.0}
    app.open(write_gguf(tmp_path / "lora.gguf", "llama", pair, keys)).button("m.gguf").click()
    app.go("view=trace&apply=steer.gguf|lora.gguf&against=without")
    trace(app)
    expect(verdict(app)).to_contain_text("steer.gguf with lora.gguf first changes Vcur-0.")

    weights["blk.0.attn_output.weight"] *= 1e6
    weights["blk.2.attn_k.weight"][3, 3] = np.nan
    app.open(write_model(tmp_path / "nan.gguf", weights)).go("view=trace")
    trace(app)
    expect(verdict(app)).to_contain_text(re.compile("NaN or infinity is Kcur-2.*Past F16's 65,504.*attn_out-0"))
    expect(cell(app, "Kcur", 2)).to_have_accessible_name(re.compile("first NaN or infinity"))
    expect(cell(app, "attn_out", 0)).to_have_accessible_name(re.compile("past F16"))
    expect(cell(app, "kqv_out", 0)).not_to_have_accessible_name(re.compile("past F16"))
    assert colours_of(cell(app, "attn_out", 0))[2, -3].tolist() == [0xE8, 0x59, 0x0C]
    expect(app.page.get_by_role("list", name="Likeliest next tokens")).to_have_count(0)


def test_a_remote_model_shows_its_cost_first_and_a_cancelled_pass_keeps_its_steps(hub_app, hub, synthetic):
    app, path = hub_app, synthetic / "m-BF16.gguf"
    hub.add("o/m", path)
    app.open_link("o/m").go("view=trace")
    app.button("Ids").click()
    prompt_box(app).fill("5 " * 2000)
    app.button("Trace").click()
    app.expect_text("This trace downloads up to")
    sent = hub.bytes_sent()
    assert sent < path.stat().st_size / 2
    app.button("Download and trace").click()
    expect(cell(app, "Qcur", 0)).to_have_accessible_name(re.compile("RMS"))
    app.page.get_by_role("region", name="What to trace").get_by_role("button", name="Cancel").click()
    expect(verdict(app)).to_have_text(re.compile(r"Incomplete: \d+ of 453 steps. It was stopped"))
    expect(cell(app, "l_out", 29)).to_have_accessible_name("Not run")
    assert value_at(app, "step=Qcur-0", 1999, 3) == pytest.approx(traced(path, [5])[1]["Qcur-0"][0, 3], rel=1e-4)
    app.go("view=trace&step=l_out-29")
    app.expect_text("The pass did not come so far.")


def test_the_chat_prompt_is_taken_with_one_bos(app, tiny):
    planting.plant(tiny, tiny, planting.key("tokenizer.chat_template", lambda _: "{{ bos_token }}in"))
    with ggufscope.open(tiny) as model:
        ids = model.tokenize("in").ids
    assert ids.count(1) == 1
    app.open(tiny).go("view=tokenizer&pane=chat")
    app.button("Trace this prompt").click()
    expect(prompt_box(app)).to_have_value(str(ids))
    trace(app, None)
    app.expect_text(f"Likeliest after {len(ids)} tokens")
