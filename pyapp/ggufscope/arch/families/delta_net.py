"""Qwen3-Next and its successors, most of whose layers use the gated delta rule."""

from dataclasses import replace

from ggufscope.arch import conversion, folds
from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.caches import NO_CACHE, Cache, Indexer
from ggufscope.arch.checkpoint import model_type as m
from ggufscope.arch.checkpoint import names as n
from ggufscope.arch.checkpoint.model_type import ModelType, usual
from ggufscope.arch.constraints import equal, positive
from ggufscope.arch.conversion import NEGATIVE_EXP, Derived, Drop, Entry, Names, Unchecked, Unknown, add_one
from ggufscope.arch.decoder import Decoder
from ggufscope.arch.parts import Parts, Tensors, each, either, joined, optional, stack, when, with_biases
from ggufscope.arch.record import NEW, Architecture, Rope
from ggufscope.arch.settings import layers
from ggufscope.arch.settings.record import (
    NORMALIZED,
    Derivations,
    Settings,
)

_INPUT, _RATES = (
    "attn_qkv n_embd 2*key_dim+value_dim, attn_gate n_embd value_dim",
    each("ssm_beta ssm_alpha", "n_embd dt_rank"),
)
_FUSABLE_INPUT = joined(
    either("@attn_qkv_gate", "attn_qkv_gate n_embd 2*key_dim+2*value_dim", _INPUT),
    either("@ssm_beta_alpha", "ssm_beta_alpha n_embd 2*dt_rank", _RATES),
)
_MIXER = either(
    "recurrent",
    "ssm_conv1d d_conv 2*key_dim+value_dim, ssm_dt.bias dt_rank, ssm_a. dt_rank, ssm_norm d_state, "
    "ssm_out value_dim n_embd",
    joined(p.attention("2*n_embd_q"), p.QK_NORMS),
)
_EXPERTS = joined(p.FUSABLE_EXPERTS, p.GATED_SHARED)
_ADD_ONE = add_one(r"(?<!ssm_)norm\.weight$")
_VALUE_WIDTH = equal(k.D_INNER, k.D_STATE, k.DT_RANK)
_ROPE = Rope(10_000_000, partial=True, sections="required")

_DELTA_FIELDS = {"linear_conv_kernel_dim": 4, "linear_key_head_dim": 128, "linear_value_head_dim": 128}
_DELTA_FIELDS |= {"linear_num_key_heads": 16, "linear_num_value_heads": 32, "head_dim": 256, "attention_bias": False}
_EXPERT_FIELDS = {"moe_intermediate_size": 512, "shared_expert_intermediate_size": 512}
_DELTA_NAMES = (
    n.mamba("linear_attn")
    + ", "
    + n.under("linear_attn", "attn_qkv in_proj_qkv, attn_gate in_proj_z, ssm_alpha in_proj_a, ssm_beta in_proj_b")
)
_DELTA_WORDS: m.OwnWords = {
    "recurrent": m.recurrent(lambda w: (w.layer + 1) % (w.stated("full_attention_interval") or 4)),
    "value_dim": "linear_value_head_dim*dt_rank",
}
_DELTA_BIASES = {"attention_bias": "attn_q attn_k attn_v attn_output"}
_VALUE_NORM = when("recurrent", "ssm_norm linear_value_head_dim")
_QWEN35_DEFAULTS = {"partial_rotary_factor": 0.25, "full_attention_interval": 4, "mrope_section": [11, 11, 10]}
_SECTION_ORDER: Derivations = {
    "rope.section_order": lambda c: (
        "zyxt" if c.checkpoint and c.checkpoint.get("config.model_type") == "minicpmv4_7" else "tyxz"
    )
}

