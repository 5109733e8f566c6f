"""LFM, which mixes attention with short convolutions."""

from typing import TYPE_CHECKING, Any

from ggufscope.arch import conversion
from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.caches import Cache, Window
from ggufscope.arch.checkpoint import model_type as m
from ggufscope.arch.checkpoint import names as n
from ggufscope.arch.checkpoint.config import ConfigWords
from ggufscope.arch.checkpoint.model_type import ModelType, usual
from ggufscope.arch.conversion import FOR_PROJECTOR, Drop, Names
from ggufscope.arch.decoder import Decoder
from ggufscope.arch.parts import either, joined, stack, when
from ggufscope.arch.record import NEW, Architecture, Rope
from ggufscope.arch.settings import layers, rope, sizes
from ggufscope.arch.settings.reading import Reading
from ggufscope.arch.settings.record import BY_SIGMOID, NORMALIZED, Settings

if TYPE_CHECKING:
    from ggufscope.arch.settings.running import Running

_LFM2_OUTPUT = f"output? n_embd n_vocab, {p.PROJECTION}"
_CONVOLUTION = (
    "shortconv.conv.weight l_cache n_embd, shortconv.in_proj.weight n_embd 3*n_embd, "
    "shortconv.out_proj.weight n_embd n_embd"
)
_LFM2_MIXER = either("n_head_kv", joined(p.NARROW, p.QK_NORMS), _CONVOLUTION)


