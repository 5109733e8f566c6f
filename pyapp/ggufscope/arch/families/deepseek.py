"""DeepSeek, and the other models with latent attention."""

import math
from dataclasses import replace

from ggufscope.arch import constraints, conversion, folds
from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.caches import Cache, Indexer, Window
from ggufscope.arch.checkpoint import model_type as m
from ggufscope.arch.checkpoint import names as n
from ggufscope.arch.checkpoint.model_type import ModelType, usual
from ggufscope.arch.constraints import each_layer, equal, limitation, one_of
from ggufscope.arch.conversion import (
    FOR_PROJECTOR,
    PERMUTE_QK,
    Derived,
    Drop,
    Entry,
    Names,
    Rename,
    Step,
    Unchecked,
    is_set,
)
from ggufscope.arch.hparams import HParams
from ggufscope.arch.parts import each, either, joined, optional, stack, when
from ggufscope.arch.record import NEW, Architecture, Quantized, Rope
from ggufscope.arch.transforms import Context

_FFN = p.after_dense(p.FUSABLE_EXPERTS, p.ANY_ROUTER_BIAS, p.COUNTED_SHARED)
_YARN = Rope(context=8192)
_ALL_HEADS = equal(k.N_HEAD_KV, k.N_HEAD)


def _low_rank_query(hparams: HParams) -> list[str]:
    """llama.cpp tells the Lite models, which have none, by their sizes."""
    is_lite = hparams.n_layer in (0, 26, 27) or (hparams.n_layer, hparams.n_vocab) == (48, 128256)
    return [] if is_lite else [k.N_LORA_Q]