QWEN3NEXT = Architecture(
    "qwen3next",
    stack(
        p.OUTPUT,
        joined(p.ATTENTION_NORMS, _MIXER, when("recurrent", "ssm_ba n_embd 2*dt_rank")),
        when("recurrent @ssm_in", "ssm_in n_embd 2*key_dim+2*value_dim", optional(_INPUT)),
        when("recurrent !@ssm_in", _INPUT),
        _EXPERTS,
        p.NEXTN,
    ),
    keys=k.MAMBA2,
    cache=Cache("interval"),
    nextn="optional",
    constraints=[_VALUE_WIDTH],
    rope=replace(_ROPE, sections=None),
    untied_from=2048,
    classes="Qwen3Next*",
    conversion=[_ADD_ONE, NEGATIVE_EXP, *conversion.MTP],
    model_types=[
        ModelType(
            "qwen3_next",
            usual(151936, 2048, 5632, 48, 16, 2, **_DELTA_FIELDS, **_EXPERT_FIELDS) | m.stepped_experts(512, 512),
            names=[_DELTA_NAMES, n.GATED_SHARED, "attn_qkvz linear_attn.in_proj_qkvz, ssm_ba linear_attn.in_proj_ba"],
            layer=joined(m.DENSE_UNLESS_ROUTED, _VALUE_NORM),
            words=_DELTA_WORDS,
            biases=_DELTA_BIASES,
        )
    ],
    settings=Settings(
        defaults={"partial_rotary_factor": 0.25, "full_attention_interval": 4},
        reads=[k.INTERVAL, k.N_FF_EXP, k.N_FF_SHEXP, k.RECURRENT_LAYERS],
        assumes=NORMALIZED,
    ),
    forward=Decoder("neox", gate_in_query=True, changed_by_mlx=True),
)
_QWEN35_OUTPUT = f"{p.OUTPUT}, cls.output.weight? n_embd n_embd_out, cls.output.bias? n_embd_out"
_QWEN35 = joined(p.ATTENTION_NORMS, _MIXER, when("recurrent", _FUSABLE_INPUT), p.DENSE, p.NEXTN)
_HADAMARD = Unknown(lambda _, gguf: "prism.hadamard.version" in gguf.model.metadata)
_QWEN35_CONVERSION: list[Entry] = [_ADD_ONE, conversion.TILE_VALUE_HEADS, NEGATIVE_EXP, *conversion.MTP, _HADAMARD]
# These have their head in another file, or are adapters of a model elsewhere.
_OTHER_FILES = Unknown(lambda _, gguf: gguf.get("decision.type") in ("lev", "kev", "nimble", "pplx-decider", "vllm-d3"))
QWEN35 = Architecture(
    "qwen35",
    stack(_QWEN35_OUTPUT, _QWEN35),
    keys=[*k.MAMBA2, k.ROPE_SECTIONS],
    cache=Cache("interval"),
    nextn="optional",
    constraints=[_VALUE_WIDTH],
    recent=["blk.*.attn_qkv_gate.weight", "blk.*.ssm_beta_alpha.weight", "cls.output.weight"],
    rope=_ROPE,
    untied_from=4096,
    classes=(
        "H2OLightningModel KevModel LevModel MiniCPMOCRForSequenceClassification MiniCPMOcr+ MiniCPMV4_6+ "
        "MiniCPMV4_7+ NimbleModel OpenJevModel PplxDeciderModel Qwen3_5* Qwen3_5+ Qwen3_5TextModel "
        "VllmD3Model"
    ),
    conversion=[*_QWEN35_CONVERSION, Names("cls.output score"), _OTHER_FILES],
    model_types=[
        ModelType(
            "qwen3_5_text",
            usual(248320, 4096, 12288, 32, 16, 4, **_DELTA_FIELDS),
            names=[_DELTA_NAMES],
            layer=_VALUE_NORM,
            words=_DELTA_WORDS,
            biases=_DELTA_BIASES,
            wrappers={"qwen3_5": False, "minicpmv4_6": False, "minicpmv4_7": False, "minicpm_ocr": True},
            loads_wrapped=True,
        )
    ],
    settings=Settings(
        meant=_SECTION_ORDER,
        defaults=_QWEN35_DEFAULTS,
        becomes=lambda c: ["qwen35moe" if c.get("num_experts") else "qwen35"],
        reads=[k.INTERVAL, k.RECURRENT_LAYERS],
    ),
    forward=Decoder("imrope", gate_in_query=True, tiled_value_heads=True, changed_by_mlx=True, checkpoint=NORMALIZED),
)
QWEN35MOE = replace(
    QWEN35,
    name="qwen35moe",
    tensors=stack(p.OUTPUT, p.ATTENTION_NORMS, _MIXER, when("recurrent", _INPUT, _RATES), _EXPERTS, p.NEXTN),
    recent=[],
    untied_from=2048,
    classes="FishOmniModel Qwen3_5Moe* Qwen3_5Moe+",
    model_types=[
        ModelType(
            "qwen3_5_moe_text",
            usual(248320, 2048, None, 40, 16, 2, num_experts=256, **_DELTA_FIELDS, **_EXPERT_FIELDS),
            names=[_DELTA_NAMES, n.GATED_SHARED],
            layer=_VALUE_NORM,
            words=_DELTA_WORDS,
            biases=_DELTA_BIASES,
            wrappers={"qwen3_5_moe": False},
            loads_wrapped=True,
        )
    ],
    settings=Settings(
        meant=_SECTION_ORDER,
        defaults=_QWEN35_DEFAULTS,
        reads=[k.INTERVAL, k.N_FF_EXP, k.N_FF_SHEXP, k.RECURRENT_LAYERS],
        assumes=NORMALIZED,
    ),
)
CLOVER_MOE = Architecture(
    "clover_moe",
    stack(
        p.OUTPUT,
        joined(p.ATTENTION_NORMS, _MIXER, when("recurrent", _INPUT, _RATES)),
        joined(p.FUSABLE_EXPERTS, when("n_expert_shared", p.GATED_SHARED)),
    ),
    keys=[*k.MAMBA2, k.N_FF_EXP, k.N_EXPERT_SHARED],
    more_keys=lambda hparams: [
        *([k.N_FF_SHEXP] if hparams.number(k.N_EXPERT_SHARED) else []),
        *([] if hparams.has(k.RECURRENT_LAYERS) else [k.INTERVAL]),
    ],
    cache=Cache("interval"),
    constraints=[_VALUE_WIDTH],
    recent=NEW,
    rope=Rope(partial=True),
    classes="CloverMoeModelLM",
    conversion=[
        add_one(_ADD_ONE.pattern, widens=True),
        conversion.TILE_VALUE_HEADS,
        conversion.WIDE_NEGATIVE_EXP,
        Drop(r"\.(conv_right_weight|bd_softmax_(logit_scale|history_bias|history_c))$", "serves only diffusion"),
    ],
    settings=Settings(
        defaults=_QWEN35_DEFAULTS | {"num_shared_experts": 1},
        reads=[k.INTERVAL, k.N_FF_SHEXP, k.RECURRENT_LAYERS],
        assumes=NORMALIZED,
    ),
)

