"""Conversions by llama.cpp's converter, each with one bug, get the bug's name and place."""

import json
import shutil

import numpy as np
import pytest

import ggufscope
from tests.support import planting as p

pytestmark = pytest.mark.usefixtures("render_once")
RANDOM = np.random.default_rng(0)


def tuned(rows):
    return (rows * (1 + 0.02 * RANDOM.standard_normal(rows.shape))).astype(rows.dtype)


def halves_swapped(rows):
    return np.roll(rows, len(rows) // 2, axis=0)


def head_size(folder):
    config = json.loads((folder / "config.json").read_text())
    return config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]


QK = "attn_k.weight and attn_q.weight in layers 0–3"
# The model type, the bug, and for each finding its code and words.
BUGS = {
    "reordering left out": (
        "llama",
        lambda head: p.reorder_heads(head, undo=True),
        ("transform", f'"Q/K rows reordered" was left out of bad.gguf: {QK}'),
    ),
    "reordering repeated": ("llama", p.reorder_heads, ("transform", f"was applied twice in bad.gguf: {QK}")),
    "reordering added": ("qwen3", p.reorder_heads, ("transform", f"but is not needed: {QK}")),
    "offset left out": (
        "gemma3_text",
        lambda _: p.tensors("ffn_norm", lambda x: x - 1),
        ("transform", '"norm offset of +1" was left out of bad.gguf: ffn_norm.weight in layers 0–'),
    ),
    "gate and up": (
        "llama",
        lambda _: p.swap("ffn_gate", "ffn_up"),
        ("other-source", "ffn_gate and ffn_up are mixed up: ffn_gate.weight and ffn_up.weight in layers 0–3"),
    ),
    "k and v": ("qwen3", lambda _: p.swap("1.attn_k.", "1.attn_v."), ("other-source", "the source of blk.1.attn_v")),
    "layers": (
        "llama",
        lambda _: p.swap("blk.1.", "blk.2."),
        ("other-source", "those of a neighbouring layer", "in layers 1, 2"),
    ),
    "experts": (
        "mixtral",
        lambda _: p.tensors("blk.2.ffn_up_exps", p.rows_swapped(0, 3)),
        ("order", "The experts are out of order: blk.2.ffn_up_exps.weight (expert 0 holds the source's 3"),
    ),
    "fused halves": ("phi3", lambda _: p.tensors("ffn_up", halves_swapped), ("order", "two halves are swapped")),
    "rows": (
        "llama",
        lambda _: p.tensors("blk.3.ffn_down", p.rows_swapped(1, 9)),
        ("order", "Two rows are swapped: blk.3.ffn_down.weight (rows 1 and 9)"),
    ),
    "one weight": (
        "llama",
        lambda _: p.tensors("blk.0.attn_v", p.put((2, 5), lambda rows: np.nextafter(rows[2, 5], np.float16(9)))),
        ("values", "blk.0.attn_v.weight (1 of"),
    ),
    "nan": ("llama", lambda _: p.tensors("output_norm", p.put(3, np.nan)), ("non-finite", "output_norm.weight")),
    "scale": (
        "llama",
        lambda _: p.tensors("token_embd", lambda x: 8 * x),
        ("scaled", "times a constant: token_embd.weight (times 8)"),
    ),
    "fine-tune": ("llama", lambda _: p.tensors("blk.", tuned), ("other-weights", "another revision or a fine-tune")),
    "router": (
        "mixtral",
        lambda _: p.without("blk.2.ffn_gate_inp.weight"),
        ("missing-tensor", "model.layers.2.", ".gate.weight"),
    ),
    "output": ("llama", lambda _: p.without("output.weight"), ("tied-output", "has no output.weight")),
    "token": (
        "llama",
        lambda _: p.key("tokenizer.ggml.eos_token_id", lambda _: 40),
        ("tokenizer-differs", "Special ids differ: EOS", "in the model and 2"),
    ),
}


