"""Each thing that the converter does on purpose, done here with plain numpy; and each done wrongly."""

import gguf
import ml_dtypes
import numpy as np
import pytest

import ggufscope
from tests.support.conversions import (
    HEAD,
    HEADS,
    HIDDEN,
    KV_HEADS,
    diff,
    normal,
    reordered,
    write_checkpoint,
    write_gguf,
)

L, B = "model.layers.0.", "blk.0."
Q, K, V, NORM = normal(HIDDEN, HIDDEN), normal(KV_HEADS * HEAD, HIDDEN), normal(KV_HEADS * HEAD, HIDDEN), normal(HIDDEN)
GATE, UP, TABLE = normal(12, 24, HIDDEN), normal(12, 24, HIDDEN), normal(50, HIDDEN)
Q_NAME, K_NAME = f"{L}self_attn.q_proj.weight", f"{L}self_attn.k_proj.weight"
EXPERTS = {
    f"{L}mlp.experts.{i}.{part}_proj.weight": w[i] for part, w in (("gate", GATE), ("up", UP)) for i in range(12)
}
STACKS = {f"{B}ffn_gate_exps.weight": GATE, f"{B}ffn_up_exps.weight": UP}
BY_GROUP = np.concatenate([each.reshape(KV_HEADS, -1, HIDDEN) for each in (Q, K, V)], axis=1).reshape(-1, HIDDEN)
LLAMA_QK = {f"{B}attn_q.weight": reordered(Q, HEADS), f"{B}attn_k.weight": reordered(K, KV_HEADS)}
KV_B, QKVZ = normal(HEADS, 6 + 4, 16), normal(2, 3 + 3 + 8 + 8, HIDDEN)
FP8, SCALES = normal(40, HIDDEN).astype(ml_dtypes.float8_e4m3fn), 1 + normal(3, 2)
LORA_B = normal(128, 64)
TILED = [0, 3, 1, 4, 2, 5]  # six value heads, three to a key head
DELTA = {"linear_num_key_heads": 2, "linear_num_value_heads": 6, "linear_key_head_dim": 3}

