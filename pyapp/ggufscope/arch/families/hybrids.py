"""Mamba, and the families that mix attention with layers that carry a state."""

from dataclasses import replace

from ggufscope.arch import conversion, folds, transforms
from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.caches import Cache, Window
from ggufscope.arch.checkpoint import model_type as m
from ggufscope.arch.checkpoint import names as n
from ggufscope.arch.checkpoint.config import ConfigWords
from ggufscope.arch.checkpoint.model_type import ModelType, usual
from ggufscope.arch.conversion import (
    FOR_PROJECTOR,
    NEGATIVE_EXP,
    PERMUTE_QK,
    Drop,
    Names,
    Rename,
    Step,
    add_one,
    is_set,
    transpose,
)
from ggufscope.arch.hparams import HParams
from ggufscope.arch.parts import each, either, joined, optional, stack, when
from ggufscope.arch.record import Architecture, Rope

_MAMBA_FIELDS: dict[str, m.Default] = {"expand": 2, "conv_kernel": 4, "use_bias": False, "use_conv_bias": True}
_MAMBA_BIASES = {"use_bias": "ssm_in ssm_out"}
_MAMBA = ModelType(
    "mamba",
    _MAMBA_FIELDS
    | {"vocab_size": 50280, "hidden_size": 768, "num_hidden_layers": 32, "state_size": 16}
    | {"time_step_rank": "auto", "tie_word_embeddings": True},
    n.MAMBA,
    words={"dt_rank": m.time_step_rank, "d_inner": lambda w: w.stated("intermediate_size", w.size("expand*n_embd"))},
    biases=_MAMBA_BIASES,
)
MAMBA = Architecture(
    "mamba",
    stack(p.OUTPUT, p.NORM, p.MAMBA),
    keys=k.MAMBA,
    cache=Cache("all"),
    heads="unused",
    conversion=[NEGATIVE_EXP],
    rewrites=[k.N_CTX_TRAIN, k.N_FF, k.N_HEAD],
    model_types=[_MAMBA, replace(_MAMBA, name="falcon_mamba")],
)
MAMBA2 = replace(
    MAMBA,
    name="mamba2",
    tensors=stack(p.OUTPUT, p.NORM, p.MAMBA2),
    keys=k.MAMBA2,
    model_types=[
        ModelType(
            "mamba2",
            {"vocab_size": 32768, "hidden_size": 4096, "num_hidden_layers": 64, "state_size": 128, "num_heads": 128}
            | {"n_groups": 8, "tie_word_embeddings": False, **_MAMBA_FIELDS},
            n.MAMBA,
            words={"dt_rank": "num_heads"},
            biases=_MAMBA_BIASES,
        )
    ],
)
JAMBA = Architecture(
    "jamba",
    stack(
        p.OUTPUT,
        p.NORMS,
        either("n_head_kv", p.NARROW, f"{p.MAMBA}, ssm_dt_norm dt_rank, ssm_b_norm d_state, ssm_c_norm d_state"),
        either("router", p.WIDE_EXPERTS, p.DENSE),
    ),
    keys=k.MAMBA,
    cache=Cache("without KV heads", from_config=False),
    heads="optional",
    conversion=[Rename(r"\.moe\.", ".feed_forward."), Names(n.gated("feed_forward.experts.*")), NEGATIVE_EXP],
    rewrites=[k.N_FF],
    untied_from=4096,
    model_types=[
        ModelType(
            "jamba",
            usual(65536, 4096, 14336, 32, 32, 8, num_experts=16, mamba_dt_rank="auto", **m.mamba(16))
            | {"expert_layer_period": 2, "expert_layer_offset": 1, "attn_layer_period": 8, "attn_layer_offset": 4},
            names=[
                *n.JAMBA,
                n.experts("feed_forward"),
                n.under("mamba", "ssm_dt_norm dt_layernorm, ssm_b_norm b_layernorm, ssm_c_norm c_layernorm"),
                "ffn_gate_inp feed_forward.router",
            ],
            words={
                "dt_rank": m.time_step_rank,
                "recurrent": lambda w: w.layer % (w["attn_layer_period"] or 1) != w["attn_layer_offset"],
                "router": lambda w: (
                    w["n_expert"] > 1 and w.layer % (w["expert_layer_period"] or 1) == w["expert_layer_offset"]
                ),
            },
        )
    ],
)
_MULTIPLIERS = [
    ("token_embd", "embedding_multiplier", None),
    ("output", "lm_head_multiplier", None),
    ("attn_k", "key_multiplier", None),
    ("attn_[qkv]", "attention_in_multiplier", None),
    ("attn_output", "attention_out_multiplier", None),
    ("ffn_gate", "mlp_multipliers", 0),
    ("ffn_down", "mlp_multipliers", 1),
    ("ssm_in", "ssm_in_multiplier", None),
    ("ssm_out", "ssm_out_multiplier", None),
]
FALCON_H1 = Architecture(
    "falcon-h1",
    stack(
        p.ROPED,
        joined(each("attn_norm ffn_norm."), p.UNNORMED_MAMBA2, "ssm_norm? d_inner/n_group n_group"),
        joined(p.ATTENTION, p.ANY_OUTPUT_BIAS, p.BIASABLE_DENSE),
    ),
    keys=k.MAMBA2,
    cache=Cache("beside"),
    rope=Rope(100_000_000_000),
    conversion=[
        NEGATIVE_EXP,
        *(Step(rf"(^|\.){roles}\.", folds.scaled_by(field, at=at)) for roles, field, at in _MULTIPLIERS),
        Step(r"\.ssm_in\.", folds.SCALE_SSM_PARTS, when=is_set("ssm_multipliers")),
    ],
    model_types=[
        ModelType(
            "falcon_h1",
            usual(128000, 4096, 14336, 32, 32, 8, **m.UNBIASED, **m.mamba(256, heads=128))
            | {"mamba_d_ssm": 1024, "mamba_rms_norm": False, "projectors_bias": False},
            names=[*n.JAMBA, "ffn_norm pre_ff_layernorm.weight"],
            layer=when("mamba_rms_norm", "ssm_norm d_inner"),
            biases={"mamba_proj_bias": "ssm_in", "projectors_bias": "ssm_out"},
        )
    ],
)

