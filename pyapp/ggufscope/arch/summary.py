"""The few numbers that describe a model, taken from its keys and tensor names."""

import re
from dataclasses import dataclass

from ggufscope.arch import keys as k
from ggufscope.arch.hparams import HParams, PerLayer
from ggufscope.arch.registry import architecture_name, hparams_of
from ggufscope.arch.tensor_names import is_output, is_token_embedding
from ggufscope.model import Model, Tensor
from ggufscope.text import count_text, plural, printable, shorten

_ENCODER_OR_DECODER = re.compile(r"(?:(?!vis)\w+\.)?(encoder|decoder)\.(?:layer|block)")
FORMAT_NAMES = {"gguf": "GGUF", "safetensors": "safetensors", "npy": "NumPy", "imatrix": "imatrix .dat"}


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


def token_embedding(model: Model) -> Tensor | None:
    """Of a model that also speaks, that of the part which writes."""
    found = (tensor for tensor in model.unpacked.tensors.values() if is_token_embedding(tensor.name))
    return next((tensor for tensor in found if not tensor.name.startswith("talker.")), None)


def stated_vocabulary(model: Model) -> PerLayer:
    tokens = model.metadata.get("tokenizer.ggml.tokens")
    return len(tokens.content) if tokens and tokens.item_type else hparams_of(model).count(k.N_VOCAB)


def summarise(model: Model) -> Summary:
    hparams, embedding, vocab = hparams_of(model), token_embedding(model), stated_vocabulary(model)
    heads, kv_heads = hparams.count(k.N_HEAD), hparams.count(k.N_HEAD_KV)
    return Summary(
        architecture=hparams.name,
        layers=hparams.count(k.N_LAYER),
        hidden=hparams.count(k.N_EMBD),
        vocab=embedding.rows if vocab is None and embedding else vocab,
        heads=heads,
        kv_heads=heads if kv_heads is None else kv_heads,
        tied_embeddings=_tied(hparams, embedding),
        context=hparams.count(k.N_CTX_TRAIN),
        experts=hparams.count(k.N_EXPERT),
        experts_used=hparams.count(k.N_EXPERT_USED),
    )


def _tied(hparams: HParams, embedding: Tensor | None) -> bool | None:
    """Whether the output layer reuses the token embedding."""
    model, stated = (
        hparams.model,
        (hparams.model.get("config.tie_word_embeddings"), hparams.config("tie_word_embeddings")),
    )
    configured = next((value for value in stated if isinstance(value, bool)), None)  # the whole model's comes first
    if any(map(is_output, model.unpacked.tensors)):
        return configured is True
    classes = model.get("config.architectures")
    if classes and not re.search("LM|Generation|Transformer", str(classes)):
        return None  # a classifier or a bare backbone has no output layer
    if embedding is None or not model.is_whole:
        return None
    return None if not classes and _is_encoder(hparams) else configured is not False


def _is_encoder(hparams: HParams) -> bool:
    """One that gives embeddings has no output layer at all."""
    if hparams.get(k.CAUSAL) is False or hparams.number(k.POOLING) in k.POOLINGS:
        return True
    stacks = {match[1] for key in hparams.model.tensors if (match := _ENCODER_OR_DECODER.match(key))}
    return bool(re.search("bert|encoder|embed", hparams.name or "")) or stacks == {"encoder"}


def totals(model: Model) -> tuple[int, float | None]:
    """Parameters, and the bits that they take on average."""
    parameters = sum(tensor.size for tensor in model.unpacked.tensors.values())
    return parameters, 8 * sum(tensor.bytes for tensor in model.tensors.values()) / parameters if parameters else None


def headline(model: Model) -> str:
    """As in "llama · 134.5M parameters · 6.17 bits per weight · GGUF v3"."""
    parameters, bits = totals(model)
    first = next(iter(model.parts), None)
    facts = [
        printable(shorten(architecture_name(model) or "", 60)),
        f"{count_text(parameters)} parameters" if model.tensors else "no tensors",
        bits and f"{bits:.2f} bits per weight",
        f"GGUF v{first.version}" if first and model.format == "gguf" else FORMAT_NAMES[model.format],
        first and first.big_endian and "big-endian",
        len(model.files) > 1 and plural(len(model.files), "shard"),
    ]
    return " · ".join(fact for fact in facts if isinstance(fact, str) and fact)
