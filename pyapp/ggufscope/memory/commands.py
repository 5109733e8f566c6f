"""The llama.cpp commands that suit a file.

Left alone, several programs choose their own batch, context or number of sequences. Flags hold each to the estimate.
"""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass

from ggufscope.arch.kinds import kind_of
from ggufscope.arch.registry import architecture_of
from ggufscope.arch.summary import totals
from ggufscope.formats import catalogue, shards
from ggufscope.memory.cache import BATCH, CacheType
from ggufscope.memory.conversion import Route
from ggufscope.memory.estimate import Estimator
from ggufscope.memory.model_address import ModelAddress
from ggufscope.memory.offload import Placement
from ggufscope.memory.quoting import Shell, as_list_item, as_path, command_line
from ggufscope.memory.tasks import Task
from ggufscope.model import Model
from ggufscope.text import printable, size_text

_BASE, _PROJECTOR, _TEXT = "MODEL.gguf", "MMPROJ.gguf", "TEXT.txt"  # for the user to replace
_ADD_EOS = "tokenizer.ggml.add_eos_token"
_PORT = "8080"  # given outright, since builds differ in their default
# The programs that are also subcommands of `llama`, the one program of the recommended install.
_SUBCOMMANDS = {
    "llama-cli": "cli",
    "llama-server": "serve",
    "llama-completion": "completion",
    "llama-bench": "bench",
    "llama-perplexity": "perplexity",
    "llama-quantize": "quantize",
}
_UNQUANTIZED = ("F32", "F16", "BF16", "I32")
_PROMPT_CACHE = 8 * 2**30  # of RAM, which llama-server fills with earlier prompts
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

    def app_line(self, shell: Shell) -> str | None:
        subcommand = _SUBCOMMANDS.get(self.words[0])
        return command_line(["llama", subcommand, *self.words[1:]], shell, self.creates) if subcommand else None


@dataclass(frozen=True)
class Settings:
    context: int
    cache_type: CacheType
    placement: Placement | None


def commands_for(model: Model, estimator: Estimator, where: ModelAddress, settings: Settings | None) -> list[Command]:
    """Without settings that llama.cpp takes, there is no command that runs the model."""
    kind = kind_of(model)
    found = [Command("download", "Download every file of it", where.fetch)] if where.fetch else []
    if model.format == "safetensors":
        return [*found, *_converting(estimator.route, where, kind)]
    if estimator.task is None:
        return [*found, *_beside_a_model(model, where.path, kind)]
    if settings and not estimator.refusal(settings.cache_type):
        found += _running(model, estimator, estimator.task, where, settings)
    return [*found, *_rewriting(model, estimator, where)]


def _stem(where: ModelAddress) -> str:
    """What the names of new files start with. They go to the current folder."""
    return as_path(where.stem or re.sub(r"(?i)\.gguf$", "", shards.model_name(where.path)))


