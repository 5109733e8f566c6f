"""Small models that draft tokens for a larger one from its hidden states, and may borrow its tables."""

from collections.abc import Iterator

from ggufscope.arch import constraints, folds, transforms
from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.checkpoint import names as n
from ggufscope.arch.checkpoint.model_type import ModelType
from ggufscope.arch.conversion import (
    PERMUTE_QK,
    Drop,
    Entry,
    Names,
    Rename,
    Step,
    Unchecked,
    Unknown,
    is_class,
    is_unset,
)
from ggufscope.arch.families.deepseek_v4 import V4_KEYS, V4_LAYER
from ggufscope.arch.hparams import HParams
from ggufscope.arch.parts import Parts, Tensors, each, either, joined, optional, when, with_biases
from ggufscope.arch.record import NEW, Architecture
from ggufscope.arch.settings import layers, sizes
from ggufscope.arch.settings.record import ANY, Derivations, Settings
from ggufscope.arch.words import Words

# With d2t, a draft scores only some of the tokens.
_OUTPUT = joined(p.TIED, either("@d2t", "d2t. _, output? n_embd d2t:0", "output? n_embd n_vocab"))


def _n_target_layers(words: Words) -> int:
    return len(words.items_of(k.TARGET_LAYERS))


def _three_targets(hparams: HParams) -> Iterator[constraints.Violation]:
    if _n_target_layers(Words(hparams)) != 3:
        yield constraints.Violation(k.TARGET_LAYERS, "but must list three layers")


_DRAFT_VOCABULARY: list[Entry] = [Step("^d2t$", folds.ADD_INDICES), Drop("^t2d$", "the inverse of d2t")]
EAGLE3 = Architecture(
    "eagle3",
    Tensors(
        joined(
            _OUTPUT,
            "token_embd? n_embd _, rope_freqs? n_rot/2, fc 3*n_embd_target n_embd",
            when("norm_before_fc", "enc.output_norm.weight 3*n_embd_target"),
        ),
        {
            "blk": joined(
                f"{p.NORMS}, attn_norm_2 n_embd, attn_output n_embd_q n_embd, {p.DENSE}",
                "attn_q 2*n_embd n_embd_q, attn_k 2*n_embd n_embd_k_gqa, attn_v 2*n_embd n_embd_v_gqa",
            )
        },
    ),
    keys=[k.RMS_EPSILON, k.TARGET_LAYERS, "target_hidden_size"],
    spec_type="draft-eagle3",
    cache=None,
    constraints=[_three_targets],
    recent=NEW,
    classes="Eagle3DraftModel Eagle3Llama* Eagle3Speculator LlamaForCausalLMEagle3",
    conversion=[
        Rename(r"^midlayer\.", "layers.0."),
        Names("attn_norm_2 hidden_norm, fc fc, enc.output_norm input_norm, d2t d2t"),
        PERMUTE_QK,
        *_DRAFT_VOCABULARY,
    ],
    settings=Settings(
        meant={
            "target_hidden_size": "target_hidden_size",
            k.TARGET_LAYERS: "eagle_aux_hidden_state_layer_ids",
            "norm_before_fc": lambda c: c.get("norm_before_fc", False),
            "norm_before_residual": lambda c: c.get("norm_before_residual", False),
        },
        reads=["norm_before_fc", "norm_before_residual"],
        assumes={"norm_before_fc": False, "norm_before_residual": False},
    ),
)

# DFlash drafts a block of tokens at once. One of three heads may then make them fit together.
_RANK = "markov_w1:0"
_MARKOV_HEAD = joined(
    "markov_w1 _ n_vocab, markov_w2.scale? 1",
    either("@d2t", f"markov_w2 {_RANK} d2t:0", f"markov_w2 {_RANK} n_vocab"),
    optional(with_biases(f"conf_proj n_embd+{_RANK} 1")),
    when("@joint_proj", with_biases(f"joint_proj n_embd+2*{_RANK} 3*{_RANK}")),
)
_SELECTOR = (
    f"{each('predecessor successor', 'selector_rank n_vocab', 'selector_')}, selector_hidden n_embd selector_rank"
)
_CONVOLUTIONS = [
    f"{name}_conv_base. n_embd conv_kernel_size 2, {name}_conv_proj n_embd 2*conv_kernel_size*n_embd/conv_group_size"
    for name in ("attn", "ffn")
]
_HIDDEN, _MLP = "lilicorr_hidden_size", "lilicorr_mlp_hidden_size"
_CANDIDATES = "block_size*lilicorr_candidate_topk-lilicorr_candidate_topk"


def _scalable(part: str) -> Parts:
    return joined(with_biases(part), *(f"{entry.split()[0]}.scale? 1" for entry in part.split(",")))


