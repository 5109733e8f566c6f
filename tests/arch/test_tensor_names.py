import json

import numpy as np
import pytest
from safetensors.numpy import save_file

from ggufscope.arch import tensor_names
from ggufscope.arch.heads import heads_of
from ggufscope.arch.tensor_names import component_of, in_other_layers
from tests.support.inner import model_of


@pytest.mark.parametrize(
    ("name", "component"),
    [
        ("token_embd.weight", "embedding"),
        ("language_model.lm_head.weight", "output"),
        ("blk.3.attn_output.weight", "attention"),
        ("blk.3.attn_q_norm.weight", "norm"),
        ("h.0.ln_1.bias", "norm"),
        ("blk.3.ffn_gate_inp.weight", "router"),
        ("model.layers.3.mlp.experts.17.up_proj.weight", "experts"),
        ("model.layers.3.mlp.gate_proj.weight", "feed-forward"),
        ("blk.3.ssm_conv1d.weight", "state space"),
        ("rope_freqs.weight", "other"),
    ],
)
def test_a_name_tells_its_component(name, component):
    assert component_of(name) == component


def test_the_same_role_is_found_in_layers_of_the_same_stack_only():
    names = ["blk.10.q.weight", "v.blk.3.q.weight", "blk.2.q.weight", "blk.2.attn.q.weight", "q.weight"]
    assert in_other_layers("blk.2.q.weight", names) == ["blk.2.q.weight", "blk.10.q.weight"]
    assert in_other_layers("q.weight", names) == []


def heads(path, name):
    model = model_of(path)
    return [(h.axis, h.label, h.start, h.size, h.count) for h in heads_of(model, model.tensors[name])]


def test_heads_follow_each_layers_own_count(cases):
    path = cases / "per_layer_heads.gguf"
    assert heads(path, "blk.0.attn_k.weight") == [("rows", "head", 0, 64, 2)]
    assert heads(path, "blk.1.attn_k.weight") == [("rows", "head", 0, 64, 1)]
    assert heads(path, "blk.1.attn_output.weight") == [("cols", "head", 0, 64, 4)]
    assert heads(path, "blk.1.ffn_up.weight") == []


def test_fused_and_transposed_heads(tmp_path):
    names = {"h.0.attn.c_attn.weight": (8, 24), "h.0.attn.c_proj.weight": (8, 8), "vision.0.q_proj.weight": (8, 8)}
    save_file({name: np.zeros(shape) for name, shape in names.items()}, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "gpt2", "n_head": 2, "n_embd": 8}))
    assert [heads(tmp_path, name) for name in names] == [
        [("cols", "Q", 0, 4, 2), ("cols", "K", 8, 4, 2), ("cols", "V", 16, 4, 2)],
        [("rows", "head", 0, 4, 2)],
        [],
    ]


def test_the_names_that_skip_ggufs_table_are_what_it_would_give():
    table = tensor_names._tables()[True, False]
    assert {name: table[name] for name in tensor_names._COMMONEST} == {name: name for name in tensor_names._COMMONEST}
