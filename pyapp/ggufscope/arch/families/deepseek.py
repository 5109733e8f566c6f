"""DeepSeek, and the other models with latent attention."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

from ggufscope.arch import constraints, conversion, folds
from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.caches import Cache, Indexer, Window
from ggufscope.arch.checkpoint import model_type as m
from ggufscope.arch.checkpoint import names as n
from ggufscope.arch.checkpoint.model_type import ModelType, usual
from ggufscope.arch.constraints import equal, limitation, one_of
from ggufscope.arch.conversion import (
    FOR_PROJECTOR,
    PERMUTE_QK,
    Derived,
    Drop,
    Names,
    Step,
    is_set,
)
from ggufscope.arch.decoder import LATENT_PRODUCTS, Decoder
from ggufscope.arch.hparams import HParams
from ggufscope.arch.parts import either, joined, optional, stack, when
from ggufscope.arch.record import NEW, Architecture, Quantized, Rope
from ggufscope.arch.settings import rope
from ggufscope.arch.settings.reading import Reading
from ggufscope.arch.settings.record import (
    ANY,
    BY_SIGMOID,
    SIGMOID,
    SOFTMAX,
    Derivation,
    Derivations,
    Settings,
    alike,
)
from ggufscope.arch.settings.usual import unknown

if TYPE_CHECKING:
    from ggufscope.arch.settings.running import Running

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
    classes="Deepseek*",
    conversion=[PERMUTE_QK],
    untied_from=2048,
    quantized=Quantized(unordered_nvfp4=True),
    settings=Settings(meant={k.WEIGHTS_SCALE: 1}, reads=[k.N_LAYER_DENSE, k.WEIGHTS_SCALE]),
    forward=Decoder("norm"),
)


def _assumed_gating(c: Reading) -> int:
    """llama.cpp knows GLM-4.7-Flash by its sizes."""
    return SIGMOID if len(c.layers) in (47, 48) and c.stated.get(k.N_VOCAB) == 154880 else SOFTMAX


_ASSUMED: Derivations = {k.GATING: _assumed_gating, k.YARN_MAGNITUDE: rope.latent_yarn_magnitude}
_DECODER = Decoder(
    lambda s: "norm" if s.field("rope_interleave") else "neox",
    latent_epsilon=lambda s: None if s.is_gguf else 1e-6,
    plain_products=LATENT_PRODUCTS + "|^output",
    group_rank=lambda s: 1 if s.field("topk_method") and s.model_type == "deepseek_v2" else 2,
    checkpoint={
        k.N_EXPERT_GROUPS: lambda c: 1 if c.find("topk_method") == "greedy" else c.meant(k.N_EXPERT_GROUPS),
        k.GATING: lambda c: SOFTMAX if c.model_type in ("deepseek_v2", "mistral4") else SIGMOID,
        k.WEIGHTS_NORM: lambda c: c.model_type != "deepseek_v2" and c.find("norm_topk_prob"),
    },
)
_UNIT_MSCALE = replace(_DECODER, gguf={k.YARN_MAGNITUDE: rope.yarn_magnitude_for_unit_mscale})
_FIXED = {
    "rope_interleave": True,
    # llama.cpp ranks groups of experts by the sum of their best two, wherever the file has groups.
    "topk_method": lambda c: "noaux_tc" if c.meant(k.N_EXPERT_GROUPS) > c.meant(k.N_GROUPS_USED) else ANY,
}

MISTRAL4 = Architecture(
    "mistral4",
    stack(p.OUTPUT, p.NORMS, p.LATENT, p.ANY_QUERY, either("is_mla", p.ABSORBED, p.UNABSORBED), _FFN, p.NEXTN),
    keys=[k.N_LORA_KV, *k.EXPERTS],
    nextn="optional",
    uneven_heads=True,
    gating="by default",
    constraints=[constraints.latent],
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
    settings=Settings(
        meant={"attention.temperature_length": rope.original_context},
        unwritten=[k.TEMPERATURE_SCALE, "attention.temperature_length"],
        reads=[
            *k.ROUTING,
            *k.MLA_HEAD_SIZES,
            k.N_LORA_Q,
            k.TEMPERATURE_SCALE,
            k.YARN_LOG_MULTIPLIER,
            "attention.temperature_length",
        ],
        assumes=_ASSUMED,
        fixed=_FIXED,
    ),
    forward=replace(_UNIT_MSCALE, needs=rope.own_base(1e4)),
)
_V3_FIELDS = usual(129280, 7168, 18432, 61, 128, 128) | m.latent(1536, 512) | m.shared_experts(256, 2048, 1, 3)
DEEPSEEK2 = replace(
    MISTRAL4,
    name="deepseek2",
    more_keys=_low_rank_query,
    classes="DeepseekV2* DeepseekV3* Glm4MoeLite* KimiK25+ KimiVL+ Youtu* YoutuVL+",
    conversion=[conversion.TRANSPOSE_K_B],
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
    settings=Settings(
        becomes=lambda c: ["deepseek2-ocr" if "OCR" in c.class_name else "deepseek2"],
        reads=MISTRAL4.settings.reads,
        assumes=_ASSUMED,
        fixed=_FIXED,
    ),
    forward=replace(_DECODER, zeroed_token=lambda s: s.field("pad_token_id") if s.model_type == "youtu" else None),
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
    classes="DeepseekV32*",
    conversion=[conversion.TRANSPOSE_K_B],
    model_types=[
        ModelType(
            "deepseek_v32",
            _V3_FIELDS | {"index_head_dim": 128, "index_n_heads": 64, "mlp_layer_types": None},
            layer=joined(p.UNABSORBED, m.ROUTER_BIAS),
            biases=m.LATENT_BIASES,
        )
    ],
    settings=Settings(
        defaults=BY_SIGMOID,
        reads=[k.N_LAYER_DENSE, k.ROPE_SECTIONS, k.WEIGHTS_NORM, k.WEIGHTS_SCALE, k.YARN_LOG_MULTIPLIER],
        assumes=_ASSUMED,
        fixed=_FIXED,
    ),
    forward=replace(_UNIT_MSCALE, unused=r"\.indexer\."),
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
    classes="Xing4_0*",
    conversion=[
        Names(*(f"hc_{b}_{own} {b}_hc.hc_{own}." for b in ("attn", "ffn") for own in n.STREAM_PARTS)),
        conversion.TRANSPOSE_K_B,
    ],
    settings=Settings(
        defaults={"hc_mult": 1, "hc_sinkhorn_iters": 20, "hc_eps": 1e-6},
        reads=[*k.ROUTING, k.YARN_LOG_MULTIPLIER],
        assumes=_ASSUMED,
        fixed=_FIXED,
    ),
)


def _only_1(key: str) -> Derivation:
    """Of a scaling that llama.cpp leaves out of RoPE, and yet applies to the scores."""
    return lambda c: 1 if c.does(key) == 1 else unknown(c)


DEEPSEEK2_OCR = Architecture(
    "deepseek2-ocr",
    stack(p.OUTPUT, p.NORMS, p.attention("n_embd", "n_embd", "n_embd", "n_embd"), _FFN),
    keys=k.EXPERTS,
    gating="by default",
    constraints=[_ALL_HEADS],
    classes="DeepseekOCR* UnlimitedOCR*",
    conversion=[Drop("sam_model|qwen2_model", FOR_PROJECTOR)],
    settings=Settings(
        meant={k.N_SWA: ANY, k.N_EMBD_HEAD_V: rope.head_size, k.N_ROT: lambda c: alike(rope.head_size(c), 0)},
        defaults={"rms_norm_eps": 1e-6},
        reads=k.ROUTING,
    ),
    forward=Decoder(
        "neox",
        plain_products="^output",
        gguf={k.N_ROT: lambda c: c.does(k.N_EMBD_HEAD_K)}
        | {key: _only_1(key) for key in (k.ROPE_FACTOR, k.ROPE_ATTENTION)},
    ),
)


def _plain_scale(s: "Running") -> float | None:
    """In llama.cpp, RoPE's scaling leaves that of the scores as it is."""
    return s.count(k.N_EMBD_HEAD_K) ** -0.5 if s.is_gguf else None