_LILICORR = joined(
    when(f"n_embd-{_HIDDEN}", _scalable(f"lilicorr.token_proj n_embd {_HIDDEN}")),
    _scalable(each("pass_hidden_proj context_proj", f"n_embd {_HIDDEN}", "lilicorr.")),
    f"lilicorr.slot_embedding.weight {_HIDDEN} block_size-1",
    f"lilicorr.rank_embedding.weight {_HIDDEN} lilicorr_candidate_topk",
    f"lilicorr.attention_bias.bias {_CANDIDATES} {_CANDIDATES} lilicorr_num_heads",
    each("output_norm.weight anchor_norm.weight", _HIDDEN, "lilicorr."),
    with_biases(f"lilicorr.factor_input_proj 3*{_HIDDEN} {_HIDDEN}"),
    with_biases(each("out_head in_head anchor_out_head", f"{_HIDDEN} lilicorr_factor_dim", "lilicorr.")),
)
# Its layers are numbered on from the draft's own, and then comes one that reads five features.
_LILICORR_LAYER = either(
    "features",
    with_biases(f"ffn_norm 5, ffn_up 5 {_HIDDEN}, ffn_down {_HIDDEN} {_HIDDEN}"),
    joined(
        each("attn_norm ffn_norm", _HIDDEN),
        with_biases(f"attn_output {_HIDDEN} {_HIDDEN}, ffn_up {_HIDDEN} {_MLP}, ffn_down {_MLP} {_HIDDEN}"),
    ),
)
_BACKBONE = joined(
    when("hc", V4_LAYER, p.ROUTER_BIAS),
    when("!hc n_lora_kv", p.NORMS, p.LATENT, p.LATENT_QUERY, p.ABSORBED, p.DENSE),
    when(
        "!hc !n_lora_kv",
        joined(p.NORMS, p.SPLIT_ATTENTION, p.QK_NORMS, p.DENSE),
        optional(f"attn_v n_embd n_embd_v_gqa, {p.POST_NORMS}, {p.SINKS}, layer_output_scale 1"),
    ),
    when("@selector_hidden+lilicorr conv_kernel_size conv_group_size", *_CONVOLUTIONS),
)


def _dflash_keys(hparams: HParams) -> list[str]:
    words = Words(hparams)
    backbone = (
        V4_KEYS if words["hc"] else [*k.MLA, k.N_SWA] if words["n_lora_kv"] else k.WINDOW if words["n_swa"] else []
    )
    return [*backbone, *(k.LILICORR if words["lilicorr"] else ())]


_MINIMAX = is_class("DSparkMiniMaxDraftModel")
_DFLASH_CONVERSION: list[Entry] = [
    Rename(r"^dspark\.", ""),
    Rename(r"\.decoder_layer\.", "."),
    Names(
        "fc fc|encoder.fc, enc.output_norm hidden_norm|encoder.output_norm_enc, output_norm final_norm, d2t d2t",
        "markov_w1 markov_head.markov_w1, markov_w2 markov_head.markov_w2",
        "conf_proj confidence_head.proj|confidence_proj, attn_sinks self_attn.attention_sink_bias.",
        n.under("candidate_selector", "selector_predecessor predecessor_codebook., selector_hidden hidden_projection"),
        "selector_successor candidate_selector.successor_codebook., layer_output_scale layer_scalar.",
        n.under("attention_conv", "attn_conv_base base_kernel, attn_conv_proj kernel_projection"),
        n.under("mlp_conv", "ffn_conv_base base_kernel, ffn_conv_proj kernel_projection"),
        f"{n.PRE_FFN_NORM}, post_attention_norm post_attention_layernorm",
    ),
    Step(
        r"\.attn_[qk](_norm)?\.weight$", transforms.REORDER_FOR_NEOX, when=is_unset("rope_is_neox_style", default=True)
    ),
    Step(r"norm\.weight$", transforms.ADD_ONE, when=_MINIMAX, widens=True),
    *_DRAFT_VOCABULARY,
    Drop(r"embed_tokens\.weight$", "taken from the target model", is_unset("has_embed_tokens", default=True)),
    Drop(
        r"lm_head\.weight$",
        "taken from the target model",
        lambda context: "markov_w1.weight" in context.models[1].tensors and "d2t" not in context.models[1].tensors,
    ),
    Unchecked(r"^(token_embd|output)\.weight$", "It may be the target model's."),
    # Drafts that lie within their target's checkpoint, and LiLiCorr.
    Unknown(lambda _, gguf: any(map(gguf.number, (k.N_STREAM, k.N_LORA_KV, _HIDDEN)))),
]
_DFLASH_MEANT: Derivations = {
    k.TARGET_LAYERS: lambda c: (
        c.items("aux_hidden_state_layer_ids")
        or [layer + 1 for layer in c.numbers("dflash_config.target_layer_ids target_layer_ids dspark_target_layer_ids")]
    ),
    k.N_SWA: lambda c: c.get("dflash_config.swa_window_size") or layers.window_size(c),
    k.CAUSAL: lambda c: c.get("is_causal dflash_config.causal", ANY),
    k.LOGIT_SCALE: lambda c: c.get("dflash_config.output_multiplier output_multiplier", 1),
    k.FINAL_CAP: lambda c: c.get("dflash_config.final_logit_softcapping final_logit_softcapping", 0),
    k.EMBEDDING_SCALE: "dflash_config.input_embedding_scale input_embedding_scale",  # or else by the target model
    k.N_FF: lambda c: c.get("dspark_ffn_hidden_size") or sizes.feed_forward(c),
    "sample_from_anchor": lambda c: c.get("sample_from_anchor", not c.find("aux_hidden_state_layer_ids")),
    "has_confidence_head": lambda c: any(
        "confidence_head.proj" in name for name in (c.checkpoint.tensors if c.checkpoint else ())
    ),
    "block_size": lambda c: c.get("dflash_config.block_size block_size dspark_block_size", 16),
    **{
        key: f"dflash_config.{key}"
        for key in ("conv_kernel_size", "conv_group_size", "selector_rank", "selector_top_k")
    },
    **{key: f"dflash_config.{key.replace('.', '_')}" for key in k.LILICORR},
}

