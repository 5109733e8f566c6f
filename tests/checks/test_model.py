"""Rules about architectures, keys and tensors. test_differential.py holds the same rules against llama.cpp."""

import asyncio
import os
import random
from pathlib import Path

import pytest

from ggufscope.arch.layers import layout_of
from ggufscope.arch.registry import hparams_of
from ggufscope.checks.expected import culprits
from tests.support import sparse_designs
from tests.support.changes import MODELS, alarms, changes, findings, zeros
from tests.support.gguf_bytes import ARR, F32, I32, STR, U32, U64, write
from tests.support.inner import model_of
from tests.support.tiny_models import VOCAB, WIDTH, swapped, weights, write_shards


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gguf"


def changed(path, keys=(), *replacements, model="llama"):
    """A key set to None is dropped."""
    metadata, tensors = MODELS[model]()
    metadata = {key: value for key, value in (metadata | dict(keys)).items() if value}
    write(path, metadata, swapped(tensors, *replacements))
    return path


@pytest.mark.parametrize("name", sparse_designs.DESIGNS)
def test_no_design_that_llama_cpp_loads_raises_an_alarm(path, name):
    assert alarms(sparse_designs.DESIGNS[name]().write(path)) == []


@pytest.mark.parametrize(
    ("key", "value", "code", "fix"),
    [
        ("llama.block_count", (U32, 3), "layer-count", "int:2"),
        ("llama.block_count", (U32, 4_000_000_000), "layer-count", "int:2"),
        ("llama.block_count", (U32, 0), "layer-count", "int:2"),
        ("llama.block_count", None, "missing-key", "int:2"),
        ("llama.embedding_length", (U32, 512), "tensor-shape", "int:256"),
        ("llama.feed_forward_length", (U32, 1024), "tensor-shape", "int:512"),
        ("llama.feed_forward_length", (ARR, (I32, [512])), "key-array-length", None),
        ("llama.attention.head_count", (U32, 3), "tensor-shape", "int:4"),
        ("llama.attention.head_count_kv", (U32, 4), "tensor-shape", "int:2"),
        ("llama.attention.head_count_kv", None, "tensor-shape", None),  # llama.cpp ignores the flag for it then
        ("llama.context_length", (U64, 2048), "key-type", "int:2048"),
        ("llama.rope.freq_base", (U32, 10000), "key-type", "float:10000.0"),
        ("llama.rope.dimension_count", (U32, 32), "key-value", "int:64"),
        ("llama.rope.scaling.type", (STR, "dynamic"), "key-value", None),
        ("llama.expert_used_count", (U32, 2), "key-value", None),
        ("llama.attention.layer_norm_rms_epsilon", (F32, -1), "key-value", None),
        ("llama.attention.layer_norm_rms_epsilon", None, "missing-key", None),
        ("general.architecture", None, "missing-architecture", "str:llama"),
        ("general.architecture", (U32, 1), "key-type", "str:llama"),
        ("general.architecture", (STR, "qwen2"), "missing-key", "str:llama"),
    ],
)
def test_one_wrong_key_gives_one_finding_that_names_it(path, key, value, code, fix):
    (found,) = alarms(changed(path, {key: value}))
    assert (found.code, found.fix) == (code, fix and f"--override-kv {key}={fix}")
    assert key in found.message


@pytest.mark.parametrize(
    ("tensor", "code", "said"),
    [
        (zeros("token_embd.weight", (VOCAB, WIDTH)), "vocab-embedding-mismatch", "transposed"),
        (zeros("output.weight", (WIDTH, 320)), "vocab-embedding-mismatch", "320 rows but the vocabulary has 300"),
        (zeros("blk.1.ffn_down.weight", (WIDTH, 512)), "tensor-shape", "is 512 × 256 but should be 256 × 512, its tr"),
        (weights("blk.0.ffn_norm.weight", (WIDTH,)), "tensor-type", "is Q8_0"),
    ],
)
def test_one_wrong_tensor_gives_one_finding_that_links_to_it(path, tensor, code, said):
    (found,) = alarms(changed(path, {}, tensor))
    assert (found.severity, found.code, found.tensor) == ("error", code, tensor.name)
    assert said in found.message


def test_a_tensor_missing_from_every_layer_is_one_finding(path):
    model = sparse_designs.DESIGNS["gemma3"]()
    model.tensors = {name: ne for name, ne in model.tensors.items() if "attn_q_norm" not in name}
    (found,) = alarms(model.write(path))
    assert found.code == "missing-tensor"
    assert "blk.0.attn_q_norm.weight" in found.message
    assert "31 more" in found.message


def test_an_unknown_architecture_gets_a_suggestion_and_nothing_above_a_note(path):
    metadata, tensors = MODELS["bpe"]()
    metadata = {key.replace("llama.", "qwen3-moe."): value for key, value in metadata.items()}
    metadata |= {"general.architecture": (STR, "qwen3-moe"), "tokenizer.ggml.pre": (STR, "its-own")}
    write(path, metadata, tensors[:-5])
    found = findings(path)
    assert {finding.severity for finding in found} == {"info"}
    assert "Did you mean qwen3moe" in found[0].message


def test_a_file_for_another_runtime_gets_a_note(path):
    write(path, {"general.architecture": (STR, "flux")}, [zeros("double_blocks.0.img_attn.proj.weight", (8,))])
    assert alarms(path) == []
    assert "image or video" in findings(path)[0].message


