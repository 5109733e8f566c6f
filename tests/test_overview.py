"""The overview states right facts, here as `report --json` gives them."""

import asyncio
import json
import re
import subprocess
from math import prod

import pytest

import ggufscope
from ggufscope.arch.layers import layout_of
from ggufscope.overview import overview_of
from tests.support import ggml
from tests.support.checkpoint_shapes import WIDE_LAYERS, write_gemma4, write_hollow
from tests.support.command import run, run_json
from tests.support.gguf_bytes import STR, U32, Tensor, write
from tests.support.inner import model_of
from tests.support.tiny_models import TYPE_F16, named, swapped, tiny_llama, weights, write_safetensors


def overview(path):
    async def describe(model):
        return await overview_of(model, await layout_of(model))

    return asyncio.run(describe(model_of(path)))


def facts(found):
    return {fact.label: fact.value for fact in found.facts}


def components(found):
    return {portion.label: portion.parameters for portion in found.components}


def test_a_checkpoint_shaped_like_gemma_4(tmp_path):
    folder = write_gemma4(tmp_path / "gemma")
    report = run_json("report", folder)
    found, (text, vision) = report["overview"], report["overview"]["stacks"]
    assert [report["summary"][key] for key in ("layers", "heads", "kv_heads", "tied_embeddings")] == [42, 8, 2, True]
    assert (text["prefix"], text["layers"]) == ("model.language_model.layers", 42)
    assert (vision["title"], vision["layers"]) == ("Vision tower", 16)
    assert text["differences"][0] == "Layers 24–41 have no K or V of their own."
    assert text["differences"][1].startswith("Layers 5, 11, 17, 23, 29, 35, 41 have a wider q_proj (4096 × 2560, not")
    assert text["differences"][2].startswith("Layers 5, 11, 17, 23 have a wider k_proj")
    assert len(text["differences"]) == 3
    assert text["groups"][2:] == [WIDE_LAYERS[:4], WIDE_LAYERS[4:]]
    assert (text["roles"]["layer_scalar"], text["roles"]["self_attn.k_proj.weight"]) == (42, 24)
    assert "model.language_model.embed_tokens_per_layer.weight" in found["outside"]
    shares = {portion["label"]: portion["parameters"] for portion in found["components"]}
    assert shares["per-layer embedding"] == 42 * 256 * (262144 + 3 * 2560) + 256
    assert sum(shares.values()) == report["parameters"]
    printed = run("report", folder).stdout
    for fact in (
        "per-layer embeddings, 256 weights for each of 42 layers",
        "tied: there is no lm_head",
        *text["differences"],
    ):
        assert fact in printed.partition("\nMetadata")[0]


def test_without_its_configuration_the_names_still_tell(tmp_path):
    folder = write_gemma4(tmp_path / "gemma")
    (folder / "config.json").unlink()
    assert facts(overview(folder)).items() >= {"Layers": "42", "Hidden size": "2,560", "Vision layers": "16"}.items()


# The parameter counts are those of the papers and model cards, less what the files leave out or add.
@pytest.mark.parametrize(
    ("repo", "stated", "shares", "stacks"),
    [
        (
            "openai-community/gpt2",
            {"Layers": "12", "Hidden size": "768", "Heads": "12", "Context": "1,024", "Vocabulary": "50,257"},
            {"masks (not trained)": 12 * 1024**2, "embedding": (50257 + 1024) * 768, "attention": 12 * 4 * 769 * 768},
            ["Layers"],
        ),
        (
            "google-t5/t5-small",
            {"Layers": "6 + 6", "Hidden size": "512", "Heads": "8", "Parameters": "60.5M"},
            {"feed-forward": 12 * 2 * 512 * 2048, "attention": 18 * 4 * 512**2 + 3 * 32 * 8},
            ["Encoder", "Decoder"],
        ),
        (
            "google-bert/bert-base-uncased",
            {"Layers": "12", "Context": "512", "Vocabulary": "30,522", "Parameters": "110.1M"},
            {"embedding": (30522 + 512 + 2) * 768, "feed-forward": 12 * (2 * 768 * 3072 + 3072 + 768)},
            ["Layers"],
        ),
        (
            "openai/whisper-tiny",
            {"Layers": "4 + 4", "Hidden size": "384", "Heads": "6", "Context": "448", "Parameters": "37.8M"},
            {"attention": 12 * (4 * 384**2 + 3 * 384), "embedding": (51865 + 448 + 1500) * 384},
            ["Encoder", "Decoder"],
        ),
    ],
)
def test_hub_models_from_their_headers(network, repo, stated, shares, stacks):
    found = overview(repo)
    assert facts(found).items() >= stated.items()
    assert components(found).items() >= shares.items()
    assert [stack.title for stack in found.stacks] == stacks
    assert "The output is tied" in found.embedding[-1]


