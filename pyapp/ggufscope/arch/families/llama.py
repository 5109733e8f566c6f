"""Llama and Mistral, and the dense models that keep Llama's order of Q and K rows."""

from functools import partial
from typing import TYPE_CHECKING, Any

from ggufscope.arch import constraints, conversion, folds
from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.caches import Cache, Indexer, Window
from ggufscope.arch.checkpoint import model_type as m
from ggufscope.arch.checkpoint import names as n
from ggufscope.arch.checkpoint.config import ConfigWords
from ggufscope.arch.checkpoint.model_type import ModelType, usual
from ggufscope.arch.conversion import FOR_PROJECTOR, PERMUTE_QK, Drop, Names, Step, is_class
from ggufscope.arch.decoder import Decoder, QkNorm
from ggufscope.arch.parts import either, joined, stack, when, with_biases
from ggufscope.arch.record import NEW, Architecture, Quantized, Rope
from ggufscope.arch.settings import layers, rope, sizes
from ggufscope.arch.settings.reading import Reading
from ggufscope.arch.settings.record import ANY, NORMALIZED, SIGMOID, Derivation, Derivations, Settings

if TYPE_CHECKING:
    from ggufscope.arch.settings.running import Running

_LLAMA3 = Rope(500_000, context=8192)
_ROPE = Rope(by_pre={"llama-bpe": _LLAMA3, "tekken": Rope(1_000_000), "smollm": Rope(100_000)})

_MISTRAL = usual(32000, 4096, 14336, 32, 32, 8)


def _becomes(c: Reading) -> list[str]:
    if c.get("draft_vocab_size") and c.get("num_hidden_layers") == 1:
        return ["eagle3"]
    return ["llama", "gpt2"] if c.class_name == "ChatterboxModel" else ["llama"]


def _window(c: Reading) -> Any:
    """Only Mistral's classes have one."""
    return c.get("sliding_window", 0) if c.model_type in ("mistral", "ministral", "mixtral") else 0


LLAMA = Architecture(
    "llama",
    p.LLAMA,
    full_rope=True,
    classes=(
        "ChatterboxModel IQuestCoder* InternLM3* Janus+ LLaMA* Llama* LlamaModel Llava+ Mistral* Mixtral* "
        "Sarashina2Vision* UltravoxModel VLlama3* Voxtral+"
    ),
    conversion=[
        conversion.CHATTERBOX,
        PERMUTE_QK,
        Drop(
            r"^model\.(aligner|vqmodel|generation_[a-z]+)\.", FOR_PROJECTOR, is_class("JanusForConditionalGeneration")
        ),
        Drop(r"^norm\.", FOR_PROJECTOR, is_class("Sarashina2VisionForCausalLM")),
    ],
    rope=_ROPE,
    untied_from=4096,
    model_types=[
        ModelType(
            "llama",
            usual(32000, 4096, 11008, 32, 32, None, **m.UNBIASED),
            wrappers=dict.fromkeys(("llava", "llava_next", "idefics3", "smolvlm"), False),
        ),
        ModelType("mistral", _MISTRAL, wrappers={"mistral3": True}),
        ModelType("ministral", _MISTRAL),
        ModelType("mixtral", _MISTRAL | {"num_local_experts": 8}, names=[n.SPARSE_BLOCK], layer=p.WIDE_EXPERTS),
        ModelType(
            "internlm3",
            usual(128512, 4096, 10240, 48, 32, 2, **m.UNBIASED),
            words={
                "attention_bias": m.overridden("attention_bias", "qkv_bias"),
                "mlp_bias": m.overridden("mlp_bias", "bias"),
            },
            class_prefix="Llama",
        ),
        ModelType(
            "iquestcoder", usual(76800, 5120, 27648, 80, 40, 8, head_dim=128, **m.UNBIASED), class_prefix="Llama"
        ),
    ],
    settings=Settings(
        meant={"classifier_free_guidance": lambda c: c.class_name == "ChatterboxModel"},
        becomes=_becomes,
        unwritten=[k.POOLING],
        assumes=NORMALIZED,
    ),
    forward=Decoder(
        "norm",
        checkpoint=NORMALIZED
        | {
            k.N_SWA: _window,
            k.SWA_PATTERN: lambda c: layers.sliding(c) if c.model_type == "ministral" and layers.kinds(c) else True,
        },
    ),
)
LLAMA_EMBED = Architecture(
    "llama-embed",
    p.LLAMA,
    full_rope=True,
    classes="LlamaBidirectionalModel",
    conversion=[PERMUTE_QK],
    rope=_ROPE,
    settings=Settings(meant={k.CAUSAL: ANY}),
)


