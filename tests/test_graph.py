"""Expected edges are written from llama.cpp's `src/models` and the modelling files of `transformers`."""

import asyncio
import graphlib
import random
from collections import Counter

import gguf
import pytest

from ggufscope.arch.layers import layout_of
from ggufscope.arch.tensor_names import split_layer
from ggufscope.browser.graph import describe
from ggufscope.graph.layer import layer_flow
from ggufscope.graph.layer_groups import MOST_LAYER_GROUPS
from ggufscope.graph.network import network_of
from ggufscope.model import Model, Tensor, Value, unique_key
from tests.support import inner
from tests.support.checkpoint_shapes import write_gemma4

H = 64
ATTENTION = {"attn_q": (H, H), "attn_k": (16, H), "attn_v": (16, H), "attn_output": (H, H)}
GATED = {"ffn_gate": (96, H), "ffn_up": (96, H), "ffn_down": (H, 96)}
PLAIN = {"ffn_up": (96, H), "ffn_down": (H, 96)}
MAMBA = {"ssm_in": (256, H), "ssm_conv1d": (128, 4), "ssm_x": (36, 128), "ssm_dt": (128, 4), "ssm_out": (H, 128)}
MAMBA |= {"ssm_a": (128, 16), "ssm_d": (128,)}


def norms(*names):
    return dict.fromkeys(names, (H,))


LLAMA = norms("attn_norm", "ffn_norm") | ATTENTION | GATED


def model_of(shapes, architecture="unheard-of", format="gguf", type="F16"):
    tensors, repeats = {}, {}
    for name, shape in shapes.items() if isinstance(shapes, dict) else shapes:
        tensors[unique_key(name, repeats, tensors)] = Tensor(name, type, shape, "file", 0, 0)
    key = "general.architecture" if format == "gguf" else "config.model_type"
    return Model("model", format, {}, {key: Value("string", architecture)}, tensors, [], None)


def stacked(*layers, prefix="blk", **options):
    shapes = {"token_embd.weight": (300, H), "output_norm.weight": (H,)}
    for number, layer in enumerate(layers):
        shapes |= {f"{prefix}.{number}.{role}.weight": shape for role, shape in layer.items()}
    return model_of(shapes, **options)


class Drawn:
    """A graph with every group open. Making one checks that each tensor is in it once, and that it has no cycle."""

    def __init__(self, model):
        async def draw():
            self.network = await network_of(model, await layout_of(model))
            self.layer_groups = list(self.network.layer_groups.values())
            self.layers = [
                await layer_flow(model, layer_group.stack, layer_group.numbers) for layer_group in self.layer_groups
            ]
            self.page = await describe(
                model, self.network, [{"node": n, "layer": -1} for n in self.network.layer_groups]
            )

        asyncio.run(draw())
        self.top = self.network.flow
        flows = [self.top, *self.layers]
        self.nodes = [node for flow in flows for node in flow.nodes]
        assert Counter(key for node in self.nodes for key in keys_in(node)) == Counter(list(model.tensors))
        diagrams = [self.page.top, *(layer_group.diagram for layer_group in self.page.opened)]
        assert sum(row.count for d in diagrams for node in d.nodes for row in node.rows) == len(model.tensors)
        order = graphlib.TopologicalSorter()
        for edge in (edge for flow in flows for edge in flow.edges):
            order.add(edge.target, edge.source)
        order.prepare()

    @property
    def unplaced(self):
        return [key for node in self.nodes if node.kind == "unknown" for key in keys_in(node)]


def keys_in(node):
    return [key for module in node.modules for member in module.members for slot in member.slots for key in slot.keys]


def called(node):
    """A lone module's name, or else the title."""
    lone = len(node.modules) == 1 and not node.title.lower().endswith(("attention", "scan"))
    return node.modules[0].name if lone else node.title


def assert_paths(flow, *paths):
    for path in paths:
        first, *rest = path.split(" > ")
        reached = {node for node in flow.nodes if called(node).endswith(first)}
        for name in rest:
            reached = {e.target for e in flow.edges if e.source in reached and called(e.target).endswith(name)}
            assert reached, f"{path} breaks before {name}"