@pytest.mark.parametrize("name", ["Q4_K_M", "IQ3_M"])
def test_fallbacks_are_those_that_llama_quantize_warns_of(real, name):
    command = [ggml.prefix() / "bin" / "llama-quantize", "--dry-run", real / "smol-BF16.gguf", name]
    log = subprocess.run(command, capture_output=True, text=True, errors="replace").stderr
    expected = dict(re.findall(r"warning: (\S+) .*required for type +(\S+)\)", log))
    report = run_json("report", real / f"smol-{name}.gguf")
    found = report["overview"]["fallbacks"]
    assert len(found) == 180
    assert found.keys() == expected.keys()
    assert all(wanted.lower() in (expected[key].lower(), "an iq type") for key, wanted in found.items())
    assert report["overview"]["label"] == name


def test_a_deliberate_mix_is_no_fallback(tmp_path):
    sizes = {8: 34, 6: 22, 2: 18}  # of a block of 32, for Q8_0, Q5_0 and Q4_0

    def matrix(name, cols, kind):
        return Tensor(name, (cols, 1), kind, cols // 32 * sizes[kind])

    tensors = [
        matrix("blk.0.attn_v.weight", 256, 8),  # its rows fit Q6_K
        matrix("blk.0.attn_q.weight", 288, 8),  # Q4_K would have fallen back to Q5_0
        matrix("output.weight", 288, 8),
        matrix("blk.0.attn_output.weight", 288, 2),  # no standard mix lowers it
        weights("blk.0.ffn_gate.weight", (288, 1), TYPE_F16),
        matrix("blk.0.ffn_up.weight", 288, 6),
        weights("blk.0.ffn_down.weight", (100, 1), TYPE_F16),
    ]
    write(tmp_path / "k.gguf", {"general.file_type": (U32, 15)}, tensors)
    assert {key for each in overview(tmp_path / "k.gguf").fallbacks for key in each.tensors} == {
        "blk.0.ffn_up.weight",
        "blk.0.ffn_down.weight",
    }
    write(tmp_path / "q8.gguf", {"general.file_type": (U32, 7)}, tensors[:6])
    assert overview(tmp_path / "q8.gguf").fallbacks == []


def test_each_kind_of_file_is_told_apart(synthetic, cases, tmp_path):
    metadata, _ = tiny_llama()
    write(tmp_path / "vocabulary", metadata)
    write(tmp_path / "projector", {"general.architecture": (STR, "clip")}, [weights("v.blk.0.ln1.weight", (32,))])
    write(tmp_path / "adapter", {"general.type": (STR, "adapter")}, [weights("blk.0.attn_q.weight.lora_a", (32, 2))])
    peft = {f"base_model.model.layers.0.q_proj.lora_{part}.weight": [2, 2] for part in "AB"}
    kinds = {
        synthetic / "m-Q8_0.gguf": "model",
        synthetic / "imatrix.gguf": "imatrix",
        synthetic / "control-vector.gguf": "control vector",
        synthetic / "all-types.gguf": "tensors",
        cases / "diffusion_without_metadata.gguf": "diffusion",
        write_hollow(tmp_path / "peft", peft): "adapter",
        **{tmp_path / kind: kind for kind in ("vocabulary", "projector", "adapter")},
    }
    assert {path: overview(path).kind for path in kinds} == kinds


def layers(count, make):
    return {f"model.layers.{i}.{name}.weight": shape for i in range(count) for name, shape in make(i).items()}


ATTENTION = {f"self_attn.{part}_proj": [8, 8] for part in "qkvo"}
DENSE = {f"mlp.{part}_proj": [8, 8] for part in ("gate", "up", "down")}


def test_experts_stored_one_by_one_and_the_parameters_that_are_active(tmp_path):
    experts = {f"mlp.experts.{e}.{part}_proj": [4, 8] for e in range(16) for part in ("gate", "up", "down")}
    experts |= {"mlp.gate": [16, 8]} | {f"mlp.shared_experts.{part}_proj": [2, 8] for part in ("gate", "up", "down")}
    config = {"model_type": "new", "n_routed_experts": 16, "num_experts_per_tok": 2}
    found = overview(write_hollow(tmp_path / "m", layers(5, lambda i: ATTENTION | (experts if i else DENSE)), config))
    assert found.active_parameters == found.parameters - 4 * 14 * 3 * 32
    assert found.stacks[0].roles["mlp.experts.*.up_proj.weight"] == 64
    assert found.stacks[0].differences == [
        "Layer 0 has a dense feed-forward block, and no experts, shared experts or router."
    ]


MAMBA = {f"mamba.{part}": [8, 8] for part in ("in_proj", "conv1d", "x_proj", "out_proj")}


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (
            lambda i: DENSE | (ATTENTION if i % 4 == 3 else MAMBA),
            "Layers 3, 7 have attention, and no state-space or recurrent block.",
        ),
        (lambda i: {"zork": [2]} | ({"frob.in": [2]} if i > 5 else {}), "Only layers 6, 7 have frob.in."),
        (lambda i: {"zork": [2]} | ({} if i == 2 else {"quux": [2]}), "Layer 2 has no quux."),
        (lambda i: {"zork": [2, 2 if i == 1 else 4]}, "Layer 1 has a narrower zork (2 × 2, not 2 × 4)."),
        (lambda i: {"zork": [i + 1]}, "The shape of zork changes from layer to layer."),
        (lambda i: {} if i in (3, 4) else {"zork": [2]}, "No tensor belongs to layers 3–4."),
        (
            lambda i: ATTENTION if i < 2 else {"self_attn.q_proj": [8, 8], "self_attn.o_proj": [8, 8]},
            "Layers 2–7 have no K or V of their own.",
        ),
    ],
)
def test_layers_that_differ_are_described_whatever_their_names(tmp_path, make, said):
    assert overview(write_hollow(tmp_path / "m", layers(8, make))).stacks[0].differences[-1] == said


