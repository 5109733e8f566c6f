"""What checkpoints call a record's tensors, and the heads that transformers' classes put on top.

A table lists GGUF's name for a module, then the checkpoint's. `a|b` is either name, `*` an expert's number, and `-`
none. One that ends in a dot takes no `.weight`, and one that starts with `/` lies outside the base model. A name that
no table lists stays as it is.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ggufscope.arch.parts import Parts, each, joined, optional, when


def table(*parts: str) -> dict[str, str]:
    return dict(entry.split() for part in parts for entry in part.split(",") if entry.strip())


def under(module: str, part: str) -> str:
    """The same names, inside any of the modules `a|b`."""
    return ", ".join(
        f"{name} {'|'.join(f'{start}.{end}' for start in module.split('|') for end in ends.split('|'))}"
        for name, ends in table(part).items()
    )


def gated(module: str, suffix: str = "", own: str = "gate_proj up_proj down_proj") -> str:
    pairs = zip(("gate", "up", "down"), own.split(), strict=True)
    return under(module, ", ".join(f"ffn_{name}{suffix} {end}" for name, end in pairs))


def experts(module: str, own: str = "gate_proj up_proj down_proj") -> str:
    """One by one, fused as transformers holds them, or stacked as MLX does."""
    gate, up, down = own.split()
    return under(
        module,
        f"ffn_gate_exps experts.*.{gate}|switch_mlp.gate_proj, ffn_up_exps experts.*.{up}|switch_mlp.up_proj, "
        f"ffn_down_exps experts.down_proj.|experts.*.{down}|switch_mlp.down_proj, "
        "ffn_gate_up_exps experts.gate_up_proj., ffn_gate_inp gate",
    )


def attention(module: str) -> str:
    return under(module, "attn_q q_proj, attn_k k_proj, attn_v v_proj, attn_output o_proj")


def mamba(module: str) -> str:
    return under(
        module,
        "ssm_in in_proj, ssm_conv1d conv1d, ssm_x x_proj, ssm_dt dt_proj, ssm_dt.bias dt_bias|dt_proj.bias, "
        "ssm_a A_log, ssm_d D, ssm_norm norm, ssm_out out_proj",
    )


def linear(name: str, rows: str = "n_embd") -> str:
    return f"{name}.weight n_embd {rows}, {name}.bias {rows}"


OUTPUT = "output n_embd n_vocab"
ANSWERS = when("ForQuestionAnswering", linear("/qa_outputs", "_"))
_DECODER_HEADS = joined(
    when("predicts", OUTPUT),
    when("unnamed_class", optional(OUTPUT)),
    when("ForSequenceClassification", "/score n_embd n_cls_out"),
    when("ForTokenClassification", "token_head n_embd n_cls_out, token_head.bias n_cls_out"),
    ANSWERS,
)


@dataclass(frozen=True)
class Naming:
    roots: tuple[str, ...]  # before the base model's names, unless it was saved alone
    stacks: Mapping[str, str]  # before a layer's number, by GGUF's prefix
    names: Mapping[str, str]
    heads: Parts = field(default_factory=lambda: _DECODER_HEADS)  # a condition may be the end of a class's name


NUMBERED = "w1 w3 w2"
_COMMON = "output /lm_head, token_head /score|/classifier, rope_freqs -, attn_k_b -, attn_v_b -"
LLAMA = Naming(
    ("model.",),
    {"blk": "layers"},
    table(
        _COMMON,
        "token_embd embed_tokens, output_norm norm, attn_norm input_layernorm, ffn_norm post_attention_layernorm",
        "post_attention_norm post_attention_layernorm, post_ffw_norm post_feedforward_layernorm",
        attention("self_attn"),
        under(
            "self_attn",
            "attn_q_norm q_norm, attn_k_norm k_norm, attn_q_a q_a_proj, attn_q_a_norm q_a_layernorm, "
            "attn_q_b q_b_proj, attn_kv_a_mqa kv_a_proj_with_mqa, attn_kv_a_norm kv_a_layernorm, attn_kv_b kv_b_proj, "
            "attn_sinks sinks., indexer.k_norm indexer.k_norm, indexer.attn_k indexer.wk, "
            "indexer.attn_q_b indexer.wq_b, indexer.proj indexer.weights_proj",
        ),
        gated("mlp"),
        experts("mlp"),
        gated("mlp.shared_experts", "_shexp"),
        "exp_probs_b.bias mlp.gate.e_score_correction_bias",
    ),
)
SPARSE_BLOCK = experts("block_sparse_moe|mlp", NUMBERED)
GATED_SHARED = f"{gated('mlp.shared_expert', '_shexp')}, ffn_gate_inp_shexp mlp.shared_expert_gate"
JAMBA = [mamba("mamba"), gated("feed_forward"), "ffn_norm pre_ff_layernorm, output_norm final_layernorm"]
FUSED_FFN = "ffn_up mlp.gate_up_proj"
HEAD_NORMS = under("self_attn", "attn_q_norm q_layernorm, attn_k_norm k_layernorm")
KDA = (
    under(
        "self_attn",
        "ssm_conv1d_q q_conv1d, ssm_conv1d_k k_conv1d, ssm_conv1d_v v_conv1d, ssm_conv1d_qkv conv1d, ssm_beta b_proj, "
        "ssm_norm o_norm, ssm_g_a g_a_proj, ssm_g_b g_b_proj",
    )
    + ", "
    + under("self_attn|self_attn.forget_gate", "ssm_f_a f_a_proj, ssm_f_b f_b_proj, ssm_dt.bias dt_bias, ssm_a A_log")
)
STREAM_PARTS = ("fn", "base", "scale")
PRE_FFN_NORM = "ffn_norm pre_feedforward_layernorm"

# Of consolidated.safetensors, for any type that otherwise has Llama's names.
CONSOLIDATED = Naming(
    (),
    LLAMA.stacks,
    table(
        _COMMON,
        "token_embd tok_embeddings, output /output, output_norm norm, attn_norm attention_norm",
        under("attention", "attn_q wq, attn_k wk, attn_v wv, attn_output wo"),
        gated("feed_forward", own=NUMBERED),
        experts("feed_forward|block_sparse_moe", NUMBERED),
    ),
)

GPT2 = Naming(
    ("transformer.",),
    {"blk": "h"},
    table(
        _COMMON,
        "token_embd wte, position_embd wpe, output_norm ln_f, attn_norm ln_1, ffn_norm ln_2",
        "attn_qkv attn.c_attn, attn_output attn.c_proj, ffn_up mlp.c_fc, ffn_down mlp.c_proj",
    ),
)
EXAONE = Naming(
    GPT2.roots,
    GPT2.stacks,
    table(
        _COMMON,
        "token_embd wte, output_norm ln_f, attn_norm ln_1, ffn_norm ln_2",
        attention("attn.attention"),
        "attn_output attn.attention.out_proj",
        gated("mlp", own="c_fc_0 c_fc_1 c_proj"),
    ),
)
MPT = Naming(
    GPT2.roots,
    {"blk": "blocks"},
    table(
        _COMMON,
        "token_embd wte, position_embd wpe, output_norm norm_f, attn_norm norm_1, ffn_norm norm_2",
        "attn_qkv attn.Wqkv, attn_output attn.out_proj, ffn_up ffn.up_proj, ffn_down ffn.down_proj",
    ),
)
_MEGATRON = (
    "attn_norm input_layernorm, ffn_norm post_attention_layernorm, ffn_up mlp.dense_h_to_4h, "
    f"ffn_down mlp.dense_4h_to_h, {_COMMON}"
)
_FUSED_ATTENTION = "attn_qkv query_key_value, attn_output dense"
BLOOM = Naming(
    GPT2.roots,
    GPT2.stacks,
    table(
        _MEGATRON,
        "token_embd word_embeddings, token_embd_norm word_embeddings_layernorm, output_norm ln_f",
        under("self_attention", _FUSED_ATTENTION),
    ),
)
NEOX = Naming(
    ("gpt_neox.",),
    LLAMA.stacks,
    table(
        _MEGATRON,
        "token_embd embed_in, output /embed_out|/lm_head, output_norm final_layer_norm",
        under("attention", _FUSED_ATTENTION),
    ),
)
MAMBA = Naming(
    ("backbone.",),
    LLAMA.stacks,
    table(_COMMON, "token_embd embeddings|embedding, output_norm norm_f, attn_norm norm", mamba("mixer")),
)

_EMBEDDINGS = under(
    "embeddings",
    "token_embd word_embeddings, position_embd position_embeddings, token_types token_type_embeddings, "
    "token_embd_norm LayerNorm",
)
_CLASSIFIER = linear("/classifier", "n_cls_out")
_POOLER = "pooler.dense.weight? n_embd n_embd, pooler.dense.bias? n_embd"  # which few embedding models use
_ENCODER_HEADS = joined(
    "token_types n_embd n_token_types",
    when("predicts", OUTPUT, "output.bias n_vocab", linear("transform"), each("transform_norm transform_norm.bias")),
    when("ForTokenClassification", _CLASSIFIER),
    ANSWERS,
)
BERT = Naming(
    ("bert.",),
    {"blk": "encoder.layer"},
    table(
        _EMBEDDINGS,
        under("attention", "attn_q self.query, attn_k self.key, attn_v self.value, attn_output output.dense"),
        "attn_output_norm attention.output.LayerNorm, ffn_up intermediate.dense, ffn_down output.dense",
        "layer_output_norm output.LayerNorm",
        under(
            "/cls.predictions",
            "output decoder, output.bias bias|decoder.bias, transform transform.dense, "
            "transform_norm transform.LayerNorm",
        ),
    ),
    joined(
        _ENCODER_HEADS,
        _POOLER,
        when("ForSequenceClassification", _CLASSIFIER, linear("pooler.dense")),
        when("ForPreTraining", linear("/cls.seq_relationship", "2"), linear("pooler.dense")),
    ),
)
ROBERTA = Naming(
    ("roberta.",),
    BERT.stacks,
    {
        **BERT.names,
        **table(
            under("/lm_head", "output decoder, output.bias bias|decoder.bias"),
            under("/lm_head", "transform dense, transform_norm layer_norm"),
        ),
    },
    joined(
        _ENCODER_HEADS,
        _POOLER,
        when("ForSequenceClassification", linear("/classifier.dense"), linear("/classifier.out_proj", "n_cls_out")),
    ),
)
_FLASH = "token_embd_norm emb_ln, attn_output_norm norm1, layer_output_norm norm2, ffn_down mlp.fc2, " + under(
    "attn|mixer", "attn_qkv Wqkv, attn_output out_proj"
)
_RENAMED_FLASH = (
    f"{attention('self_attn')}, attn_output_norm post_attention_layernorm, layer_output_norm post_mlp_layernorm"
)


def flash_encoder(heads: Naming, root: str, ffn: str, renamed_ffn: str) -> tuple[Naming, Naming]:
    """As published, and as transformers holds it."""
    names = {**heads.names, **table("transform_norm /cls.predictions.transform.layer_norm" * (heads is BERT))}
    return (
        Naming((root,), {"blk": "encoder.layers"}, names | table(_FLASH, ffn), heads.heads),
        Naming((root,), LLAMA.stacks, names | table(_RENAMED_FLASH, renamed_ffn), heads.heads),
    )


DISTILBERT = Naming(
    ("distilbert.",),
    {"blk": "transformer.layer"},
    table(
        _EMBEDDINGS,
        under("attention", "attn_q q_lin, attn_k k_lin, attn_v v_lin, attn_output out_lin"),
        "attn_output_norm sa_layer_norm, ffn_up ffn.lin1, ffn_down ffn.lin2, layer_output_norm output_layer_norm",
        "output /vocab_projector, transform /vocab_transform, transform_norm /vocab_layer_norm, token_types -",
    ),
    joined(_ENCODER_HEADS, when("ForSequenceClassification", _CLASSIFIER, linear("/pre_classifier"))),
)
EUROBERT = Naming(
    LLAMA.roots,
    LLAMA.stacks,
    LLAMA.names,
    joined(
        when("predicts", OUTPUT, when("mlp_bias", "output.bias n_vocab")),
        when("ForSequenceClassification", linear("/dense"), _CLASSIFIER),
        when("ForTokenClassification", _CLASSIFIER),
    ),
)
_TRANSFORM = "transform n_embd n_embd, transform_norm n_embd"
MODERN_BERT = Naming(
    LLAMA.roots,
    LLAMA.stacks,
    table(
        "token_embd embeddings.tok_embeddings, token_embd_norm embeddings.norm, output_norm final_norm",
        "attn_qkv attn.Wqkv, attn_output attn.Wo, ffn_norm mlp_norm, ffn_up mlp.Wi, ffn_down mlp.Wo",
        "output /decoder, transform /head.dense, transform_norm /head.norm",
    ),
    joined(
        when("predicts", OUTPUT, _TRANSFORM),
        *(
            when(f"For{task}", _TRANSFORM, _CLASSIFIER)
            for task in ("SequenceClassification", "TokenClassification", "QuestionAnswering")
        ),
    ),
)

_T5_FFN = "ffn_norm layer_norm, " + gated("DenseReluDense", own="wi_0 wi_1|wi wo")
T5 = Naming(
    ("transformer.",),
    {"enc.blk": "encoder.block", "dec.blk": "decoder.block"},
    table(
        "token_embd shared|encoder.embed_tokens|decoder.embed_tokens, output /lm_head",
        "enc.output_norm encoder.final_layer_norm, dec.output_norm decoder.final_layer_norm",
        "attn_norm layer.0.layer_norm, cross_attn_norm layer.1.layer_norm",
        under("layer.0.SelfAttention", "attn_q q, attn_k k, attn_v v, attn_o o, attn_rel_b relative_attention_bias"),
        under("layer.1.EncDecAttention", "cross_attn_q q, cross_attn_k k, cross_attn_v v, cross_attn_o o"),
        "cross_attn_rel_b layer.1.EncDecAttention.relative_attention_bias",
        under("layer.1", _T5_FFN),
        ", ".join(f"dec.blk.{name} {own}" for name, own in table(under("layer.2", _T5_FFN)).items()),
    ),
    joined(
        when("predicts", OUTPUT),
        when("ForTokenClassification", _CLASSIFIER),
        ANSWERS,
        when(
            "ForSequenceClassification",
            linear("/classification_head.dense"),
            linear("/classification_head.out_proj", "n_cls_out"),
        ),
    ),
)
