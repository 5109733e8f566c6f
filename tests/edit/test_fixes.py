"""Each certain fix cures its case in llama.cpp, and nothing else is applied unasked."""

import inspect
import json
import shlex
import subprocess
from dataclasses import replace

import pytest
from tokenizers import Regex, Tokenizer, models, pre_tokenizers, trainers

import ggufscope
from ggufscope.edits import words_of
from ggufscope.tokenizer.llama_cpp.pre_tokenizers import PRE_TOKENIZERS
from tests.support import ggml, mtmd, quiet_faults, stores
from tests.support.changes import MODELS, alarms, changes, refusal
from tests.support.command import run, run_json
from tests.support.gguf_bytes import ARR, BOOL, F32, F64, I32, I64, STR, U8, U16, U32, U64, write
from tests.support.reference import plain_reader
from tests.support.tiny_models import (
    NORMAL,
    TEMPLATE,
    TURN_END,
    TURN_START,
    items,
    tiny_bpe_llama,
    tiny_llama,
    write_shards,
)

pytestmark = pytest.mark.usefixtures("render_once")
T = "tokenizer.ggml."


def fixed(path, *codes):
    (result,) = run_json("edit", path, "--out", path.with_name("fixed.gguf"), "--fix")["models"]
    assert {change["fixes"] for change in result["changes"]} == {*codes}
    assert [each for each in result["findings"] if each["severity"] != "info"] == []
    return result["out"]


def ids(path, text):
    command = [ggml.prefix() / "bin" / "llama-tokenize", "-m", path, "-p", text, "--ids", "--log-disable"]
    return [int(each) for each in subprocess.check_output(command, text=True).strip("[]\n").split(",")]


REFUSED = {
    "llama.context_length": ((U64, 2048), "key-type"),
    "llama.block_count": ((STR, "2"), "key-type"),
    "llama.attention.head_count_kv": ((ARR, (I64, [2, 2])), "key-type"),
    "llama.attention.layer_norm_rms_epsilon": ((F64, 1e-5), "key-type"),
    "llama.rope.freq_base": ((U32, 10000), "key-type"),
    "general.file_type": ((I32, 7), "key-type"),
    "general.name": ((U32, 7), "key-type"),
    "general.alignment": ((U64, 32), "bad-alignment"),
    "llama.rope.scaling.type": ((STR, "NONE"), "key-value"),
    f"{T}eos_token_id": ((I32, 2), "tokenizer-key-type"),
    f"{T}padding_token_id": ((I32, -1), "tokenizer-key-type"),
    f"{T}bos_token_id": ((STR, "<s>"), "tokenizer-key-type"),
    f"{T}add_bos_token": ((U8, 1), "tokenizer-key-type"),
    f"{T}token_type": ((ARR, (U8, items(tiny_llama()[0], f"{T}token_type"))), "tokenizer-key-type"),
    f"{T}scores": ((ARR, (F64, items(tiny_llama()[0], f"{T}scores"))), "tokenizer-key-type"),
}


@pytest.mark.parametrize("key", REFUSED)
def test_a_file_that_llama_cpp_refuses_runs_after_its_fix(has_llama_cpp, tmp_path, key):
    (metadata, tensors), (value, code) = tiny_llama(), REFUSED[key]
    write(path := tmp_path / "m.gguf", metadata | {key: value}, tensors)
    out = fixed(path, code)
    assert not has_llama_cpp or (refusal(path) and not refusal(out))


@pytest.mark.parametrize("stated", [(U32, 8), (F32, 64.0), (STR, "64")])
def test_an_alignment_that_llama_cpp_cannot_use_is_mended_and_the_weights_stay(has_llama_cpp, tiny, tmp_path, stated):
    (metadata, tensors), path = tiny_llama(), tmp_path / "m.gguf"
    for length in range(64):  # until the data starts where no multiple of 32 would put it
        keys = metadata | {"general.alignment": stated, "general.name": (STR, "n" * length)}
        start = min(write(path, keys, tensors, alignment=int(stated[1])).values())
        if start % 32 or path.read_bytes()[start - 33 : start] == bytes(33):
            break
    out = fixed(path, "small-alignment" if stated[1] == 8 else "bad-alignment")
    own, sound = ([each.data.tobytes() for each in plain_reader(file).tensors] for file in (out, tiny))
    assert own == sound
    assert not has_llama_cpp or (refusal(path) and not refusal(out))


def test_a_repeated_key_goes_only_if_it_has_the_same_bytes(has_llama_cpp, tiny, tmp_path):
    metadata, tensors = tiny_llama()
    write(path := tmp_path / "m.gguf", [*metadata.items(), ("llama.block_count", (U32, 2))], tensors)
    assert not has_llama_cpp or refusal(path)
    fixed(path, "duplicate-key")
    assert path.with_name("fixed.gguf").read_bytes() == tiny.read_bytes()
    write(path, [*metadata.items(), ("k", (STR, b"\xff")), ("k", (STR, "\\xff"))], tensors)
    (finding,) = alarms(path)
    assert not finding.changes
    assert [[edit.name for edit in each.changes] for each in finding.candidates] == [["k#2"], ["k"]]