def _lfm2_ffn(w: ConfigWords) -> int:
    size, step = w.stated("block_ff_dim", w["intermediate_size"]), w["block_multiple_of"] or 1
    if not w["block_auto_adjust_ff_dim"]:
        return size
    factor, size = w.config.field("block_ffn_dim_multiplier"), 2 * size // 3
    return -(-int(factor * size) // step) * step if isinstance(factor, int | float) and 0 < factor < 1e3 else size


_LFM2_FIELDS = {"tie_word_embeddings": True, "conv_bias": False, "conv_L_cache": 3}
_LFM2_NAMES = [
    n.HEAD_NORMS,
    n.gated("feed_forward", own=n.NUMBERED),
    n.experts("feed_forward", n.NUMBERED),
    "token_embd_norm embedding_norm, attn_norm operator_norm, ffn_norm ffn_norm, attn_output self_attn.out_proj",
    "shortconv.conv conv.conv, shortconv.in_proj conv.in_proj, shortconv.out_proj conv.out_proj",
    "exp_probs_b.bias feed_forward.expert_bias",
]
_LFM2_BIASES = {"conv_bias": "shortconv.conv shortconv.in_proj shortconv.out_proj"}
_LFM2_WORDS = {
    "recurrent": m.recurrent(
        lambda w: w.config.field("full_attn_idxs") is not None and not w.is_listed("full_attn_idxs")
    )
}


def _feed_forward(c: Reading) -> Any:
    size = c["block_ff_dim intermediate_size"]
    if not c.find("block_auto_adjust_ff_dim"):
        return size
    return sizes.rounded_up(c.get("block_ffn_dim_multiplier", 1) * int(2 * size / 3), c["block_multiple_of"])


def _attending(c: Reading) -> list[bool]:
    """With a window, every layer of attention has it."""
    return [bool(c.get("sliding_window")) and not has_state for has_state in layers.recurrent(c)]


def _output_size(c: Reading) -> Any:
    return c.get("output_size") or sizes.projected(c)


LFM2 = Architecture(
    "lfm2",
    stack(
        joined("token_embd_norm n_embd", either("n_layer_decision", p.DECISION_HEAD, _LFM2_OUTPUT)),
        either("decides", p.DECISION_LAYER, joined(p.NORMS, _LFM2_MIXER, p.DENSE)),
    ),
    keys=[k.RMS_EPSILON, k.L_CACHE],
    more_keys=lambda hparams: [k.NORM_EPSILON, k.N_TOKEN_TYPES] if hparams.number(k.N_LAYER_DECISION) else [],
    cache=Cache(
        "without KV heads",
        Window(every=0, forced_layers=True),
        unless=lambda hparams: hparams.number(k.N_LAYER_DECISION) > 0,
    ),
    output_norm="token_embd_norm",
    heads="optional",
    recent=["cls.norm.bias"],
    rope=Rope(1_000_000),
    classes=(
        "D1Model D1OmniModel LFM2* Lfm2* Lfm25AudioTokenizer Lfm2BidirectionalForMaskedLM "
        "Lfm2BidirectionalModel Lfm2Model"
    ),
    conversion=[
        Names("dense_2 lin"),
        conversion.DENSE_MODULES,
        conversion.DECIDES,
        Drop(r"^(istft\.window$|emb\.emb|depthformer\.|depth_(embeddings|linear)\.|codebook_offsets)", FOR_PROJECTOR),
    ],
    model_types=[
        ModelType(
            "lfm2",
            usual(65536, 2560, 12288, 32, 32, 8, **_LFM2_FIELDS)
            | {"block_multiple_of": 256, "block_auto_adjust_ff_dim": True, "block_ffn_dim_multiplier": 1.0},
            names=_LFM2_NAMES,
            words={**_LFM2_WORDS, "n_ff": _lfm2_ffn},
            biases=_LFM2_BIASES,
            wrappers={"lfm2_vl": True},
        )
    ],
    settings=Settings(
        meant={
            k.CAUSAL: lambda c: not c.class_name.startswith(("Lfm2Bidirectional", "D1Omni")),
            k.N_FF: _feed_forward,
            k.SWA_PATTERN: _attending,
            k.N_EMBD_OUT: _output_size,
        },
        reads=[k.NORM_EPSILON, k.N_SWA],
        assumes={k.SWA_PATTERN: _attending},
    ),
    forward=Decoder(
        "neox", activation="silu", checkpoint={k.N_SWA: 0}, gguf={k.SWA_PATTERN: lambda c: c.does(k.N_HEAD_KV)}
    ),
)
LFM2MOE = Architecture(
    "lfm2moe",
    stack(f"token_embd_norm n_embd, {_LFM2_OUTPUT}", p.NORMS, _LFM2_MIXER, p.after_dense(p.EXPERTS, p.ROUTER_BIAS)),
    keys=[*LFM2.keys, k.N_FF_EXP, k.GATING],
    cache=Cache("without KV heads"),
    output_norm="token_embd_norm",
    heads="optional",
    gating="by key",
    classes="Lfm2Moe*",
    conversion=[],
    rope=Rope(1_000_000),
    model_types=[
        ModelType(
            "lfm2_moe",
            usual(65536, 2048, 7168, 32, 32, 8, **_LFM2_FIELDS, use_expert_bias=True, num_dense_layers=2)
            | {"num_experts": 32, "moe_intermediate_size": 1792},
            names=_LFM2_NAMES,
            layer=when("!use_expert_bias", m.without("exp_probs_b.bias")),
            words=_LFM2_WORDS,
            biases=_LFM2_BIASES,
        )
    ],
    settings=Settings(defaults=BY_SIGMOID, reads=[k.N_LAYER_DENSE], assumes=NORMALIZED),
    forward=Decoder("neox", activation="silu", honours=[k.WEIGHTS_SCALE]),
)


def _has_post_norms(s: "Running") -> bool:
    return f"blk.{s.layer}.post_ffw_norm.weight" in s.model.tensors if s.is_gguf else s.field("use_sandwich_norm")


LFM3 = Architecture(
    "lfm3",
    stack(
        joined(p.OUTPUT, when("has_full_attention", "rope_freqs n_embd_head_k/2")),
        joined(p.NORMS, when("@post_attention_norm+@post_ffw_norm", p.POST_NORMS), p.DENSE),
        either("n_head_kv", joined(p.ATTENTION, p.QK_NORMS, p.HEAD_GATE), _CONVOLUTION),
        has_full_attention=lambda w: any(layer.holds("n_head_kv !sliding") for layer in w.in_each_layer()),
    ),
    keys=[k.RMS_EPSILON, k.L_CACHE, *k.WINDOW, k.ROPE_BASE_SWA],
    cache=Cache("without KV heads", Window(every=None), unless=lambda hparams: hparams.get(k.CAUSAL) is False),
    heads="optional",
    recent=NEW,
    rope=Rope(1_000_000),
    classes="Lfm3* Lfm3D1Model Lfm3Omni+ Lfm3Vl+",
    conversion=[
        Drop(r"^(model\.)?(encoder\.|codebook_embedding\.|depth(_[a-z]+|former)\.|mask_embedding)", FOR_PROJECTOR)
    ],
    model_types=[
        ModelType(
            "lfm3",
            usual(128000, 2048, 7680, 24, 16, 4, **_LFM2_FIELDS, head_dim=128, attention_bias=False)
            | {"conv_L_cache": 7, "use_sandwich_norm": True, "use_attention_gate": True},
            names=[
                *_LFM2_NAMES,
                n.attention("self_attn"),
                n.under("self_attn", "attn_q_norm q_norm, attn_k_norm k_norm, attn_gate gate_proj|g_proj"),
                "output_norm embedding_norm, post_attention_norm post_operator_norm, post_ffw_norm post_ffn_norm",
            ],
            layer=joined(when("use_sandwich_norm", p.POST_NORMS), when("!use_attention_gate", m.without("attn_gate"))),
            words={"recurrent": m.recurrent(lambda w: w.layer % 2 or not w.layer), "has_full_attention": "0"},
            biases=_LFM2_BIASES,
            wrappers={"lfm3_vl": True},
        )
    ],
    settings=Settings(scales_sliding=False),
    forward=Decoder(
        "neox",
        lambda s: "sandwich" if _has_post_norms(s) else "pre",
        activation="silu",
        needs=rope.own_base(1e6) | {"partial_rotary_factor": 0.5},
    ),
)