def _llama4_routes(w: ConfigWords) -> int:
    if w.config.field("moe_layers") is not None:
        return w.is_listed("moe_layers")
    return (w.layer + 1) % (w["interleave_moe_layer_step"] or 1) == 0


def _llama4_norm(s: "Running") -> QkNorm:
    has_norm = s.number(k.N_EXPERT) != 128 if s.is_gguf else s.field("use_qk_norm")
    return "after RoPE" if has_norm and s.number(k.ROPE_PATTERN) else "head"


def _llama4_temperature(s: "Running") -> tuple[float, int, int] | None:
    rule = s.field("attn_scale"), s.field("floor_scale"), 1
    s.field("attention_chunk_size")
    is_tuned = s.number(k.N_SWA) if s.is_gguf else s.field("attn_temperature_tuning", True)
    return rule if is_tuned and not s.number(k.ROPE_PATTERN) else None


_LLAMA4_MEANT: Derivations = {
    k.N_FF_EXP: "intermediate_size",
    k.N_SWA: lambda c: 8192 if c.get("attention_chunk_size") and set(layers.kinds(c)) != {"full_attention"} else 0,
}

LLAMA4 = Architecture(
    "llama4",
    stack(p.ROPED, p.NORMS, p.ATTENTION, either("moe_step", joined(p.EXPERTS, p.ONE_SHARED), p.DENSE)),
    keys=[k.RMS_EPSILON, k.N_FF_EXP, k.MOE_STEP],
    cache=Cache(window=Window(every=4, size=8192, forced_size=8192)),
    full_rope=True,
    classes="Llama4* Llama4+",
    conversion=[conversion.TRANSPOSE_EXPERTS],
    rope=Rope(500_000, context=2**20),
    untied_from=4096,
    model_types=[
        ModelType(
            "llama4_text",
            usual(202048, 5120, 8192, 48, 40, 8, head_dim=128, attention_bias=False, intermediate_size_mlp=16384)
            | {"num_local_experts": 16, "interleave_moe_layer_step": 1},
            names=[
                n.gated("feed_forward"),
                n.experts("feed_forward"),
                n.gated("feed_forward.shared_expert", "_shexp"),
                "ffn_gate_inp feed_forward.router",
            ],
            words={
                "n_ff": "intermediate_size_mlp",
                "n_ff_exp": "intermediate_size",
                "moe_step": "router",
                "router": _llama4_routes,
            },
            wrappers={"llama4": False},
        )
    ],
    settings=Settings(
        meant=_LLAMA4_MEANT,
        unwritten=[k.SWA_PATTERN],
        reads=[*k.WINDOW, k.ROPE_BASE_SWA],
        assumes={
            k.GATING: SIGMOID,
            k.ROPE_PATTERN: lambda c: [
                (layer + 1) % (4 if c.does(k.N_SWA) else len(c.layers)) != 0 for layer in c.layers
            ],
        },
        fixed={"use_qk_norm": lambda c: c.meant(k.N_EXPERT) != 128},
        nearly={"attention_chunk_size": 8192, "floor_scale": 8192, "attn_scale": 0.1},
    ),
    forward=Decoder(
        "norm",
        qk_norm=_llama4_norm,
        chunked=True,
        temperature=_llama4_temperature,
        weights_before_experts=True,
        checkpoint={
            k.N_SWA: lambda c: c.get("attention_chunk_size", 0),
            k.SWA_PATTERN: lambda c: layers.sliding(c) if layers.kinds(c) else layers.rotated(c),
        },
    ),
)
MISTRAL3 = Architecture(
    "mistral3",
    stack(
        p.ANY_ROPE,
        joined(p.LLAMA_LAYER, p.LLAMA_FFN),
        when("@ffn_norm_ada_down", "ffn_norm_ada_down n_embd _, ffn_norm_ada_up ffn_norm_ada_down:1 n_embd"),
    ),
    full_rope=True,
    recent=["blk.*.ffn_norm_ada_down.weight"],
    rope=Rope(1_000_000, context=2**17),
    untied_from=4096,
    classes="Ministral3* Ministral3Model Mistral3+ Mistral3Model VoxtralRealtime+",
    conversion=[PERMUTE_QK, Names("ffn_norm_ada_down ada_rms_norm.linear1, ffn_norm_ada_up ada_rms_norm.linear2")],
    model_types=[ModelType("ministral3", usual(131072, 4096, 14336, 34, 32, 8, head_dim=128))],
    settings=Settings(
        meant={
            k.YARN_LOG_MULTIPLIER: lambda c: c.get(rope.fields("mscale_all_dim"), 0),
            "realtime_delay_tokens": lambda c: c.get("default_num_delay_tokens", 0),
        },
        becomes=lambda c: ["mistral4"] if c.model_type == "mistral4" else ["mistral3", "llama"],
        reads=[*k.YARN_BETAS, k.TEMPERATURE_SCALE, k.YARN_LOG_MULTIPLIER, "realtime_delay_tokens"],
        assumes=NORMALIZED | {"realtime_delay_tokens": 0},
    ),
    forward=Decoder("norm", honours=k.WINDOW, needs=rope.own_base(1e6)),
)
MISTRAL_LARGE4 = Architecture(
    "mistral-large4",
    stack(
        f"{p.UNTIED}, rope_freqs n_rot/2",
        joined(
            p.NORMS, p.LATENT_QUERY, with_biases("attn_ssmax n_head"), "attn_output n_head*n_embd_head_v_mla n_embd"
        ),
        "attn_k_b n_embd_head_k_mla-rotated*n_rot n_lora_kv n_head, attn_v_b n_lora_kv n_embd_head_v_mla n_head",
        when("has_kv", "attn_kv_a_mqa n_embd n_lora_kv+rotated*n_rot, attn_kv_a_norm n_lora_kv"),
        when("indexed", p.INDEXER.replace("n_lora_q", "n_embd")),
        when("indexed", with_biases("indexer.q_norm n_embd, indexer.ssmax indexer_n_head")),
        p.after_dense(p.EXPERTS, p.COUNTED_SHARED),
        rotated=lambda w: bool(w.number(k.ROPE_PATTERN, 1)),
        has_kv=lambda w: w.number(k.KV_SOURCES, w.layer) == w.layer,
    ),
    keys=[*k.EXPERTS, k.NORM_EPSILON, k.GATING, *k.MLA, *k.INDEXER],
    cache=Cache(indexer=Indexer(rotated=True), from_config=False),
    uneven_heads=True,
    gating="by key",
    constraints=[constraints.latent],
    recent=NEW,
    classes="MistralLarge4+",
    conversion=[
        Names(
            "rope_freqs lerope.alpha., attn_ssmax.weight attention.ssmax_scaling.s",
            "attn_ssmax.bias attention.ssmax_scaling.b",
            n.under("attention.indexer", "indexer.ssmax.weight ssmax_scaling.s, indexer.ssmax.bias ssmax_scaling.b"),
            n.under(
                "attention.indexer", "indexer.q_norm q_input_norm, indexer.k_norm k_norm, indexer.proj weights_proj"
            ),
            n.under("attention.indexer", "indexer.attn_k wk, indexer.attn_q_b wq_b"),
        ),
        Step(r"^rope_freqs\.", folds.INVERSE_EXP, widens=True),
        conversion.TRANSPOSE_K_B,
    ],
    settings=Settings(
        meant={
            k.YARN_LOG_MULTIPLIER: ANY,
            k.YARN_MAGNITUDE: ANY,
            k.KV_SOURCES: "kv_source_layers",
            k.NORM_EPSILON: 1e-6,
        },
        defaults={"scoring_func": "softmax", "norm_topk_prob": True},
        tensors={rope.FREQS: r"lerope\.alpha$"},
        becomes=lambda _: ["mistral-large4", "dflash"],
        reads=[
            k.FINAL_CAP,
            k.INDEXER_TYPES,
            k.KV_SOURCES,
            k.N_LAYER_DENSE,
            k.N_LORA_Q,
            k.ROPE_PATTERN,
            k.WEIGHTS_NORM,
            k.WEIGHTS_SCALE,
            k.YARN_LOG_MULTIPLIER,
        ],
    ),
)