def test_the_split_keys_are_mended_in_every_shard(has_llama_cpp, tmp_path):
    metadata, tensors = tiny_llama()
    right = write_shards(tmp_path / "right-00001-of-00002.gguf", 2)
    for no, own in enumerate((tensors[:11], tensors[11:])):
        split = {"split.no": (U32, no), "split.count": (U16, 2), "split.tensors.count": (U32, len(tensors))}
        write(tmp_path / f"m-0000{no + 1}-of-00002.gguf", split if no else metadata | split, own)
    out = fixed(first := tmp_path / "m-00001-of-00002.gguf", "split-key-type")
    assert [path.read_bytes() for path in sorted(tmp_path.glob("fixed-*"))] == [path.read_bytes() for path in right]
    assert not has_llama_cpp or (refusal(first) and not refusal(out))


def test_a_marker_is_one_token_after_its_fix_and_a_tag_still_shows(has_llama_cpp, tmp_path):
    metadata, tensors = tiny_llama()
    items(metadata, f"{T}tokens")[TURN_START - 1] = "<think>"
    items(metadata, f"{T}token_type")[TURN_START:] = [NORMAL] * 2
    write(path := tmp_path / "m.gguf", metadata | {"tokenizer.chat_template": (STR, f"{TEMPLATE}<think>")}, tensors)
    out, text = fixed(path, "marker-not-special"), "<think><|im_start|><|im_end|>"
    with ggufscope.open(out) as model:
        assert model.metadata[f"{T}token_type"][-3:] == [4, 3, 3]
    assert not has_llama_cpp or (ids(out, text) == [1, TURN_START - 1, TURN_START, TURN_END] != ids(path, text))


def test_no_prompt_ends_with_eos_after_its_fix(has_llama_cpp, tmp_path):
    quiet_faults.eos_after_every_prompt(path := tmp_path / "m.gguf")
    out = fixed(path, "eos-after-prompt")
    assert not has_llama_cpp or (ids(path, "a") == [*ids(out, "a"), 2] and refusal(path) and not refusal(out))


def test_gemma_gets_its_bos(has_llama_cpp, tmp_path):
    metadata, tensors = MODELS["gemma3"]()
    write(path := tmp_path / "m.gguf", metadata | {f"{T}add_bos_token": (BOOL, False)}, tensors)
    out = fixed(path, "missing-bos")
    assert not has_llama_cpp or ids(out, "a") == [1, *ids(path, "a")]


def test_the_keys_of_an_adapter_and_a_projector_get_their_types(has_llama_cpp, tiny, tmp_path):
    sound, path = stores.adapter(tmp_path / "sound.gguf"), tmp_path / "m.gguf"
    run("edit", sound, "--out", path, "--set", "adapter.lora.alpha:uint32", status=1)
    assert not has_llama_cpp or refusal(tiny, "--lora", path)
    out = fixed(path, "adapter-key")
    assert not has_llama_cpp or not refusal(tiny, "--lora", out)

    (tmp_path / "p").mkdir()
    metadata, tensors = quiet_faults.tiny_projector()
    write(
        path := tmp_path / "p" / "m.gguf", metadata | {"clip.vision.attention.layer_norm_epsilon": (F64, 1e-6)}, tensors
    )
    out = fixed(path, "projector-key")
    assert not has_llama_cpp or list(map(bool, mtmd.refusals(ggml.prefix(), tiny, [(path, False), (out, False)]))) == [
        True,
        False,
    ]


def test_one_fix_leads_to_the_next_and_what_the_user_sets_stays(tmp_path):
    metadata, tensors = tiny_llama()
    write(path := tmp_path / "m.gguf", metadata | {f"{T}add_eos_token": (U8, 1)}, tensors)
    with ggufscope.open(path) as model:
        (change,) = model.save(tmp_path / "a.gguf", fix=True).changes
        assert (change.type, change.new, change.fixes) == ("bool", False, "eos-after-prompt")
        (change,) = model.save(tmp_path / "b.gguf", {f"{T}add_eos_token": True}, fix=True).changes
        assert (change.new, change.fixes) == (True, None)
    with ggufscope.open(tmp_path / "b.gguf") as model:
        assert not model.save(tmp_path / "c.gguf", {f"{T}add_eos_token": True}, fix=True).changes


def renamed(tensors):
    return [replace(each, name=each.name.replace("1.ffn_up.", "1.ffn_upp.")) for each in tensors]


