"""Qwen, and the models that are built on it."""

from collections.abc import Iterator
from dataclasses import replace

from ggufscope.arch import constraints, conversion, folds, transforms
from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.checkpoint import model_type as m
from ggufscope.arch.checkpoint import names as n
from ggufscope.arch.checkpoint.model_type import ModelType, usual
from ggufscope.arch.constraints import positive
from ggufscope.arch.conversion import (
    FOR_PROJECTOR,
    Derived,
    Drop,
    Names,
    Rename,
    Step,
    Unchecked,
    is_class,
)
from ggufscope.arch.decoder import Decoder
from ggufscope.arch.hparams import HParams
from ggufscope.arch.parts import each, either, gated, joined, stack, with_biases
from ggufscope.arch.record import NEW, Architecture, Rope
from ggufscope.arch.settings import layers, sizes
from ggufscope.arch.settings.reading import Reading
from ggufscope.arch.settings.record import (
    NORMALIZED,
    Derivations,
    Settings,
)
from ggufscope.arch.transforms import Context

_QWEN2 = stack(f"{p.OUTPUT}, output.bias? n_vocab", p.NORMS, p.NARROW, p.DENSE)
_QWEN3 = joined(p.NORMS, p.ATTENTION, p.QK_NORMS, p.DENSE)
_QWEN3_OUTPUT = f"{p.OUTPUT}, {p.CLASSIFIER}, {p.PROJECTION}"
_QWEN3VL = stack(f"{p.TIED}, output? n_embd n_vocab_out, {p.CLASSIFIER}", _QWEN3)
_ROPE, _VL_ROPE = Rope(1_000_000), Rope(5_000_000, sections="required")
_MROPE = Rope(1_000_000, sections="required")
_QWEN3_MOE = stack(p.OUTPUT, p.NORMS, p.ATTENTION, p.QK_NORMS, p.EXPERTS)
_MROPE_KEYS = [k.RMS_EPSILON, k.ROPE_SECTIONS]

QWEN = Architecture(
    "qwen",
    stack(
        p.UNTIED,
        p.NORMS,
        "attn_qkv n_embd 3*n_embd, attn_qkv.bias 3*n_embd, attn_output n_embd n_embd",
        gated("", "n_ff/2"),
    ),
    constraints=[positive(k.N_HEAD_KV)],
    classes="QWenLMHeadModel",
    conversion=[],
    settings=Settings(nearly={"use_dynamic_ntk": False, "use_logn_attn": False}),
    forward=Decoder("neox"),
)
QWEN2 = Architecture(
    "qwen2",
    _QWEN2,
    full_rope=True,
    classes="AudioFlamingo3+ DotsOCR* KORMo* Qwen2* Qwen2Audio+ Qwen2Model VibeVoiceAsr+",
    conversion=[Drop(r"^(?!language_model\.)", FOR_PROJECTOR, is_class("VibeVoiceAsrForConditionalGeneration"))],
    rope=_ROPE,
    untied_from=3584,
    model_types=[
        ModelType(
            "qwen2",
            usual(151936, 4096, 22016, 32, 32, 32),
            biases={"1": m.QKV},
            wrappers={"llava_onevision": False, "internvl": True},
        )
    ],
    forward=Decoder("neox", honours=k.WINDOW),
)
_VL_FIELDS = usual(152064, 8192, 29568, 80, 64, 8)
QWEN2VL = Architecture(
    "qwen2vl",
    _QWEN2,
    [k.ROPE_SECTIONS],
    full_rope=True,
    classes="Qwen2VL+ Qwen2VLModel Qwen2_5OmniModel Qwen2_5_VL+",
    conversion=[],
    rope=_MROPE,
    untied_from=3584,
    model_types=[
        ModelType(f"{name}_text", _VL_FIELDS, biases={"1": m.QKV}, wrappers={name: False})
        for name in ("qwen2_vl", "qwen2_5_vl")
    ],
    settings=Settings(defaults={"mrope_section": [16, 24, 24]}, nearly={"rms_norm_eps": 0}),
    forward=Decoder(
        "mrope",
        honours=[*k.WINDOW, k.RMS_EPSILON],
        gguf={k.RMS_EPSILON: 0},
        follows=["rms_norm_eps"],
        ignored=r"^output\.bias",
    ),
)


def _every_other(c: Reading) -> list[bool]:
    return layers.sliding(c) if layers.kinds(c) else [n % 2 == 0 and n < c["max_window_layers"] for n in c.layers]