DEEPSEEK = Architecture(
    "deepseek",
    stack(p.OUTPUT, p.NORMS, p.NARROW, p.after_dense(p.EXPERTS, p.COUNTED_SHARED)),
    keys=k.EXPERTS,
    full_rope=True,
    conversion=[PERMUTE_QK],
    untied_from=2048,
    quantized=Quantized(unordered_nvfp4=True),
)
MISTRAL4 = Architecture(
    "mistral4",
    stack(p.OUTPUT, p.NORMS, p.LATENT, p.ANY_QUERY, either("is_mla", p.ABSORBED, p.UNABSORBED), _FFN, p.NEXTN),
    keys=[k.N_LORA_KV, *k.EXPERTS],
    nextn="optional",
    uneven_heads=True,
    gating="by default",
    constraints=[constraints.latent],
    rewrites=[k.N_HEAD_KV, k.N_EMBD_HEAD_K],
    untied_from=4096,
    rope=_YARN,
    conversion=[conversion.TRANSPOSE_K_B],
    model_types=[
        ModelType(
            "mistral4",
            usual(131072, 4096, 12288, 36, 32, 32) | m.latent(1024, 256, nope=64) | m.shared_experts(128, 2048, 1, 0),
            biases=m.LATENT_BIASES,
        )
    ],
)
_V3_FIELDS = usual(129280, 7168, 18432, 61, 128, 128) | m.latent(1536, 512) | m.shared_experts(256, 2048, 1, 3)
DEEPSEEK2 = replace(
    MISTRAL4,
    name="deepseek2",
    more_keys=_low_rank_query,
    conversion=[conversion.TRANSPOSE_K_B],
    rewrites=[k.N_HEAD_KV, k.N_EMBD_HEAD_K, k.N_ROT],
    model_types=[
        ModelType(
            "deepseek_v2",
            usual(102400, 4096, 11008, 32, 32, None, mlp_bias=False)
            | m.latent(1536, 512)
            | m.shared_experts(64, 1407, 2, 0),
            biases=m.LATENT_BIASES,
        ),
        ModelType(
            "deepseek_v3",
            _V3_FIELDS,
            layer=m.ROUTER_BIAS,
            biases=m.LATENT_BIASES,
            wrappers={"kimi_k25": True},
            other_naming=replace(n.LLAMA, stacks={"blk": "blocks"}),  # as transformers saves it in that wrapper
            converts_without_mtp=True,
        ),
        ModelType(
            "glm4_moe_lite",
            usual(154880, 2048, 10240, 47, 20, 20, mlp_layer_types=None)
            | m.latent(768, 512, nope=192, value=256)
            | m.shared_experts(64, 1536, 1),
            layer=m.ROUTER_BIAS,
            words={"n_layer_dense": "1"},
            biases=m.LATENT_BIASES,
        ),
        ModelType(
            "youtu",
            usual(128256, 2048, 6144, 32, 16, 16, tie_word_embeddings=True) | m.latent(1536, 512),
            words={"n_layer_dense": "n_layer"},
            biases=m.LATENT_BIASES,
        ),
        ModelType("kimi_k2", _V3_FIELDS, layer=m.ROUTER_BIAS, biases=m.LATENT_BIASES, class_prefix="DeepseekV3"),
        ModelType(
            "sarvam_mla",
            usual(262144, 4096, 16384, 32, 64, None) | m.latent(None, 512) | m.shared_experts(128, 2048, 1, 1),
            layer=m.ROUTER_BIAS,
            biases=m.LATENT_BIASES,
            class_prefix="DeepseekV3",
        ),
    ],
)
DEEPSEEK32 = Architecture(
    "deepseek32",
    stack(
        p.OUTPUT,
        joined(p.NORMS, p.LATENT, p.LOW_RANK_QUERY, p.ABSORBED, p.INDEXER),
        p.after_dense(p.EXPERTS, p.ANY_ROUTER_BIAS, p.COUNTED_SHARED),
        p.NEXTN,
    ),
    keys=[*k.EXPERTS, k.N_LORA_Q, *k.MLA, *k.INDEXER, k.GATING],
    cache=Cache(indexer=Indexer(forced_layers=True, rotated=True)),
    nextn="optional",
    uneven_heads=True,
    gating="by key",
    constraints=[constraints.latent],
    recent=NEW,
    untied_from=4096,
    rope=_YARN,
    conversion=[conversion.TRANSPOSE_K_B],
    model_types=[
        ModelType(
            "deepseek_v32",
            _V3_FIELDS | {"index_head_dim": 128, "index_n_heads": 64, "mlp_layer_types": None},
            layer=joined(p.UNABSORBED, m.ROUTER_BIAS),
            biases=m.LATENT_BIASES,
        )
    ],
)
XING4_0 = Architecture(
    "xing4_0",
    stack(p.OUTPUT, p.NORMS, p.LATENT, p.LOW_RANK_QUERY, p.ABSORBED, when("!nextn", p.STREAMS), _FFN, p.NEXTN),
    keys=[*k.EXPERTS, k.N_LORA_Q, *k.MLA, *k.STREAMS],
    nextn="optional",
    uneven_heads=True,
    gating="by default",
    constraints=[constraints.latent, one_of(k.N_STREAM, 4)],
    recent=NEW,
    conversion=[
        Names(*(f"hc_{b}_{own} {b}_hc.hc_{own}." for b in ("attn", "ffn") for own in n.STREAM_PARTS)),
        conversion.TRANSPOSE_K_B,
    ],
)
DEEPSEEK2_OCR = Architecture(
    "deepseek2-ocr",
    stack(p.OUTPUT, p.NORMS, p.attention("n_embd", "n_embd", "n_embd", "n_embd"), _FFN),
    keys=k.EXPERTS,
    gating="by default",
    constraints=[_ALL_HEADS],
    conversion=[Drop("sam_model|qwen2_model", FOR_PROJECTOR)],
)
MINICPM3 = Architecture(
    "minicpm3",
    stack(f"{p.OUTPUT}, {p.LONG_ROPE}", p.NORMS, p.LATENT, p.LOW_RANK_QUERY, p.UNABSORBED, p.DENSE),
    keys=[k.N_LORA_KV, k.RMS_EPSILON, k.N_LORA_Q],
    uneven_heads=True,
    constraints=[_ALL_HEADS],
    conversion=[],
    model_types=[
        ModelType(
            "minicpm3",
            usual(73448, 2560, 6400, 62, 40, 40, tie_word_embeddings=True, mlp_bias=False)
            | m.latent(768, 256, nope=64, rope=32, value=None),
            biases=m.LATENT_BIASES,
        )
    ],
)
PLM = Architecture(
    "plm",
    stack(p.TIED, p.NORMS, p.LATENT, "attn_q n_embd n_embd_q", p.UNABSORBED, p.UNGATED),
    keys=[k.N_LORA_KV, k.RMS_EPSILON],
    uneven_heads=True,
    constraints=[_ALL_HEADS],
    limitation=lambda _: limitation("a plm model with flash attention", "Run it with -fa off."),
    conversion=[],
)