@pytest.mark.parametrize(
    ("name", "tensor", "said"),
    [
        ("deepseek4", "blk.0.attn_norm.weight", ["deepseek4 needs a recent llama.cpp"]),
        ("qwen3", "dense_2.weight", ["with dense_2.weight needs a recent llama.cpp"]),
        ("qwen35", "blk.1.ssm_beta_alpha.weight", ["with blk.1.ssm_beta_alpha.weight needs a recent llama.cpp"]),
        ("qwen35", "blk.1.ssm_beta.weight", []),
    ],
)
def test_what_older_builds_lack_gets_a_note(path, name, tensor, said):
    write(path, {"general.architecture": (STR, name)}, [zeros(tensor, (8,))])
    notes = [found for found in findings(path) if found.code == "recent-architecture"]
    assert [found.severity for found in notes] == ["info"] * len(said)
    assert all(words in found.message for words, found in zip(said, notes, strict=True))


@pytest.mark.parametrize(
    ("name", "ne", "code"),
    [
        ("blk.6.ssm_out.weight", None, "missing-tensor"),
        ("blk.6.ssm_out.weight", (4096, 4096), "tensor-shape"),
        ("blk.4.ssm_out.weight", (8192, 4096), "extra-tensor"),
    ],
)
def test_a_layer_of_a_hybrid_is_held_against_its_own_kind(path, name, ne, code):
    model = sparse_designs.jamba()
    model.tensors = {key: shape for key, shape in (model.tensors | {name: ne}).items() if shape}
    (found,) = alarms(model.write(path))
    assert (found.severity, found.code) == ("error", code)
    assert name in found.message


@pytest.mark.parametrize("ne", [None, (4096, 4096)])
def test_in_an_unknown_architecture_a_layer_is_held_against_its_peers(path, ne):
    model, name = sparse_designs.jamba(), "blk.6.ssm_out.weight"
    model.architecture = "jamba9"
    model.tensors = {key: shape for key, shape in (model.tensors | {name: ne}).items() if shape}
    (found,) = [each for each in findings(model.write(path)) if each.code == "odd-layer"]
    assert found.severity == "info"
    assert name in found.message


@pytest.mark.parametrize("name", ["blk.0.attn_k.k_scale", "blk.0.attn_v.v_scale", "output.scale"])
def test_a_scale_that_later_builds_load_raises_no_alarm(path, name):
    metadata, tensors = MODELS["llama"]()
    write(path, metadata, [*tensors, zeros(name, (1,))])
    assert alarms(path) == []


def test_the_key_to_blame_is_searched_for_once(path):
    assert [found.code for found in alarms(changed(path, {"llama.attention.head_count": (U32, 3)}))] == ["tensor-shape"]
    layout = asyncio.run(layout_of(model := model_of(path)))
    first, again = (culprits(hparams_of(model), layout) for _ in range(2))
    assert (first, again is first) == ([("attention.head_count", 4)], True)


@pytest.mark.parametrize("lost", [0, 1])
def test_what_a_missing_shard_holds_is_not_reported_too(tmp_path, lost):
    shards = write_shards(tmp_path / "model-00001-of-00003.gguf", 3)
    shards[lost].unlink()
    assert [finding.code for finding in alarms(shards[2])] == ["missing-shard"]


@pytest.mark.parametrize("kept", [0, 1])
def test_a_renamed_shard_is_not_taken_for_a_whole_model(path, kept):
    write_shards(path.with_name("model-00001-of-00003.gguf"), 3)[kept].rename(path)
    assert [finding.code for finding in alarms(path)] == ["missing-shard"]


@pytest.mark.parametrize("name", ["mixtral", "deepseek2", "mamba"])
def test_a_key_of_absurd_type_or_size_breaks_no_rule(path, name):
    metadata, tensors = MODELS[name]()
    odd = [(U32, 2**32 - 1), (I32, -1), (F32, float("nan")), (ARR, (STR, ["a", "b"])), (ARR, (ARR, [(U32, [1])] * 2))]
    for key in (key for key in metadata if not key.startswith("tokenizer")):
        for value in odd:
            write(path, metadata | {key: value}, tensors)
            assert all(finding.code and finding.message for finding in findings(path))


def test_one_change_never_gives_a_flood_of_findings(path):
    options = [each for each in changes(*MODELS["qwen3moe"]()) if "tokenizer" not in each[0]]
    for change, metadata, tensors in random.Random(0).sample(options, 100):
        write(path, metadata, tensors)
        assert len(alarms(path)) <= 2, change


def test_a_vocabulary_alone_is_not_taken_for_a_model_without_tensors(path):
    write(path, MODELS["bpe"]()[0])
    assert [(finding.severity, finding.code) for finding in findings(path)] == [("info", "no-tensors")]
    for file in Path(os.environ["GGUFSCOPE_VOCAB"]).glob("*.gguf") if os.environ.get("GGUFSCOPE_VOCAB") else ():
        assert [finding for finding in findings(file) if finding.severity == "error"] == [], file.name


@pytest.mark.parametrize("merge", ["Ġa", "Ġa ", "Ġ  a", "Ġ z z", " Ġa", "x y"])
def test_one_merge_that_makes_no_token_is_found_in_any_form(path, merge):
    metadata, tensors = MODELS["bpe"]()
    metadata["tokenizer.ggml.merges"][1][1][5] = merge
    write(path, metadata, tensors)
    assert [each.message[:18] for each in findings(path) if each.code == "bad-merges"] == ["1 of the 39 merges"]