def results(flow):
    return {called(node): node.result for node in flow.nodes}


def test_llama_has_exactly_the_edges_of_its_implementation():
    drawn = Drawn(stacked(LLAMA, LLAMA, LLAMA))
    (layer,) = drawn.layers
    assert_paths(drawn.top, "tokens > token_embd > Layer × 3 > output_norm > Output > logits", "token_embd > Output")
    assert_paths(
        layer,
        *(f"in > attn_norm > attn_{part} > Grouped attention > attn_output > + > ffn_norm" for part in "qkv"),
        "ffn_norm > ffn_gate > activation > × > ffn_down > + > out",
        "ffn_norm > ffn_up > ×",
        "in > + > + > out",
    )
    assert len(layer.edges) == 20
    assert results(layer).items() >= {"attn_k": "n × 16", "×": "n × 96", "Grouped attention": "n × 64"}.items()
    assert results(drawn.top)["Output"] == "n × 300"


EXPERTS = {"ffn_gate_inp": (8, H), "ffn_gate_exps": (8, 32, H), "ffn_up_exps": (8, 32, H), "ffn_down_exps": (8, H, 32)}
SHARED = {f"{role}_shexp": shape for role, shape in GATED.items()}
FUSED = {"attn_qkv": (192, H), "attn_output": (H, H)}
LATENT = {"attn_q_a": (24, H), "attn_q_a_norm": (24,), "attn_q_b": (96, 24), "attn_kv_a_mqa": (40, H)}
LATENT |= {"attn_kv_a_norm": (32,), "attn_kv_b": (128, 32), "attn_output": (H, H)}
DELTA = {"attn_qkv": (192, H), "attn_gate": (H, H), "ssm_conv1d": (192, 4), "ssm_beta": (4, H), "ssm_out": (H, H)}
FUSED_DELTA = {"attn_qkv_gate": (256, H), "ssm_conv1d": (192, 4), "ssm_beta_alpha": (8, H), "ssm_out": (H, H)}
ONE_HEAD = {"attn_q_a": (24, H), "attn_q_b": (96, 24), "attn_kv": (24, H)}
ONE_HEAD |= {"attn_output_a": (32, 48), "attn_output_b": (H, 32)}
RWKV = {f"time_mix_{part}": (H, H) for part in ("key", "value", "receptance", "gate", "output")}
RWKV |= {"channel_mix_key": (96, H), "channel_mix_value": (H, 96)} | norms("time_mix_ln", "attn_norm", "attn_norm_2")
SHORT = {"shortconv.in_proj": (192, H), "shortconv.conv": (H, 3), "shortconv.out_proj": (H, H)}
LAYERS = {
    "phi3": (norms("attn_norm", "ffn_norm") | FUSED | PLAIN, "attn_qkv > Attention > attn_output > + > ffn_norm"),
    "falcon": (
        norms("attn_norm", "attn_norm_2") | FUSED | PLAIN,
        "in > attn_norm_2 > attn_qkv",
        "in > attn_norm > ffn_up > activation > ffn_down > + > out",
        "attn_output > + > out",
    ),
    "gptneox": (norms("attn_norm", "ffn_norm") | FUSED | PLAIN, "in > ffn_norm > ffn_up", "attn_output > + > out"),
    "command-r": (norms("attn_norm") | ATTENTION | GATED, "attn_norm > attn_q", "attn_norm > ffn_gate"),
    "olmo2": (
        norms("post_attention_norm", "post_ffw_norm") | ATTENTION | GATED,
        "in > attn_q",
        "attn_output > post_attention_norm > + > ffn_up > × > ffn_down > post_ffw_norm > + > out",
    ),
    "gpt-oss": (
        norms("attn_norm", "post_attention_norm") | ATTENTION | EXPERTS,
        "attn_output > + > post_attention_norm > ffn_gate_inp",
    ),
    "deepseek2": (
        norms("attn_norm", "ffn_norm") | LATENT | EXPERTS | SHARED,
        "attn_norm > attn_q_a > attn_q_a_norm > attn_q_b > Latent attention > attn_output",
        "attn_norm > attn_kv_a_mqa > attn_kv_a_norm > attn_kv_b > Latent attention",
        "ffn_norm > ffn_gate_inp > choose k experts > ffn_up_exps > × > ffn_down_exps > weighted sum > + > + > out",
        "ffn_norm > ffn_up_shexp > × > ffn_down_shexp > + > + > out",
    ),
    "mamba": (
        norms("attn_norm") | MAMBA,
        "attn_norm > ssm_in > ssm_conv1d > ssm_x > ssm_dt > Selective scan > × > ssm_out > + > out",
        "ssm_in > ×",
    ),
    "falcon-h1": (LLAMA | MAMBA, "attn_norm > ssm_in", "attn_norm > attn_q", "ssm_out > + > + > ffn_norm"),
    "qwen35": (
        norms("attn_norm", "post_attention_norm", "ssm_norm") | DELTA | GATED,
        "attn_qkv > ssm_conv1d > Linear attention > ssm_norm > × > ssm_out > + > post_attention_norm > ffn_up",
        "attn_norm > attn_gate > ×",
    ),
    "qwen4exp": (
        norms("attn_norm", "post_attention_norm", "ssm_norm") | FUSED_DELTA | GATED,
        "attn_norm > attn_qkv_gate > ssm_conv1d > Linear attention > ssm_norm > × > ssm_out > + > post_attention_norm",
        "attn_norm > ssm_beta_alpha > Linear attention",
        "attn_qkv_gate > ×",
    ),
    "deepseek4": (
        norms("attn_norm", "ffn_norm") | ONE_HEAD | EXPERTS,
        "attn_norm > attn_q_a > attn_q_b > Attention > attn_output_a > attn_output_b > + > ffn_norm",
        "attn_norm > attn_kv > Attention",
    ),
    "rwkv6": (
        RWKV,
        "time_mix_key > WKV recurrence > time_mix_ln > × > time_mix_output > + > attn_norm_2 > Token shift",
    ),
    "lfm2": (norms("attn_norm", "ffn_norm") | SHORT | GATED, "in_proj > × > shortconv.conv > × > out_proj > +"),
}


