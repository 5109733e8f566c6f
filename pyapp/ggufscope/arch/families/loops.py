"""Models that run some of their layers several times, and Inkling, which has such a form."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ggufscope.arch import constraints, folds, transforms
from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.caches import Cache, Window
from ggufscope.arch.checkpoint import names as n
from ggufscope.arch.constraints import each_layer, positive
from ggufscope.arch.conversion import (
    NEGATIVE_EXP,
    PERMUTE_QK,
    Derived,
    Drop,
    Entry,
    Names,
    Rename,
    Step,
    Unchecked,
    transpose,
)
from ggufscope.arch.decoder import Decoder
from ggufscope.arch.hparams import HParams, as_count
from ggufscope.arch.parts import Tensors, each, either, gated, joined, stack, when, with_biases
from ggufscope.arch.record import NEW, Architecture, Quantized
from ggufscope.arch.settings import layers
from ggufscope.arch.settings.record import (
    MAIN_LAYERS,
    NORMALIZED,
    SIGMOID,
    Derivations,
    Settings,
)
from ggufscope.arch.transforms import Context
from ggufscope.quants.block import Array

NANBEIGE = Architecture(
    "nanbeige",
    stack(p.ROPED, p.NORMS, p.ATTENTION, p.DENSE),
    cache=Cache(loops="layers", from_config=False),
    recent=NEW,
    classes="Nanbeige*",
    conversion=[PERMUTE_QK],
    settings=Settings(
        meant={
            "num_loops": lambda c: max(c.get("num_loops", 1), 1),
            "skip_loop_final_norm": lambda c: c.get("skip_loop_final_norm", False),
        },
        reads=["num_loops", "skip_loop_final_norm"],
        assumes={"num_loops": 1, "skip_loop_final_norm": False},
    ),
    forward=Decoder("norm", needs_keys={"num_loops": 1}),
)


# In the next two, block_count counts each run of a layer.
def _layers_per_stack(source: HParams) -> int:
    return as_count(source.config("num_layers_per_stack")) or source.n_layer


_HRM_MEANT: Derivations = {
    MAIN_LAYERS: lambda c: c["num_layers_per_stack num_hidden_layers"] * c["H_cycles"] * (c["L_cycles"] + 1),
    k.EMBEDDING_SCALE: lambda c: c.get("embedding_scale") or 1 / c.get("initializer_range", 0.02),
    "hrm.layers_per_stack": "num_layers_per_stack num_hidden_layers",
    "hrm.h_cycles": "H_cycles",
    "hrm.l_cycles": "L_cycles",
    "hrm.prefix_lm": lambda c: c.get("prefix_lm", False),
}

HRM_TEXT = Architecture(
    "hrm_text",
    stack("output? n_embd n_vocab, hrm.z_l_init. n_embd", p.ATTENTION, p.GATE, p.DENSE, depth="2*n_layer_stack"),
    keys=[k.RMS_EPSILON, "hrm.layers_per_stack", "hrm.h_cycles", "hrm.l_cycles"],
    cache=Cache(loops="passes", from_config=False),
    constraints=[positive("hrm.h_cycles"), positive("hrm.l_cycles")],
    recent=NEW,
    classes="HrmText*",
    conversion=[
        Rename(r"^L_module\.", ""),
        Rename(r"^H_module\.layers\.([0-9]{1,9})\.", "layers.{}.", _layers_per_stack),
        Names(
            "attn_gqkv attn.gqkv_proj, attn_output attn.o_proj, attn_gate self_attn.gate_proj, hrm.z_l_init z_L_init",
            "ffn_gate_up mlp.gate_up_proj",
        ),
    ],
    settings=Settings(meant=_HRM_MEANT, reads=[k.EMBEDDING_SCALE, "hrm.prefix_lm"], assumes={"hrm.prefix_lm": False}),
)
_DEPTH_MEMORY = joined(
    "depth_mem_state_write n_embd n_mem, depth_mem_meta_write n_route+3 n_mem",
    "depth_mem_entry_bias n_mem n_attending+n_pass",
    with_biases(each("key value", "n_mem n_mem", "depth_mem_")),
    with_biases("depth_mem_query n_embd n_mem, depth_mem_out n_mem n_embd, depth_mem_stream_gate n_embd hc"),
    *(each("state retr diff", "n_embd n_route", name) for name in ("depth_mem_route_", "cont_hidden_")),
    each("depth_mem_route_hist cont_hidden_route", "n_route n_route"),
    each("depth_mem_route.bias cont_hidden.bias", "n_route"),
    with_biases("cont_output n_route 1"),
)
_PASS_LORA = "attn_pass_lora_down n_embd n_lora_pass, attn_pass_lora_up n_lora_pass n_embd_qkv, attn_pass_gate n_pass"
_FEATURES = {"depth_mem_route": "state retr diff hist", "cont_hidden": "state retr diff route"}
_METIS_CONVERSION: list[Entry] = [
    Names(
        "token_embd embedding, stream_embd stream_embeddings., attn_norm mixer_connection.norm",
        "ffn_norm moe_connection.norm, attn_qkv mixer.qkv, attn_output mixer.out",
        "attn_pass_lora_down mixer.pass_lora_down, attn_pass_lora_up mixer.pass_lora_up",
        n.mamba("mixer.impl.mixer"),
        n.under("moe", "ffn_gate_inp expert_router, exp_probs_b.bias selection_bias, ffn_exp_embd expert_embeddings."),
        n.under("moe", "ffn_latent_down latent_down, ffn_latent_up latent_up"),
        n.under("moe.local_experts", "ffn_gate_up_exps gate_up, ffn_down_exps down"),
        n.under("moe.shared_expert", "ffn_gate_up_shexp gate_up, ffn_down_shexp down"),
        n.under("depth_memory", "depth_mem_state_write state_write, depth_mem_route route_projection"),
        n.under(
            "depth_memory", "depth_mem_query query, depth_mem_key key, depth_mem_value value, depth_mem_out output"
        ),
        "depth_mem_stream_gate.bias depth_memory.stream_gate_bias",
        n.under("continuation", "cont_hidden hidden, cont_output output"),
    ),
    NEGATIVE_EXP,
    transpose(r"^stream_embd\."),
    *(
        Derived(f"{name}_{part}", name, folds.column_part(at))
        for name, parts in _FEATURES.items()
        for at, part in enumerate(parts.split())
    ),
    Unchecked(
        r"\.hc_|attn_pass_gate|depth_mem_(entry_bias|meta_write|stream_gate\.weight)|_connection\.(?!norm)|pass_gates"
        r"|(pass|anchor)_embeddings$|metadata_write|state_write\.bias|\.stream_gate$",
        "The converter runs a part of the model to make the weights of each pass.",
    ),
    Drop(r"(depth|k)_budget\.multiplier$|\.k_router\.", "llama.cpp keeps the depth and the number of experts fixed"),
]
_METIS_MEANT: Derivations = {
    MAIN_LAYERS: lambda c: c["num_passes"] * c["num_hidden_layers"],
    k.N_HEAD_KV: lambda c: [
        c["num_key_value_heads"] * (layer % c["num_hidden_layers"] in c.items("attention_layer_indices"))
        for layer in c.layers
    ],
    k.N_EXPERT_SHARED: 1,
    k.N_FF_EXP: "expert_intermediate_size",
    "ssm.norm_epsilon": "mamba_norm_eps",
    "metis.pass_count": "num_passes",
    "metis.memory_length": "memory_dim",
    "metis.route_length": "route_feature_dim",
    "metis.continuation_logit_limit": "continuation_logit_limit",
    "attention.pass_lora_rank": "attention_pass_lora_rank",
}

METIS16 = Architecture(
    "metis16",
    stack(
        joined(p.OUTPUT, "stream_embd hc n_embd", _DEPTH_MEMORY),
        p.NORMS,
        *(f"{name}mix hc hc n_pass, {each('read write', 'hc n_pass', name)}" for name in ("hc_attn_", "hc_ffn_")),
        either("n_head_kv", f"{p.FUSED_ATTENTION}, {_PASS_LORA}", p.MAMBA2),
        joined(with_biases("ffn_gate_inp moe_n_embd+n_route n_expert"), p.ROUTER_BIAS, "ffn_exp_embd n_route n_expert"),
        joined(p.LATENT_PROJECTIONS, p.fused_experts("n_ff_exp", "moe_n_embd")),
        gated("_shexp", "n_ff_shexp", width="moe_n_embd"),
        depth="n_layer/n_pass",
        n_attending=lambda w: sum(bool(layer["n_head_kv"]) for layer in w.in_each_layer()),
    ),
    keys=[
        *(
            *k.MAMBA2,
            "ssm.norm_epsilon",
            k.N_FF_EXP,
            k.N_FF_SHEXP,
            k.MOE_LATENT,
            k.N_STREAM,
            "attention.pass_lora_rank",
        ),
        *(f"metis.{key}" for key in ("pass_count", "memory_length", "route_length", "continuation_logit_limit")),
    ],
    cache=Cache("without KV heads", loops="passes", from_config=False),
    constraints=[positive("metis.pass_count")],
    recent=NEW,
    classes="Metis16*",
    conversion=_METIS_CONVERSION,
    settings=Settings(meant=_METIS_MEANT, activation=None, rope=False),
)

# Its tables are padded beyond the vocabulary.
_INKLING_OUTSIDE = joined(
    each("token_embd output", "n_embd n_vocab_padded"), each("token_embd_norm output_norm output_res_query")
)
_INKLING_LAYER = joined(
    f"{p.SPLIT_ATTENTION}, {p.GATE}, attn_q_clip n_embd_head_k n_head, attn_sink_proj n_embd n_head",
    "attn_rel n_embd n_relative*n_head, attn_rel_clip n_relative n_head",
    each("attn_k_conv attn_v_conv", "l_cache n_embd_k_gqa"),
    each("attn_post_conv ffn_post_conv", "l_cache n_embd"),
    when("sliding", p.NORM, "attn_rel_bias n_relative n_swa", when("!first", "attn_res_query n_embd")),
    when(
        "!sliding",
        f"{each('attn_q_inp_norm attn_k_inp_norm attn_v_inp_norm')}, attn_rel_bias n_relative n_relative_extent",
        each("attn_k_conv_proj attn_v_conv_proj", "n_embd l_cache*n_head_kv"),
        when("!first", "attn_res_query n_embd 3"),
    ),
    f"{each('ffn_res_query ffn_norm')}, ffn_gate_inp n_embd n_expert, {p.ANY_ROUTER_BIAS}",
    p.fused_experts("n_ff_exp"),
)


def _unpadded_vocabulary(hparams: HParams) -> Iterator[constraints.Violation]:
    if (tokens := hparams.n_vocab) and hparams.number(k.N_VOCAB_UNPADDED) != tokens:
        yield constraints.Violation(k.N_VOCAB_UNPADDED, f"but the vocabulary has {tokens} tokens", tokens)


_INKLING_CACHE = Cache(
    "beside", Window(every=None), state_of="convolved K, V and outputs", flash_attention="unused", from_config=False
)


def _taps_last(kernel: Array) -> Array:
    return kernel[::-1].T


def _queries(number: int, of_query: Array, of_kv: Array) -> Array:
    return np.stack([of_query[2 * number], of_kv[2 * number], of_kv[2 * number + 1], of_query[2 * number + 1]])


def _held_queries(number: int, queries: Array) -> Array:
    taken: Array = queries[number]
    return taken


def _place_in_loop(context: Context) -> int:
    return folds.layer_of(context) - context.hparams[1].number("loop.start")


_CONTROLLERS = {"q": "attn", "k": "k", "v": "v", "ffn": "mlp"}
# As published, and as transformers holds them.
_INKLING_NAMES = Names(
    "token_embd embed, token_embd_norm embed_norm|embed_tokens.embed_norm, output unembed",
    "output_res_query attn_res.output_query.|final_input.query., attn_norm attn_norm, ffn_norm mlp_norm",
    "attn_res_query attention_input.query., ffn_res_query mlp_input.query.",
    n.under("attn", "attn_q wq_du, attn_k wk_dv, attn_v wv_dv, attn_output wo_ud, attn_gate gate_attn"),
    "attn_rel attn.wr_du|self_attn.r_proj, attn_sink_proj attn.attn_sink_proj|self_attn.sink_proj",
    n.under("attn|self_attn", "attn_q_clip q_l2_clip.scale., attn_rel_clip rel_l2_clip.scale."),
    n.under("attn|self_attn", "attn_rel_bias rel_logits_proj.proj."),
    *(f"attn_{x}_inp_norm {x}_input_norm|{x}_input_layernorm" for x in "qkv"),
    *(n.under("attn|self_attn", f"attn_{x}_conv {x}_sconv|{x}_sconv.conv1d") for x in "kv"),
    *(n.under("attn|self_attn", f"attn_{x}_conv_proj {x}_sconv.weight_proj|{x}_sconv.weight_proj.") for x in "kv"),
    "attn_post_conv attn_sconv|post_attention_convolution.conv1d, ffn_post_conv mlp_sconv|post_mlp_convolution.conv1d",
    n.under(
        "mlp", "ffn_gate_up_exps experts.w13_weight., ffn_down_exps experts.w2_weight., exp_probs_b.bias gate.bias"
    ),
    *(
        f"loop_{x}_ctrl_{part} controllers.{own}.{part}_weight."
        f"|{x.replace('ffn', own)}_controller.{part}_proj|{x.replace('ffn', own)}_message_gate.{held}_proj"
        for x, own in _CONTROLLERS.items()
        for part, held in {"down": "down", "gain": "message_gate", "forget": "forget_gate"}.items()
    ),
    "queries middle_cycle_cross_pass_queries.|cross_pass_messages.queries., all_queries message_input.query.",
    "kv_queries middle_cycle_cross_pass_kv_queries.|cross_pass_messages.kv_queries.",
)
# What transformers keeps inside the projections.
_HELD = {
    r"q_proj\.linear": "wq_du",
    r"([kv])_proj\.linear": r"w\2_dv",
    r"o_proj\.linear": "wo_ud",
    r"o_proj\.gate_proj": "gate_attn",
    r"([kv])_proj\.sconv": r"\2_sconv",
    r"q_proj\.norm": "q_l2_clip",
    r"relative_position_bias\.linear": "wr_du",
    r"relative_position_bias\.norm": "rel_l2_clip",
    r"relative_position_bias\.proj": "rel_logits_proj.proj",
}
_INKLING_CONVERSION: list[Entry] = [
    Rename(r"^attn_res\.attn_queries\.([0-9]{1,9})$", "layers.{}.attention_input.query", lambda _: 1),
    Rename(r"^attn_res\.mlp_queries\.([0-9]+)$", r"layers.\1.mlp_input.query"),
    Rename(r"\.static_weight$", ".conv1d.weight"),
    Rename(r"\.static_w$", ".weight"),
    *(Rename(rf"^(layers\.[0-9]+\.)self_attn\.{held}", rf"\1attn.{own}") for held, own in _HELD.items()),
    _INKLING_NAMES,
    Step(r"\.ffn_gate_up_exps\.", transforms.GATHER_GATE_UP, source=r"\.w13_weight$"),
    Step(r"_conv\.", folds.of_small("taps reversed and transposed", _taps_last), source=r"\.static_w"),
    transpose(r"\.attn_rel_bias\."),
    Derived(
        "loop_msg_query", "/queries /kv_queries", folds.of_small("this layer's queries taken", _queries, _place_in_loop)
    ),
    Derived(
        "loop_msg_query", "/all_queries", folds.of_small("this layer's queries taken", _held_queries, _place_in_loop)
    ),
    Drop("markov_head|nextn_predict", "predicts further tokens"),
]
_INKLING_MEANT: Derivations = {
    k.SWA_PATTERN: lambda c: (
        layers.sliding(c) if layers.kinds(c) else [layer in c.items("local_layer_ids") for layer in c.layers]
    ),
    k.N_HEAD: layers.by_window("swa_num_attention_heads num_attention_heads", "num_attention_heads"),
    k.N_HEAD_KV: layers.by_window("swa_num_key_value_heads num_key_value_heads", "num_key_value_heads"),
    **dict.fromkeys(k.SWA_HEAD_SIZES, "swa_head_dim head_dim"),
    k.N_FF: "intermediate_size moe_intermediate_size",
    k.N_ROT: 0,
    "attention.relative_length": "d_rel",
    "attention.relative_extent": "rel_extent",
    "attention.qk_clip": "qk_l2_clip_threshold",
    "attention.relative_clip": "rel_l2_clip_threshold",
    "attention.log_scale_floor": "log_scaling_n_floor",
    "attention.log_scale_alpha": "log_scaling_alpha",
}

INKLING2 = Architecture(
    "inkling2",
    Tensors(_INKLING_OUTSIDE, {"blk": _INKLING_LAYER}),
    keys=[
        *(k.RMS_EPSILON, *k.WINDOW, k.RESIDUAL_BLOCK, k.L_CACHE, k.N_VOCAB, k.N_VOCAB_UNPADDED, k.N_FF_EXP, *k.SITU),
        *(f"attention.relative_{name}" for name in ("length", "extent", "clip")),
        *(f"attention.{name}" for name in ("qk_clip", "log_scale_floor", "log_scale_alpha")),
    ],
    cache=_INKLING_CACHE,
    constraints=[_unpadded_vocabulary, each_layer(k.SWA_PATTERN), positive(k.RESIDUAL_BLOCK)],
    recent=NEW,
    quantized=Quantized(only_own=True),
    classes="Inkling2* Inkling2+",
    conversion=_INKLING_CONVERSION,
    settings=Settings(
        meant=_INKLING_MEANT,
        reads=[k.FINAL_CAP, k.WEIGHTS_SCALE],
        assumes=NORMALIZED | {k.GATING: SIGMOID},
        activation=None,
        rope=False,
    ),
)
_CONTROLS = [
    f"{name}down 2*n_embd loop_gate_rank, {each('gain forget', 'loop_gate_rank n_embd', name)}"
    for name in (f"loop_{signal}_ctrl_" for signal in ("q", "k", "v", "ffn"))
]
_LOOP_MEANT: Derivations = {
    "loop.start": "loop_config.core_start loop_layer_index_start",
    "loop.end": "loop_config.core_end loop_layer_index_end",
    "loop.count": "loop_config.num_passes loop_num_passes",
    "loop.gate_rank": "loop_config.gate_rank loop_gate_rank",
    "loop.varying": lambda c: c.get("loop_config.is_varloop", False),
}

INKLING2_LOOP = replace(
    INKLING2,
    name="inkling2_loop",
    tensors=Tensors(
        _INKLING_OUTSIDE,
        {"blk": joined(_INKLING_LAYER, when("loops", "loop_msg_query n_embd 4", *_CONTROLS))},
        words={"loops": lambda w: w.number("loop.start") <= w.layer < w.number("loop.end")},
    ),
    keys=[*INKLING2.keys, *(f"loop.{key}" for key in ("start", "end", "count", "gate_rank"))],
    cache=replace(_INKLING_CACHE, loops="layers"),
    classes="Inkling2Loop* Inkling2Loop+",
    model_types=[],
    settings=Settings(
        meant=_INKLING_MEANT | _LOOP_MEANT,
        reads=[k.FINAL_CAP, k.WEIGHTS_SCALE, "loop.varying"],
        assumes=NORMALIZED | {k.GATING: SIGMOID, "loop.varying": False},
        activation=None,
        rope=False,
    ),
)