@pytest.mark.parametrize(
    ("ne", "said"),
    [
        ((256, 300), "normal layout"),
        ((256, 320), "20 rows belong to no token"),
        ((256, 290), "10 of them have no row"),
        ((300, 256), "is transposed"),
    ],
)
def test_only_an_embedding_with_a_column_for_each_token_is_called_transposed(tmp_path, ne, said):
    metadata, tensors = tiny_llama()
    write(tmp_path / "m", metadata, swapped(tensors, weights(named(tensors, "token_embd.weight").name, ne, TYPE_F16)))
    text = " ".join(overview(tmp_path / "m").embedding)
    assert said in text
    assert f"{ne[1]} × {ne[0]}" in text
    assert f"ne = {list(ne)}" in text
    assert ("transposed" in text) == (ne == (300, 256))
    assert "separate matrix: output.weight" in text


def test_every_odd_or_broken_file_that_opens_has_an_overview(cases):
    described = 0
    for path in cases.iterdir():
        try:
            found = overview(path)
        except ggufscope.Error:
            continue
        assert sum(components(found).values()) == found.parameters
        described += 1
    assert described > 20
    assert (
        "Part of the model is missing" in overview(next(cases.glob("missing_shard-00001*"))).stacks[0].differences[-1]
    )


def packed(suffixes):
    """Two layers of one 64 × 64 matrix, stored as (name, dtype, shape)."""
    width = {"U8": 1, "F16": 2, "I32": 4, "U32": 4}
    return {
        f"model.layers.{i}.mlp.up_proj{name}": (dtype, shape, bytes(width[dtype] * prod(shape)))
        for i in range(2)
        for name, dtype, shape in suffixes
    }