def _by_block(c: Reading, key: str) -> Any:
    """A search has given each layer its own sizes, and left some without attention or feed-forward."""
    blocks = c.objects("block_configs")
    if not blocks:
        return {k.N_HEAD: sizes.heads, k.N_HEAD_KV: sizes.kv_heads, k.N_FF: sizes.feed_forward}[key](c)
    heads, found = c["num_attention_heads"], []
    for block in blocks:
        group, times = block["attention"]["n_heads_in_group"], float(block["ffn"]["ffn_mult"] or 0)
        by_key = {
            k.N_HEAD: heads if group or block["attention"]["replace_with_linear"] else 0,
            k.N_HEAD_KV: heads // group if group else 0,
            k.N_FF: sizes.rounded_up(2 * times * c["hidden_size"] / 3, 256),
        }
        found.append(by_key[key])
    return found


DECI = Architecture(
    "deci",
    stack(
        p.ANY_ROPE,
        when("n_head_kv", p.NORM, p.ATTENTION),
        when("n_head !n_head_kv", p.NORM, "attn_output n_embd n_embd"),
        either("n_ff", joined("ffn_norm n_embd", p.BIASABLE_DENSE), "ffn_down.bias? n_embd"),
        p.ANY_OUTPUT_BIAS,
    ),
    heads="optional",
    full_rope=True,
    empty_layers=True,
    classes="DeciLM*",
    conversion=[PERMUTE_QK],
    rope=_ROPE,
    untied_from=4096,
    quantized=Quantized(unordered_nvfp4=True),
    settings=Settings(meant={key: partial(_by_block, key=key) for key in (k.N_HEAD, k.N_HEAD_KV, k.N_FF)}),
    forward=Decoder("norm"),
)
SMOLLM3 = Architecture(
    "smollm3",
    stack(p.OUTPUT, p.NORMS, p.ATTENTION, p.DENSE),
    full_rope=True,
    classes="SmolLM3*",
    conversion=[PERMUTE_QK],
    rope=Rope(5_000_000),
    model_types=[ModelType("smollm3", usual(128256, 2048, 11008, 36, 16, 4, tie_word_embeddings=True, **m.UNBIASED))],
    settings=Settings(assumes={k.ROPE_PATTERN: layers.each(lambda layer: (layer + 1) % 4)}),
    forward=Decoder(
        "norm",
        honours=[k.N_SWA],
        checkpoint={
            k.SWA_PATTERN: lambda c: layers.sliding(c) if layers.kinds(c) else [not own for own in layers.rotated(c)]
        },
    ),
)
ARCEE = Architecture(
    "arcee",
    stack(p.ROPED, p.NORMS, p.ATTENTION, p.UNGATED),
    full_rope=True,
    classes="Arcee*",
    conversion=[PERMUTE_QK],
    model_types=[ModelType("arcee", usual(32000, 2560, 18432, 32, 32, None, **m.UNBIASED))],
    settings=Settings(activation="relu2"),
    forward=Decoder("norm"),
)