_SLIDING_LATENT = (
    "attn_kv_a_norm n_lora_kv_swa, attn_kv_a_mqa n_embd n_lora_kv_swa+n_rot, "
    "attn_q_b n_lora_q n_head*n_embd_head_k_mla_swa, attn_output n_head*n_embd_head_v_mla_swa n_embd, "
    "attn_k_b n_embd_head_k_mla_swa-n_rot n_lora_kv_swa n_head, attn_v_b n_lora_kv_swa n_embd_head_v_mla_swa n_head"
)
_DOTS3_MIXER = joined(p.NORMS, p.LOW_RANK_QUERY, p.HEAD_GATE, "attn_k_norm n_rot")
_RESCALE = folds.scaling(
    "sqrt(hidden_size / rank)", lambda context: math.sqrt(context.number(k.N_EMBD) / (math.prod(context.shape) or 1))
)
DOTS3NOTE = Architecture(
    "dots3note",
    stack(
        p.OUTPUT,
        _DOTS3_MIXER,
        either("sliding+nextn", _SLIDING_LATENT, joined(p.LATENT, p.ABSORBED)),
        when("!nextn", when("indexed", p.INDEXER), p.after_dense(p.EXPERTS, p.ROUTER_BIAS, p.COUNTED_SHARED)),
        when("nextn", p.DENSE, p.NEXTN_INPUT, optional(f"{p.NEXTN_NORM}, nextn.embed_tokens.weight n_embd n_vocab")),
    ),
    keys=[
        *(*k.EXPERTS, k.N_LAYER_DENSE, k.GATING, *k.WINDOW, k.ROPE_BASE_SWA, *k.INDEXER, k.INDEXER_TYPES, k.N_LORA_Q),
        *(key + end for key in k.MLA for end in ("", "_swa")),
    ],
    cache=Cache(window=Window(every=None), indexer=Indexer(rotated=True), from_config=False),
    nextn="optional",
    uneven_heads=True,
    gating="by key",
    constraints=[constraints.latent_in_some_layers],
    recent=NEW,
    rope=Rope(80_000_000),
    conversion=[
        Names("attn_k_norm self_attn.k_rope_only_layernorm, mtp_embed_tokens mtp.embed_tokens"),
        Derived("nextn.embed_tokens.weight", "/mtp_embed_tokens"),
        Step(r"\.attn_(q|kv)_a_norm\.", _RESCALE, when=is_set("apply_mla_qkv_lora_rescale")),
        conversion.TRANSPOSE_K_B,
    ],
)

# From V4 on, one head holds both keys and values, and most layers also attend to a compressed history.
V4_LAYER = joined(
    f"{p.NORMS}, {p.STREAMS}, {p.SINKS}, {p.EXPERTS}, {p.COUNTED_SHARED}",
    "attn_q_a n_embd n_lora_q, attn_q_a_norm n_lora_q, attn_q_b n_lora_q n_embd_q",
    "attn_kv n_embd n_embd_head_k, attn_kv_a_norm n_embd_head_k",
    "attn_output_a~ n_embd_q/o_groups o_lora_rank o_groups, attn_output_b o_groups*o_lora_rank n_embd",
)
V4_KEYS = [
    *(*k.EXPERTS, k.WEIGHTS_SCALE, k.WEIGHTS_NORM, k.GATING, k.SWIGLU_CLAMP, *k.STREAMS, k.N_LORA_Q, k.N_SWA),
    *("attention.output_group_count", "attention.output_lora_rank"),
]
_V4_QUERY = (
    "indexer.proj.weight n_embd indexer_n_head, indexer.attn_q_b.weight n_lora_q indexer_n_head*indexer_head_size"
)
_IMAGE_ROUTER_BIAS = "exp_probs_b_vl.bias? n_expert"


def _compressor(name: str, size: str, width: str) -> str:
    return f"{each('kv gate', f'n_embd {width}', f'{name}_')}, {name}_ape {width} ratio, {name}_norm {size}"


def _compressor_names(name: str, module: str) -> str:
    return n.under(module, f"{name}_kv wkv, {name}_gate wgate, {name}_ape ape., {name}_norm norm")


def _is_hashed(context: Context) -> bool:
    return folds.layer_of(context) < context.hparams[1].number("hash_layer_count")


