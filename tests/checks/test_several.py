"""`check` of several models, a folder or a repo, and where the quants of one model disagree."""

import gc
import re
import shutil
import signal
import subprocess
import threading

import numpy as np
import pytest

import ggufscope
from ggufscope.model import Model
from ggufscope.native import host
from ggufscope.tokenizer import loading
from tests.support.command import COMMAND, run, run_json
from tests.support.gguf_bytes import BOOL, STR, U32, Tensor, write
from tests.support.quiet_faults import tiny_projector, two_layouts_in_one_folder
from tests.support.tiny_checkpoints import save, stored, tiny_checkpoint
from tests.support.tiny_models import (
    CONTROL,
    TEMPLATE,
    TURN_END,
    WIDTH,
    items,
    swapped,
    tiny_bpe_llama,
    write_safetensors,
    write_shards,
)

pytestmark = pytest.mark.usefixtures("render_once")

CHAT = {"tokenizer.chat_template": (STR, "{# Mended. #}" + TEMPLATE)}
TRAINED = Tensor("output_norm.weight", (WIDTH,), 0, np.full(WIDTH, 1.5, "<f4").tobytes())


def made(path, keys=None, change=None, *tensors):
    """A key set to None is dropped."""
    metadata, own = tiny_bpe_llama()
    if change:
        change(metadata)
    path.parent.mkdir(exist_ok=True)
    write(path, {key: value for key, value in (metadata | (keys or {})).items() if value}, swapped(own, *tensors))
    return path


def disagreements(*models, status=0):
    found = run_json("check", *models, status=status)["findings"]
    return [
        (each["model"], re.findall("differs in its (.*?) from", each["message"])[0], each["message"])
        for each in found
        if each["code"] == "quants-differ"
    ]


def test_each_model_has_the_findings_that_it_has_alone(cases, tiny):
    paths = [tiny, cases / "truncated.gguf", cases / "pointer.gguf", cases / "big_endian.gguf"]
    found = run_json("check", *paths, "--deep", status=1)
    for path, model, status in zip(paths, found["models"], (0, 1, 1, 0), strict=True):
        alone = run_json("check", path, "--deep", status=status)
        assert alone.pop("models") == [model] == [alone | {"name": path.name}]
    everything = [each | {"model": model["name"]} for model in found["models"] for each in model["findings"]]
    assert found["findings"] == sorted(everything, key=lambda each: "ewi".index(each["severity"][0]))
    assert found["headline"].startswith("In 3 of 4 models") and not found["complete"]


def test_strict_fails_on_a_warning_and_not_on_a_note(cases, tiny):
    run("check", cases / "big_endian.gguf")
    run("check", tiny, cases / "big_endian.gguf", "--strict", status=1)
    assert run_json("check", tiny, "--strict", "--budget", "200K")["findings"][0]["severity"] == "info"


def test_a_model_that_cannot_be_opened_hides_no_other_and_is_no_pass(cases, tiny, tmp_path):
    found = run_json("check", tmp_path / "none.gguf", tiny, "--deep", "--strict", status=2)
    absent, sound = found["models"]
    assert (found["complete"], absent["complete"], sound["complete"]) == (False, False, True)
    assert [(each["severity"], each["code"]) for each in absent["findings"]] == [("error", "not-checked")]
    done = run("check", tmp_path / "none.gguf", cases / "truncated.gguf", status=1)
    assert "There is no file" in done.stderr and "[truncated]" in done.stdout


def test_ctrl_c_leaves_the_rest_unchecked(hub, tiny):
    reached, release = threading.Event(), threading.Event()

    class Requests(list):
        def append(self, request):
            reached.set()
            release.wait(60)

    hub.seen = Requests()
    with subprocess.Popen([*COMMAND, "check", tiny, "o/r", "o/s"], stdout=subprocess.PIPE, text=True) as process:
        reached.wait(60)
        process.send_signal(signal.SIGINT)
        out, _ = process.communicate()
    release.set()
    assert (process.returncode, out.count("Stopped"), "Nothing is wrong in the header" in out) == (2, 2, True)


