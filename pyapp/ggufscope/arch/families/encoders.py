"""Models that read a whole text at once: BERT's family, T5 with its decoder, and a vocoder."""

from collections.abc import Iterator
from dataclasses import replace

from ggufscope.arch import conversion
from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.checkpoint import model_type as m
from ggufscope.arch.checkpoint import names as n
from ggufscope.arch.checkpoint.model_type import ModelType, usual
from ggufscope.arch.constraints import limitation, positive
from ggufscope.arch.conversion import Drop, Entry, Names, Rename
from ggufscope.arch.hparams import HParams
from ggufscope.arch.parts import Tensors, biased, each, either, joined, optional, stack, when
from ggufscope.arch.record import Architecture, Rope
from ggufscope.arch.settings import layers, sizes
from ggufscope.arch.settings.reading import Reading
from ggufscope.arch.settings.record import TANH_GELU, Derivations, Settings
from ggufscope.model import Finding

_EMBEDDING = f"token_types? n_embd n_token_types, {biased('token_embd_norm')}"
_HEAD = f"cls? n_embd n_embd, {p.CLASSIFIER}, cls.output.bias? n_cls_out"
_NORMS = biased("attn_output_norm layer_output_norm")
_LAYER = joined(p.NARROW, p.ANY_OUTPUT_BIAS, _NORMS)
_EXPERTS = "ffn_gate_inp n_embd n_expert, ffn_up_exps n_embd n_ff n_expert, ffn_down_exps n_ff n_embd n_expert"


def _bert(name: str, tensors: Tensors) -> Architecture:
    return Architecture(
        name, tensors, [k.NORM_EPSILON, k.N_TOKEN_TYPES], task="embed", constraints=[positive(k.N_TOKEN_TYPES)]
    )


