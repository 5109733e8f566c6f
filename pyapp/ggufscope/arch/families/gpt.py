"""GPT-2, and the decoders that keep its layer norms."""

import math
from collections.abc import Iterator
from math import log2
from typing import TYPE_CHECKING

from ggufscope.arch import folds
from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.checkpoint import model_type as m
from ggufscope.arch.checkpoint import names as n
from ggufscope.arch.checkpoint.config import ConfigWords
from ggufscope.arch.checkpoint.model_type import ModelType, usual
from ggufscope.arch.constraints import limitation
from ggufscope.arch.conversion import CHATTERBOX, GATHER_QKV, Drop, Names, Step, transpose
from ggufscope.arch.decoder import Decoder, Norms
from ggufscope.arch.hparams import HParams
from ggufscope.arch.parts import Tensors, biased, each, joined, optional, stack, when
from ggufscope.arch.record import Architecture, Quantized, Rope
from ggufscope.arch.settings import rope, sizes
from ggufscope.arch.settings.reading import Reading
from ggufscope.arch.settings.record import (
    ANY,
    TANH_GELU,
    Settings,
)
from ggufscope.arch.transforms import Context
from ggufscope.model import Finding
from ggufscope.quants.block import Array

if TYPE_CHECKING:
    from ggufscope.arch.settings.running import Running

_KEYS = [k.NORM_EPSILON]
_FUSED = f"{p.NARROW_FUSED}, {p.UNGATED}"
_BIASES = f"{each('attn_norm.bias ffn_norm.bias attn_output.bias')}, attn_qkv.bias n_embd_qkv, {p.FFN_BIASES}"
_GPT2 = joined(p.NORMS, _FUSED, _BIASES)
_POSITIONS = f"{p.BIASED_OUTPUT}, position_embd n_embd n_ctx_train"
_STARCODER2 = joined(p.BIASED_NORMS, p.NARROW, p.OUTPUT_BIAS, p.BIASED_FFN)

_GPT2_FIELDS = {"vocab_size": 50257, "n_positions": 1024, "n_embd": 768, "n_layer": 12, "n_head": 12, "n_inner": None}
_GPT2_FIELDS |= {"tie_word_embeddings": True}
_INNER: m.OwnWords = {"n_ff": lambda w: w.number("feed_forward_length", 4 * w["n_embd"])}
_TRANSPOSE_CONV1D = transpose(r"\.(attn_qkv|attn_output|ffn_(gate|up|down))\.weight$", r"(?<!_proj\.weight)$|\.c_proj")


def _scale(s: "Running") -> float:
    scale = s.count(k.N_EMBD_HEAD_K) ** -0.5 if s.field("scale_attn_weights") else 1
    return float(scale / (s.layer + 1) if s.field("scale_attn_by_inverse_layer_idx") else scale)


GPT2 = Architecture(
    "gpt2",
    stack(f"{_POSITIONS}, output.bias? n_vocab", _GPT2),
    keys=_KEYS,
    recent=["output.bias"],
    classes="GPT2LMHeadModel RuGPT3XL*",
    conversion=[_TRANSPOSE_CONV1D, CHATTERBOX],  # its Conv1D matrices
    model_types=[ModelType("gpt2", _GPT2_FIELDS, n.GPT2, words=_INNER)],
    settings=Settings(
        meant={k.N_FF: sizes.fourfold},
        activation=TANH_GELU,
        rope=False,
        fixed={"scale_attn_weights": True, "scale_attn_by_inverse_layer_idx": False},
    ),
    forward=Decoder(None, scale=_scale),
)


def _neox_rotated(c: Reading) -> int:
    """transformers reads only the older names outside rope_parameters."""
    share = c.get(f"{rope.fields('partial_rotary_factor')} rotary_pct", 0.25)
    return int((1 if rope.kind(c) == "proportional" else share) * rope.head_size(c))