@pytest.mark.parametrize(
    ("keys", "change", "code", "first"),
    [
        ({f"{T}eos_token_id": (U32, 13)}, list, "wrong-eos", f"--set {T}eos_token_id={TURN_END}"),
        ({f"{T}eos_token_id": (U32, 999)}, list, "special-token-id", f"--set {T}eos_token_id={TURN_END}"),
        ({f"{T}eos_token_id": (I32, -1)}, list, "tokenizer-key-type", f"--set {T}eos_token_id=2"),
        ({}, lambda tensors: [*tensors, tensors[0]], "duplicate-tensor", "--remove-tensor token_embd.weight#2"),
        ({"llama.block_count": (U32, 3)}, list, "layer-count", "--set llama.block_count=2"),
        ({"llama.block_count": (U32, 1)}, list, "layer-count", "--set llama.block_count=2"),
        ({"llama.feed_forward_length": (U32, 9)}, list, "tensor-shape", "--set llama.feed_forward_length=512"),
        ({"general.architecture": (STR, "Llama")}, list, "unknown-architecture", "--set general.architecture=llama"),
        ({}, renamed, "extra-tensor", "--rename-tensor blk.1.ffn_upp.weight=blk.1.ffn_up.weight"),
    ],
)
def test_a_guess_is_offered_and_not_applied(has_llama_cpp, tmp_path, keys, change, code, first):
    metadata, tensors = tiny_llama()
    write(path := tmp_path / "m.gguf", metadata | keys, change(tensors))
    with ggufscope.open(path) as model:
        result = model.save(tmp_path / "same.gguf", fix=True)
    (finding,) = (each for each in result.findings if each.code == code)
    assert not result.changes and words_of(finding.candidates[0].changes) == first.split()
    assert f"A candidate for ggufscope edit: {shlex.join(first.split())}" in run("edit", path, "--dry-run").stdout
    for number, candidate in enumerate(finding.candidates[: 1 + (code == "layer-count")]):
        run("edit", path, "--out", out := tmp_path / f"{number}.gguf", *words_of(candidate.changes))
        assert alarms(out) == [] and not (has_llama_cpp and refusal(out))


def test_a_value_that_no_type_holds_has_no_certain_fix(tmp_path):
    metadata, tensors = tiny_llama()
    write(
        path := tmp_path / "m.gguf",
        metadata | {"llama.context_length": (F32, 2.5), f"{T}add_bos_token": (U8, 2)},
        tensors,
    )
    assert [(each.code, each.changes) for each in alarms(path)] == [("key-type", None), ("tokenizer-key-type", None)]


def test_no_fix_of_any_changed_key_adds_an_error_or_leaves_its_finding(tmp_path):
    mended = 0
    for said, metadata, tensors in (each for each in changes(*MODELS["qwen3moe"]()) if each[0].startswith("set")):
        write(path := tmp_path / "m.gguf", metadata, tensors)
        with ggufscope.open(path) as model:
            result = model.save(tmp_path / "no.gguf", fix=True, dry_run=True)
        assert not any(each.changes for each in result.findings), said
        if result.changes:
            mended += 1
            assert not result.added_errors, said
    assert mended > 50


@pytest.mark.parametrize("pre", [None, "no-such-name"])
def test_the_candidates_for_a_pre_tokenizer_come_from_the_vocabulary(real, tmp_path, pre):
    with ggufscope.open(real / "smol-Q8_0.gguf") as model:
        arguments = {"set": {f"{T}pre": pre}} if pre else {"remove": f"{T}pre"}
        (finding,) = model.save(tmp_path / "m.gguf", **arguments, dry_run=True).findings
    assert finding.candidates[0].changes[0].value == "smollm"


@pytest.mark.parametrize("name", ["llama-bpe", "qwen2", "gpt-2", "starcoder"])
def test_the_first_candidate_is_the_pre_tokenizer_that_a_vocabulary_was_trained_with(tmp_path, name):
    llama = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"  # noqa: E501
    patterns = {"llama-bpe": llama, "qwen2": llama.replace("{1,3}", "")}
    steps = [pre_tokenizers.Split(Regex(patterns[name]), "isolated")] if name in patterns else []
    steps += [pre_tokenizers.Digits(individual_digits=True)] * (name == "starcoder")
    trained = Tokenizer(models.BPE())
    trained.pre_tokenizer = pre_tokenizers.Sequence(
        [*steps, pre_tokenizers.ByteLevel(False, use_regex=name not in patterns)]
    )
    texts = [inspect.getsource(subprocess), "a.getName(); 你好。世界 नमस्ते 2024\n" * 9]
    trained.train_from_iterator(texts, trainers.BpeTrainer(show_progress=False))
    merges = [" ".join(pair) for pair in json.loads(trained.to_str())["model"]["merges"]]
    metadata, tensors = tiny_bpe_llama()
    del metadata[f"{T}pre"]
    write(path := tmp_path / "m.gguf", metadata | {f"{T}merges": (ARR, (STR, merges))}, tensors)
    (finding,) = (each for each in alarms(path) if each.code == "pre-tokenizer")
    assert PRE_TOKENIZERS[finding.candidates[0].changes[0].value].steps == PRE_TOKENIZERS[name].steps