def test_shards_count_once_and_namesakes_are_told_apart(tmp_path):
    shards = write_shards(tmp_path / "m-00001-of-00003.gguf", 3)
    for name in "ab":
        save(tmp_path / name, *tiny_checkpoint(), shards=2)
    found = run_json("check", *shards, *sorted((tmp_path / "a").glob("model*")), tmp_path / "b", shards[0])
    names = [model["name"] for model in found["models"]]
    assert len(set(names)) == len(names) == 3 and names[0] == "m.gguf"
    assert [str(tmp_path / folder) in name for folder, name in zip("ab", names[1:], strict=True)] == [True, True]


def test_a_repo_stands_for_all_its_models_and_a_quant_for_its_own(hub, tmp_path):
    hub.add("o/r", made(tmp_path / "m-Q4_0.gguf"), made(tmp_path / "m-Q5_0.gguf", CHAT), made(tmp_path / "m-Q8_0.gguf"))
    assert [each[:2] for each in disagreements("o/r", "--strict", status=1)] == [("m-Q5_0.gguf", "chat template")]
    assert [model["name"] for model in run_json("check", "o/r:Q5_0", "--strict")["models"]] == ["m-Q5_0.gguf"]


def test_the_base_and_the_source_serve_every_model(hub, synthetic, tiny):
    paths = [synthetic / "control-vector.gguf", synthetic / "imatrix.gguf", tiny]
    found = run_json("check", *paths, "--base", tiny, status=1)
    assert [each["code"] for each in found["findings"]] == ["control-vector-base", "imatrix-base"]
    hashes = {model["name"]: model["files"][0]["sha256"] for model in run_json("check", *paths, "--full")["models"]}
    hub.add("o/r", *paths)
    hub.hashes = hashes | {tiny.name: "0" * 64}
    found = run_json("check", *paths, "--source", "o/r", status=1)
    assert [each["model"] for each in found["findings"] if each["code"] == "source-differs"] == [tiny.name]
    assert sum("/tree/" in seen.path and "cursor" not in seen.path for seen in hub.seen) == 2  # branch, commit


def respelt(metadata):
    items(metadata, "tokenizer.ggml.tokens")[0] = "<unknown>"


def retyped(metadata):
    items(metadata, "tokenizer.ggml.token_type")[40] = CONTROL


@pytest.mark.parametrize(
    ("keys", "change", "aspect", "says"),
    [
        (CHAT, None, "chat template", "Mended"),
        ({"tokenizer.chat_template": None}, None, "chat template", "it has none"),
        ({"tokenizer.chat_template.tool_use": (STR, TEMPLATE)}, None, "chat template", "tool_use"),
        ({"tokenizer.ggml.eos_token_id": (U32, TURN_END)}, None, "stop tokens", f"EOS is token {TURN_END} against 2"),
        ({"tokenizer.ggml.eom_token_id": (U32, 0)}, None, "stop tokens", "also stops at"),
        ({}, respelt, "vocabulary", "text of 1 token differs, first of token 0"),
        ({}, retyped, "vocabulary", "type of 1 token differs, first of token 40"),
        ({}, lambda metadata: items(metadata, "tokenizer.ggml.merges").reverse(), "vocabulary", "merges"),
        ({"tokenizer.ggml.pre": (STR, "qwen2")}, None, "vocabulary", "qwen2"),
        ({"tokenizer.ggml.add_bos_token": (BOOL, False)}, None, "vocabulary", "tokens [] around"),
    ],
)
def test_the_odd_one_out_is_named(tmp_path, keys, change, aspect, says):
    made(tmp_path / "m-F16.gguf", keys, change)
    made(tmp_path / "m-Q4_K_M.gguf", {"general.file_type": (U32, 15)})
    made(tmp_path / "Q8_0" / "m.i1-Q8_0.gguf")
    ((name, found, message),) = disagreements(tmp_path)
    assert (name, found) == ("m-F16.gguf", aspect) and says in message and "m-Q4_K_M.gguf" in message