@pytest.mark.parametrize(
    ("config", "stored", "bits"),
    [
        (
            {"quantization_config": {"quant_method": "gptq", "bits": 4}},
            [(".qweight", "I32", [8, 64]), (".scales", "F16", [1, 64]), (".qzeros", "I32", [1, 8])],
            4 + (16 + 4) / 64,
        ),
        ({"quantization": {"bits": 8}}, [(".weight", "U32", [64, 16]), (".scales", "F16", [64, 1])], 8.25),
        (
            {"quantization_config": {"quant_method": "mxfp4"}},
            [("_blocks", "U8", [64, 2, 16]), ("_scales", "U8", [64, 2])],
            4.25,
        ),
    ],
    ids=["GPTQ", "MLX", "MXFP4"],
)
def test_packed_weights_count_one_by_one(tmp_path, config, stored, bits):
    write_safetensors(tmp_path / "model.safetensors", packed(stored))
    (tmp_path / "config.json").write_text(json.dumps(config))
    report = run_json("report", tmp_path)
    assert (report["parameters"], report["bits_per_weight"]) == (2 * 64 * 64, bits)
    assert sum(portion["parameters"] for portion in report["overview"]["components"]) == 2 * 64 * 64


def test_a_lost_key_matrix_is_not_taken_for_sharing(tmp_path):
    lacking = {name: shape for name, shape in ATTENTION.items() if "k_proj" not in name}
    found = overview(write_hollow(tmp_path / "m", layers(4, lambda i: lacking if i == 3 else ATTENTION)))
    assert found.stacks[0].differences == ["Layer 3 has no k_proj."]


def test_an_encoder_without_its_configuration_is_not_called_tied(tmp_path):
    shapes = {"shared.weight": [10, 8], "encoder.block.0.layer.0.SelfAttention.q.weight": [8, 8]}
    assert "There is no output matrix" in overview(write_hollow(tmp_path / "m", shapes)).embedding[-1]


def test_the_stack_beside_the_embedding_is_the_model_even_if_another_is_deeper(tmp_path):
    tower = {f"ears.blocks.{i}.w.weight": [2] for i in range(9)}
    shapes = tower | layers(3, lambda i: ATTENTION) | {"model.embed_tokens.weight": [10, 8]}
    assert facts(overview(write_hollow(tmp_path / "m", shapes)))["Layers"] == "3"


@pytest.mark.parametrize(
    "linear",
    [
        {"attn_qkv": 96, "attn_gate": 32, "ssm_beta": 4, "ssm_alpha": 4},
        {"attn_qkv_gate": 128, "ssm_beta_alpha": 8},
    ],
    ids=["apart", "fused"],
)
def test_the_projections_of_linear_attention_count_as_state_space(tmp_path, linear):
    tensors = [
        weights(f"blk.{number}.{name}.weight", (64, rows), TYPE_F16)
        for number, layer in enumerate([linear, {"attn_q": 64}])
        for name, rows in layer.items()
    ]
    write(path := tmp_path / "model.gguf", {"general.architecture": (STR, "qwen35")}, tensors)
    assert components(overview(path)) == {"state space": 64 * 136, "attention": 64 * 64}
