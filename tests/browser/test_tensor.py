"""The tensor microscope."""

import json
import re
import zipfile

import gguf
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.support.command import run_json
from tests.support.gguf_bytes import Tensor, write
from tests.support.reference import assert_same_bits, gguf_values, stored
from tests.support.synthetic_files import quantize
from tests.support.tiny_models import Q8_0_BLOCK

NAME = "blk.4.ffn_down.weight"
Q4_K = gguf.GGMLQuantizationType.Q4_K
NAN_COLOUR = (255, 43, 214)
HOLD_READS = """() => {
  const {arrayBuffer} = Blob.prototype, released = new Promise(done => { self.release = done });
  Blob.prototype.arrayBuffer = function () { return released.then(() => arrayBuffer.call(this)) };
}"""
# Types a new high end, and counts the colours down the middle of the picture until the old one has gone.
COLOURS_OF_EACH_FRAME = """async (canvas, high) => {
  const column = () => canvas.getContext("2d").getImageData(canvas.width / 2, 0, 1, canvas.height).data.buffer;
  const colours = () => new Set(new Uint32Array(column()));
  const frames = [colours()], [old] = frames[0];
  high.value = "4";
  high.dispatchEvent(new Event("change"));
  while (frames.at(-1).has(old) && frames.length < 100) {
    await new Promise(requestAnimationFrame);
    frames.push(colours());
  }
  return frames.map(each => each.size);
}"""


def panel(app, name):
    return app.page.get_by_role("region", name=name, exact=True)


def go_to(app, index):
    box = app.page.get_by_label("Go to")
    box.fill(index)
    app.until("view-complete", lambda: box.press("Enter"))