NEMOTRON = Architecture(
    "nemotron",
    stack(p.BIASED_UNTIED, p.BIASED_NORMS, p.ATTENTION, p.ANY_OUTPUT_BIAS, p.BIASABLE_FFN),
    keys=[k.NORM_EPSILON],
    conversion=[add_one()],
    rewrites=[k.ROPE_SCALING],
    rope=Rope(partial=True),
    model_types=[ModelType("nemotron", usual(256000, 6144, 24576, 32, 48, None, **m.UNBIASED))],
)


def _nemotron_kinds(w: ConfigWords) -> list[object]:
    """Of each layer. A string has a letter for each."""
    listed = map(w.config.field, ("layers_block_type", "layer_types", "hybrid_override_pattern"))
    return list(next((kinds for kinds in listed if isinstance(kinds, list | str)), "ME*-")[:1024])


def _nemotron_is(*kinds: str) -> m.OwnWord:
    return lambda w: any(kind in kinds for kind in _nemotron_kinds(w)[w.layer : w.layer + 1])


def _nemotron_layers(source: HParams) -> int:
    kinds = source.config("layers_block_type", "hybrid_override_pattern")
    return len(kinds) if isinstance(kinds, list | str) else source.n_layer


NEMOTRON_H = Architecture(
    "nemotron_h",
    stack(
        p.OUTPUT,
        p.NORM,
        when("!nextn !n_ff", p.ATTENTION_OR_MAMBA2),
        when("!nextn n_ff !n_expert", p.BIASABLE_FFN),
        when("nextn", p.ATTENTION, p.ANY_OUTPUT_BIAS, "post_attention_norm n_embd", p.NEXTN_INPUT, p.NEXTN_NORM),
        when(
            "n_ff*n_expert+nextn",
            "ffn_gate_inp n_embd n_expert_kept, exp_probs_b.bias n_expert_kept",
            "ffn_up_exps moe_n_embd n_ff_exp n_expert_kept, ffn_down_exps n_ff_exp moe_n_embd n_expert_kept",
            "ffn_up_shexp n_embd n_ff_shexp, ffn_down_shexp n_ff_shexp n_embd",
            optional(p.LATENT_PROJECTIONS),
        ),
        n_expert_kept=lambda w: min(w["ffn_gate_inp:1"], w["n_expert"]) or w["n_expert"],  # a layer may be pruned
    ),
    keys=[k.NORM_EPSILON, k.D_CONV, k.D_INNER, k.D_STATE, k.DT_RANK, k.N_GROUP],
    cache=Cache("without KV heads or FFN", from_config=False),
    nextn="optional",
    heads="optional",
    untied_from=2048,
    rewrites=[k.N_CTX_TRAIN],
    conversion=[
        Rename(r"^mtp\.layers\.1\.norm\.", "mtp.layers.1.post_norm."),
        Rename(r"^mtp\.layers\.1\.", "mtp.layers.0."),
        replace(conversion.MTP_LAYERS, offset=_nemotron_layers),
        Rename(r"\._fp32_params\.", "."),
        Names(
            "post_attention_norm post_norm, nextn.shared_head_norm final_layernorm, token_embd embed_tokens",
            n.under("mixer.experts", "ffn_up_exps gate_and_up_projs., ffn_down_exps down_projs."),
        ),
        PERMUTE_QK,
        NEGATIVE_EXP,
        transpose(r"_exps\.", "_projs$"),
        Drop(r"^(perception|ctc_timestamp)\.", FOR_PROJECTOR),
        Drop("_extra_state", conversion.BUFFERS.why),
    ],
    model_types=[
        ModelType(
            "nemotron_h",
            usual(131072, 4096, 21504, None, 32, 8, head_dim=128, mlp_bias=False, use_bias=False, use_conv_bias=True)
            | {"ssm_state_size": 128, "mamba_num_heads": 128, "mamba_head_dim": 64, "n_groups": 8, "conv_kernel": 4}
            | {"n_routed_experts": 8, "moe_intermediate_size": 7688, "moe_shared_expert_intermediate_size": 7688}
            | {"moe_latent_size": None},
            replace(n.MAMBA, roots=("backbone.", "model.")),
            names=[
                n.attention("mixer"),
                n.gated("mixer"),
                n.gated("mixer.shared_experts", "_shexp"),
                n.under("mixer.experts", "ffn_up_exps up_proj.|*.up_proj, ffn_down_exps down_proj.|*.down_proj"),
                n.under("mixer", "ffn_gate_inp gate, exp_probs_b.bias gate.e_score_correction_bias"),
                n.under("mixer", "ffn_latent_down fc1_latent_proj, ffn_latent_up fc2_latent_proj"),
            ],
            layer=when("n_expert moe_latent_size", p.LATENT_PROJECTIONS),
            words={
                "n_layer": lambda w: len(_nemotron_kinds(w)),
                "recurrent": _nemotron_is("M", "mamba", "linear_attention"),
                "router": _nemotron_is("E", "moe"),
                "dense": _nemotron_is("-", "mlp"),
                "n_ff": "intermediate_size*dense+router",
                "n_expert": "n_routed_experts*router",
                "d_inner": "mamba_num_heads*mamba_head_dim",
            },
            biases={**_MAMBA_BIASES, "mlp_bias": f"{m.BIASES['mlp_bias']} ffn_latent_down ffn_latent_up"},
        )
    ],
)
NEMOTRON_H_MOE = replace(NEMOTRON_H, name="nemotron_h_moe", rewrites=[], model_types=[])