def _by_mup(scale: Derivation) -> Derivation:
    """VoxCPM's language model is trained without these scales."""
    return lambda c: 1 if c.class_name == "VoxCPM2Model" else c.derive(scale)


MINICPM = Architecture(
    "minicpm",
    p.LLAMA,
    full_rope=True,
    classes="MiniCPM* VoxCPM2Model",
    conversion=[
        PERMUTE_QK,
        Drop(
            r"^(?!base_lm\.)", FOR_PROJECTOR, lambda context: context.models[0].get("config.architecture") == "voxcpm2"
        ),
    ],
    quantized=Quantized(unordered_nvfp4=True),
    settings=Settings(
        meant={
            k.EMBEDDING_SCALE: _by_mup("scale_emb"),
            k.RESIDUAL_SCALE: _by_mup(lambda c: c["scale_depth"] / len(c.layers) ** 0.5),
            k.LOGIT_SCALE: _by_mup(lambda c: c["hidden_size"] / c["dim_model_base"]),
        },
        reads=[k.EMBEDDING_SCALE, k.LOGIT_SCALE, k.RESIDUAL_SCALE],
        assumes=NORMALIZED
        | {
            k.EMBEDDING_SCALE: 12,
            k.RESIDUAL_SCALE: lambda c: 1.4 / len(c.layers) ** 0.5,
            k.LOGIT_SCALE: lambda c: 256 / c.does(k.N_EMBD),
        },
    ),
    forward=Decoder("norm", divides_logits=True),
)

_UNTIED = stack(p.UNTIED, p.NORMS, p.NARROW, p.DENSE)
BAICHUAN = Architecture(
    "baichuan",
    _UNTIED,
    full_rope=True,
    classes="BaiChuan* Baichuan*",
    conversion=[PERMUTE_QK],
    forward=Decoder(  # llama.cpp knows the two sizes by their layers
        lambda s: "norm" if len(s.reading.layers) == 32 else None, alibi=lambda s: 8 * (len(s.reading.layers) == 40)
    ),
)
XVERSE = Architecture(
    "xverse",
    _UNTIED,
    full_rope=True,
    classes="Xverse*",
    conversion=[PERMUTE_QK],
    quantized=Quantized(unordered_nvfp4=True),
    forward=Decoder("norm"),
)
INTERNLM2 = Architecture(
    "internlm2",
    _UNTIED,
    full_rope=True,
    classes="InternLM2*",
    conversion=[PERMUTE_QK],
    interleaved={"attn_qkv": k.N_HEAD_KV},
    rope=Rope(1_000_000),
    forward=Decoder("norm"),
)