QWEN2MOE = Architecture(
    "qwen2moe",
    stack(p.UNTIED, p.NORMS, p.NARROW, p.EXPERTS, p.GATED_SHARED),
    full_rope=True,
    classes="Qwen2Moe*",
    conversion=[],
    rope=_ROPE,
    model_types=[
        ModelType(
            "qwen2_moe",
            usual(151936, 2048, 5632, 24, 16, 16, qkv_bias=True, shared_expert_intermediate_size=5632)
            | m.stepped_experts(60, 1408),
            names=[n.GATED_SHARED],
            layer=m.DENSE_UNLESS_ROUTED,
        )
    ],
    settings=Settings(reads=[k.N_FF_EXP, k.N_FF_SHEXP]),
    forward=Decoder("neox", honours=[k.N_SWA, k.WEIGHTS_NORM], checkpoint={k.SWA_PATTERN: _every_other}),
)
_QWEN3_FIELDS = usual(151936, 4096, 22016, 32, 32, 32, head_dim=128, attention_bias=False)
_RERANKER = [Derived("cls.output.weight", table, folds.ROWS_OF_ANSWERS) for table in ("output", "token_embd")]
QWEN3 = Architecture(
    "qwen3",
    stack(_QWEN3_OUTPUT, _QWEN3),
    full_rope=True,
    recent=["dense_2.weight"],
    classes=(
        "HiggsAudio3Model LlavaOnevision2+ MiniMaxMusic3+ Qwen3* Qwen3Model SopranoTextModel StepVL+ YuE2* "
        "fish_qwen3_omni"
    ),
    conversion=[
        *_RERANKER,
        Rename(r"^audio_decoder_proj\.text_lm_head\.", "lm_head."),
        Names("dense_2 linear", n.under("attention", "attn_q_norm q_norm, attn_k_norm k_norm")),
        Step(r"\.attn_[qk](_norm)?\.", transforms.REORDER_FOR_NEOX, source=r"\.attention\.(wqkv|[qk]_norm)\."),
        Drop(r"\.nar_|^(llm2vae|vae2llm|time_embedder|latent_pos_embed)\.", FOR_PROJECTOR, is_class("YuE2ForCausalLM")),
    ],
    rope=_ROPE,
    untied_from=4096,
    model_types=[ModelType("qwen3", _QWEN3_FIELDS, wrappers={"lighton_ocr": True})],
    settings=Settings(
        meant={
            "classifier_free_guidance": lambda c: c.class_name.startswith(("YuE2", "MiniMaxMusic3")),
            k.N_EMBD_OUT: sizes.projected,
        }
    ),
    forward=Decoder("neox", honours=k.WINDOW),
)
_SECTIONS = {"mrope_section": [24, 20, 20]}
_DEEPSTACK: Derivations = {"n_deepstack_layers": lambda c: len(c.items("vision_config.deepstack_visual_indexes"))}

QWEN3VL = Architecture(
    "qwen3vl",
    _QWEN3VL,
    _MROPE_KEYS,
    full_rope=True,
    classes="Qwen3ASR+ Qwen3VL+",
    conversion=_RERANKER,
    rope=_VL_ROPE,
    untied_from=4096,
    model_types=[ModelType("qwen3_vl_text", _QWEN3_FIELDS, wrappers={"qwen3_vl": False})],
    settings=Settings(meant=_DEEPSTACK, defaults=_SECTIONS, reads=["n_deepstack_layers"]),
    forward=Decoder("imrope"),
)
QWEN3MOE = Architecture(
    "qwen3moe",
    _QWEN3_MOE,
    full_rope=True,
    classes="Qwen3Moe*",
    conversion=[],
    rope=_ROPE,
    untied_from=2048,
    model_types=[
        ModelType(
            "qwen3_moe",
            usual(151936, 2048, 6144, 24, 32, 4, attention_bias=False) | m.stepped_experts(128, 768),
            layer=m.DENSE_UNLESS_ROUTED,
        )
    ],
    settings=Settings(reads=[k.N_FF_EXP], assumes=NORMALIZED),
    forward=Decoder("neox", honours=k.WINDOW),
)


def _has_inputs_first(context: Context) -> bool:
    """As published. transformers holds them with the outputs first, and loads either."""
    shape = context.sources[0].matrix.shape
    return len(shape) == 3 and shape[2 if "down" in context.name else 1] == context.number(k.N_EMBD)


