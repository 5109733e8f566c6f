import shutil
from functools import partial
from xml.etree import ElementTree

import numpy as np
import pytest

import ggufscope
from tests.support.command import run, run_json
from tests.support.conversions import normal, write_checkpoint
from tests.support.gguf_bytes import STR, U32, Tensor, write
from tests.support.servers import Server, StaticFiles
from tests.support.tiny_models import TEMPLATE, items, tiny_bpe_llama, write_shards

pytestmark = pytest.mark.usefixtures("render_once")

CHECKPOINT = "checkpoint"


def test_a_conversion_equals_its_checkpoint(samples):
    found = run_json("diff", samples.gguf("BF16"), samples.checkpoint)
    assert [pair["identical"] for pair in found["tensors"]] == [True] * 272
    assert [pair["transform"] for pair in found["tensors"] if pair["transform"]] == ["Q/K rows reordered"] * 60
    assert not (
        found["only_in_a"] or found["only_in_b"] or found["metadata"] or found["tokenizer"] or found["templates"]
    )


def test_a_forgotten_reordering_and_one_changed_weight_are_named(synthetic, tmp_path):
    path = shutil.copy(synthetic / "m-BF16.gguf", tmp_path / "wrong.gguf")
    with ggufscope.open(path) as model:
        query, down = (model.tensors[f"blk.3.{name}.weight"] for name in ("attn_q", "ffn_down"))
    with ggufscope.open(synthetic / CHECKPOINT) as model:
        unmoved = model.values("model.layers.3.self_attn.q_proj.weight")
    with path.open("r+b") as file:
        file.seek(query.offset)
        file.write((unmoved.view(np.uint32) >> 16).astype("<u2").tobytes())
        file.seek(down.offset + 2 * (212 * 768 + 578))
        file.write(b"\x80\x40")
    said = run("diff", synthetic / CHECKPOINT, path, "--tensors", "blk.3.", status=1).stdout
    assert '"Q/K rows reordered" was left out of wrong.gguf: blk.3.attn_q.weight' in said
    assert "blk.3.ffn_down.weight: One weight differs, at [212, 578]" in said
    assert "Identical: 7 pairs" in said


def test_shards_equal_the_whole_and_a_missing_one_is_a_difference(tiny):
    shards = write_shards(tiny.with_name("m-00001-of-00003.gguf"), 3)
    assert "No difference was found." in run("diff", tiny, shards[1]).stdout
    shards[2].unlink()
    assert len(run_json("diff", tiny, shards[1], status=1)["only_in_a"]) == 7


def test_a_cut_file_is_a_job_that_cannot_be_done(tiny):
    tiny.with_name("cut").write_bytes(tiny.read_bytes()[:-1000])
    assert "not all could be compared" in run("diff", tiny, tiny.with_name("cut"), status=2).stderr


def test_the_headline_says_how_few_were_compared(tiny):
    found = run_json("diff", tiny, tiny, "--tensors", "blk.0.attn")
    assert found["headline"].startswith("No difference was found in 5 of 21 pairs")
    assert not found["complete"]
    assert found["headline"] in run("diff", tiny, tiny, "--tensors", "blk.0.attn").stdout


@pytest.mark.parametrize("name", ["tokenizer.json", "tokenizer_config.json", "config.json"])
def test_a_file_that_the_server_refuses_is_no_pass(synthetic, tmp_path, name):
    class Refusing(StaticFiles):
        def send_head(self):
            return self.send_error(403) if self.path.endswith(f"/{name}") else super().send_head()

    folder = write_checkpoint(tmp_path / "hf", {"w": normal(4)})
    for each in ("tokenizer.json", "tokenizer_config.json", "vocab.json", "merges.txt"):
        shutil.copy(synthetic / CHECKPOINT / each, folder)
    with Server(partial(Refusing, directory=folder)) as server:
        found = run_json("diff", folder, f"{server.url}/model.safetensors", status=2)
    assert (found["differs"], found["complete"]) == (False, False)
    assert name in found["not_compared"][0]


@pytest.fixture
def edited(tmp_path):
    metadata, tensors = tiny_bpe_llama()
    write(tmp_path / "a.gguf", metadata, tensors)
    items(metadata, "tokenizer.ggml.tokens")[40] = "<b>|\x1b[2J"
    items(metadata, "tokenizer.ggml.merges")[2] = "x y"
    metadata |= {"tokenizer.ggml.eos_token_id": (U32, 299), "general.note": (STR, "/home/alice/new.txt")}
    metadata["tokenizer.chat_template"] = (STR, TEMPLATE.replace("assistant", "model"))
    del metadata["general.name"]
    write(tmp_path / "b.gguf", metadata, [*tensors[1:], Tensor("<img src=x>", (8,), 0, 32)])
    return tmp_path / "a.gguf", tmp_path / "b.gguf"


def test_headers_alone_give_keys_tensors_tokens_and_templates(edited):
    found = run_json("diff", *edited, "--headers-only", status=1)
    changes = {key: each["change"] for key, each in found["metadata"].items() if not key.startswith("tokenizer")}
    assert changes == {"general.name": "removed", "general.note": "added"}
    assert found["metadata"]["tokenizer.ggml.eos_token_id"] == {"change": "changed", "a": 2, "b": 299}
    assert (found["only_in_a"], found["only_in_b"]) == (["token_embd.weight"], ["<img src=x>"])
    assert [each["what"] for each in found["tokenizer"]][:3] == ["token 40", "merge 2", "EOS token"]
    assert found["templates"][1]["lines"][-3:-1] == ["-<|im_start|>assistant", "+<|im_start|>model"]
    assert {pair["identical"] for pair in found["tensors"]} == {None}


def test_each_format_keeps_a_files_text_inert(edited, tmp_path):
    texts = {form: run("diff", *edited, "--format", form, status=1).stdout for form in ("md", "html", "xml")}
    run("diff", *edited, "--out", tmp_path / "out.txt", status=1)
    assert not any("\x1b" in text for text in (*texts.values(), (tmp_path / "out.txt").read_text()))
    assert "<img" not in texts["html"]
    assert "alice" not in texts["md"]
    assert ElementTree.fromstring(texts["xml"]).findtext("only_in_b/item") == "<img src=x>"
