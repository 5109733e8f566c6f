"""The files that people bring, in the page."""

import json
import os
import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect
from safetensors.numpy import save_file

from tests.support.forged import FORGED, write_forged
from tests.support.gguf_bytes import STR, write
from tests.support.reference import gguf_values
from tests.support.reported_cases import CASES
from tests.support.tiny_models import TYPE_F32, swapped, tiny_llama, weights, write_many_tensors, write_shards


def test_every_reported_case_opens_or_is_named(app, cases):
    for case in CASES:
        if case.opens:
            app.open(cases / case.file).explore()
            expect(app.page.get_by_role("tree", name="Tensor tree").get_by_role("treeitem").first).to_be_visible()
            app.close_tabs()
        else:
            app.drop(cases / case.file)
            app.expect_error(case.mentions[0])
    for name in ("big_endian", "alignment_64", "truncated", "fork_tensor_type"):
        row, col, value, _ = app.open(cases / f"{name}.gguf").show("blk.0.attn_q.weight").hover(0.3, 0.6)
        assert value == gguf_values(cases / "healthy.gguf", "blk.0.attn_q.weight")[row, col]
    assert app.open(cases / "scalar_and_empty.safetensors").show("logit_scale").hover(0.02, 0.5)[2] == 2.5
    app.go("view=tensor&tensor=marker")
    app.expect_text("marker is empty")


def test_forged_files_are_refused_and_the_engine_lives(new_app, tmp_path):
    app = new_app().visit()
    for name, (_, _, said) in FORGED.items():
        app.drop(write_forged(tmp_path, name))
        app.expect_error(re.compile(f"{name}.*{said}"))
        app.close_tabs()
    app.open_link("./sample.gguf")
    assert len(app.marks("engine-ready")) == 1
    assert app.status_bytes("Engine memory") < 100 * 2**20


def test_missing_shards_are_named_and_can_be_added_later(app, tmp_path, tiny):
    first, second, third = write_shards(tmp_path / "m-00001-of-00003.gguf", 3)
    app.open(second).expect_error(f"{first.name}, {third.name}")
    app.expect_error("Drop the other shards")
    cut = tmp_path / f"{third.name}.part"
    cut.write_bytes(third.read_bytes()[:-1000])
    app.open(first, cut).expect_text("2 files added")
    app.expect_error("Finish or repeat the download")
    app.open(third).explore().expect_tabs("m.gguf")
    app.expect_text("The model is whole now")
    expect(app.page.get_by_role("alert")).to_have_count(0)
    app.page.get_by_label("Whose header").select_option(label="Shard 3")
    expect(app.row("no")).to_have_text(re.compile(r"2\s*uint16"))
    row, col, value, _ = app.show("output.weight").hover()
    assert value == gguf_values(tiny, "output.weight")[row, col]


def test_a_checkpoint_asks_for_its_config(app, synthetic):
    folder = synthetic / "checkpoint"
    app.open(folder / "model.safetensors").explore()
    with app.page.expect_file_chooser() as chooser:
        app.button("Add config.json").click()
    app.until("model-open", lambda: chooser.value.set_files(folder / "config.json"))
    app.expect_text("llama · 27.7M parameters")
    expect(app.row("hidden_size")).to_contain_text("288")
    app.expect_tabs("model.safetensors")


def write_checkpoint(folder, value):
    folder.mkdir(exist_ok=True)
    shards = [folder / f"{name}.safetensors" for name in "ab"]
    for shard in shards:
        save_file({shard.stem: np.full((2, 2), value, np.float32)}, shard)
    index, config = folder / "model.safetensors.index.json", folder / "config.json"
    index.write_text(json.dumps({"weight_map": {shard.stem: shard.name for shard in shards}}))
    config.write_text(json.dumps({"model_type": f"type{value}"}))
    for file in folder.iterdir():
        os.utime(file, (1, 1))
    return *shards, index, config


@pytest.mark.parametrize("drops", [[[0, 1, 2, 3]], [[2, 3], [0], [1]], [[3], [0], [1], [2], [1]]])
def test_a_checkpoints_files_join_up_in_any_order_even_before_python_is_ready(new_app, tmp_path, drops):
    app = new_app().visit()
    files = write_checkpoint(tmp_path, 1)
    for drop in drops:
        app.drop(*(files[i] for i in drop))
    app.expect_text("type1 · 8 parameters")
    app.expect_tabs("model.safetensors")
    expect(app.page.get_by_role("alert")).to_have_count(0)