DFLASH = Architecture(
    "dflash",
    Tensors(
        joined(
            _OUTPUT,
            "token_embd? n_embd n_vocab, enc.output_norm.weight n_embd",
            "fc n_target_layers*n_embd n_embd, fc.scale? 1, fc.input_scale? 1",
            either("@markov_w1", _MARKOV_HEAD, when("@selector_hidden", _SELECTOR)),
            when("lilicorr", _LILICORR),
            when("hc !hc_single_pass", p.STREAMS_OUTPUT),
            when("!hc", either("n_lora_kv", "mask_embd n_embd block_size-1", "rope_freqs? n_embd_head_k/2")),
        ),
        {
            "blk": either("corrects", _LILICORR_LAYER, _BACKBONE),
            "lilicorr.layers": joined(with_biases(f"attn.in_proj {_HIDDEN} 3*{_HIDDEN}")),
        },
        depths={
            "blk": "n_layer+lilicorr*lilicorr_num_layers+lilicorr",
            "lilicorr.layers": "lilicorr*lilicorr_num_layers",
        },
        words={
            "n_target_layers": _n_target_layers,
            "lilicorr": lambda w: w.holds(f"{_HIDDEN} !@markov_w1 !@selector_hidden"),
            "corrects": lambda w: w.layer >= w["n_layer"],
            "features": lambda w: w.layer == w["n_layer"] + w["lilicorr_num_layers"],
        },
    ),
    keys=[k.RMS_EPSILON, k.TARGET_LAYERS],
    more_keys=_dflash_keys,
    spec_type="draft-dflash",
    cache=None,
    uneven_heads=True,
    recent=NEW,
    classes=(
        "DFlash2DraftModel DFlashDraftModel DSparkDraftModel DSparkMiniMaxDraftModel DSparkSpeculator "
        "DeepseekV4DSparkModel Gemma4DSparkModel Lfm2DSparkDraftModel LiLiCorrDraftModel LingDSparkModel "
        "MuseGlimmerAssistantModel Qwen3DSparkModel"
    ),
    conversion=_DFLASH_CONVERSION,
    model_types=[ModelType("muse_glimmer_assistant")],
    settings=Settings(
        meant=_DFLASH_MEANT,
        reads=[
            *k.WINDOW,
            *k.MLA_HEAD_SIZES,
            *k.STREAMS,
            k.ACTIVATION,
            k.ATTENTION_SCALE,
            k.COMPRESS_RATIOS,
            k.EMBEDDING_SCALE,
            k.FINAL_CAP,
            k.GATING,
            k.LOGIT_SCALE,
            k.N_EXPERT_SHARED,
            k.N_FF_EXP,
            k.N_LORA_KV,
            k.N_LORA_Q,
            k.ROPE_PATTERN,
            k.ROPE_SECTIONS,
            k.SHARED_CLAMP,
            k.SWIGLU_CLAMP,
            k.WEIGHTS_NORM,
            k.WEIGHTS_SCALE,
            k.YARN_LOG_MULTIPLIER,
            "attention.output_group_count",
            "attention.output_lora_rank",
            "attention.value_scale",
            "block_size",
            "conv_group_size",
            "conv_kernel_size",
            "hyper_connection.single_pass",
            "lilicorr.candidate_topk",
            "lilicorr.hidden_size",
            "lilicorr.logit_scale",
            "lilicorr.num_heads",
            "lilicorr.num_layers",
            "lilicorr.vector_eps",
            "selector_rank",
            "selector_top_k",
        ],
    ),
)