GPTNEOX = Architecture(
    "gptneox",
    stack(p.BIASED_UNTIED, _GPT2),
    [*_KEYS, k.PARALLEL_RESIDUAL],
    classes="GPTNeoX*",
    conversion=[GATHER_QKV],
    rope=Rope(partial=True),
    model_types=[
        ModelType(
            "gpt_neox",
            usual(50432, 6144, 24576, 44, 64, None, attention_bias=True),
            n.NEOX,
            words={"n_head_kv": "n_head"},
        )
    ],
    quantized=Quantized(unordered_nvfp4=True),
    settings=Settings(activation=TANH_GELU),
    forward=Decoder(
        "neox",
        lambda s: "parallel" if s.value(k.PARALLEL_RESIDUAL) else "pre",
        checkpoint={
            k.ROPE_BASE: lambda c: c.get(f"{rope.fields('rope_theta')} rotary_emb_base", 10_000),
            k.N_ROT: _neox_rotated,
        },
    ),
)
BLOOM = Architecture(
    "bloom",
    stack(f"{p.BIASED_OUTPUT}, {biased('token_embd_norm')}", _GPT2),
    keys=_KEYS,
    classes="Bloom* BloomModel",
    conversion=[GATHER_QKV],
    model_types=[
        ModelType(
            "bloom",
            {"vocab_size": 250880, "hidden_size": 64, "n_layer": 2, "n_head": 8, "tie_word_embeddings": True},
            n.BLOOM,
            words=_INNER,
        )
    ],
    quantized=Quantized(unordered_nvfp4=True),
    settings=Settings(
        meant={k.N_FF: sizes.fourfold, k.N_CTX_TRAIN: ANY},
        activation=None,
        rope=False,
        fixed={"apply_residual_connection_post_layernorm": False},
    ),
    forward=Decoder(None, activation=TANH_GELU, alibi=8),
)


def _falcon_kv_heads(w: ConfigWords) -> int:
    return w["num_kv_heads"] or w["n_head"] if w["new_decoder_architecture"] else w["multi_query"] or w["n_head"]


def _falcon_has_two_norms(w: ConfigWords) -> int:
    return w["parallel_attn"] and (w["num_ln_in_parallel_attn"] or 2 * w["new_decoder_architecture"]) == 2