# Qwen3.5 with a small decoder that picks among options. Only its tensors give that decoder's sizes.
_WIDTH, _INNER = "decision.proj_memory:1", "dec.blk.0.ffn_up:1"


def _attention(name: str) -> str:
    return with_biases(f"{name}_norm {_WIDTH}, {each('q k v o', f'{_WIDTH} {_WIDTH}', f'{name}_')}")


_DECISION_HEAD = joined(
    with_biases(f"decision.hidden_norm n_embd, decision.scorer 4*{_WIDTH} {_WIDTH}, decision.scorer_out {_WIDTH} 1"),
    with_biases(each("option_summary_norm field_norm option_norm", _WIDTH, "decision.")),
    *(
        f"decision.proj_{name}.weight n_embd {_WIDTH}"
        for name in ("memory", "question", "option_question", "global", "option_context", "option_lexical")
    ),
    f"decision.scales. 3, token_types {_WIDTH} 3",
)
_DECISION_LAYER = joined(
    either("routes", with_biases(f"cross_attn_norm_kv {_WIDTH}"), _attention("attn")),
    _attention("cross_attn"),
    with_biases(f"ffn_norm {_WIDTH}, ffn_up {_WIDTH} {_INNER}, ffn_down {_INNER} {_WIDTH}"),
)
CLEF = Architecture(
    "clef",
    Tensors(
        joined("token_embd n_embd n_vocab", _QWEN35_OUTPUT, _DECISION_HEAD),
        {"blk": _QWEN35, "dec.blk": _DECISION_LAYER},
        depths={"dec.blk": "n_layer_routing+n_layer_decision"},
        words={"routes": lambda w: w.layer < w["n_layer_routing"], "n_embd_out": lambda _: 1},
    ),
    keys=[*QWEN35.keys, k.NORM_EPSILON, k.N_LAYER_DECISION, "decision.routing_block_count", "decision.head_count"],
    task="decide",
    cache=NO_CACHE,
    nextn="optional",
    constraints=[_VALUE_WIDTH, positive("decision.head_count")],
    recent=NEW,
    rope=_ROPE,
    classes="ClefModel",
    conversion=[
        *_QWEN35_CONVERSION,
        Unchecked(r"^(decision|dec|token_types|joint_head)\.", "The head is in a file of its own."),
    ],
    settings=Settings(
        meant=_SECTION_ORDER
        | {
            k.N_LAYER_DECISION: "decision.layers",
            "decision.routing_block_count": "decision.routing_layers",
            "decision.head_count": "decision.heads",
        },
        defaults=_QWEN35_DEFAULTS,
        reads=[k.INTERVAL, k.RECURRENT_LAYERS],
    ),
)