def test_two_that_disagree_both_get_the_finding_and_line_ends_are_no_difference(tmp_path):
    a = made(tmp_path / "a.gguf", {"tokenizer.chat_template": (STR, "{# A\n#}" + TEMPLATE)})
    b = made(tmp_path / "b.gguf", {"tokenizer.chat_template": (STR, "{# A\r\n#}" + TEMPLATE)})
    assert disagreements(a, b) == []
    assert [each[0] for each in disagreements(a, made(b))] == ["a.gguf", "b.gguf"]


@pytest.mark.parametrize(
    ("name", "title", "tensors", "is_a_quant"),
    [
        ("m-Q4_0.gguf", None, [TRAINED], True),  # left from an earlier release
        ("m-Q4_0.gguf", "Hf", [], True),
        ("renamed-Q4_0.gguf", None, [], True),
        ("m-Q4_0.gguf", "Chat", [TRAINED], False),
        ("m-chat-Q4_0.gguf", "Chat", [], False),
        ("m-chat-Q4_0.gguf", None, [TRAINED], False),
        ("m-merged-Q8_0.gguf", None, [], False),
        ("mtp-m-Q4_0.gguf", None, [], False),
    ],
)
def test_two_of_file_name_title_and_weights_make_a_quant(tmp_path, name, title, tensors, is_a_quant):
    made(tmp_path / "m-Q8_0.gguf")
    made(tmp_path / name, CHAT | ({"general.name": (STR, title)} if title else {}), None, *tensors)
    assert bool(disagreements(tmp_path)) == is_a_quant


def test_checkpoints_of_one_model_are_held_against_each_other(tmp_path):
    files, tensors = tiny_checkpoint()
    save(tmp_path / "m", files, tensors)
    save(tmp_path / "m-8bit", files, tensors)
    save(tmp_path / "other", files | {"generation_config.json": {"eos_token_id": [TURN_END, 1]}}, tensors)
    shutil.copytree(tmp_path / "other", tmp_path / "m-AWQ")
    assert [each[:2] for each in disagreements(tmp_path)] == [("m-AWQ/model.safetensors", "stop tokens")]


def test_a_sound_folder_of_all_kinds_passes_strictly(samples, tmp_path):
    files = [*map(samples.gguf, ("Q8_0", "Q4_K_M")), *map(samples.side_file, ("imatrix.gguf", "control-vector.gguf"))]
    for path in (*files, samples.split, samples.checkpoint):
        (tmp_path / path.name).symlink_to(path)
    made(tmp_path / "draft-Q8_0.gguf")
    write(tmp_path / "mmproj-F16.gguf", *tiny_projector())
    assert len(run_json("check", tmp_path, "--strict")["models"]) == 8


def test_a_checkpoints_folder_may_hold_another_layout_and_further_parts(tmp_path):
    two_layouts_in_one_folder(tmp_path / "consolidated.safetensors")
    write_safetensors(tmp_path / "model_mtp.safetensors", stored({"model.layers.2.embed_tokens.weight": [4, 4]}))
    assert len(run_json("check", tmp_path, "--strict")["models"]) == 3


def test_a_shard_that_was_left_behind_is_no_model_of_its_folder(tmp_path):
    save(tmp_path, *tiny_checkpoint(), shards=2)
    write_safetensors(tmp_path / "model-00003-of-00005.safetensors", stored({"a": [4]}))
    assert [each["code"] for each in run_json("check", tmp_path)["findings"]] == ["stray-file"]


def test_thirty_quants_load_one_vocabulary_and_are_not_held_together(tmp_path, monkeypatch):
    for number in range(30):
        made(tmp_path / f"m-{number}.gguf", {"general.file_type": (U32, number), "general.name": (STR, "M Q4_0")})
    loaded, held, load, hosted = [], [], loading.tokenizer_of, host.hosted

    def counting(model):
        if model.name == "m-9.gguf":  # the last
            held.extend(each.name for each in gc.get_objects() if type(each) is Model and each.name.startswith("m-"))
        return hosted(model)

    gc.collect()
    monkeypatch.setattr(loading, "tokenizer_of", lambda model: loaded.append(model.name) or load(model))
    monkeypatch.setattr("ggufscope.library.checking.hosted", counting)
    assert len(ggufscope.check(tmp_path).models) == 30
    assert loaded == ["m-0.gguf"] and 1 <= len(held) <= 2