_BERT_FIELDS = {"vocab_size": 30522, "hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 12}
_BERT_FIELDS |= {"num_attention_heads": 12, "max_position_embeddings": 512, "type_vocab_size": 2}
_BERT_FIELDS |= {"tie_word_embeddings": True}
_BERT = ModelType("bert", _BERT_FIELDS, n.BERT, biases={"1": f"{m.ATTENTION} {m.FFN}"})
_CONVERSION: list[Entry] = [conversion.PRETRAINING_HEADS, Names("cls.output classifier")]


def _positions(c: Reading) -> int:
    """RoBERTa counts them from after its padding token."""
    is_offset = "roberta" in c.model_type and c.get("pad_token_id") is not None
    return int(c["max_position_embeddings"] - (c["pad_token_id"] + 1 if is_offset else 0))


BERT = replace(
    _bert(
        "bert",
        stack(f"{_EMBEDDING}, position_embd n_embd n_ctx_train, {_HEAD}, cls.bias? n_embd", _LAYER, p.BIASABLE_FFN),
    ),
    classes=(
        "BertForMaskedLM BertForSequenceClassification BertModel CamembertModel DistilBertForMaskedLM "
        "DistilBertForSequenceClassification DistilBertModel RobertaForSequenceClassification RobertaModel "
        "XLMRobertaForSequenceClassification XLMRobertaModel"
    ),
    model_types=[
        _BERT,
        replace(_BERT, name="roberta", defaults=_BERT_FIELDS | {"vocab_size": 50265}, naming=n.ROBERTA),
        *(replace(_BERT, name=name, naming=n.ROBERTA) for name in ("xlm-roberta", "camembert")),
        replace(
            _BERT,
            name="distilbert",
            defaults={"vocab_size": 30522, "dim": 768, "hidden_dim": 3072, "n_layers": 6, "n_heads": 12}
            | {"max_position_embeddings": 512, "tie_word_embeddings": True},
            naming=n.DISTILBERT,
        ),
    ],
    conversion=[*_CONVERSION, conversion.DROP_FIRST_POSITIONS],
    settings=Settings(
        meant={k.CAUSAL: lambda c: bool(c.find("is_decoder")), k.N_CTX_TRAIN: _positions},
        defaults={"layer_norm_eps": 1e-12},
        becomes=lambda c: ["jina-bert-v3" if c.find("lora_adaptations") else "bert"],
        activation=TANH_GELU,
        rope=False,
        fixed={"position_embedding_type": "absolute"},
    ),
)
_NOMIC = n.flash_encoder(n.BERT, "nomic_bert.", "ffn_up mlp.fc11, ffn_gate mlp.fc12", n.gated("mlp"))
_NOMIC_MEANT: Derivations = {k.CAUSAL: False, k.N_CTX_TRAIN: sizes.context_or(2048, 512)}

NOMIC_BERT = replace(
    _bert("nomic-bert", stack(_EMBEDDING, _LAYER, p.BIASABLE_FFN, "ffn_gate n_embd n_ff")),
    rope=Rope(1000),
    classes="NomicBertModel",
    conversion=_CONVERSION,
    model_types=[
        ModelType(
            "nomic_bert",
            _BERT_FIELDS | {"vocab_size": 30528, "max_position_embeddings": 2048, "head_dim": None},
            _NOMIC[0],
            other_naming=_NOMIC[1],
        )
    ],
    settings=Settings(
        meant=_NOMIC_MEANT,
        becomes=lambda c: ["nomic-bert-moe" if c.get("moe_every_n_layers") else "nomic-bert"],
        fixed={"prenorm": False, "rotary_emb_interleaved": False, "rotary_emb_fraction": 1},
    ),
)
NOMIC_BERT_MOE = replace(
    _bert("nomic-bert-moe", stack(_EMBEDDING, _LAYER, either("moe_period", _EXPERTS, p.BIASABLE_FFN))),
    conversion=[
        *_CONVERSION,
        conversion.TRANSPOSE_DOWN_EXPERTS,
        Drop(r"\.mlp\.experts\.bias$", "llama.cpp does without it"),
    ],
    settings=Settings(meant=_NOMIC_MEANT, reads=["moe_every_n_layers"], activation=TANH_GELU),
)
_JINA = n.flash_encoder(n.ROBERTA, "roberta.", "ffn_up mlp.fc1", "ffn_up mlp.fc1, ffn_down mlp.fc2")
JINA_BERT_V3 = replace(
    _bert("jina-bert-v3", stack(_EMBEDDING, _LAYER, p.BIASABLE_FFN)),
    rope=Rope(20_000),
    conversion=[
        *_CONVERSION,
        Rename(r"\.parametrizations\.weight\.original$", ".weight"),
        Drop(r"\.0\.lora_[AB]$", "belongs in an adapter's GGUF"),
    ],
    model_types=[
        ModelType(
            "jina_embeddings_v3",
            _BERT_FIELDS
            | {"vocab_size": 250002, "hidden_size": 1024, "intermediate_size": 4096}
            | {
                "num_hidden_layers": 24,
                "num_attention_heads": 16,
                "type_vocab_size": 1,
                "max_position_embeddings": 8194,
            },
            _JINA[0],
            other_naming=_JINA[1],
            biases=_BERT.biases,
        )
    ],
    settings=Settings(meant={k.CAUSAL: False, k.N_CTX_TRAIN: _positions}, activation=TANH_GELU),
)
JINA_BERT_V2 = replace(
    _bert(
        "jina-bert-v2",
        stack(
            f"token_types n_embd n_token_types, {biased('token_embd_norm')}, cls? n_embd 1, cls.bias? 1",
            joined(p.NARROW, p.OUTPUT_BIAS, _NORMS, optional(biased("attn_norm_2 attn_q_norm attn_k_norm"))),
            either("@ffn_gate", "ffn_gate n_embd n_ff, ffn_up n_embd n_ff", "ffn_up n_embd n_ff|2*n_ff"),
            "ffn_up.bias? ffn_up:1",
            "ffn_down n_ff n_embd, ffn_down.bias n_embd",
        ),
    ),
    classes="JinaBertForMaskedLM JinaBertModel",
    conversion=_CONVERSION,
    settings=Settings(
        meant={k.CAUSAL: False}, activation=TANH_GELU, rope=False, fixed={"position_embedding_type": "alibi"}
    ),
)
MODERN_BERT = Architecture(
    "modern-bert",
    stack(
        joined(
            f"token_embd_norm n_embd, {p.TIED}",
            either("n_layer_decision", p.DECISION_HEAD, f"{_HEAD}, cls.norm.weight? n_embd"),
        ),
        when("!decides", either("first", optional(p.NORM), p.NORM), "ffn_norm n_embd", p.FUSED_FFN),
        either("decides", p.DECISION_LAYER, "attn_qkv n_embd 3*n_embd, attn_output n_embd n_embd"),
    ),
    keys=[k.NORM_EPSILON],
    task="embed",
    constraints=[positive(k.N_HEAD_KV)],
    recent=["cls.norm.bias"],
    rope=Rope(160_000),
    classes="ModernBertDecisionModel ModernBertForMaskedLM ModernBertForSequenceClassification ModernBertModel",
    conversion=[Names("cls.output classifier"), conversion.DECIDES],
    model_types=[
        ModelType(
            "modernbert",
            usual(50368, 768, 1152, 22, 12, None, tie_word_embeddings=True, **m.UNBIASED)
            | {"norm_bias": False, "decoder_bias": True, "classifier_bias": False},
            n.MODERN_BERT,
            biases={
                "norm_bias": "token_embd_norm output_norm attn_norm ffn_norm transform_norm",
                "decoder_bias": "output",
                "classifier_bias": "transform",
            },
        )
    ],
    settings=Settings(
        meant={k.CAUSAL: False, k.N_SWA: "local_attention"},
        reads=[*k.WINDOW, k.ACTIVATION, k.ROPE_BASE_SWA],
        assumes={k.ROPE_BASE_SWA: 10_000, k.SWA_PATTERN: layers.every(3, full_first=True)},
        activation="gelu",
        scales_sliding=False,
    ),
)
_ENCODER_NORM = "enc.output_norm.weight n_embd"
NEO_BERT = Architecture(
    "neo-bert",
    stack(f"{_ENCODER_NORM}, {_HEAD}, cls.bias? n_embd", p.NORMS, p.FUSED_ATTENTION, p.FUSED_FFN),
    task="embed",
    classes="NeoBERT NeoBERTForSequenceClassification NeoBERTLMHead",
    conversion=[*_CONVERSION, Drop(r"^decoder\.", conversion.PRETRAINING_HEADS.why)],
    settings=Settings(
        meant={
            k.CAUSAL: False,
            k.N_FF: lambda c: 2 * c["intermediate_size"] // 3,
            k.POOLING: 2,
            k.N_CTX_TRAIN: "max_length max_position_embeddings",
        },
        defaults={"norm_eps": 1e-6},
    ),
)
EUROBERT = Architecture(
    "eurobert",
    stack(p.TIED, p.NORMS, p.NARROW, p.DENSE),
    task="embed",
    classes="EuroBertModel JinaEmbeddingsV5Model",
    conversion=[],
    model_types=[ModelType("eurobert", usual(128256, 768, 3072, 12, 12, None, **m.UNBIASED), n.EUROBERT)],
    settings=Settings(meant={k.CAUSAL: False}),
)


def _t5_attention(prefix: str) -> str:
    inputs = each("q k", "n_embd n_embd_k_gqa", f"{prefix}_")
    return f"{prefix}_norm n_embd, {inputs}, {prefix}_v n_embd n_embd_v_gqa, {prefix}_o n_embd_v_gqa n_embd"


def _deeper_decoder(hparams: HParams) -> Iterator[Finding]:
    if hparams.number(k.N_LAYER_DECODER) > hparams.n_layer > 0:
        said = "a t5 model whose decoder has more layers than its encoder"
        yield from limitation(said, key=hparams.full(k.N_LAYER_DECODER))


_POSITIONS = "attn_rel_b n_head n_rel_attn_bkts"  # a layer without its own takes the first layer's
_T5_OUTSIDE = joined("token_embd n_embd n_vocab, output? n_embd n_vocab", _ENCODER_NORM)
_T5_FFN = f"ffn_norm n_embd, ffn_gate? n_embd n_ff, {p.UNGATED}"
_T5_LAYER = joined(_t5_attention("attn"), either("first", _POSITIONS, optional(_POSITIONS)), _T5_FFN)
_T5_DECODER = joined(_T5_LAYER, _t5_attention("cross_attn"), optional(f"cross_{_POSITIONS}"))
_T5_KEYS = [k.RMS_EPSILON, "attention.relative_buckets_count"]


def _t5_activation(c: Reading) -> str:
    name = str(c.find("dense_act_fn feed_forward_proj") or "relu")
    return TANH_GELU if name == "gated-gelu" else name.removeprefix("gated-")


def _t5_logit_scale(c: Reading) -> float:
    """The first T5, which shares its embedding with its output, scales what that is given."""
    is_scaled = c.get("scale_decoder_outputs", c.get("tie_word_embeddings", True))
    return float(c["d_model"] ** -0.5) if is_scaled and c.model_type != "mt5" else 1


_T5_MEANT: Derivations = {
    k.N_CTX_TRAIN: sizes.context_or(512),
    k.ACTIVATION: _t5_activation,
    k.LOGIT_SCALE: _t5_logit_scale,
}
_T5_ASSUMED: Derivations = {k.ACTIVATION: lambda c: TANH_GELU if c.has_tensor("ffn_gate") else "relu"}

T5ENCODER = Architecture(
    "t5encoder",
    Tensors(_T5_OUTSIDE, {"enc.blk": _T5_LAYER}),
    _T5_KEYS,
    task="embed",
    cache=None,
    classes="T5EncoderModel",
    conversion=[],
    settings=Settings(
        meant=_T5_MEANT | {k.LOGIT_SCALE: 1},
        assumes=_T5_ASSUMED,
        rope=False,
        fixed={"relative_attention_max_distance": 128},
    ),
)
_T5 = ModelType(
    "t5",
    {"vocab_size": 32128, "d_model": 512, "d_kv": 64, "d_ff": 2048, "num_layers": 6, "num_decoder_layers": None}
    | {"num_heads": 8, "relative_attention_num_buckets": 32, "feed_forward_proj": "relu", "tie_word_embeddings": True},
    n.T5,
    # The first published checkpoints have a bias in cross-attention, which transformers ignores.
    layer=joined(when("gated", "ffn_gate n_embd n_ff"), when("first", "cross_attn_rel_b? _ _")),
    words={
        "gated": lambda w: str(w.config.field("feed_forward_proj")).startswith("gated"),
        "n_decoder_layer": lambda w: w["has_decoder"] and (w["num_decoder_layers"] or w["n_layer"]),
        "has_decoder": lambda w: "Encoder" not in w.config.class_name and not w["ForTokenClassification"],
    },
    outside=when("!has_decoder", m.without("dec.output_norm.weight")),
)
_MT5_FIELDS = {**_T5.defaults, "vocab_size": 250112, "d_ff": 1024, "num_layers": 8, "num_heads": 6}
_MT5_FIELDS |= {"feed_forward_proj": "gated-gelu"}
T5 = Architecture(
    "t5",
    Tensors(
        joined(_T5_OUTSIDE, "dec.output_norm.weight n_embd"),
        {"enc.blk": _T5_LAYER, "dec.blk": _T5_DECODER},
        {"dec.blk": "n_layer_decoder"},
        {"n_layer_decoder": lambda w: w.number(k.N_LAYER_DECODER, w["n_main_layer"])},
    ),
    keys=_T5_KEYS,
    task="translate",
    cache=None,
    limitation=_deeper_decoder,
    classes="MT5+ T5+ T5WithLMHeadModel UMT5+ UMT5Model",
    conversion=[],
    model_types=[
        _T5,
        replace(_T5, name="mt5", defaults=_MT5_FIELDS),
        replace(_T5, name="umt5", defaults=_MT5_FIELDS, layer=joined(_T5.layer, "attn_rel_b n_head n_rel_attn_bkts")),
    ],
    settings=Settings(
        meant=_T5_MEANT,
        reads=[k.N_LAYER_DECODER, "decoder_start_token_id"],
        assumes=_T5_ASSUMED,
        rope=False,
        slight={k.LOGIT_SCALE: "Greedy decoding gives the same tokens, but sampling is as at a far lower temperature."},
        fixed={"relative_attention_max_distance": 128},
    ),
)