def _running(
    model: Model, estimator: Estimator, task: Task, where: ModelAddress, settings: Settings
) -> Iterator[Command]:
    source, context = where.on_hub or ["-m", where.path], str(settings.context)
    cache = [] if settings.cache_type == "f16" else ["-ctk", settings.cache_type, "-ctv", settings.cache_type]
    offload = settings.placement.flags if settings.placement else []
    adapters = ["--lora", ",".join(map(as_list_item, where.adapters))] if where.adapters else []
    common = [*source, *adapters, "-c", context, *cache, *offload]
    if task.name == "translate":  # the other programs do not run an encoder first
        yield Command("cli", "Answer a text", ["llama-completion", *common, "-p", "Hello"])
        return
    if task.name == "diffuse":
        yield Command("cli", "Generate text by diffusion", ["llama-diffusion-cli", *common, "-p", "Hello"])
        return
    if task.name == "speak":
        projector = [] if where.brings_projector else ["--mmproj", _PROJECTOR]
        out = f"{_stem(where)}.wav"
        purpose = (
            f"Speak a text with {'its projector' if where.brings_projector else _PROJECTOR}, whose memory comes on top"
        )
        yield Command("tts", purpose, ["llama-tts", *common, *projector, "-p", "Hello", "-o", out], out)
        return
    # Each sequence gets a window and a state of its own, and some indexers serve only one sequence.
    # The server has four, and llama-embedding cannot have one.
    per_sequence = any(layer.is_per_sequence or layer.indexer for layer in estimator.caches or ())
    alone = ["--no-mmproj"] * where.brings_projector
    text_only = "; for images, drop --no-mmproj and allow for the projector's memory" * where.brings_projector
    if where.projector:
        text_only = f"; for images, add --mmproj {printable(where.projector)} and allow for its memory"
    server = ["llama-server", *common, *["-np", "1"] * per_sequence, *alone, *_prompt_cache(settings.placement)]
    port = ["--port", _PORT]
    pooling = [] if task.states_pooling else ["--pooling", "mean" if task.whole_text else "last"]
    whole = ["-b", context, "-ub", context] * task.whole_text
    words = ["llama-embedding", *common, *(whole or ["--attention", "causal"]), *pooling, "-p", "Hello"]
    embedding = (
        [] if per_sequence or task.name in ("rerank", "decide") else [Command("embedding", "Embed a text", words)]
    )
    if task.name != "generate":
        mode = {"rerank": ["--reranking"], "embed": ["--embeddings", *pooling], "decide": []}[task.name]
        yield Command("server", f"Serve it on port {_PORT}{text_only}", [*server, *whole, *mode, *port])
        yield from embedding
        return
    if "tokenizer.chat_template" in model.metadata or not model.has_metadata:
        yield Command("cli", f"Chat in the terminal{text_only}", ["llama-cli", *common, *alone])
    else:
        yield Command("cli", "Continue a text: it has no chat template", ["llama-completion", *common, "-p", "Hello"])
    yield Command("server", f"Serve a chat page and an API on port {_PORT}{text_only}", [*server, *port])
    batch = min(BATCH, settings.context)
    if not any("," in word for word in source):  # llama-bench splits at commas, and has no escape
        lengths = ["-p", str(batch), "-d", str(settings.context - batch)]
        words = ["llama-bench", *source, *lengths, *cache, *offload]
        yield Command("bench", "Measure its speed at the end of the context", words)
    yield from embedding
    # With a batch longer than the context, these two would run several contexts side by side.
    on_text, two_contexts = [*common, "-b", str(batch), "-f", _TEXT], f"{_TEXT}, of at least twice the context"
    if model.get(_ADD_EOS) is True:  # at which both abort
        on_text += ["--override-kv", f"{_ADD_EOS}=bool:false"]
    logits = 4 * estimator.widths.logits * (settings.context // 2) if estimator.widths else 0
    more = f". It also keeps {size_text(logits)} of logits in RAM" if logits and settings.context > batch else ""
    yield Command("perplexity", f"Measure perplexity on {two_contexts}{more}", ["llama-perplexity", *on_text])
    out = _imatrix_name(where)
    words = ["llama-imatrix", *on_text, "--no-ppl", "-o", out]
    yield Command("imatrix", f"Make an importance matrix from {two_contexts}", words, out)


def _prompt_cache(placement: Placement | None) -> list[str]:
    """It may take half of the RAM that the model leaves."""
    if placement is None or placement.spare_ram is None or placement.spare_ram // 2 >= _PROMPT_CACHE:
        return []
    return ["--cache-ram", str(max(placement.spare_ram, 0) // 2 // 2**20)]


def _imatrix_name(where: ModelAddress) -> str:
    return f"{_stem(where)}.imatrix.gguf"


def _rewriting(model: Model, estimator: Estimator, where: ModelAddress) -> Iterator[Command]:
    stem, bits = _stem(where), totals(model)[1] or 0
    again = any(tensor.type not in _UNQUANTIZED for tensor in model.tensors.values())
    loss = "; the original weights would give a better result" if again else ""

    def quantize(name: str, targets: tuple[tuple[str, float], ...], how: str, *options: str) -> Iterator[Command]:
        smaller = (kind for kind, least in targets if bits > least and kind != catalogue.quant_in(stem))
        if target := next(smaller, None):
            out = as_path(f"{catalogue.without_quant(stem) or 'model'}-{target}.gguf")
            words = ["llama-quantize", *["--allow-requantize"] * again, *options, where.path, out, target]
            yield Command(name, f"Quantize to {target}{how}{loss}", words, out)

    yield from quantize("quantize", _PLAIN_TARGETS, "")
    if estimator.task and estimator.task.name == "generate":
        how = ", which needs that matrix"
        yield from quantize("quantize with imatrix", _IMATRIX_TARGETS, how, "--imatrix", _imatrix_name(where))
    if len(model.files) > 1:
        out = f"{stem}.gguf"
        yield Command("merge", "Merge the shards into one file", ["llama-gguf-split", "--merge", where.path, out], out)
    elif (tensors := len(model.tensors)) > 1:
        # By tensors rather than by size, so that the shards' names are known and can be guarded.
        each = -(-tensors // max(2, -(-estimator.weights.total // _SHARD_BYTES)))
        count = -(-tensors // each)
        words = ["llama-gguf-split", "--split-max-tensors", str(each), where.path, stem]
        yield Command("split", f"Split it into {count} shards", words, f"{stem}-00001-of-{count:05}.gguf")


def _beside_a_model(model: Model, path: str, kind: str) -> Iterator[Command]:
    options = {
        "projector": ["--mmproj", path],
        "adapter": ["--lora", as_list_item(path)],
        "control vector": ["--control-vector", as_list_item(path)],
    }
    if kind == "model" and (record := architecture_of(model)) and record.spec_type:
        kind = "draft model"
        options[kind] = ["-md", path, "--spec-type", record.spec_type]
    if kind in options:
        for name, verb, port in (("cli", "Chat with", []), ("server", "Serve", ["--port", _PORT])):
            purpose = f"{verb} {_BASE}, the model that this {kind} was made for. That model's memory comes on top"
            yield Command(name, purpose, [f"llama-{name}", "-m", _BASE, *options[kind], *port])
    elif kind == "imatrix":
        target = _IMATRIX_TARGETS[0][0]
        out = _BASE.replace(".", f"-{target}.")
        words = ["llama-quantize", "--imatrix", path, _BASE, out, target]
        yield Command("quantize", f"Quantize {_BASE}, the unquantized model that this was made for", words, out)
    elif kind == "vocabulary":
        yield Command("tokenize", "Tokenize a text", ["llama-tokenize", "-m", path, "-p", "Hello"])


def _converting(route: Route, where: ModelAddress, kind: str) -> Iterator[Command]:
    folder = posixpath.dirname(where.path) or "."
    stem = as_path(posixpath.basename(folder).strip(".") or kind)
    if route.dequantizer:
        (packages, program), out = route.dequantizer, f"{stem}-dequantized"
        purpose = f"Dequantize it into a new folder, with {packages}. Then open that folder for its commands"
        yield Command("dequantize", purpose, ["python", "-c", program, folder, out], out)
    if route.conversion and route.conversion.converts != "no":
        script, out = f"convert_{'lora' if kind == 'adapter' else 'hf'}_to_gguf.py", f"{stem}.gguf"
        verb = "Convert" if route.conversion.converts == "yes" else "Try to convert"
        purpose = f"{verb} it to GGUF, with the script from llama.cpp's source"
        yield Command("convert", purpose, ["python", script, folder, "--outfile", out, *route.flags], out)
