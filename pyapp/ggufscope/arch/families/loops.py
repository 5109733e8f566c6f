"""Models that run some of their layers several times, and Inkling, which has such a form."""

from collections.abc import Iterator
from dataclasses import replace

from ggufscope.arch import constraints
from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.caches import Cache, Window
from ggufscope.arch.constraints import each_layer, positive
from ggufscope.arch.hparams import HParams
from ggufscope.arch.parts import Tensors, each, either, gated, joined, stack, when, with_biases
from ggufscope.arch.record import NEW, Architecture, Quantized

NANBEIGE = Architecture(
    "nanbeige",
    stack(p.ROPED, p.NORMS, p.ATTENTION, p.DENSE),
    cache=Cache(loops="layers", from_config=False),
    recent=NEW,
)
# In the next two, block_count counts each run of a layer.
HRM_TEXT = Architecture(
    "hrm_text",
    stack("output? n_embd n_vocab, hrm.z_l_init. n_embd", p.ATTENTION, p.GATE, p.DENSE, depth="2*n_layer_stack"),
    keys=[k.RMS_EPSILON, "hrm.layers_per_stack", "hrm.h_cycles", "hrm.l_cycles"],
    cache=Cache(loops="passes", from_config=False),
    constraints=[positive("hrm.h_cycles"), positive("hrm.l_cycles")],
    recent=NEW,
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
)
_CONTROLS = [
    f"{name}down 2*n_embd loop_gate_rank, {each('gain forget', 'loop_gate_rank n_embd', name)}"
    for name in (f"loop_{signal}_ctrl_" for signal in ("q", "k", "v", "ffn"))
]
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
    model_types=[],
)