_PLAMO_LAYER = joined(p.NORMS, each("post_attention_norm. post_ffw_norm."), p.FUSED_FFN)
PLAMO = Architecture(
    "plamo",
    stack(p.UNTIED, p.NORM, p.NARROW, p.DENSE),
    full_rope=True,
    conversion=[Step(r"\.attn_(q|output)\.weight$", transforms.REGROUP_HEADS)],
)
_POST_NORM_OFFSETS = [
    Step(r"\.post_attention_norm$", transforms.adding(1 / 5, "1/5")),
    Step(r"\.post_ffw_norm$", transforms.adding(1 / 5**1.5, "1/5^1.5")),
]
PLAMO2 = Architecture(
    "plamo2",
    stack(
        p.OUTPUT,
        _PLAMO_LAYER,
        when("n_head_kv", "attn_qkv n_embd n_embd_qkv, attn_output n_head*n_embd_head_v n_embd", p.HEAD_NORMS),
        when(
            "!n_head_kv",
            "ssm_in n_embd 2*d_inner, ssm_conv1d d_conv d_inner, ssm_x d_inner dt_dim+2*d_state, ssm_dt dt_dim dt_rank",
            "ssm_dt_norm. dt_dim, ssm_b_norm. d_state, ssm_c_norm. d_state, ssm_out d_inner n_embd",
            each("ssm_dt.bias ssm_a. ssm_d.", "dt_rank"),
        ),
    ),
    keys=k.MAMBA2,
    cache=Cache("without KV heads", from_config=False),
    uneven_heads=True,
    conversion=[
        Rename(r"(_norm|\.[qk])_weight$", r"\1.weight"),
        add_one(r"(attn|ffn|output)_norm\.weight$"),
        *_POST_NORM_OFFSETS,
        NEGATIVE_EXP,
    ],
)
PLAMO3 = Architecture(
    "plamo3",
    stack(p.OUTPUT, _PLAMO_LAYER, p.FUSED_ATTENTION, p.QK_NORMS),
    cache=Cache(window=Window(every=8)),
    rope=Rope(1_000_000, base_swa=10_000),
    conversion=[add_one(), *_POST_NORM_OFFSETS],
)