MINICPM3 = Architecture(
    "minicpm3",
    stack(f"{p.OUTPUT}, {p.LONG_ROPE}", p.NORMS, p.LATENT, p.LOW_RANK_QUERY, p.UNABSORBED, p.DENSE),
    keys=[k.N_LORA_KV, k.RMS_EPSILON, k.N_LORA_Q],
    uneven_heads=True,
    constraints=[_ALL_HEADS],
    classes="MiniCPM3*",
    conversion=[],
    model_types=[
        ModelType(
            "minicpm3",
            usual(73448, 2560, 6400, 62, 40, 40, tie_word_embeddings=True, mlp_bias=False)
            | m.latent(768, 256, nope=64, rope=32, value=None),
            biases=m.LATENT_BIASES,
        )
    ],
    settings=Settings(
        meant={k.EMBEDDING_SCALE: 1, k.ROPE_SCALING: rope.unnamed_scaling},
        fixed={"scale_emb": 12, "scale_depth": 1.4, "dim_model_base": 256},
    ),
    forward=Decoder(
        "neox",
        divides_logits=True,
        scale=_plain_scale,
        plain_products=LATENT_PRODUCTS,
        latent_epsilon=_DECODER.latent_epsilon,
        checkpoint={
            k.EMBEDDING_SCALE: "scale_emb",
            k.RESIDUAL_SCALE: lambda c: c["scale_depth"] / len(c.layers) ** 0.5,
            k.LOGIT_SCALE: lambda c: c["hidden_size"] / c["dim_model_base"],
        },
        gguf={
            k.EMBEDDING_SCALE: 12,
            k.RESIDUAL_SCALE: lambda c: 1.4 / len(c.layers) ** 0.5,
            k.LOGIT_SCALE: lambda c: c.does(k.N_EMBD) / 256,
        },
        follows=["scale_emb", "scale_depth", "dim_model_base"],
    ),
)
PLM = Architecture(
    "plm",
    stack(p.TIED, p.NORMS, p.LATENT, "attn_q n_embd n_embd_q", p.UNABSORBED, p.UNGATED),
    keys=[k.N_LORA_KV, k.RMS_EPSILON],
    uneven_heads=True,
    constraints=[_ALL_HEADS],
    limitation=lambda _: limitation("a plm model with flash attention", "Run it with -fa off."),
    classes="PLM*",
    conversion=[],
    settings=Settings(activation="relu2"),
    forward=Decoder("norm", scale=_plain_scale, plain_products=LATENT_PRODUCTS),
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


def _of_sliding(c: Reading, name: str, otherwise: int) -> int:
    own = [field for field in c.names_under("per_layer_config") if field.endswith(f".{name}")]
    return int(c.get(f"swa_{name}") or (c[f"per_layer_config.{own[0]}"] if own else otherwise))


_NOTE_MEANT: Derivations = {
    k.N_HEAD: lambda c: [
        _of_sliding(c, "num_attention_heads", 64) if slides else c["num_attention_heads"]
        for slides in c.meant(k.SWA_PATTERN)
    ],
    k.N_SWA: "sliding_window_size sliding_window",
    k.INDEXER_TYPES: lambda c: [not slides for slides in c.meant(k.SWA_PATTERN)],
    "attention.kv_lora_rank_swa": lambda c: _of_sliding(c, "kv_lora_rank", 1024),
    k.SWA_HEAD_SIZES[0]: lambda c: _of_sliding(c, "kv_lora_rank", 1024) + c["qk_rope_head_dim"],
    k.SWA_HEAD_SIZES[1]: lambda c: _of_sliding(c, "kv_lora_rank", 1024),
    k.N_ROT_SWA: "qk_rope_head_dim",
    "attention.key_length_mla_swa": lambda c: _of_sliding(c, "qk_nope_head_dim", 192) + c["qk_rope_head_dim"],
    "attention.value_length_mla_swa": lambda c: _of_sliding(c, "v_head_dim", c["v_head_dim"]),
}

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
    classes="Dots3Note* Dots3Note+ Dots3NoteText*",
    conversion=[
        Names("attn_k_norm self_attn.k_rope_only_layernorm, mtp_embed_tokens mtp.embed_tokens"),
        Derived("nextn.embed_tokens.weight", "/mtp_embed_tokens"),
        Step(r"\.attn_(q|kv)_a_norm\.", _RESCALE, when=is_set("apply_mla_qkv_lora_rescale")),
        conversion.TRANSPOSE_K_B,
    ],
    settings=Settings(
        meant=_NOTE_MEANT, defaults=BY_SIGMOID, scales_sliding=False, reads=[k.WEIGHTS_NORM, k.WEIGHTS_SCALE]
    ),
    forward=Decoder(
        "norm",
        scale=lambda s: s.count(k.MLA_HEAD_SIZES[0] + "_swa" * s.slides) ** -0.5,
        needs_keys={k.ROPE_FACTOR: 1, k.OLD_ROPE_FACTOR: 1, k.N_ROT_SWA: lambda c: c.does(k.N_ROT)},
        unused=r"\.indexer\.",
        plain_products=LATENT_PRODUCTS + "|^output",
    ),
)