def _stream_gate(name: str) -> str:
    return f"{name}_norm.weight~ n_embd hc, {name}_up.weight hc_low_rank hc_dim"


def _streams(name: str) -> Parts:
    apart = f"{name}_down hc_dim hc_low_rank, {name}_inject hc_dim hc"
    return joined(
        _stream_gate(name), either(f"@{name}_down_inject", f"{name}_down_inject hc_dim hc_low_rank+hc", apart)
    )


def _stream_names(name: str, module: str) -> str:
    mixes = f"{name}_down input_mix_weight_down, {name}_up input_mix_weight_up"
    return n.under(module, f"{name}_norm hc_norm, {mixes}, {name}_inject block_inject_weight")


def _hash_key(name: str) -> str:
    return f"ple.{name.rpartition('.')[2].replace('ngram_heads', 'head')}"


_QWEN4_NAMES = Names(
    _stream_names("hc_attn", "attn_hyper_connection"),
    _stream_names("hc_ffn", "mlp_hyper_connection"),
    _stream_names("output_hc", "hyper_connection_mixer"),
    _stream_names("mtp_hc", "mtp.hyper_connection_mixer"),
    "mtp_embedding mtp.fc_embedding, mtp_hidden mtp.fc_hidden",
    n.under(
        "self_attn.indexer", "indexer.qk_proj index_qk_proj, indexer.q_norm q_layernorm, indexer.k_norm k_layernorm"
    ),
    n.under("ple", "ple_key key_proj, ple_value value_proj, ple_conv1d conv1d"),
    n.under("ple", "ple_norm_key norm_key, ple_norm_query norm_query, ple_norm_conv norm_conv"),
    "/per_layer_token_embd ple.ple_embedding.ngram_embedding.*|ple.ple_embedding.ngram_embedding",
)
_QWEN4_MEANT: Derivations = {
    k.N_EMBD_OUT: lambda c: c["hidden_size"] * c["hc_count"],
    k.COMPRESS_RATIOS: lambda c: [0 if has_state else c["indexer_compress_ratio"] for has_state in layers.recurrent(c)],
    k.PLE_LAYERS: lambda c: [number - 1 for number in c.items("ple_layer_ids")] or 0,
    k.N_EMBD_PER_LAYER: lambda c: c["ple_embed_dim hidden_size"] // ((c["ngram_size"] - 1) * c["heads_per_ngram"]),
}