# (architecture, the checkpoint's tensors, the GGUF's, the transform's name, more configuration)
CASES = {
    "reordered": ("llama", {Q_NAME: Q, K_NAME: K}, LLAMA_QK, "Q/K rows reordered"),
    "reordered bias": (
        "llama",
        {f"{L}self_attn.q_proj.bias": NORM},
        {f"{B}attn_q.bias": reordered(NORM, HEADS)},
        "Q/K",
    ),
    "not for Qwen": ("qwen2", {Q_NAME: Q}, {f"{B}attn_q.weight": Q}, None),
    "not for Meta's names": ("llama", {"layers.0.attention.wq.weight": Q}, {f"{B}attn_q.weight": Q}, None),
    "norm offset": ("gemma2", {"model.norm.weight": NORM}, {"output_norm.weight": NORM + 1}, "norm offset"),
    "stacked": ("qwen3moe", EXPERTS, STACKS, "12 experts stacked"),
    "stacked and fused": (
        "qwen3moe",
        EXPERTS,
        {f"{B}ffn_gate_up_exps.weight": np.hstack([GATE, UP])},
        "stacked, fused",
    ),
    "split": ("qwen35moe", {f"{L}mlp.experts.gate_up_proj": np.hstack([GATE, UP])}, STACKS, "split"),
    "transposed": ("gpt2", {"h.0.attn.c_proj.weight": Q}, {f"{B}attn_output.weight": Q.T}, "transposed"),
    "transposed and split": (
        "llama4",
        {f"{L}feed_forward.experts.gate_up_proj": np.hstack([GATE, UP]).swapaxes(1, 2)},
        STACKS,
        "transposed, split",
    ),
    "alternating rows": (
        "gpt-oss",
        {f"{L}mlp.experts.gate_up_proj_bias": GATE[0]},
        {f"{B}ffn_gate_exps.bias": GATE[0][:, ::2], f"{B}ffn_up_exps.bias": GATE[0][:, 1::2]},
        "split",
    ),
    "split and reordered": (
        "internlm2",
        {f"{L}attention.wqkv.weight": BY_GROUP},
        LLAMA_QK | {f"{B}attn_v.weight": V},
        "split from attn_qkv",
    ),
    "fused": (
        "phi3",
        {Q_NAME: Q, K_NAME: K, f"{L}self_attn.v_proj.weight": V},
        {f"{B}attn_qkv.weight": np.vstack([Q, K, V])},
        "fused",
    ),
    "gathered": (
        "falcon",
        {"transformer.h.0.self_attention.query_key_value.weight": BY_GROUP},
        {f"{B}attn_qkv.weight": np.vstack([Q, K, V])},
        "gathered",
    ),
    "latent attention": (
        "deepseek2",
        {f"{L}self_attn.kv_b_proj.weight": KV_B.reshape(-1, 16)},
        {f"{B}attn_k_b.weight": KV_B[:, :6].swapaxes(1, 2), f"{B}attn_v_b.weight": KV_B[:, 6:]},
        "split from attn_kv_b",
    ),
    "delta net": (
        "qwen3next",
        {f"{L}linear_attn.in_proj_qkvz.weight": QKVZ.reshape(-1, HIDDEN)},
        {
            f"{B}attn_qkv.weight": np.vstack([*QKVZ[:, :3], *QKVZ[:, 3:6], *QKVZ[:, 6:14]]),
            f"{B}attn_gate.weight": np.vstack(QKVZ[:, 14:]),
        },
        "split",
        DELTA,
    ),
    "value heads": (
        "qwen35",
        {f"{L}linear_attn.in_proj_b.weight": Q[:6], f"{L}linear_attn.out_proj.weight": Q[:, :6]},
        {f"{B}ssm_beta.weight": Q[TILED], f"{B}ssm_out.weight": Q[:, TILED]},
        "value heads",
        DELTA,
    ),
    "value heads, fused": (
        "qwen35",
        {f"{L}linear_attn.in_proj_b.weight": Q[:6], f"{L}linear_attn.in_proj_a.weight": K[:6]},
        {f"{B}ssm_beta_alpha.weight": np.vstack([Q[TILED], K[TILED]])},
        "fused",
        DELTA,
    ),
    "regrouped heads": (
        "plamo",
        {"model.layers.layers.0.self_attn.q_proj.weight": TABLE[:40]},
        {f"{B}attn_q.weight": TABLE[[5 * run + head for head in range(5) for run in range(8)]]},
        "regrouped",
    ),
    "exponent": (
        "mamba",
        {"backbone.layers.0.mixer.A_log": K},
        {f"{B}ssm_a": -np.exp(K.astype(float)).astype(np.float32)},
        "exp",
    ),
    "squeezed": (
        "mamba",
        {"backbone.layers.0.mixer.conv1d.weight": K[:, None]},
        {f"{B}ssm_conv1d.weight": K},
        "reshaped",
    ),
    "positions": (
        "bert",
        {"roberta.embeddings.position_embeddings.weight": TABLE},
        {"position_embd.weight": TABLE[2:]},
        "positions",
    ),
    "LoRA": (
        "llama",
        {f"base_model.model.{L}self_attn.q_proj.lora_B.weight": LORA_B},
        {f"{B}attn_q.weight.lora_b": reordered(LORA_B, 2)},
        "in heads of 64",
        {"num_attention_heads": None},
    ),
    "padding dropped": ("gemma3", {"model.embed_tokens.weight": TABLE}, {"token_embd.weight": TABLE[:44]}, "padded"),
    "padding added": (
        "llama",
        {"model.embed_tokens.weight": TABLE[:44]},
        {"token_embd.weight": np.pad(TABLE[:44], [(0, 6), (0, 0)])},
        "padded",
    ),
    "FP8 in blocks": (
        "qwen3",
        {Q_NAME: FP8, f"{Q_NAME}_scale_inv": SCALES},
        {f"{B}attn_q.weight": FP8.astype(np.float32) * np.kron(SCALES, np.ones((16, 16), np.float32))[:40]},
        "FP8",
        {"quantization_config": {"quant_method": "fp8", "weight_block_size": [16, 16]}},
    ),
    "FP8 by row": (
        "qwen3",
        {Q_NAME: FP8, f"{Q_NAME}_scale": TABLE[:40, :1]},
        {f"{B}attn_q.weight": FP8.astype(np.float32) * TABLE[:40, :1]},
        "FP8",
    ),
    "FP8 by tensor, reordered": (
        "llama",
        {Q_NAME: FP8, f"{Q_NAME}_scale": np.array(0.5, np.float32), f"{L}self_attn.q_proj.input_scale": NORM[:1]},
        {f"{B}attn_q.weight": reordered(FP8.astype(np.float32) / 2, HEADS)},
        "FP8 scales applied, Q/K",
    ),
}


