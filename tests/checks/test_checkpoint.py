"""Rules that hold a checkpoint's matrices and special ids against its config.json."""

import pytest

from tests.support.changes import alarms
from tests.support.checkpoint_shapes import write_hollow
from tests.support.command import run

SHAPES = {
    "model.embed_tokens.weight": [100, 8],
    "model.norm.weight": [8],
    "model.layers.0.mlp.down_proj.weight": [8, 24],
    "model.layers.0.self_attn.k_proj.weight": [4, 8],
    "model.layers.0.self_attn.o_proj.weight": [8, 8],
}
CONFIG = {"model_type": "llama", "architectures": ["LlamaForCausalLM"], "hidden_size": 8, "intermediate_size": 24}
CONFIG |= {"num_attention_heads": 4, "num_key_value_heads": 2, "eos_token_id": 99, "pad_token_id": -1}
NO_EMBEDDING = {"model.embed_tokens.weight": None}


@pytest.mark.parametrize(
    ("config", "shapes", "expected"),
    [
        ({}, {}, []),
        ({"intermediate_size": 32}, {}, ["config-shape"]),
        ({"num_key_value_heads": 4}, {}, ["config-shape"]),
        ({"head_dim": 4}, {}, ["config-shape"]),
        ({"model_type": "qwen3"}, {}, ["config-shape"]),  # its heads have 128 numbers unless head_dim says otherwise
        ({"model_type": "qwen3", "head_dim": 2}, {}, []),
        ({"eos_token_id": 100}, {}, ["config-token-id"]),
        ({"eos_token_id": [100, 2]}, {}, []),
        ({"pad_token_id": 100}, {}, ["config-token-id"]),
        ({}, NO_EMBEDDING, ["missing-embedding"]),
        ({}, NO_EMBEDDING | {"lm_head.weight": [100, 8]}, []),
        ({"tie_word_embeddings": False}, NO_EMBEDDING | {"lm_head.weight": [100, 8]}, ["missing-embedding"]),
    ],
)
def test_each_contradiction_gives_one_finding(tmp_path, config, shapes, expected):
    kept = {name: shape for name, shape in (SHAPES | shapes).items() if shape}
    assert [each.code for each in alarms(write_hollow(tmp_path / "model", kept, CONFIG | config))] == expected


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors.index.json"])
def test_a_file_that_could_not_be_read_is_no_pass(tmp_path, name):
    folder = tmp_path / "model"
    write_hollow(folder, SHAPES, CONFIG)
    run("check", folder)
    (folder / name).write_text('{"cut": ')
    assert name in run("check", folder, status=2).stdout