@pytest.mark.parametrize("ratio", [1, 1.5, 2])
def test_hover_and_colour_agree_past_4_gib_and_2_to_the_31_weights(new_app, tmp_path, ratio):
    rows, cols = 140_000, 32_768  # 4.6e9 weights in 4.9 GB
    row_bytes, (top, left) = cols // 32 * 34, (139_900, 32_000)
    start = write(tmp_path / "m", {}, [Tensor("t", (cols, rows), 8, rows * row_bytes)])["t"]
    blocks = np.zeros((100, cols // 32), Q8_0_BLOCK)
    blocks["scale"] = 1
    blocks["quants"] = np.random.default_rng(0).choice([*range(-127, -90), *range(91, 128)], blocks["quants"].shape)
    with (tmp_path / "m").open("r+b") as file:
        file.seek(start + top * row_bytes)
        file.write(blocks.tobytes())
    assert (start + top * row_bytes > 2**32, top * cols > 2**32) == (True, True)

    app = new_app(device_scale_factor=ratio).visit().open(tmp_path / "m")
    app.show("t", f"&rows={top}:{top + 97}&cols={left}:{left + 130}")
    app.button("Blocks").click()
    pixels, box = app.pixels(), app.plot.bounding_box()
    for across, down in np.random.default_rng(1).uniform(0.02, 0.75, (25, 2)):
        row, col, value, _ = app.hover(across, down)
        assert value == blocks["quants"][row - top].reshape(-1)[col]
        x, y = app.point(across, down)
        # The pointer is at a corner of a pixel, so the weight shows in one of the pixels around that corner.
        i, j = int((y - box["y"]) * ratio), int((x - box["x"]) * ratio)
        around = pixels[i - 1 : i + 2, j - 1 : j + 2].reshape(-1, 3)
        assert np.sign(value) in np.sign(around[:, 0] - around[:, 2])


def test_an_outlier_and_a_nan_among_235m_weights_show_and_are_found(new_app, large, tmp_path):
    app = new_app().visit()  # its memory is measured
    rows, cols = 8192, 28672
    blocks = np.fromfile(large, np.uint8, offset=large.stat().st_size - rows * 112 * 144).reshape(rows, 112, 144)
    blocks[2000, 30] = quantize(np.eye(1, 256, 77) * 40, Q4_K)
    blocks[6001, 90, :2] = 0xFF  # a NaN scale
    write(tmp_path / "m", {}, [Tensor("t", (cols, rows), 12, blocks.tobytes())])
    app.open(tmp_path / "m").show("t")
    pixels = app.pixels()

    def around(row, col):
        y, x = int(row / rows * pixels.shape[0]), int(col / cols * pixels.shape[1])
        return pixels[y - 11 : y + 12, x - 11 : x + 12]

    is_nan, is_ring = (lambda p: (p == NAN_COLOUR).all(axis=-1).sum()), (lambda p: (p.max(axis=-1) < 60).sum())
    assert is_nan(pixels) == is_nan(around(6001, 90 * 256)) > 30
    assert is_ring(around(2000, 30 * 256 + 77)) > 30
    assert is_ring(around(4000, 4000)) == 0

    app.until("view-complete", app.button("Go to largest").click)
    largest = gguf.dequantize(blocks[2000, 30][None], Q4_K)[0, 77]
    expect(panel(app, "Weight")).to_contain_text(f"[2000, {30 * 256 + 77}] pinned{largest!s}")
    app.until("view-complete", app.button("Go to first non-finite").click)
    expect(panel(app, "Weight")).to_contain_text(f"[6001, {90 * 256}] pinnedNaN")
    expect(panel(app, "Distribution")).to_contain_text("NaN256")
    assert app.status_bytes("Engine memory") < 512 * 10**6


def test_the_panels_agree_with_the_command_line_and_numpy(app, synthetic):
    path = synthetic / "m-Q4_K_M.gguf"
    app.open(path).show(NAME)
    go_to(app, "212, 578")
    explained = run_json("explain", path, NAME, "212,578")
    expect(panel(app, "Weight")).to_contain_text(f"[212, 578] pinned{np.float32(explained['value'])!s}")
    cells = panel(app, "Block").locator(".bytes > *")
    assert "".join(cells.all_inner_texts()) == explained["block"]["hex"]
    lit = cells.evaluate_all("cells => cells.flatMap((cell, i) => cell.className ? [i] : [])")
    assert lit == sorted({bit // 8 for bits in explained["bits"].values() for bit in bits})
    app.plot.press("ArrowRight")
    expect(panel(app, "Weight")).to_contain_text("[212, 579] pinned")

    values = gguf_values(path, NAME)
    expect(app.button("Go to largest")).to_be_visible()
    shown = [float(text) for text in panel(app, "Distribution").get_by_role("definition").all_inner_texts()]
    expected = [
        values.min(),
        values.max(),
        values.mean(dtype=float),
        values.std(dtype=float),
        0,
        0,
        (values == 0).sum(),
    ]
    assert shown == pytest.approx(expected, rel=1e-4)


def test_panning_back_reads_nothing_again(app, synthetic):
    app.open(synthetic / "m-Q4_K_M.gguf").show("token_embd.weight", "&rows=1000:1100")
    expect(app.button("Go to largest")).to_be_visible()  # the statistics have finished reading
    first = app.pixels()
    read = [app.status_bytes("Read")]
    for key in ("ArrowDown", "ArrowUp"):
        for _ in range(20):
            app.plot.press(key)
            if key == "ArrowDown":
                app.settle()  # a view that is passed quickly is not read, and would be new the second time
        app.settle()
        read.append(app.status_bytes("Read"))
    assert read[0] < read[1]
    app.plot.blur()
    assert np.mean(np.abs(app.pixels() - first)) < 4  # the colour range may have moved a little
    for key in ("ArrowDown", "ArrowUp"):
        for _ in range(20):
            app.plot.press(key)
        app.settle()
    assert app.status_bytes("Read") == read[2]


def test_a_pan_keeps_its_colours_until_the_new_weights_are_read(app, tmp_path):
    matrix = np.repeat(np.float16([1, 100]), 2048 * 1024).reshape(4096, 1024)
    write(tmp_path / "m", {}, [Tensor("t", (1024, 4096), 1, matrix.tobytes())])
    app.open(tmp_path / "m").show("t")
    expect(app.button("Go to largest")).to_be_visible()
    app.zoom(3, 0.5, 0.05)
    high, worker = app.page.get_by_label("High end"), app.page.workers[0]
    expect(high).to_have_value("1")
    worker.evaluate(HOLD_READS)
    app.page.get_by_label("Minimap").click(position={"x": 20, "y": 160})
    app.expect_text("Not yet in full detail")
    assert high.input_value() == "1"
    worker.evaluate("release()")
    expect(high).to_have_value("100")


def test_a_slow_machine_recolours_the_whole_picture_a_part_in_each_frame(new_app, tmp_path):
    app = new_app().visit()  # its clock is replaced
    write(tmp_path / "m", {}, [Tensor("t", (900, 600), 1, np.ones((600, 900), np.float16).tobytes())])
    app.open(tmp_path / "m").show("t")
    app.page.evaluate("() => { let now = performance.now(); performance.now = () => (now += 5) }")
    frames = app.plot.evaluate(COLOURS_OF_EACH_FRAME, app.page.get_by_label("High end").element_handle())
    assert (frames[0], max(frames), frames[-1]) == (1, 2, 1)


def test_a_link_restores_the_slice_region_mode_and_scale(new_app, hub, tmp_path):
    values = np.random.default_rng(0).normal(size=(2, 3, 200, 256)).astype(np.float32)
    blocks = np.zeros(values.size // 32, Q8_0_BLOCK)
    blocks["scale"], blocks["quants"] = np.abs(values.reshape(-1)[::32]), values.reshape(-1, 32) * 20
    write(tmp_path / "m.gguf", {}, [Tensor("experts", values.shape[::-1], 8, blocks.tobytes())])
    hub.add("o/r", tmp_path / "m.gguf")
    app = new_app().visit().open_link(f"{hub.cdn}/plain/o/r/m.gguf").show("experts")
    for axis, index in enumerate("12"):
        box = app.page.get_by_label(f"Index on axis {axis}")
        box.fill(index)
        app.until("view-complete", lambda box=box: box.press("Tab"))
    app.zoom(3, 0.7, 0.7)
    app.until("view-complete", lambda: app.page.get_by_label("Show").select_option("d"))
    app.page.get_by_label("Colour scale").select_option("log")
    app.page.wait_for_url(re.compile("slice=1,2&rows=.*&cols=.*&mode=d&scale=log"))
    row, col, value, text = app.hover()
    assert value == gguf_values(tmp_path / "m.gguf", "experts")[1, 2, row, col]
    assert float(text.split("d: ")[1]) == pytest.approx(
        blocks["scale"].reshape(2, 3, 200, 8)[1, 2, row, col // 32], 1e-3
    )

    again = new_app()
    again.page.goto(app.page.url)
    again.until("view-complete")
    assert again.hover()[3] == text
    assert np.mean(np.abs(again.pixels() - app.pixels())) < 3
    again.show("experts", "&slice=all&rows=1000:1010&cols=0:10")
    assert 1000 <= again.hover()[0] < 1010


def test_a_manual_range_and_special_values_set_the_colours(app, tmp_path):
    matrix = np.array([[1, 10, np.nan], [-1, -10, np.inf]], np.float32)
    write(tmp_path / "m", {}, [Tensor("t", (3, 2), 0, matrix.tobytes())])
    app.open(tmp_path / "m").show("t")

    def colours():
        return [tuple(app.pixels()[y, x]) for y in (10, 110) for x in (10, 110, 210)]

    before = colours()
    assert (before[2], before[5], len(set(before))) == (NAN_COLOUR, (25, 217, 74), 6)
    app.page.get_by_label("High end").fill("1")
    app.page.get_by_label("High end").press("Enter")
    app.page.wait_for_url(re.compile("range=-1:1"))
    assert colours() == [before[1], before[1], before[2], before[4], before[4], before[5]]


def test_stepping_through_tensors_and_layers(app, synthetic):
    path = synthetic / "m-Q4_K_M.gguf"
    app.open(path).show("blk.9.attn_q.weight").zoom(3, 0.3, 0.8)
    row, col, *_ = app.hover()
    app.until("view-complete", app.button("Same view in the next layer").click)
    again = app.hover()
    assert (abs(again[0] - row) <= 1, abs(again[1] - col) <= 1) == (True, True)
    assert again[2] == gguf_values(path, "blk.10.attn_q.weight")[again[:2]]
    app.until("view-complete", app.button("Next tensor").click)
    assert app.page.url.endswith("tensor=blk.10.attn_v.weight")
    app.zoom(3, 0.1, 0.1)
    app.page.get_by_label("Minimap").click(position={"x": 170, "y": 55})
    row, col, *_ = app.hover()
    assert (row > 80, col > 250) == (True, True)


@pytest.mark.parametrize(
    ("model", "tensor"),
    [("m-Q4_K_M.gguf", "token_embd.weight"), ("checkpoint", "model.embed_tokens.weight")],
)
def test_an_embedding_row_is_found_by_its_token(app, synthetic, model, tensor):
    vocabulary = json.loads((synthetic / "checkpoint" / "vocab.json").read_text())
    app.open(synthetic / model).show(tensor)
    for typed, stored_as in ((" the", "Ġthe"), ("é", "Ã©")):
        box = app.page.get_by_label("Find a token")
        box.fill(typed)
        app.until("view-complete", lambda box=box: box.press("Enter"))
        expect(panel(app, "Weight")).to_contain_text(f"[{vocabulary[stored_as]}, 0] pinned")
        app.page.mouse.move(*app.point(0.5, 0.51))
        expect(app.page.get_by_role("tooltip")).to_contain_text(f'"{typed}"')
        app.page.mouse.move(0, 0)


def test_a_vector_is_a_line_through_its_values(app, tmp_path):
    vector = np.linspace(0, 1, 100_000, dtype=np.float32)
    vector[25_000] = np.nan
    write(tmp_path / "m", {}, [Tensor("v", vector.shape, 0, vector.tobytes())])
    pixels = app.open(tmp_path / "m").show("v").pixels()
    height, width, _ = pixels.shape
    for share in (0.1, 0.5, 0.9):
        column = pixels[:, int(share * width)]
        assert (column[:, 2] - column[:, 0]).argmax() / height == pytest.approx(1 - share, abs=0.03)
    assert np.flatnonzero((pixels[5] == NAN_COLOUR).all(axis=-1)).mean() / width == pytest.approx(0.25, abs=0.01)
    _, col, value, _ = app.hover(0.7)
    assert value == vector[col]


def test_the_region_as_numbers_and_as_hex(app, tiny, cases):
    name = "blk.0.ffn_up.weight"
    tensor, expected = stored(tiny, name), gguf_values(tiny, name)
    app.open(tiny).go(f"tensor={name}&rows=7:100&cols=32:64&as=numbers")
    line = app.page.get_by_role("listbox", name="Numbers").get_by_role("option").nth(1)
    number, *values = line.inner_text().split()
    assert_same_bits(np.array(values, np.float32), expected[int(number), 32:40])
    line.click()
    start = tensor.data_offset + 8 * 272
    app.expect_text(f"Row 8: elements 2,048 to 2,303 · bytes {start:#x} to {start + 271:#x}")

    app.button("Hex").click()
    lines = app.page.get_by_role("listbox", name="Bytes").get_by_role("option")
    offset, *shown = lines.first.inner_text().split()
    assert (int(offset, 16), bytes.fromhex("".join(shown))) == (
        tensor.data_offset + 7 * 272 + 34,
        bytes(tensor.data[7, 34:66]),
    )

    app.open(cases / "fork_tensor_type.gguf").go(f"tensor={name}")
    app.expect_text("stored as IQ4_KS")
    expect(lines.first).to_contain_text(
        np.random.default_rng(0).integers(1, 32, 512 * 140, np.uint8)[:32].tobytes().hex(" ")
    )


def test_the_region_exports(app, synthetic):
    path = synthetic / "m-Q4_K_M.gguf"
    app.open(path).show(NAME, "&rows=100:140&cols=500:560")
    app.button("Export").click()

    def export(label):
        with app.page.expect_download() as download:
            app.button(re.compile(label)).click()
        rows, cols = (slice(*map(int, pair)) for pair in re.findall(r"(\d+)-(\d+)", download.value.suggested_filename))
        return download.value.path(), rows, cols

    values = gguf_values(path, NAME)
    file, rows, cols = export("npy")
    assert (rows.start <= 100, rows.stop >= 140, cols.start <= 500, cols.stop >= 560) == (True,) * 4
    assert_same_bits(np.load(file), values[rows, cols])
    assert_same_bits(np.loadtxt(export("CSV")[0], np.float32, delimiter=","), values[rows, cols])
    with zipfile.ZipFile(export("Raw blocks")[0]) as archive:
        assert json.loads(archive.read("about.json"))["cols"] == [256, 768]
        blocks = np.frombuffer(archive.read("blocks.bin"), np.uint8).reshape(-1, 288)
        assert_same_bits(np.load(archive.open("values.npy")), gguf.dequantize(blocks, Q4_K))
        assert_same_bits(gguf.dequantize(blocks, Q4_K), values[rows, 256:768])
    picture = np.asarray(Image.open(export("PNG")[0]).convert("RGB")).astype(int)
    app.page.keyboard.press("Escape")
    left, top = app.plot.evaluate("canvas => [canvas.offsetLeft, canvas.offsetTop]")
    assert np.abs(picture[top : top + 300, left : left + 300] - app.pixels()[:300, :300]).mean() < 1

    app.show("token_embd.weight").button("Export").click()
    app.button("Values as CSV").click()
    app.expect_error("limit of 1,048,576 weights")


def test_go_to_stays_inside_the_slice_in_view(app, tmp_path):
    write(tmp_path / "m", {}, [Tensor("t", (64, 64, 4), 0, np.arange(4 * 64 * 64, dtype=np.float32).tobytes())])
    app.open(tmp_path / "m").show("t", "&slice=1")
    for typed, index in (("-1,3", "[1, 63, 3]"), ("5", "[1, 5, 0]"), ("3,2,1", "[3, 2, 1]")):
        go_to(app, typed)
        expect(panel(app, "Weight")).to_contain_text(f"{index} pinned")
    app.page.get_by_label("Go to").fill("70,3")
    app.page.get_by_label("Go to").press("Enter")
    app.expect_error("outside the matrix shown")


def test_one_small_weight_among_zeros_shows_and_zero_stays_neutral(app, tmp_path):
    matrix = np.zeros((1000, 1000), np.float32)
    matrix[500, 500] = 0.01
    write(tmp_path / "m", {}, [Tensor("t", (1000, 1000), 0, matrix.tobytes())])
    pixels = app.open(tmp_path / "m").show("t").pixels()
    ring = np.argwhere(pixels.max(axis=-1) < 60).mean(axis=0)
    assert ring / pixels.shape[:2] == pytest.approx([0.5, 0.5], abs=0.01)
    expect(app.page.get_by_label("High end")).to_have_value("0.01")
    assert np.abs(app.show("t", "&range=-0.1:0.6").pixels()[5, 5] - pixels[5, 5]).max() < 5


def test_all_slices_stacked_do_not_reuse_the_tiles_of_the_first(app, tmp_path):
    write(tmp_path / "m", {}, [Tensor("t", (64, 70, 3), 0, np.ones((3, 70, 64), np.float32).tobytes())])
    app.open(tmp_path / "m").show("t")
    app.until("view-complete", app.button("All").click)
    pixels = app.pixels()
    assert len(np.unique(pixels[5:-5, 100], axis=0)) == 1