@pytest.mark.parametrize("architecture", LAYERS)
def test_a_layer_is_wired_as_its_implementation_is(architecture):
    layer, *paths = LAYERS[architecture]
    drawn = Drawn(stacked(layer, architecture=architecture))
    assert_paths(drawn.layers[0], *paths)
    assert not drawn.unplaced


def test_the_embedding_norm_of_lfm2_comes_last():
    shapes = {"token_embd.weight": (300, H), "token_embd_norm.weight": (H,), "blk.0.attn_norm.weight": (H,)}
    assert_paths(Drawn(model_of(shapes, "lfm2")).top, "token_embd > Layer × 1 > token_embd_norm > Output")


def test_interleaved_layers_layer_group_side_by_side():
    mamba = norms("attn_norm", "ffn_norm") | MAMBA | GATED
    drawn = Drawn(stacked(*[mamba, mamba, LLAMA, mamba] * 2))
    assert [layer_group.numbers for layer_group in drawn.layer_groups] == [[0, 1, 3, 4, 5, 7], [2, 6]]
    assert_paths(drawn.top, *(f"token_embd > Layer × {n} > layers 0–7 take turns > output_norm" for n in (6, 2)))


def test_a_layer_that_drafts_tokens_is_a_branch_of_its_own():
    drawn = Drawn(stacked(LLAMA, LLAMA, LLAMA | {"nextn.eh_proj": (H, 2 * H)}))
    assert_paths(drawn.top, "Layer × 2 > output_norm", "Layer × 2 > Layer × 1 > draft tokens")
    assert drawn.layer_groups[1].difference == "with eh_proj"


