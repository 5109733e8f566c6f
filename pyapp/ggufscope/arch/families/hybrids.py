"""Mamba, and the families that mix attention with layers that carry a state."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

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
from ggufscope.arch.decoder import Decoder
from ggufscope.arch.hparams import HParams
from ggufscope.arch.parts import each, either, joined, optional, stack, when
from ggufscope.arch.record import Architecture, Rope
from ggufscope.arch.settings import rope, sizes
from ggufscope.arch.settings.reading import Reading
from ggufscope.arch.settings.record import (
    ANY,
    MAIN_LAYERS,
    SIGMOID,
    UNLIMITED_STEP,
    Derivation,
    Derivations,
    Settings,
    alike,
)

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
_NO_ATTENTION: Derivations = {k.N_CTX_TRAIN: ANY, k.N_FF: 0, k.N_HEAD: 0}

MAMBA = Architecture(
    "mamba",
    stack(p.OUTPUT, p.NORM, p.MAMBA),
    keys=k.MAMBA,
    cache=Cache("all"),
    heads="unused",
    classes="FalconMamba* Mamba* MambaLMHeadModel",
    conversion=[NEGATIVE_EXP],
    model_types=[_MAMBA, replace(_MAMBA, name="falcon_mamba")],
    settings=Settings(
        meant=_NO_ATTENTION | {"ssm.dt_b_c_rms": lambda c: c.model_type == "falcon_mamba"},
        defaults={"d_conv": 4, "d_state": 16, "rms_norm_eps": 1e-5},
        reads=["ssm.dt_b_c_rms"],
        assumes={"ssm.dt_b_c_rms": False},
        rope=False,
        nearly={"mixer_rms_eps": lambda c: c.meant(k.RMS_EPSILON)},
    ),
    forward=Decoder(None, needs={"rescale_prenorm_residual": False}),  # transformers would rescale on loading
)
MAMBA2 = replace(
    MAMBA,
    name="mamba2",
    tensors=stack(p.OUTPUT, p.NORM, p.MAMBA2),
    keys=k.MAMBA2,
    classes="Mamba2*",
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
    settings=Settings(
        meant=_NO_ATTENTION,
        defaults={"d_conv": 4, "d_state": 128, "n_groups": 1, "rms_norm_eps": 1e-5},
        rope=False,
        fixed=UNLIMITED_STEP,
    ),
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
    classes="Jamba*",
    conversion=[Rename(r"\.moe\.", ".feed_forward."), Names(n.gated("feed_forward.experts.*")), NEGATIVE_EXP],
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
    settings=Settings(defaults={"mamba_d_conv": 4, "mamba_d_state": 16}, rope=False),
    forward=Decoder(None),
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


def _tied_multiplier(c: Reading) -> Any:
    """The converter multiplies each into its matrix, so an output that is the embedding has the embedding's."""
    is_tied = "token_embd.weight" in c.tensors and "output.weight" not in c.tensors
    return c.get("embedding_multiplier", 1) if is_tied else ANY


def _tied_logit_scale(c: Reading) -> Any:
    is_tied = c.checkpoint and "lm_head.weight" not in c.checkpoint.tensors
    return c.get("lm_head_multiplier", 1) / c.get("embedding_multiplier", 1) if is_tied else 1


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
    classes="FalconH1*",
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
    settings=Settings(
        meant={k.EMBEDDING_SCALE: 1},
        fixed=UNLIMITED_STEP
        | {
            "lm_head_multiplier": _tied_multiplier,
            "mamba_norm_before_gate": lambda c: False if c.find("mamba_rms_norm") else ANY,
        },
    ),
    forward=Decoder(
        "neox",
        checkpoint={k.LOGIT_SCALE: _tied_logit_scale},
        follows=["lm_head_multiplier"],
        changed_by_mlx=True,
        # The converter's folding of the multipliers is wrong for these biases.
        needs={"attention_bias": False, "mamba_proj_bias": False},
        ignored=r"^rope_|attn_output\.bias",
    ),
)

