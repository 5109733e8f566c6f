"""The llama.cpp commands that suit a file."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass

from ggufscope.architecture.kinds import kind_of
from ggufscope.architecture.running.cache import BATCH, CacheType
from ggufscope.architecture.running.designs import TEXT_DIFFUSION
from ggufscope.architecture.running.memory import Needs
from ggufscope.architecture.running.quoting import Shell, as_list_item, as_path, command_line
from ggufscope.architecture.running.whereabouts import Whereabouts
from ggufscope.architecture.summary import architecture, totals
from ggufscope.formats import catalogue, shards
from ggufscope.model import Model

_BASE, _TEXT = "MODEL.gguf", "TEXT.txt"  # for the user to replace
_UNQUANTIZED = ("F32", "F16", "BF16", "I32")
_FOR_TEXT = re.compile(r"embed_tokens|embeddings?\.weight$|wte|embed_in|^shared|(^|\.)(layers|h)\.\d+\..*lora_")
_RANK_POOLING = 4
_SHARD_BYTES = 40 * 10**9  # shards come out uneven, and some hosts refuse a file over 50 GB
# A type, and the bits per weight above which a file gains by it. The second pair needs an importance matrix.
_PLAIN_TARGETS = (("Q4_K_M", 7.0), ("Q3_K_M", 4.4))
_IMATRIX_TARGETS = (("IQ3_XXS", 3.6), ("IQ2_XXS", 2.5))


@dataclass(frozen=True)
class Command:
    name: str
    purpose: str
    words: list[str]
    creates: str | None = None

    def line(self, shell: Shell) -> str:
        return command_line(self.words, shell, self.creates)


@dataclass(frozen=True)
class Settings:
    context: int
    cache_type: CacheType
    offload: list[str]


def commands_for(model: Model, needs: Needs, where: Whereabouts, settings: Settings) -> list[Command]:
    kind = kind_of(model)
    found = [Command("download", "Download every file of it", where.fetch)] if where.fetch else []
    if model.format == "safetensors":
        is_for_text = any(map(_FOR_TEXT.search, model.tensors))
        return [*found, *(_converting(where, kind) if is_for_text else ())]
    if kind != "model":
        return [*found, *_beside_a_model(where.path, kind)]
    return [*found, *_running(model, needs, where, settings), *_rewriting(model, needs, where)]


def _stem(path: str) -> str:
    """What the names of new files start with. They go to the current folder."""
    return as_path(re.sub(r"(?i)\.gguf$", "", shards.model_name(path)))


def _embeds(model: Model, needs: Needs) -> bool:
    is_encoder = needs.widths is not None and not needs.widths.logits
    return is_encoder or bool(model.get(f"{architecture(model)}.pooling_type"))


def _predicts_next_token(model: Model, needs: Needs) -> bool:
    return not _embeds(model, needs) and architecture(model) not in TEXT_DIFFUSION.split()


def _running(model: Model, needs: Needs, where: Whereabouts, settings: Settings) -> Iterator[Command]:
    source = where.on_hub or ["-m", where.path]
    cache = [] if settings.cache_type == "f16" else ["-ctk", settings.cache_type, "-ctv", settings.cache_type]
    common = [*source, "-c", str(settings.context), *cache, *settings.offload]
    pooling = model.get(f"{architecture(model)}.pooling_type")
    pooled = [] if pooling else ["--pooling", "mean"]
    embedding = Command("embedding", "Embed a text", ["llama-embedding", *common, *pooled, "-p", "Hello"])
    if _embeds(model, needs):
        whole = ["-b", str(settings.context), "-ub", str(settings.context)]  # a text is embedded in one batch
        mode = ["--reranking"] if pooling == _RANK_POOLING else ["--embeddings", *pooled]
        yield Command("server", "Serve it on port 8080", ["llama-server", *common, *whole, *mode])
        yield from [] if pooling == _RANK_POOLING else [embedding]
        return
    if not _predicts_next_token(model, needs):
        yield Command("cli", "Generate text by diffusion", ["llama-diffusion-cli", *common, "-p", "Hello"])
        return
    if "tokenizer.chat_template" in model.metadata or not model.has_metadata:
        yield Command("cli", "Chat in the terminal", ["llama-cli", *common])
    else:
        yield Command("cli", "Continue a text: it has no chat template", ["llama-completion", *common, "-p", "Hello"])
    # Each of the server's four slots would get a window and a state of its own.
    one_slot = ["-np", "1"] if any(layer.window or layer.state for layer in needs.caches or ()) else []
    yield Command("server", "Serve a chat page and an API on port 8080", ["llama-server", *common, *one_slot])
    if not any("," in word for word in source):  # llama-bench splits at commas, and has no escape
        prompt = min(BATCH, settings.context)
        lengths = ["-p", str(prompt), "-d", str(settings.context - prompt)]
        words = ["llama-bench", *source, *lengths, "-fa", "1", *cache, *settings.offload]
        yield Command("bench", "Measure its speed at the end of the context", words)
    yield embedding
    two_contexts = f"{_TEXT}, of at least twice the context"
    yield Command("perplexity", f"Measure perplexity on {two_contexts}", ["llama-perplexity", *common, "-f", _TEXT])
    out = _imatrix_name(where)
    words = ["llama-imatrix", *common, "-f", _TEXT, "-o", out]
    yield Command("imatrix", f"Make an importance matrix from {two_contexts}", words, out)


def _imatrix_name(where: Whereabouts) -> str:
    return f"{_stem(where.path)}.imatrix.gguf"


def _rewriting(model: Model, needs: Needs, where: Whereabouts) -> Iterator[Command]:
    stem, bits = _stem(where.path), totals(model)[1] or 0
    again = any(tensor.type not in _UNQUANTIZED for tensor in model.tensors.values())
    loss = "; the original weights would give a better result" if again else ""

    def quantize(name: str, targets: tuple[tuple[str, float], ...], how: str, *options: str) -> Iterator[Command]:
        smaller = (kind for kind, least in targets if bits > least and kind != catalogue.quant_in(stem))
        if target := next(smaller, None):
            out = as_path(f"{catalogue.without_quant(stem) or 'model'}-{target}.gguf")
            words = ["llama-quantize", *["--allow-requantize"] * again, *options, where.path, out, target]
            yield Command(name, f"Quantize to {target}{how}{loss}", words, out)

    yield from quantize("quantize", _PLAIN_TARGETS, "")
    if _predicts_next_token(model, needs):
        how = ", which needs that matrix"
        yield from quantize("quantize with imatrix", _IMATRIX_TARGETS, how, "--imatrix", _imatrix_name(where))
    if len(model.files) > 1:
        out = f"{stem}.gguf"
        yield Command("merge", "Merge the shards into one file", ["llama-gguf-split", "--merge", where.path, out], out)
    elif (tensors := len(model.tensors)) > 1:
        # By tensors rather than by size, so that the shards' names are known and can be guarded.
        each = -(-tensors // max(2, -(-needs.weights.total // _SHARD_BYTES)))
        count = -(-tensors // each)
        words = ["llama-gguf-split", "--split-max-tensors", str(each), where.path, stem]
        yield Command("split", f"Split it into {count} shards", words, f"{stem}-00001-of-{count:05}.gguf")


def _beside_a_model(path: str, kind: str) -> Iterator[Command]:
    options = {
        "projector": ["--mmproj", path],
        "adapter": ["--lora", as_list_item(path)],
        "control vector": ["--control-vector", as_list_item(path)],
    }
    if kind in options:
        for name, verb in (("cli", "Chat with"), ("server", "Serve")):
            purpose = f"{verb} {_BASE}, the model that this {kind} was made for"
            yield Command(name, purpose, [f"llama-{name}", "-m", _BASE, *options[kind]])
    elif kind == "imatrix":
        target = _IMATRIX_TARGETS[0][0]
        out = _BASE.replace(".", f"-{target}.")
        words = ["llama-quantize", "--imatrix", path, _BASE, out, target]
        yield Command("quantize", f"Quantize {_BASE}, the unquantized model that this was made for", words, out)
    elif kind == "vocabulary":
        yield Command("tokenize", "Tokenize a text", ["llama-tokenize", "-m", path, "-p", "Hello"])


def _converting(where: Whereabouts, kind: str) -> Iterator[Command]:
    folder = posixpath.dirname(where.path) or "."
    script = {"model": "convert_hf_to_gguf.py", "adapter": "convert_lora_to_gguf.py"}.get(kind)
    if script:
        out = as_path(f"{posixpath.basename(folder).strip('.') or kind}.gguf")
        purpose = "Convert it to GGUF, with the script from llama.cpp's source"
        yield Command("convert", purpose, ["python", script, folder, "--outfile", out], out)