@pytest.fixture
def convert(tmp_path):
    def both(architecture, checkpoint, converted, config=(), **options):
        path = write_gguf(tmp_path / "m.gguf", architecture, converted, **options)
        return path, write_checkpoint(tmp_path / "hf", checkpoint, config)

    return both


@pytest.mark.parametrize("case", CASES)
def test_what_the_converter_does_on_purpose_is_named_and_no_difference(convert, case):
    architecture, checkpoint, converted, name, *config = CASES[case]
    paths = convert(architecture, checkpoint, converted, *config)
    for found, side in ((diff(*paths), "a"), (diff(*paths[::-1]), "b")):
        assert (found["differs"], found["only_in_a"], found["only_in_b"]) == (False, [], [])
        assert [(pair[side], pair["identical"]) for pair in found["tensors"]] == [(key, True) for key in converted]
        assert all(name in pair["transform"] if name else not pair["transform"] for pair in found["tensors"])


@pytest.mark.parametrize("case", CASES)
def test_one_changed_weight_is_located_through_any_transform(convert, case):
    architecture, checkpoint, converted, _, *config = CASES[case]
    key, values = next(iter(converted.items()))
    at, values = tuple(size // 2 for size in values.shape), values.copy()
    values[at] += 0.25
    pair = diff(*convert(architecture, checkpoint, converted | {key: values}, *config))["tensors"][0]
    assert (pair["identical"], pair["differing"], pair["max_at"], pair["cause"]) == (False, 1, list(at), None)
    assert pair["max_abs"] == pytest.approx(0.25, 1e-5)


@pytest.mark.parametrize("side", ["gguf", "checkpoint"])
def test_a_tied_output_that_only_one_side_keeps_is_held_against_the_embedding(convert, side):
    checkpoint = {"model.embed_tokens.weight": TABLE} | ({"lm_head.weight": TABLE} if side == "checkpoint" else {})
    converted = {"token_embd.weight": TABLE} | ({"output.weight": TABLE} if side == "gguf" else {})
    found = diff(*convert("llama", checkpoint, converted))
    assert ([pair["transform"] for pair in found["tensors"]], found["differs"]) == ([None, "tied output"], False)


def test_an_output_that_was_lost_is_not_taken_for_tied(convert):
    found = diff(
        *convert("llama", {"model.embed_tokens.weight": TABLE, "lm_head.weight": -TABLE}, {"token_embd.weight": TABLE})
    )
    assert [pair["identical"] for pair in found["tensors"]] == [True, False]


@pytest.mark.parametrize("kind", [None, gguf.GGMLQuantizationType.Q4_0], ids=["exact", "quantized"])
@pytest.mark.parametrize(
    ("architecture", "source", "values", "name", "converted", "said"),
    [
        ("llama", Q_NAME, Q, "attn_q", Q, '"Q/K rows reordered" was left out'),
        ("llama", Q_NAME, Q, "attn_q", reordered(reordered(Q, HEADS), HEADS), "applied twice"),
        ("llama", K_NAME, K, "attn_k", reordered(K, HEADS), "by the number of query heads"),
        ("qwen2", Q_NAME, Q, "attn_q", reordered(Q, HEADS), "not needed"),
        ("gemma", f"{L}input_layernorm.weight", 300 * NORM, "attn_norm", 300 * NORM, '+1" was left out'),
        ("gemma", f"{L}input_layernorm.weight", NORM, "attn_norm", NORM + 1 + 1, '+1" was applied twice'),
        ("gpt2", "h.0.mlp.c_fc.weight", TABLE, "ffn_up", TABLE, '"transposed" was left out'),
        ("qwen2", f"{L}self_attn.o_proj.weight", Q, "attn_output", Q.T.copy(), '"transposed" was applied'),
    ],
)
def test_a_transform_that_was_forgotten_or_repeated_is_the_cause(
    convert, kind, architecture, source, values, name, converted, said
):
    found = diff(*convert(architecture, {source: values}, {f"{B}{name}.weight": converted}, kind=kind))
    (pair,) = found["tensors"]
    assert (pair["identical"], found["differs"]) == (False, True)
    assert said in pair["cause"]
    assert ("be identical" in pair["cause"]) == (not kind or values.ndim == 1)


@pytest.mark.parametrize("flipped", [False, True])
def test_between_two_ggufs_the_cause_names_the_one_with_the_transform(tmp_path, flipped):
    keys = {"llama.attention.head_count": HEADS}
    plain = write_gguf(tmp_path / "plain.gguf", "llama", {f"{B}attn_q.weight": Q}, keys)
    turned = write_gguf(tmp_path / "turned.gguf", "llama", {f"{B}attn_q.weight": reordered(Q, HEADS)}, keys)
    (pair,) = diff(*[plain, turned][:: -1 if flipped else 1])["tensors"]
    assert "once more in turned.gguf than in plain.gguf" in pair["cause"]


def test_unrelated_values_get_no_cause(convert):
    other = np.random.default_rng(1).normal(0, 0.1, Q.shape).astype(np.float32)  # a test's first `normal` may be Q
    (pair,) = diff(*convert("llama", {Q_NAME: Q}, {f"{B}attn_q.weight": other}))["tensors"]
    assert (pair["identical"], pair["cause"]) == (False, None)


def test_an_unknown_architecture_is_paired_by_role_shape_and_values(convert):
    checkpoint = {Q_NAME: Q, f"{L}odd.first": K, f"{L}odd.second": V, f"{L}odd.third": TABLE, f"{L}odd.gain": NORM}
    converted = {f"{B}attn_q.weight": reordered(Q, HEADS), f"{B}x": V, f"{B}y": K, f"{B}z": TABLE.T, f"{B}w": NORM + 1}
    found = diff(*convert("unheard-of", checkpoint, converted))
    assert [(pair["b"].removeprefix(L), pair["paired_by"], pair["transform"]) for pair in found["tensors"]] == [
        ("self_attn.q_proj.weight", "role", "Q/K rows reordered"),
        ("odd.second", "shape", None),
        ("odd.first", "shape", None),
        ("odd.third", "shape", "transposed"),
        ("odd.gain", "shape", "norm offset of +1"),
    ]
    assert found["headline"] == "No difference was found, given a guessed transform in 3 pairs."


def test_a_pattern_pairs_what_no_table_knows_in_either_order(convert):
    checkpoint = {f"net.{layer}.mix.{i}": GATE[i] + layer for layer in range(2) for i in range(12)}
    paths = convert("qwen3moe", checkpoint, {f"blk.{layer}.ffn_gate_exps.weight": GATE + layer for layer in range(2)})
    assert len(diff(*paths)["only_in_b"]) == 24
    for rule in ("net.*.mix.*=blk.*.ffn_gate_exps.weight", " blk.*.ffn_gate_exps.weight = net.*.mix.* "):
        assert [pair["identical"] for pair in diff(*paths, rule)["tensors"]] == [True, True]
    for rule, said in (("net.*=nothing.*", "pairs no tensors"), ("net.0.mix.0", "is no pairing"), ("*****=a", "stars")):
        with pytest.raises(ggufscope.Error, match=said):
            diff(*paths, rule)


def test_weights_that_cannot_be_unpacked_are_not_comparable(convert):
    module = Q_NAME.removesuffix("weight")
    packed = {f"{module}qweight": np.ones((4, HIDDEN), np.int32), f"{module}scales": K, f"{module}qzeros": K}
    found = diff(*convert("llama", packed, {f"{B}attn_q.weight": Q}))
    (pair,) = found["tensors"]
    assert (pair["b"], pair["identical"], pair["rmse"], found["only_in_b"]) == (Q_NAME, None, None, [])
    assert pair["note"].startswith("Not comparable")


def test_only_what_the_converter_drops_or_makes_is_set_aside(convert):
    dropped = {f"{L}self_attn.rotary_emb.inv_freq": NORM, "vision_tower.patch.weight": Q}
    found = diff(*convert("llama", dropped | {K_NAME: K}, {"rope_freqs.weight": NORM, f"{B}attn_v.weight": K}))
    assert {each["name"] for each in found["set_aside"]} == {*dropped, "rope_freqs.weight"}
    assert (found["only_in_a"], found["only_in_b"], found["differs"]) == ([f"{B}attn_v.weight"], [K_NAME], True)


@pytest.mark.parametrize(
    ("config", "key", "value", "differs"),
    [
        ({"rope_theta": 100000}, "llama.rope.freq_base", 1e5, False),
        ({"rope_parameters": {"rope_theta": 1e6}}, "llama.rope.freq_base", 1e4, True),
        ({"rope_scaling": {"type": "linear", "factor": 4}}, "llama.rope.scaling.factor", 2.0, True),
        ({"rope_parameters": {"rope_type": "default"}}, "llama.rope.scaling.type", "yarn", True),
        ({"partial_rotary_factor": 0.5}, "llama.rope.dimension_count", HEAD // 2, False),
        ({"partial_rotary_factor": 0.5}, "llama.rope.dimension_count", HEAD, True),
        ({"rms_norm_eps": 1e-5}, "llama.attention.layer_norm_rms_epsilon", 1e-5, False),
        ({"text_config": {"rms_norm_eps": 1e-6}}, "llama.attention.layer_norm_rms_epsilon", 1e-5, True),
        ({"sliding_window": 4096}, "llama.attention.sliding_window", 512, True),
        ({"sliding_window": None}, "llama.attention.sliding_window", 512, False),
        ({"eos_token_id": [1, 106]}, "tokenizer.ggml.eos_token_id", 106, False),
        ({"eos_token_id": 2}, "tokenizer.ggml.eos_token_id", 0, True),
        ({"rope_scaling": None}, "llama.rope.scaling.factor", 4.0, True),
        ({"rope_scaling": None}, "llama.rope.scaling.factor", 1.0, False),
        ({"rope_scaling": None}, "llama.rope.scaling.type", "none", False),
        ({}, "llama.rope.scale_linear", 2.0, True),
        ({"rope_scaling": {"type": "linear", "factor": 4}}, "llama.rope.scaling.factor", 4.0, False),
        ({"rope_scaling": {"type": "dynamic", "factor": 4}}, "llama.rope.scaling.factor", 4.0, True),
        ({"final_logit_softcapping": None}, "llama.final_logit_softcapping", 30.0, True),
    ],
)
def test_the_configuration_is_held_against_the_keys(convert, config, key, value, differs):
    found = diff(
        *convert("llama", {"model.norm.weight": NORM}, {"output_norm.weight": NORM}, config, keys={key: value})
    )
    assert (list(found["metadata"]), found["differs"]) == ([key] * differs, differs)


SIZES = {"embedding_length": HIDDEN, "attention.head_count": HEADS, "attention.head_count_kv": KV_HEADS}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 512}


@pytest.mark.parametrize(
    ("architecture", "config", "missed"),
    [
        ("llama", {"rope_theta": 5e5}, ["rope.freq_base"]),
        ("llama", {"rope_theta": 1e4, "head_dim": HEAD, "partial_rotary_factor": 1.0, "num_experts": 0}, []),
        ("llama", {"head_dim": 2 * HEAD}, ["attention.key_length", "attention.value_length"]),
        ("llama", {"partial_rotary_factor": 0.5}, ["rope.dimension_count"]),
        ("llama", {"rms_norm_eps": 1e-5, "num_hidden_layers": 1}, ["block_count", "attention.layer_norm_rms_epsilon"]),
        ("qwen2", {"rope_scaling": YARN}, [f"rope.scaling.{x}" for x in ("type", "factor", "original_context_length")]),
        ("llama", {"rope_scaling": {"type": "dynamic", "factor": 2.0}}, []),
        ("llama", {"sliding_window": 4096}, []),  # Mistral's, which llama.cpp does without
        ("gemma3", {"sliding_window": 512}, ["attention.sliding_window"]),
        ("clip", {"rope_theta": 5e5}, []),
    ],
)
def test_an_absent_key_differs_where_llama_cpps_default_does(convert, architecture, config, missed):
    keys = {f"{architecture}.{key}": value for key, value in SIZES.items()}
    found = diff(*convert(architecture, {"w": NORM}, {"w": NORM}, config, keys=keys))
    assert (list(found["metadata"]), found["differs"]) == ([f"{architecture}.{key}" for key in missed], bool(missed))


def test_llama_3_scaling_without_its_tensor_is_a_difference(convert):
    config = {"rope_scaling": {"rope_type": "llama3", "factor": 8.0}}
    for converted in ({}, {"rope_freqs.weight": NORM}):
        found = diff(*convert("llama", {"w": NORM}, {"w": NORM} | converted, config))
        assert ("has no rope_freqs.weight" in " ".join(found["summary"])) == found["differs"] == (not converted)


def test_a_scale_without_a_partner_counts_alike_in_a_and_b(tmp_path):
    scaled, extra = {Q_NAME: FP8, f"{Q_NAME}_scale": NORM[:1]}, f"{L}self_attn.q_proj.input_scale"
    sides = {"scaled": scaled, "extra": scaled | {extra: NORM[:1]}, "plain": {Q_NAME: FP8.astype(np.float32)}}
    scaled, with_extra, plain = (write_checkpoint(tmp_path / name, tensors) for name, tensors in sides.items())
    assert diff(with_extra, scaled)["only_in_a"] == diff(scaled, with_extra)["only_in_b"] == [extra]
    assert diff(with_extra, plain)["only_in_a"] == diff(plain, with_extra)["only_in_b"] == []


UP_EXPERTS = {f"{L}mlp.experts.{i}.up_proj.weight": UP[i] for i in range(3)}


@pytest.mark.parametrize(
    ("checkpoint", "converted"),
    [
        ({"model.embed_tokens.weight": TABLE}, {"token_embd.weight": TABLE[:20]}),
        ({"model.embed_tokens.weight": TABLE[:44]}, {"token_embd.weight": TABLE}),
        ({f"{L}self_attn.v_proj.weight": V}, {f"{B}attn_v.weight": V.ravel()}),
        (UP_EXPERTS | {f"{L}mlp.experts.3.up_proj.weight": Q}, {f"{B}ffn_up_exps.weight": UP[:3]}),
        (UP_EXPERTS | {f"{L}mlp.experts.7.up_proj.weight": UP[3]}, {f"{B}ffn_up_exps.weight": UP[:4]}),
        ({"model.norm.weight": 1 + NORM}, {"output_norm.weight": 1.7 * (1 + NORM)}),
    ],
    ids=["rows of tokens lost", "padding not zero", "flattened", "odd expert", "gap in the experts", "scaled norm"],
)
def test_what_only_resembles_a_transform_is_a_difference_without_a_cause(convert, checkpoint, converted):
    (pair,) = diff(*convert("qwen3moe", checkpoint, converted, keys={"qwen3moe.vocab_size": 44}))["tensors"]
    assert (pair["identical"], pair["cause"]) == (False, None)


def test_an_adapter_whose_q_was_copied_differs_whatever_the_size_of_a_head(convert):
    checkpoint = {f"base_model.model.{L}self_attn.q_proj.lora_B.weight": LORA_B}
    paths = convert("llama", checkpoint, {f"{B}attn_q.weight.lora_b": LORA_B}, {"num_attention_heads": None})
    (pair,) = diff(*paths)["tensors"]
    assert '"Q/K rows reordered" was left out' in pair["cause"]