@pytest.mark.parametrize(("name", "bug", "expected"), BUGS.values(), ids=BUGS)
def test_a_bug_is_one_finding_with_its_cause_and_place(converted_architectures, tmp_path, name, bug, expected):
    source = converted_architectures / name
    bad = p.plant(converted_architectures / f"{name}.f16.gguf", tmp_path / "bad.gguf", bug(head_size(source)))
    result = ggufscope.verify(bad, source)
    (finding,) = [each for each in result.findings if each.severity == "error"]
    assert (result.verdict, finding.code) == ("wrong", expected[0]), finding
    assert all(words in finding.message for words in expected[1:]), finding


def test_a_transform_is_named_inside_a_fused_tensor(converted_architectures, tmp_path):
    source, head = converted_architectures / "llama-fused", head_size(converted_architectures / "llama-fused")

    def undone(rows):
        values = (len(rows) - rows.shape[1]) // 2  # Q is as wide as the model, and K as V
        parts = {"attn_q.weight": rows[:-values]}
        p.reorder_heads(head, undo=True)({}, parts)
        return np.vstack([parts["attn_q.weight"], rows[-values:]])

    bad = p.plant(source.with_suffix(".f16.gguf"), tmp_path / "bad.gguf", p.tensors("attn_qkv.weight", undone))
    assert '"Q/K rows reordered" was left out' in ggufscope.verify(bad, source).findings[0].message


def test_a_table_that_may_be_in_another_file_is_unverified(converted_architectures, tmp_path):
    correct, table = converted_architectures / "gemma4_text.f16.gguf", "per_layer_token_embd.weight"
    lacking = p.plant(correct, tmp_path / "no-ple.gguf", p.without(table))
    alone = p.plant(correct, tmp_path / "ple.gguf", lambda _, data: [data.pop(name) for name in {*data} - {table}])
    result = ggufscope.verify([correct, lacking, alone], converted_architectures / "gemma4_text")
    assert [model.verdict for model in result.models] == ["faithful", "unverified", "unverified"]


def renamed(keys, _):
    own = keys["general.architecture"][1]
    for name in list(keys):
        keys[name.replace(f"{own}.", "novel.")] = keys.pop(name)
    keys["general.architecture"] = keys["general.architecture"][0], "novel"


@pytest.fixture
def novel(converted_architectures, tmp_path):
    """Verifies a known conversion under names that no record has."""

    def verified(name, *bugs):
        source = shutil.copytree(converted_architectures / name, tmp_path / name, dirs_exist_ok=True)
        config = json.loads((source / "config.json").read_text())
        (source / "config.json").write_text(json.dumps(config | {"model_type": "novel", "architectures": ["Novel"]}))
        model = p.plant(converted_architectures / f"{name}.f16.gguf", tmp_path / "novel.gguf", renamed, *bugs)
        return ggufscope.verify(model, source).models[0]

    return verified


def test_without_a_record_each_role_gets_its_transform_and_rope_its_needs(novel, converted_architectures):
    found = novel("llama")
    roles = {role.role: (role.transform, role.layers) for role in found.roles}
    assert found.verdict == "unverified"
    assert roles["blk.*.attn_k.weight"] == ("Q/K rows reordered", [0, 1, 2, 3])
    assert roles["blk.*.ffn_up.weight"] == ("copied as it is", [0, 1, 2, 3])
    assert "needs LLAMA_ROPE_TYPE_NORM" in str(found.findings)

    undo = p.reorder_heads(head_size(converted_architectures / "llama"), undo=True)
    forgotten = novel("llama", undo)
    assert forgotten.verdict == "unverified"
    assert "With LLAMA_ROPE_TYPE_NORM the converter must reorder" in str(forgotten.findings)

    def only_q(keys, data):
        undo(keys, part := {name: rows for name, rows in data.items() if "attn_k" in name})
        data.update(part)

    assert novel("llama", only_q).verdict == "wrong"


def test_without_a_record_what_no_transform_explains_is_not_called_wrong(novel):
    found = novel("gemma3_text", p.tensors("ffn_down", lambda rows: -np.abs(rows)))
    roles = {role.role: role.transform for role in found.roles}
    assert (found.verdict, roles["blk.*.ffn_down.weight"]) == ("unverified", "no known transform makes it match")
    assert roles["blk.*.attn_norm.weight"] == "norm offset of +1"