FALCON = Architecture(
    "falcon",
    stack(p.BIASED_OUTPUT, biased("attn_norm"), optional(biased("attn_norm_2")), _FUSED),
    keys=_KEYS,
    full_rope=True,
    classes="Falcon* RW*",
    conversion=[GATHER_QKV],
    model_types=[
        ModelType(
            "falcon",
            {"vocab_size": 65024, "hidden_size": 4544, "num_hidden_layers": 32, "num_attention_heads": 71}
            | {"num_kv_heads": None, "ffn_hidden_size": None, "num_ln_in_parallel_attn": None, "bias": False}
            | {"new_decoder_architecture": False, "multi_query": True, "parallel_attn": True}
            | {"tie_word_embeddings": True},
            n.BLOOM,
            layer=joined(
                when("two_norms", m.without("attn_norm attn_norm.bias"), biased("ln_attn ln_mlp")),
                when("!parallel_attn", biased("ffn_norm")),
            ),
            words={**_INNER, "n_head_kv": _falcon_kv_heads, "two_norms": _falcon_has_two_norms},
            biases={"bias": f"{m.ATTENTION} {m.FFN}"},
        )
    ],
    settings=Settings(
        meant={k.N_FF: sizes.fourfold, k.N_CTX_TRAIN: sizes.context_or(2048)},
        activation=TANH_GELU,
        fixed={"alibi": False, "parallel_attn": True},
    ),
    forward=Decoder("neox", "parallel"),
)
STARCODER = Architecture(
    "starcoder",
    stack(_POSITIONS, _GPT2),
    _KEYS,
    classes="GPTBigCode*",
    conversion=[],
    model_types=[
        ModelType(
            "gpt_bigcode",
            _GPT2_FIELDS | {"multi_query": True},
            n.GPT2,
            words={**_INNER, "n_head_kv": lambda w: w["multi_query"] or w["n_head"]},
        )
    ],
    settings=Settings(
        meant={k.N_FF: sizes.fourfold}, activation=TANH_GELU, rope=False, fixed={"scale_attn_weights": True}
    ),
    forward=Decoder(None, scale=lambda s: None if s.field("scale_attn_weights") else 1),
)
STARCODER2 = Architecture(
    "starcoder2",
    stack(p.BIASED_OUTPUT, _STARCODER2),
    _KEYS,
    full_rope=True,
    classes="Starcoder2*",
    conversion=[],
    rope=Rope(100_000),
    untied_from=6144,
    model_types=[
        ModelType(
            "starcoder2",
            usual(49152, 3072, 12288, 30, 24, 2, use_bias=True, tie_word_embeddings=True),
            names=["ffn_up mlp.c_fc, ffn_down mlp.c_proj"],
            biases={"use_bias": f"{m.ATTENTION} {m.FFN}"},
        )
    ],
    settings=Settings(activation=TANH_GELU),
    forward=Decoder("neox", honours=k.WINDOW),
)
CODESHELL = Architecture(
    "codeshell",
    Tensors(joined("token_embd? n_embd n_vocab", p.BIASED_UNTIED), {"blk": _STARCODER2}),
    _KEYS,
    full_rope=True,
    classes="CodeShell*",
    conversion=[],
    settings=Settings(meant={k.N_FF: sizes.fourfold}, activation=TANH_GELU),
    forward=Decoder("neox"),
)


def _jais_output_scale(context: Context) -> float:
    if context.hparams[0].config("mup_output_alpha") is None:
        return folds.factor(context, "width_scale")
    return folds.factor(context, "mup_output_alpha") * folds.factor(context, "mup_width_scale")


def _slopes_agree(slopes: Array, context: Context) -> bool:
    """ALiBi's first slope is 2^(-bias / heads), with the heads rounded down to a power of two."""
    heads, first = 1 << len(slopes).bit_length() - 1, float(slopes[0].real)
    return 0 < first <= 1 and -round(math.log2(first) * heads) == context.hparams[1].get("attention.max_alibi_bias")


def _steepest_slope(c: Reading) -> int:
    """ALiBi's bias, from the first head's slope."""
    if "slopes" not in c.beside:
        return 8
    return -round(log2(c.beside["slopes"][0]) * (1 << int(log2(c["n_head"]))))


JAIS = Architecture(
    "jais",
    stack(p.BIASED_UNTIED, _GPT2, "ffn_gate n_embd n_ff, ffn_gate.bias n_ff"),
    _KEYS,
    classes="JAISLMHeadModel",
    conversion=[
        _TRANSPOSE_CONV1D,
        Step(r"^token_embd\.", folds.scaled_by("mup_embeddings_scale", "embeddings_scale")),
        Step(r"^output\.", folds.scaling("the width's scale", _jais_output_scale)),
        Drop(r"relative_pe\.slopes$", "kept in the metadata", if_values=_slopes_agree),
    ],
    settings=Settings(
        meant={k.ALIBI: _steepest_slope, k.EMBEDDING_SCALE: 1},
        tensors={"slopes": r"relative_pe\.slopes$"},
        reads=[k.ALIBI],
        rope=False,
        fixed={"mup_scale_qk_dot_by_d": True, "scale_qk_dot_by_d": True},
    ),
    forward=Decoder(None, scale=lambda s: 1 / s.count(k.N_EMBD_HEAD_V)),
)
JAIS2 = Architecture(
    "jais2",
    stack(p.BIASED_OUTPUT, p.BIASED_NORMS, p.ATTENTION, p.OUTPUT_BIAS, p.BIASED_FFN),
    _KEYS,
    full_rope=True,
    classes="Jais2*",
    conversion=[],
    model_types=[ModelType("jais2", usual(150272, 3328, 26624, 32, 26, None, attention_bias=True, mlp_bias=True))],
    settings=Settings(activation="relu2"),
    forward=Decoder("neox"),
)
ORION = Architecture(
    "orion",
    stack(p.BIASED_UNTIED, p.BIASED_NORMS, p.NARROW, p.DENSE),
    _KEYS,
    full_rope=True,
    classes="Orion*",
    conversion=[],
    forward=Decoder("neox"),
)


