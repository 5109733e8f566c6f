"""DeepSeek V4, whose layers keep a window and a compressed past."""

from ggufscope.arch import folds
from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.caches import Cache, Window
from ggufscope.arch.checkpoint import names as n
from ggufscope.arch.checkpoint.model_type import ModelType
from ggufscope.arch.constraints import each_layer, one_of
from ggufscope.arch.conversion import (
    FOR_PROJECTOR,
    Derived,
    Drop,
    Entry,
    Names,
    Rename,
    Unchecked,
)
from ggufscope.arch.parts import each, either, joined, stack, when
from ggufscope.arch.record import NEW, Architecture, Quantized, Rope
from ggufscope.arch.settings import layers
from ggufscope.arch.settings.reading import Reading
from ggufscope.arch.settings.record import (
    ANY,
    Derivations,
    Settings,
)
from ggufscope.arch.transforms import Context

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


def _compress_ratios(c: Reading) -> list[int]:
    if c.find("compress_ratios"):
        return c.numbers("compress_ratios")
    return [c.get(f"compress_rates.{kind}", 0) for kind in layers.kinds(c)]


_V4_MEANT: Derivations = {
    k.SWA_PATTERN: lambda c: [True for _ in c.layers],
    k.N_FF: "intermediate_size moe_intermediate_size",
    k.N_ROT: lambda c: c.get("qk_rope_head_dim") or int(c["partial_rotary_factor"] * c["head_dim"]),
    k.ROPE_BASE: "rope_theta rope_parameters.main.rope_theta",
    k.ROPE_BASE_SWA: lambda c: c.meant(k.ROPE_BASE),
    k.YARN_MAGNITUDE: ANY,  # its graph has none
    k.YARN_LOG_MULTIPLIER: ANY,
    k.COMPRESS_RATIOS: _compress_ratios,
    "hash_layer_count": lambda c: c.items("mlp_layer_types").count("hash_moe") or c.get("num_hash_layers", 0),
}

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
    classes="DeepseekV4*",
    conversion=[
        *V4_CONVERSION,
        Rename(r"^mtp\.[0-9]+\.hc_head", "hc_head"),
        Rename(r"^mtp\.([0-9]{1,9})\.", "layers.{}.", lambda source: source.n_layer),
        Derived("nextn.eh_proj.weight", "e_proj h_proj", folds.JOIN_COLUMNS),
        Drop(r"\.ffn\.gate\.bias$", "unused where tokens are routed by a table", _is_hashed),
    ],
    model_types=[ModelType("deepseek_v4")],
    quantized=Quantized({"FP4 beside FP8": "MXFP4", "FP8": "Q8_0"}, only_own=True),
    settings=Settings(
        meant=_V4_MEANT | {k.N_EMBD_OUT: lambda c: c["hidden_size"] * c["hc_mult"]},
        reads=[k.SHARED_CLAMP],
        assumes={
            k.SHARED_CLAMP: lambda c: c.does(k.SWIGLU_CLAMP),
            k.N_EMBD_OUT: lambda c: c.does(k.N_EMBD) * c.does(k.N_STREAM),
        },
    ),
)
_V41_MEANT: Derivations = {
    "attention.kv_source_layers": "kv_source_layer_ids",
    "attention.indexer.source_layers": "index_source_layer_ids",
    "attention.indexer.candidate_source_layer": lambda c: c.get("candidate_source_layer_id", -1),
    "attention.indexer.candidate_top_k_blocks": "candidate_topk_blocks",
    "attention.indexer.candidate_block_size": "candidate_block_size",
    k.PLE_LAYERS: "engram_layer_ids",
}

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
    classes="DeepseekV41*",
    conversion=[
        *V4_CONVERSION,
        Names("engram_kv engram.wkv, engram_q engram.q_weight., engram_k engram.k_weight."),
        Derived("engram_gate", "engram_q engram_k", folds.MULTIPLY),
        Unchecked(r"^per_layer_token_embd\.|\.engram\.embed\.", "The converter joins the Engram tables of all layers."),
    ],
    model_types=[ModelType("deepseek_v41")],
    quantized=Quantized({"FP4 beside FP8": "MXFP4", "FP8": "Q8_0"}, only_own=True),
    settings=Settings(
        meant=_V4_MEANT | _V41_MEANT,
        defaults={"num_hash_layers": 0},
        becomes=lambda _: ["deepseek41", "dflash"],
        reads=[
            *k.PLE,
            k.PLE_LAYERS,
            k.SHARED_CLAMP,
            "attention.indexer.candidate_block_size",
            "attention.indexer.candidate_source_layer",
            "attention.indexer.candidate_top_k_blocks",
            "engram.pad_token_id",
            "engram.token_map",
        ],
        assumes={k.SHARED_CLAMP: lambda c: c.does(k.SWIGLU_CLAMP), "attention.indexer.candidate_source_layer": -1},
    ),
)