QWEN3VLMOE = Architecture(
    "qwen3vlmoe",
    _QWEN3_MOE,
    _MROPE_KEYS,
    full_rope=True,
    rope=_VL_ROPE,
    untied_from=2048,
    classes="Qwen3OmniMoe+ Qwen3VLMoe+",
    conversion=[replace(conversion.TRANSPOSE_EXPERTS, when=_has_inputs_first)],
    model_types=[
        ModelType(
            "qwen3_vl_moe_text",
            usual(151936, 2048, 5632, 24, 16, 16, attention_bias=False, tie_word_embeddings=True)
            | m.stepped_experts(60, 1408),
            layer=m.DENSE_UNLESS_ROUTED,
            wrappers={"qwen3_vl_moe": False},
            either_way=True,
        )
    ],
    settings=Settings(
        meant=_DEEPSTACK, defaults=_SECTIONS, reads=[k.N_FF_EXP, "n_deepstack_layers"], assumes=NORMALIZED
    ),
    forward=Decoder("imrope", checkpoint=NORMALIZED),
)
QWEN3TTS = Architecture(
    "qwen3tts",
    _QWEN3VL,
    _MROPE_KEYS,
    task="speak",
    full_rope=True,
    recent=NEW,
    rope=_MROPE,
    classes="Qwen3TTS+",
    conversion=[
        Rename(r"^talker\.(model\.|(?=codec_head|text_projection))", ""),
        Names("output codec_head"),
        Drop(r"^(?!talker\.)", FOR_PROJECTOR),
        Unchecked(
            r"^token_embd\.|\.(text_embedding|codec_embedding|text_projection)\.",
            "The converter runs the text embedding through its projection.",
        ),
    ],
    settings=Settings(reads=["n_deepstack_layers"]),
)
SENSENOVA_U1 = Architecture(
    "sensenova_u1",
    stack(p.OUTPUT, _QWEN3),
    [k.RMS_EPSILON, "rope.freq_base_spatial"],
    recent=NEW,
    rope=_ROPE,
    classes="NEOChatModel",
    conversion=[
        Names(n.under("self_attn", "q_norm_hw q_norm_hw, k_norm_hw k_norm_hw")),
        *(Derived(f"attn_{x}_norm", f"attn_{x}_norm {x}_norm_hw", folds.JOIN_ROWS) for x in "qk"),
        Drop(r"^(?!language_model\.)|_mot_gen", "serves only images"),
    ],
    settings=Settings(meant={"rope.freq_base_spatial": "rope_theta_hw"}),
    forward=Decoder(
        "neox",
        qk_norm="half",
        # The second half of a head turns by the place in an image, and thus not in a text.
        gguf={k.N_ROT: lambda c: c.does(k.N_EMBD_HEAD_K) // 2, k.ROPE_SCALING: lambda _: "none", k.ROPE_ATTENTION: 1},
    ),
)
_DECISION_HEAD = joined(
    with_biases("decision.option_norm n_embd, decision.query_norm n_embd, decision.option_mlp n_embd decision.key:1"),
    each("key.weight query.weight query_mlp.weight", "n_embd decision.key:1", "decision."),
    "decision.scorer_out.weight decision.key:1 1",
)
VLLM_DECISION2 = Architecture(
    "vllm-decision2",
    stack(joined(_QWEN3_OUTPUT, _DECISION_HEAD), _QWEN3, n_embd_out=lambda _: 1),
    keys=[k.RMS_EPSILON, k.NORM_EPSILON],
    task="decide",
    full_rope=True,
    recent=NEW,
    rope=_ROPE,
    classes="VllmDecision2Model",
    conversion=[Unchecked(r"^decision\.", "The head is in a file of its own.")],
)
DREAM = Architecture(
    "dream",
    _QWEN2,
    task="diffuse",
    full_rope=True,
    rope=_ROPE,
    untied_from=3584,
    classes="DreamModel",
    conversion=[],
    settings=Settings(meant={k.CAUSAL: False}, assumes={k.CAUSAL: False}),
)
RND1 = Architecture(
    "rnd1",
    _QWEN3_MOE,
    task="diffuse",
    full_rope=True,
    rope=_ROPE,
    untied_from=2048,
    classes="RND1",
    conversion=[],
    settings=Settings(meant={k.CAUSAL: False}, reads=[k.N_FF_EXP], assumes=NORMALIZED | {k.CAUSAL: False}),
)


def _enough_groups(hparams: HParams) -> Iterator[constraints.Violation]:
    used, count = hparams.number(k.N_EXPERT_USED), hparams.number(k.N_EXPERT)
    if used <= count < used * hparams.number("experts_per_group"):
        yield constraints.Violation(k.N_EXPERT_USED, "more than there are groups of experts")


_GROUPS = "n_expert/n_group_experts"
_CHUNKS = either("n_ff_chexp", gated("_chexps", "n_ff_chexp", _GROUPS), gated("_chexps", "n_embd_head_k", _GROUPS))
GROVEMOE = Architecture(
    "grovemoe",
    stack(p.OUTPUT, p.NORMS, p.ATTENTION, p.QK_NORMS, p.EXPERTS, _CHUNKS),
    keys=[k.RMS_EPSILON, k.N_FF_EXP, "expert_group_scale", "experts_per_group"],
    full_rope=True,
    constraints=[_enough_groups],
    rope=_ROPE,
    untied_from=2048,
    classes="GroveMoe* modeling_grove_moe.GroveMoe*",
    conversion=[Drop(r"\.expert_bias$", "llama.cpp does without it")],
    settings=Settings(
        meant={
            "expert_chunk_feed_forward_length": lambda c: c.get("head_dim", 128),
            "experts_per_group": 2,
            "expert_group_scale": 0.05,
        },
        reads=["expert_chunk_feed_forward_length"],
        assumes=NORMALIZED,
    ),
)