def test_gemma4_has_its_tower_shared_keys_and_per_layer_inputs(tmp_path):
    drawn = Drawn(inner.model_of(write_gemma4(tmp_path)))
    assert [len(layer_group.numbers) for layer_group in drawn.layer_groups] == [16, 20, 4, 15, 3]
    assert not drawn.unplaced
    assert_paths(
        drawn.top,
        "image > input_proj > + > Vision layer × 16 > embedding_projection > insert > Layer × 20",
        "tokens > embed_tokens_per_layer > + > Layer × 3 > layers 24–41 take turns > norm > Output",
    )
    assert_paths(
        drawn.layers[3],
        "K, V of an earlier layer > Grouped attention > o_proj > post_attention_layernorm > +",
        "+ > pre_feedforward_layernorm > up_proj > × > down_proj > post_feedforward_layernorm > +",
        "+ > per_layer_input_gate > × > per_layer_projection > post_per_layer_input_norm > + > layer_scalar > out",
    )
    assert [results(layer)["self_attn.q_proj"] for layer in drawn.layers[1:3]] == ["n × 2048", "n × 4096"]


HUB = {
    "openai-community/gpt2": (
        ["wpe > + > Layer × 12 > ln_f > Output > logits", "wte > Output"],
        ["in > ln_1 > c_attn > Attention > attn.c_proj > + > ln_2 > c_fc > activation > mlp.c_proj > + > out"],
        {"attn.c_attn": "n × 2304", "mlp.c_fc": "n × 3072", "mlp.c_proj": "n × 768"},
    ),
    "google-t5/t5-small": (
        ["shared > Encoder layer × 1 > Encoder layer × 5 > final_layer_norm > Decoder layer × 5", "shared > Output"],
        ["encoder output > EncDecAttention.k > Cross-attention > EncDecAttention.o > + > layer.2.layer_norm > wi"],
        {"layer.1.EncDecAttention.k": "m × 512", "layer.2.DenseReluDense.wi": "n × 2048"},
    ),
    "google-bert/bert-base-uncased": (
        ["token_type_embeddings > + > LayerNorm > Layer × 12 > transform.dense > LayerNorm > predictions > logits"],
        ["in > query > Attention > dense > + > LayerNorm > intermediate.dense > activation > dense > + > LayerNorm"],
        {"intermediate.dense": "n × 3072"},
    ),
    "openai/whisper-tiny": (
        ["audio > Convolutions > + > Encoder layer × 4 > layer_norm > Decoder layer × 4 > layer_norm > Output"],
        ["+ > encoder_attn_layer_norm > encoder_attn.q_proj > Cross-attention > out_proj > + > final_layer_norm > fc1"],
        {"fc1": "n × 1536"},
    ),
}


@pytest.mark.parametrize("repo", HUB)
def test_hub_models_are_placed_whole_from_their_headers(network, repo):
    top, layer, shapes = HUB[repo]
    drawn = Drawn(inner.model_of(repo))
    assert_paths(drawn.top, *top)
    assert_paths(drawn.layers[-1], *layer)
    assert results(drawn.layers[-1]).items() >= shapes.items()
    assert not drawn.unplaced


def test_bart_shares_its_embedding_and_normalises_after_each_sum():
    layer = {f"self_attn.{part}_proj": (H, H) for part in ("q", "k", "v", "out")} | {"fc1": (96, H), "fc2": (H, 96)}
    layer |= norms("self_attn_layer_norm", "final_layer_norm")
    side = {f"layers.0.{role}": shape for role, shape in layer.items()} | {"embed_positions": (10, H)}
    shapes = {f"model.{tower}.{name}.weight": side[name] for tower in ("encoder", "decoder") for name in side}
    drawn = Drawn(model_of(shapes | {"model.decoder.embed_tokens.weight": (300, H)}, "bart", "safetensors"))
    assert_paths(drawn.top, "embed_tokens > + > Encoder layer × 1", "embed_tokens > Embedding > + > Decoder layer × 1")
    assert_paths(drawn.layers[0], "in > + > self_attn_layer_norm > fc1 > activation > fc2 > + > final_layer_norm > out")


def test_packed_weights_give_no_widths():
    layer = {"self_attn.q_proj": (H, 8), "self_attn.o_proj": (H, 8)}
    drawn = Drawn(stacked(layer, prefix="model.layers", format="safetensors", type="U32"))
    assert set(results(drawn.layers[0]).values()) == {""}