def _stablelm_norms(s: "Running") -> Norms:
    """llama.cpp goes by the tensors, and not by the key."""
    is_parallel = (
        f"blk.{s.layer}.ffn_norm.weight" not in s.model.tensors if s.is_gguf else s.field("use_parallel_residual")
    )
    return "parallel" if is_parallel else "pre"


STABLELM = Architecture(
    "stablelm",
    stack(p.BIASED_UNTIED, biased("attn_norm"), optional(f"{biased('ffn_norm')}, {p.HEAD_NORMS}"), p.NARROW, p.DENSE),
    keys=_KEYS,
    rope=Rope(partial=True),
    classes="LlavaStableLMEpoch* StableLMEpoch* StableLm*",
    conversion=[],
    model_types=[
        ModelType(
            "stablelm",
            usual(50304, 2560, 6912, 32, 32, 32, use_qkv_bias=False, qk_layernorm=False, use_parallel_residual=False),
            names=[n.under("self_attn", "attn_q_norm q_layernorm.norms.*, attn_k_norm k_layernorm.norms.*")],
            layer=joined(when("!use_parallel_residual", biased("ffn_norm")), when("qk_layernorm", p.HEAD_NORMS)),
        )
    ],
    forward=Decoder("neox", _stablelm_norms),
)


def _qk_norms(hparams: HParams) -> Iterator[Finding]:
    if (norm := "blk.0.attn_q_norm.weight") in hparams.model.tensors:
        yield from limitation("an mpt model that has norms for Q and K", tensor=norm)


def _mpt_ffn(w: ConfigWords) -> int:
    """transformers ignores the ratio, which the model's own code applies."""
    return w["n_embd"] * (w.stated("expansion_ratio", 4) if w.config.field("auto_map.AutoModelForCausalLM") else 4)


MPT = Architecture(
    "mpt",
    stack(
        f"{p.OUTPUT}, output_norm.bias? n_embd, position_embd? n_embd n_ctx_train",
        joined(p.NORMS, _FUSED, optional(f"{_BIASES}, ffn.act.scales n_ff, {biased('attn_q_norm attn_k_norm')}")),
    ),
    keys=_KEYS,
    limitation=_qk_norms,
    classes="MPT*",
    conversion=[Names("ffn.act.scales ffn.act.scales")],
    model_types=[
        ModelType(
            "mpt",
            {"vocab_size": 50368, "d_model": 2048, "n_layers": 24, "n_heads": 16, "tie_word_embeddings": True},
            n.MPT,
            words={"n_ff": _mpt_ffn},
        )
    ],
    settings=Settings(
        meant={
            k.N_FF: lambda c: int(c.get("expansion_ratio", 4) * c["d_model"]),
            k.ALIBI: lambda c: c.get("attn_config.alibi_bias_max", 8) if c.get("attn_config.alibi", True) else 0,
        },
        defaults={"layer_norm_epsilon": 1e-5},
        reads=[k.ALIBI, k.CLAMP_QKV],
        assumes={k.ALIBI: 0},
        activation=TANH_GELU,
        rope=False,
    ),
    forward=Decoder(None, honours=[k.ATTENTION_SCALE], checkpoint={k.ACTIVATION: lambda _: "gelu", k.ALIBI: 8}),
)
