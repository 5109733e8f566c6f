"""The views of control vectors, imatrices and adapters."""

import io
import json
import re

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from tests.support.conversions import normal, write_checkpoint, write_gguf

LARGEST_CELL = 96  # pixels


def listed(app, name):
    return app.page.get_by_role("listbox", name=name).get_by_role("option")


def expect_at(app, title, size, cell, text):
    """What the heatmap of this many rows and columns says of a cell. Returns whether it is hatched."""
    region = app.page.get_by_role("region", name=title, exact=True)
    heat = region.get_by_label("Heatmap of")
    expect(region.locator("xpath=../..")).to_contain_text("Every weight shown")
    box = heat.bounding_box()
    cell_size = np.minimum([box["height"] / size[0], box["width"] / size[1]], LARGEST_CELL)
    y, x = ((np.array(cell) + 0.5) * cell_size).tolist()
    heat.hover(position={"x": x, "y": y})
    expect(region.locator("output")).to_have_text(f"[{cell[0]}, {cell[1]}] {text}")
    x -= max(cell_size[1] / 2 - 12, 0)  # clear of the number in the middle of a large cell
    patch = app.page.screenshot(clip={"x": box["x"] + x - 5, "y": box["y"] + y - 5, "width": 10, "height": 10})
    return len(Image.open(io.BytesIO(patch)).getcolors()) > 1


def test_what_a_file_lacks_is_not_drawn_as_zero_and_every_column_sorts(app, tmp_path):
    x = np.float32([1, -1, 1, 1])
    vector = {"direction.1": x, "direction.2": -3 * x, "direction.4": 0 * x}
    app.open(write_gguf(tmp_path / "vector.gguf", "controlvector", vector)).go("view=directions")
    expect(listed(app, "Layers")).to_have_text(["Layer 12-1.0000", "Layer 26–", "Layer 40–"])
    app.expect_text("All zeros, and so without a cosine: layer 4.")
    assert expect_at(app, "Control vector", (5, 4), (3, 1), "no data")
    assert not expect_at(app, "Control vector", (5, 4), (4, 0), "0.0")
    assert expect_at(app, "Cosines", (5, 5), (0, 0), "no cosine")
    assert expect_at(app, "Cosines", (5, 5), (1, 4), "no cosine")
    assert not expect_at(app, "Cosines", (5, 5), (1, 2), "-1.0")

    entries = {
        "blk.2.ffn_up_exps": ([[9, 9], [0, 0], [9, 9]], [1, 0, 1]),
        "blk.3.attn_q": ([[0, 0]], [0]),
        "blk.4.attn_q": ([[1, 30]], [1]),
        "blk.10.attn_q": ([[20, 22]], [1]),
    }
    tensors = {}
    for name, (sums, counts) in entries.items():
        tensors |= {f"{name}.weight.in_sum2": np.float32(sums), f"{name}.weight.counts": np.float32(counts)[:, None]}
    app.open(write_gguf(tmp_path / "imatrix.gguf", "llama", tensors)).go("view=importance")
    expect(listed(app, "Tensors").nth(1)).to_have_text("blk.3.attn_qno data––––")
    assert expect_at(app, "blk.2.ffn_up_exps.weight", (3, 2), (1, 0), "no data")
    for heading, layers in [
        ("Sum", (10, 2, 4, 3)),
        ("Sum", (4, 2, 10, 3)),
        ("Mean", (10, 4, 2, 3)),
        ("Deviation", (4, 10, 2, 3)),
        ("Greatest", (4, 10, 2, 3)),
        ("Experts", (2, 3, 4, 10)),
        ("In top 1%", (4, 10, 2, 3)),
        ("Tensor", (2, 3, 4, 10)),
        ("Tensor", (10, 4, 3, 2)),
    ]:
        app.page.get_by_role("region", name="Figures").get_by_role("button", name=re.compile(f"^{heading}")).click()
        expect(listed(app, "Tensors")).to_have_text([re.compile(rf"^blk\.{layer}\.") for layer in layers])

    modules = {f"base_model.model.layers.0.{kind}_proj": normal(4, 8) for kind in "qv"}
    ends = ("lora_A.weight", "lora_B.weight", "lora_magnitude_vector")
    tensors = {
        f"{name}.{end}": each for name, a in modules.items() for end, each in zip(ends, (a, a.T, a[0]), strict=True)
    }
    folder = write_checkpoint(tmp_path / "peft", tensors | {"base_model.model.lm_head.weight": normal(4, 8)})
    config = {"r": 4, "lora_alpha": 8, "use_dora": True, "alpha_pattern": {r"layers\.\d+\.[kv]_proj": 40}}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    app.open(folder / "model.safetensors", folder / "adapter_config.json").go("view=adapter")
    for said in ("Alpha is 8 or 40, which scales B·A by 2 or 10.", "This is DoRA", "saved modules: lm_head.weight."):
        app.expect_text(said)
    app.button("Scale").click()
    expect(listed(app, "Targets")).to_have_text(["layers.0.v_proj440108 × 8", "layers.0.q_proj4828 × 8"])
    listed(app, "Targets").first.click()
    app.expect_text("10 × B·A, before DoRA rescales it, output × input")