def test_experts_that_are_stacked_input_first_give_their_true_widths():
    shapes = {"post_attention_layernorm.weight": (H,), "mlp.experts.gate_up_proj": (8, H, 96)}
    shapes["mlp.experts.down_proj"] = (8, 48, H)
    drawn = Drawn(model_of({f"model.layers.0.{role}": shape for role, shape in shapes.items()}, format="safetensors"))
    expected = {"mlp.experts.gate_up_proj": "n × k × 96", "activation": "n × k × 48", "weighted sum": "n × 64"}
    assert results(drawn.layers[0]).items() >= expected.items()


def test_unknown_and_repeated_names_stay_out_of_the_flow():
    shapes = [(t.name, t.shape) for t in stacked(LLAMA | {"wormhole": (H, H)}).tensors.values()]
    drawn = Drawn(model_of([*shapes, ("token_embd.weight", (1, H)), ("blk.0.attn_q.weight", (H, H)), ("odd", ())]))
    assert sorted(drawn.unplaced) == ["blk.0.attn_q.weight#2", "blk.0.wormhole.weight", "odd", "token_embd.weight#2"]
    ends = [node for flow in (drawn.top, *drawn.layers) for edge in flow.edges for node in (edge.source, edge.target)]
    assert "unknown" not in {node.kind for node in ends}


def test_each_tensor_of_every_gguf_architecture_appears_once():
    for architecture, tensors in gguf.MODEL_TENSORS.items():
        names = {gguf.TENSOR_NAMES[tensor].format(bid=layer) for tensor in tensors for layer in range(2)}
        shapes = {f"{name}.{end}": (H, H) for name in sorted(names) for end in ("weight", "bias")}
        drawn = Drawn(model_of(shapes, gguf.MODEL_ARCH_NAMES[architecture]))
        assert len(drawn.unplaced) < len(shapes) or not shapes or architecture.name == "WAVTOKENIZER_DEC"


def test_each_tensor_appears_once_whatever_the_names():
    known = [name.format(bid=0) for name in gguf.TENSOR_NAMES.values()]
    in_layer = [name for name in known if name.startswith("blk.")]
    for seed in range(300):
        rng = random.Random(seed)
        names = rng.choices(known, k=rng.randrange(150)) + rng.choices(in_layer, k=rng.randrange(80))
        names += [".".join(rng.choices(["0", "1", "a", "", "encoder", "experts", "<", "norm"], k=4)) for _ in range(9)]
        shapes = [
            (name + rng.choice([".weight", ".bias", ""]), (rng.randrange(3),) * rng.randrange(4)) for name in names
        ]
        assert Drawn(model_of(shapes, format=rng.choice(["gguf", "safetensors"]))).nodes


def test_layers_that_differ_only_in_shape_share_a_layer_group_past_the_limit():
    drawn = Drawn(stacked(*(LLAMA | {"ffn_up": (n + 1, H)} for n in range(MOST_LAYER_GROUPS + 1))))
    assert len(drawn.layer_groups) == 1
    assert results(drawn.layers[0])["ffn_up"] == ""


@pytest.mark.parametrize("pattern", ["blk.{0}.own{0}", "loose{0}", "stack{0}.0.x", "blk.0.own{0}"])
def test_thousands_of_unlike_tensors_are_summarised(pattern):
    page = Drawn(model_of({pattern.format(n): (1,) for n in range(3000)})).page
    diagrams = [page.top, *(layer_group.diagram for layer_group in page.opened)]
    assert sum(1 + len(node.rows) for diagram in diagrams for node in diagram.nodes) < 150


def test_each_of_llama_cpps_own_models_is_drawn_with_its_attention_in_place(arch_models):
    for path in sorted(arch_models.glob("*.gguf")):
        unplaced = Drawn(inner.model_of(path)).unplaced
        assert [key for key in unplaced if split_layer(key)[1] in ("attn_q.weight", "attn_q_b.weight")] == [], path.name