NEMOTRON = Architecture(
    "nemotron",
    stack(p.BIASED_UNTIED, p.BIASED_NORMS, p.ATTENTION, p.ANY_OUTPUT_BIAS, p.BIASABLE_FFN),
    keys=[k.NORM_EPSILON],
    classes="Nemotron*",
    conversion=[add_one()],
    rope=Rope(partial=True),
    model_types=[ModelType("nemotron", usual(256000, 6144, 24576, 32, 48, None, **m.UNBIASED))],
    settings=Settings(activation="relu2"),
    forward=Decoder("neox"),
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


def _layer_kinds(c: Reading) -> list[Any]:
    listed = c.find("hybrid_override_pattern layers_block_type layer_types")
    return list(listed) if listed else [block["block_type"] for block in c.objects("block_configs")]


def _in_layers(kinds: str, size: Callable[[Reading], Any]) -> Derivation:
    return lambda c: [size(c) if kind in kinds.split() else 0 for kind in _layer_kinds(c)]


def _by_block(field: str, usual: Callable[[Reading], Any]) -> Callable[[Reading], Any]:
    """Puzzle's layers each have their own."""
    return lambda c: [block.get(field) or 0 for block in c.objects("block_configs")] or usual(c)


def _feed_forward(c: Reading) -> list[int]:
    fields = dict.fromkeys(("-", "mlp"), "intermediate_size") | dict.fromkeys(("E", "moe"), "moe_intermediate_size")
    return [c[fields[kind]] if kind in fields else 0 for kind in _layer_kinds(c)]


_NEMOTRON_H_MEANT: Derivations = {
    MAIN_LAYERS: lambda c: len(_layer_kinds(c)) or c["num_hidden_layers"],
    k.N_CTX_TRAIN: sizes.context_or(2**20),
    k.N_HEAD_KV: _in_layers("* attention full_attention", lambda c: c["num_key_value_heads"]),
    k.N_FF: _by_block("moe_intermediate_size", _feed_forward),
    k.N_FF_EXP: _by_block("moe_intermediate_size", lambda c: c["moe_intermediate_size"]),
    k.N_EXPERT_USED: _by_block("num_experts_per_tok", sizes.experts_used),
    k.N_EXPERT: lambda c: (
        sizes.experts(c) if {"E", "moe"} & {*_layer_kinds(c)} else alike(0, c.get("n_routed_experts", 0))
    ),
}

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
    classes="Nemotron3_5Transcribe+ NemotronH*",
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
    settings=Settings(
        meant=_NEMOTRON_H_MEANT,
        becomes=lambda _: ["nemotron_h", "nemotron_h_moe"],
        reads=[*k.EXPERTS, k.MOE_LATENT, k.N_FF_SHEXP, k.WEIGHTS_NORM, k.WEIGHTS_SCALE],
        assumes={k.GATING: SIGMOID},
        activation="relu2",
        rope=False,
        fixed=UNLIMITED_STEP,
    ),
    forward=Decoder(
        None,
        norm="RMSNorm",
        steers_mixers=False,
        plain_products="ffn_latent_",
        gguf={k.RMS_EPSILON: lambda c: c.stated.get(k.RMS_EPSILON, c.stated[k.NORM_EPSILON])},
    ),
)
NEMOTRON_H_MOE = replace(
    NEMOTRON_H,
    name="nemotron_h_moe",
    classes="NemotronHPuzzle*",
    model_types=[],
    settings=Settings(
        meant=_NEMOTRON_H_MEANT,
        reads=[*k.EXPERTS, k.MOE_LATENT, k.N_FF_SHEXP, k.WEIGHTS_NORM, k.WEIGHTS_SCALE],
        assumes={k.GATING: SIGMOID},
        activation="relu2",
        rope=False,
        fixed=UNLIMITED_STEP,
    ),
)

_PLAMO_LAYER = joined(p.NORMS, each("post_attention_norm. post_ffw_norm."), p.FUSED_FFN)
PLAMO = Architecture(
    "plamo",
    stack(p.UNTIED, p.NORM, p.NARROW, p.DENSE),
    full_rope=True,
    classes="Plamo*",
    conversion=[Step(r"\.attn_(q|output)\.weight$", transforms.REGROUP_HEADS)],
    settings=Settings(
        meant={
            k.N_CTX_TRAIN: sizes.context_or(4096),
            k.N_HEAD_KV: lambda c: c["num_attention_heads"] // c.get("n_shared_head", 8),
        }
    ),
    forward=Decoder("neox", "parallel"),
)
_POST_NORM_OFFSETS = [
    Step(r"\.post_attention_norm$", transforms.adding(1 / 5, "1/5")),
    Step(r"\.post_ffw_norm$", transforms.adding(1 / 5**1.5, "1/5^1.5")),
]


def _in_attention(field: str) -> Derivation:
    def counts(c: Reading) -> list[int]:
        step, last = c.get("mamba_step", 2), len(c.layers) - 1
        return [c[field] * (n == last if last < step // 2 else n % step == step // 2) for n in c.layers]

    return counts


_PLAMO2_MEANT: Derivations = {
    k.N_HEAD: _in_attention("num_attention_heads"),
    k.N_HEAD_KV: _in_attention("num_key_value_heads"),
    k.N_GROUP: 0,
}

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
    classes="PLaMo2* Plamo2*",
    conversion=[
        Rename(r"(_norm|\.[qk])_weight$", r"\1.weight"),
        add_one(r"(attn|ffn|output)_norm\.weight$"),
        *_POST_NORM_OFFSETS,
        NEGATIVE_EXP,
    ],
    settings=Settings(
        meant=_PLAMO2_MEANT,
        defaults={"mamba_d_state": 64, "mamba_d_conv": 4, "mamba_num_heads": 64, "hidden_size_per_head": 128},
    ),
)


def _if_scaled(scaled: Derivation, usual: Derivation) -> Derivation:
    return lambda c: c.derive(scaled if c.get("rope_scaling_factor", 1) != 1 else usual)


_PLAMO3_MEANT: Derivations = {
    k.N_SWA: "window_size sliding_window",
    k.ROPE_SCALING: _if_scaled(lambda _: "yarn", rope.scaling),
    k.ROPE_FACTOR: _if_scaled("rope_scaling_factor", rope.factor),
    k.N_CTX_ORIGINAL: _if_scaled("initial_context_length", rope.original_context),
    "rope.scaling.yarn_truncate": _if_scaled(False, lambda c: c.get(rope.fields("truncate"), True)),
}

PLAMO3 = Architecture(
    "plamo3",
    stack(p.OUTPUT, _PLAMO_LAYER, p.FUSED_ATTENTION, p.QK_NORMS),
    cache=Cache(window=Window(every=8)),
    rope=Rope(1_000_000, base_swa=10_000),
    classes="PLaMo3* Plamo3*",
    conversion=[add_one(), *_POST_NORM_OFFSETS],
    settings=Settings(
        meant=_PLAMO3_MEANT, reads=[*k.WINDOW, k.ROPE_BASE_SWA], assumes={k.ROPE_BASE_SWA: 10_000}, scales_sliding=False
    ),
    forward=Decoder("neox", "sandwich"),
)