V4_CONVERSION: list[Entry] = [
    Names(
        "token_embd embed|embed_tokens, output head|head., output_norm norm, attn_norm attn_norm, ffn_norm ffn_norm",
        *(f"output_hc_{own} hc_head_{own}.|hc_head.hc_{own}." for own in n.STREAM_PARTS),
        *(f"hc_{b}_{own} hc_{b}_{own}." for b in ("attn", "ffn") for own in n.STREAM_PARTS),
        n.under("attn", "attn_sinks attn_sink., attn_q_a wq_a, attn_q_a_norm q_norm, attn_q_b wq_b, attn_kv wkv"),
        n.under("attn", "attn_kv_a_norm kv_norm|norm, attn_output_a wo_a, attn_output_b wo_b"),
        _compressor_names("attn_compressor", "attn.compressor"),
        _compressor_names("indexer_compressor", "attn.indexer.compressor"),
        n.under("attn.indexer", "indexer.attn_q_b wq_b, indexer.proj weights_proj"),
        n.under("attn.indexer", "indexer.attn_k wk, indexer.k_norm k_norm"),
        n.under("ffn.gate", "ffn_gate_inp.weight weight, exp_probs_b.bias bias, exp_probs_b_vl.bias bias_vl"),
        "ffn_gate_tid2eid ffn.gate.tid2eid.",
        n.gated("ffn.experts.*", "_exps", n.NUMBERED),
        n.gated("ffn.shared_experts", "_shexp", n.NUMBERED),
        "e_proj e_proj, h_proj h_proj, nextn.enorm enorm, nextn.hnorm hnorm, nextn.shared_head_norm norm",
    ),
    Drop(r"^(aligner\.|image_)", FOR_PROJECTOR),
]
DEEPSEEK4 = Architecture(
    "deepseek4",
    stack(
        f"{p.UNTIED}, {p.STREAMS_OUTPUT}",
        V4_LAYER,
        when("ratio !overlaps", _compressor("attn_compressor", "n_embd_head_k", "n_embd_head_k")),
        when(
            "overlaps",
            _compressor("attn_compressor", "n_embd_head_k", "2*n_embd_head_k"),
            _compressor("indexer_compressor", "indexer_head_size", "2*indexer_head_size"),
            _V4_QUERY,
        ),
        either("hashed", "ffn_gate_tid2eid n_expert_used n_vocab", p.ROUTER_BIAS),
        _IMAGE_ROUTER_BIAS,
        p.NEXTN,
        overlaps=lambda w: w["ratio"] == 4,
        hashed=lambda w: w.layer < w.number("hash_layer_count"),
    ),
    keys=[*V4_KEYS, *k.INDEXER, k.COMPRESS_RATIOS, "attention.compress_rope_freq_base", "hash_layer_count"],
    cache=Cache(window=Window(every=0, forced_layers=True), compressed="own", with_nextn=True, from_config=False),
    nextn="or ordinary",
    constraints=[one_of(k.GATING, 4), one_of(k.COMPRESS_RATIOS, 0, 4, 128), each_layer(k.COMPRESS_RATIOS)],
    recent=NEW,
    rope=Rope(context=2**16),
    conversion=[
        *V4_CONVERSION,
        Rename(r"^mtp\.[0-9]+\.hc_head", "hc_head"),
        Rename(r"^mtp\.([0-9]{1,9})\.", "layers.{}.", lambda source: source.n_layer),
        Derived("nextn.eh_proj.weight", "e_proj h_proj", folds.JOIN_COLUMNS),
        Drop(r"\.ffn\.gate\.bias$", "unused where tokens are routed by a table", _is_hashed),
    ],
    model_types=[ModelType("deepseek_v4")],
    quantized=Quantized({"FP4 beside FP8": "MXFP4", "FP8": "Q8_0"}, only_own=True),
)
DEEPSEEK41 = Architecture(
    "deepseek41",
    stack(
        joined(p.UNTIED, when("n_ple_layers", "per_layer_token_embd n_embd_per_layer n_ple_rows")),
        joined(V4_LAYER, p.ROUTER_BIAS, _IMAGE_ROUTER_BIAS),
        when(
            "compresses",
            "attn_compressor_kv n_embd n_embd_head_k, attn_compressor_norm n_embd_head_k",
            when("ratio-1", "attn_compressor_gate n_embd n_embd_head_k"),
            "indexer.attn_k.weight n_embd_head_k indexer_head_size, indexer.k_norm.weight indexer_head_size",
        ),
        when("indexed", _V4_QUERY),
        when("ple", "engram_kv n_ple_heads*n_embd_per_layer hc_dim+n_embd, engram_gate n_embd hc"),
        compresses=lambda w: w.layer in w.items_of("attention.kv_source_layers"),
        indexed=lambda w: w.layer in w.items_of("attention.indexer.source_layers"),
        n_ple_heads=lambda w: (w["ple_ngram_size"] - 1) * w["ple_heads_per_ngram"],
    ),
    keys=[*DEEPSEEK4.keys, "attention.kv_source_layers", "attention.indexer.source_layers"],
    more_keys=lambda hparams: [*k.PLE, "engram.pad_token_id", "engram.token_map"] if hparams.get(k.PLE_LAYERS) else [],
    cache=Cache(window=Window(every=0, forced_layers=True), compressed="shared", from_config=False),
    uneven_heads=True,
    constraints=[one_of(k.GATING, 4), one_of(k.COMPRESS_RATIOS, 0, 1, 2), each_layer(k.COMPRESS_RATIOS)],
    recent=NEW,
    conversion=[
        *V4_CONVERSION,
        Names("engram_kv engram.wkv, engram_q engram.q_weight., engram_k engram.k_weight."),
        Derived("engram_gate", "engram_q engram_k", folds.MULTIPLY),
        Unchecked(r"^per_layer_token_embd\.|\.engram\.embed\.", "The converter joins the Engram tables of all layers."),
    ],
    model_types=[ModelType("deepseek_v41")],
    quantized=Quantized({"FP4 beside FP8": "MXFP4", "FP8": "Q8_0"}, only_own=True),
)