def test_two_checkpoints_with_the_same_names_are_never_mixed(app, tmp_path):
    first, second = write_checkpoint(tmp_path / "first", 1), write_checkpoint(tmp_path / "second", 2)
    app.open(*first).open(second[1]).explore().expect_text("another file than the one of the same name")
    expect(app.row("a")).to_have_count(0)
    assert app.show("b").hover(0.02, 0.02)[2] == 2
    app.until("view-start", lambda: [app.button("model.safetensors").click(), app.go("tensor=b")])
    app.settle()
    assert app.hover(0.02, 0.02)[2] == 1
    app.drop(second[3])
    app.expect_text("Not added to model.safetensors. It has its own config.json.")
    app.button("b.safetensors").click()
    app.until("model-open", app.button("Use with b.safetensors").click)
    app.expect_text("type2 · 4 parameters")
    app.until("model-open", app.button("Undo").click)
    app.expect_text("Waiting for their weights: config.json")
    app.open(second[3]).expect_text("Added config.json.")
    expect(app.button("Use with b.safetensors")).to_have_count(0)
    app.open(second[0], second[2]).expect_text("type2 · 8 parameters")
    app.expect_tabs("model.safetensors", "model.safetensors (2)")
    app.button("model.safetensors").click()
    app.expect_text("type1 · 8 parameters")


def test_reloading_a_folder_lists_it_again(app, tmp_path):
    files = write_checkpoint(tmp_path, 1)
    app.open(tmp_path)
    for file in files[:3]:
        file.unlink()
    save_file({"c": np.ones(3)}, tmp_path / "merged.safetensors")
    app.until("model-open", app.button("Reload").click)
    app.expect_text("type1 · 3 parameters")


def test_a_tensor_that_has_partly_arrived_shows_its_first_rows(app, cases):
    name = "blk.1.ffn_up.weight"
    app.open(cases / "truncated.gguf").show(name).expect_text("only the first 3 of its 512 rows")
    row, col, value, _ = app.hover(0.5, 0.2)
    assert value == gguf_values(cases / "healthy.gguf", name)[row, col]


def test_a_dropped_folder_opens_its_model_or_offers_a_choice(app, synthetic, tmp_path, tiny):
    app.open(min((synthetic / "split").iterdir())).open(synthetic / "split").expect_text("The model is whole now")
    app.expect_text("4 shards")
    shutil.copy(tiny, tmp_path / "sha256-0a")
    app.drop(tmp_path)
    app.expect_text("2 models: choose one")
    app.until("model-open", app.page.get_by_role("option", name="sha256-0a").click)
    app.expect_text("Tiny Llama")
    app.button(tmp_path.name).click()
    app.page.get_by_role("option", name="sha256-0a").click()
    app.expect_text("Tiny Llama")
    app.expect_tabs("m-Q4_K_M.gguf", tmp_path.name, "sha256-0a")


@pytest.mark.parametrize("how", ["reload", "drop"])
def test_a_changed_file_is_noticed_and_reloading_keeps_the_view(app, tiny, how):
    name = "blk.0.attn_q.weight"
    app.open(tiny).show(name).zoom(3, 0.8, 0.8)
    before = app.hover()[:2]
    metadata, tensors = tiny_llama()
    fresh = weights("other seed", (256, 256), TYPE_F32)
    fresh.name = name
    write(tiny, metadata | {"general.name": (STR, "Again")}, swapped(tensors, fresh))
    os.utime(tiny, (0, tiny.stat().st_mtime + 5))
    app.expect_text("tiny.gguf has changed")
    app.until("view-complete", app.button("Reload").click if how == "reload" else lambda: app.drop(tiny))
    app.expect_text(f"1 key changed: general.name (Tiny Llama → Again). 1 tensor changed: {name} (Q8_0 → F32)")
    app.expect_tabs("tiny.gguf")
    row, col, value, _ = app.hover()
    assert np.abs(np.subtract((row, col), before)).max() <= 1
    assert value == np.frombuffer(fresh.data, np.float32).reshape(256, 256)[row, col]


def test_half_a_million_tensors_open_and_scroll(new_app, tmp_path):
    app = new_app().visit()
    write_many_tensors(tmp_path / "many.safetensors", 500_000)
    app.open(tmp_path / "many.safetensors").explore()
    app.page.get_by_label("Filter tensors").fill("weight")
    tree = app.page.get_by_role("tree", name="Tensor tree")
    expect(app.row("mlp.experts.0.weight")).to_be_visible()
    tree.evaluate("list => list.scrollTo(0, list.scrollHeight)")
    expect(tree.get_by_role("treeitem").last).to_contain_text("mlp.experts.4999.weight")
    assert app.show("model.layers.99.mlp.experts.4999.weight").hover(0.02, 0.5)[2] == 499_999
    assert app.status_bytes("Engine memory") < 512 * 10**6
