"""The few numbers that describe a model, taken from its keys and tensor names."""

import re
from dataclasses import dataclass

from ggufscope.architecture import roles
from ggufscope.architecture.packing import weight_counter
from ggufscope.model import Model, Tensor
from ggufscope.text import count_text, plural, printable, shorten

PerLayer = int | list[int] | None  # hybrid models give one number for each layer

# Field: (GGUF key after the architecture's name, the names that a config.json may use)
_KEYS = {
    "layers": ("block_count", ("num_hidden_layers", "n_layer", "n_layers", "num_layers")),
    "hidden": ("embedding_length", ("hidden_size", "n_embd", "d_model", "dim")),
    "vocab": ("vocab_size", ("vocab_size",)),
    "heads": (
        "attention.head_count",
        ("num_attention_heads", "n_head", "n_heads", "num_heads", "decoder_attention_heads"),
    ),
    "kv_heads": (
        "attention.head_count_kv",
        (
            "num_key_value_heads",
            "n_head_kv",
            "num_kv_heads",
            "n_kv_heads",
            "attn_config.kv_n_heads",
            "multi_query_group_num",
        ),
    ),
    "context": (
        "context_length",
        ("max_position_embeddings", "n_positions", "max_target_positions", "max_seq_len", "seq_length", "n_ctx"),
    ),
    "experts": (
        "expert_count",
        ("num_local_experts", "num_experts", "n_routed_experts", "moe_num_experts", "ffn_config.moe_num_experts"),
    ),
    "experts_used": (
        "expert_used_count",
        ("num_experts_per_tok", "num_experts_per_token", "top_k_experts", "moe_k", "moe_topk", "ffn_config.moe_top_k"),
    ),
    "shared_kv_layers": ("attention.shared_kv_layers", ("num_kv_shared_layers",)),
    "key_length": ("attention.key_length", ("head_dim", "d_kv")),
}
_ENCODER_OR_DECODER = re.compile(r"(?:(?!vis)\w+\.)?(encoder|decoder)\.(?:layer|block)")
FORMAT_NAMES = {"gguf": "GGUF", "safetensors": "safetensors", "npy": "NumPy", "imatrix": "imatrix .dat"}
CONFIG_SECTIONS = ("config.text_config", "config.llm_config", "config.language_config", "config")


@dataclass(frozen=True)
class Summary:
    architecture: str | None
    layers: PerLayer
    hidden: PerLayer
    vocab: PerLayer
    heads: PerLayer
    kv_heads: PerLayer
    tied_embeddings: bool | None
    context: PerLayer
    experts: PerLayer
    experts_used: PerLayer


def architecture(model: Model) -> str | None:
    name = model.get("general.architecture" if model.format == "gguf" else "config.model_type")
    return name if isinstance(name, str) else None


def config_keys(field: str) -> tuple[str, tuple[str, ...]]:
    """A field's key in a GGUF, after the architecture's name, and its keys in a config.json."""
    return _KEYS[field]


def hyperparameter(model: Model, field: str) -> PerLayer:
    gguf_key, names = _KEYS[field]
    if field == "kv_heads" and model.get("config.multi_query") and not model.get("config.new_decoder_architecture"):
        return 1  # whatever else Falcon's configuration says
    keys = [f"{section}.{key}" for section in CONFIG_SECTIONS for key in names]
    for key in [f"{architecture(model)}.{gguf_key}"] if model.format == "gguf" else keys:
        value = model.get(key)
        if isinstance(value, float | str) and re.fullmatch(r"[0-9]{1,18}(\.0*)?", str(value)):
            return int(str(value).partition(".")[0])
        if type(value) is int or (isinstance(value, list) and value and all(type(item) is int for item in value)):
            return value
    return None


def token_embedding(model: Model) -> Tensor | None:
    """Of a model that also speaks, that of the part which writes."""
    found = (tensor for tensor in model.tensors.values() if roles.is_token_embedding(tensor.name))
    return next((tensor for tensor in found if not tensor.name.startswith("talker.")), None)


def stated_vocabulary(model: Model) -> PerLayer:
    tokens = model.metadata.get("tokenizer.ggml.tokens")
    return len(tokens.content) if tokens and tokens.item_type else hyperparameter(model, "vocab")


def summarise(model: Model) -> Summary:
    embedding, vocab = token_embedding(model), stated_vocabulary(model)
    heads, kv_heads = hyperparameter(model, "heads"), hyperparameter(model, "kv_heads")
    return Summary(
        architecture=architecture(model),
        layers=hyperparameter(model, "layers"),
        hidden=hyperparameter(model, "hidden"),
        vocab=embedding.rows if vocab is None and embedding else vocab,
        heads=heads,
        kv_heads=heads if kv_heads is None else kv_heads,
        tied_embeddings=_tied(model, embedding),
        context=hyperparameter(model, "context"),
        experts=hyperparameter(model, "experts"),
        experts_used=hyperparameter(model, "experts_used"),
    )


def _tied(model: Model, embedding: Tensor | None) -> bool | None:
    """Whether the output layer reuses the token embedding."""
    stated = (model.get(f"{section}.tie_word_embeddings") for section in reversed(CONFIG_SECTIONS))
    configured = next((value for value in stated if isinstance(value, bool)), None)
    if any(map(roles.is_output, model.tensors)):
        return configured is True
    classes = model.get("config.architectures")
    if classes and not re.search("LM|Generation|Transformer", str(classes)):
        return None  # a classifier or a bare backbone has no output layer
    if embedding is None or not model.is_whole:
        return None
    return None if not classes and _is_encoder(model) else configured is not False


def _is_encoder(model: Model) -> bool:
    """One that gives embeddings has no output layer at all."""
    name = architecture(model) or ""
    if model.get(f"{name}.attention.causal") is False or model.get(f"{name}.pooling_type"):
        return True
    stacks = {match[1] for key in model.tensors if (match := _ENCODER_OR_DECODER.match(key))}
    return bool(re.search("bert|encoder|embed", name)) or stacks == {"encoder"}


def totals(model: Model) -> tuple[int, float | None]:
    """Parameters, and the bits that they take on average."""
    parameters = sum(map(weight_counter(model), model.tensors.values()))
    return parameters, 8 * sum(tensor.bytes for tensor in model.tensors.values()) / parameters if parameters else None


def headline(model: Model) -> str:
    """As in "llama · 134.5M parameters · 6.17 bits per weight · GGUF v3"."""
    parameters, bits = totals(model)
    first = next(iter(model.parts), None)
    facts = [
        printable(shorten(architecture(model) or "", 60)),
        f"{count_text(parameters)} parameters" if model.tensors else "no tensors",
        bits and f"{bits:.2f} bits per weight",
        f"GGUF v{first.version}" if first and model.format == "gguf" else FORMAT_NAMES[model.format],
        first and first.big_endian and "big-endian",
        len(model.files) > 1 and plural(len(model.files), "shard"),
    ]
    return " · ".join(fact for fact in facts if isinstance(fact, str) and fact)