QWEN4EXP = Architecture(
    "qwen4exp",
    stack(
        joined(
            "output? n_embd n_vocab",
            when("!nextn_only", _stream_gate("output_hc"), "output_hc_down hc_dim hc_low_rank"),
            when("nextn_only", optional(f"{_stream_gate('output_hc')}, output_hc_down hc_dim hc_low_rank")),
            when("n_ple_layers", "per_layer_token_embd n_embd_per_layer n_ple_rows, per_layer_token_embd.scale? 1"),
        ),
        joined(_streams("hc_attn"), _streams("hc_ffn"), _MIXER, either("recurrent", _FUSABLE_INPUT, p.BLOCK_INDEXER)),
        when("ple", "ple_key n_embd hc_dim, ple_value n_embd n_embd, ple_conv1d ple_conv_kernel hc_dim"),
        when("ple", each("key~ query~ conv~", "n_embd hc", "ple_norm_")),
        _EXPERTS,
        when("nextn", p.NEXTN_INPUT, "nextn.hnorm.weight~ n_embd hc", _stream_gate("nextn.hc_head")),
        when("nextn", "nextn.hc_head_down.weight hc_dim hc_low_rank"),
        nextn_only=lambda w: w.holds("n_layer_nextn !@hc_attn_norm"),
    ),
    keys=[*QWEN35.keys, k.N_STREAM, "hyper_connection.low_rank", *k.INDEXER],
    more_keys=lambda hparams: [*k.PLE, "ple.conv_kernel", "ple.eos_token_id"] if hparams.get(k.PLE_LAYERS) else [],
    cache=Cache("interval", indexer=Indexer(forced_layers=True, pooled_rows=2), from_config=False),
    nextn="optional",
    constraints=[_VALUE_WIDTH, *map(positive, k.INDEXER)],
    recent=NEW,
    rope=_ROPE,
    classes="Qwen4Exp* Qwen4Exp+",
    conversion=[
        *_QWEN35_CONVERSION,
        _QWEN4_NAMES,
        add_one(r"\.ple_norm_"),
        Derived("nextn.eh_proj.weight", "/mtp_embedding /mtp_hidden", folds.JOIN_COLUMNS),
        *(Derived(f"nextn.hc_head_{part}.weight", f"/mtp_hc_{part}") for part in ("norm", "down", "up")),
        conversion.in_keys(r"\.ple_embedding\.(layer_multipliers|ngram_heads_(offsets|vocab_sizes))$", _hash_key),
    ],
    settings=Settings(
        meant=_QWEN4_MEANT,
        defaults=_QWEN35_DEFAULTS,
        tensors={
            "ple.layer_multipliers": r"ple_embedding\.layer_multipliers$",
            "ple.head_offsets": r"ple_embedding\.ngram_heads_offsets$",
            "ple.head_vocab_sizes": r"ple_embedding\.ngram_heads_vocab_sizes$",
        },
        reads=[
            *k.PLE,
            k.COMPRESS_RATIOS,
            k.INTERVAL,
            k.N_FF_EXP,
            k.N_FF_SHEXP,
            k.PLE_LAYERS,
            k.RECURRENT_LAYERS,
            "ple.conv_kernel",
            "ple.eos_token_id",
            "ple.image_token_id",
        ],
        assumes=NORMALIZED | {k.N_EMBD_OUT: lambda c: c.meant(k.N_EMBD_OUT)},
    ),
)
