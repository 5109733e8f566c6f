"""How much of each part of a model the rules and the scans have covered."""

from ggufscope.adapters.peft_config import is_peft
from ggufscope.arch.registry import architecture_name
from ggufscope.checks import checkpoint, expected, peft_base, projector, template
from ggufscope.checks.examined import Coverage, FileHash, HashCoverage, HeaderCoverage, State, WeightsCoverage
from ggufscope.checks.expected import is_foreign
from ggufscope.checks.rule import Subject, gguf_base
from ggufscope.checks.tokenized import Tokenized
from ggufscope.checks.values.published import settles
from ggufscope.checks.values.record import ScanRecord
from ggufscope.model import Model
from ggufscope.text import plural, printable, quoted, size_text, some
from ggufscope.tokenizer.checkpoint import files

_ADD_ONS = ("adapter", "control vector", "imatrix")


def _unread_headers(model: Model) -> str:
    if len(model.parts) < len(model.files):
        return f"Only {len(model.parts):,} of {plural(len(model.files), 'file')} could be read."
    if any(part.header_is_broken for part in model.parts):
        return "A header breaks off, so more may be missing."
    return "" if model.is_whole else "The other shards were not found."


def _held_against(subject: Subject) -> tuple[State, str]:
    """What the header was held against, apart from its format. It is "skipped" if a model's shapes were."""
    model, name = subject.model, architecture_name(subject.model)
    if subject.kind == "projector" and model.format == "gguf":
        return projector.held_against(subject)
    if subject.kind in ("adapter", "tensors") and is_peft(model):
        return peft_base.held_against(subject)
    if subject.kind in _ADD_ONS and model.format != "safetensors":
        if base := gguf_base(subject):
            return "checked", f" and {base.name}."
        return "partial", ", but not against the GGUF model that it goes with."
    if subject.kind in ("vocabulary", "tensors"):
        return "checked", "."
    if subject.kind != "model":
        return "partial", ". There are no rules for the names and shapes in this kind of file."
    if model.format != "gguf":
        return checkpoint.held_against(model)
    if expected.usable_hparams(model):
        return "checked", f" and llama.cpp's {name} architecture."
    reason = f"there are no rules for {quoted(name)}" if name and is_foreign(model) else "the keys do not give them"
    return "skipped", f". The tensors' shapes were not checked, since {reason}."


def of_header(subject: Subject) -> HeaderCoverage:
    model, (state, against) = subject.model, _held_against(subject)
    listed = f"{plural(len(model.metadata), 'key')} and {plural(len(model.tensors), 'tensor')}"
    unread = _unread_headers(model)
    text = f"{listed} were held against the file format{against} {unread}"
    is_skipped = state == "skipped"
    return HeaderCoverage("partial" if unread or is_skipped else state, printable(text.strip()), is_skipped)


async def of_tokenizer(given: Tokenized) -> Coverage:
    if tokenizer := given.tokenizer:
        text = " ".join([f"{plural(len(tokenizer.vocabulary), 'token')}: {tokenizer.method}.", *tokenizer.caveats[:2]])
        return Coverage("partial" if tokenizer.caveats else "checked", printable(text))
    if given.model.format == "gguf":
        if "tokenizer.ggml.tokens" in given.model.metadata:
            return Coverage("skipped", "Its list of tokens is empty or unusable.")
        return Coverage("absent", "The file holds no vocabulary.")
    sources = (await files.read_files(given.model)).vocabulary.values()
    if download := sum(source.cost(0, source.size) for source in sources):
        return Coverage("skipped", f"Its files are a download of {size_text(download)}, which was not made unasked.")
    return Coverage("skipped", "No usable tokenizer files were found beside the weights.")


async def of_template(given: Tokenized) -> Coverage:
    sources = given.templates.sources
    if not any(sources.values()):
        if given.model.format == "gguf" or given.tokenizer:
            return Coverage("absent", "The model has no chat template.")
        return Coverage("skipped", "None was found beside the weights.")
    rendering = await template.default_rendering(given)
    if not rendering:
        return Coverage("partial", "No default template renders a plain conversation, so no prompt was checked.")
    if not given.tokenizer or await template.ids_of(given.tokenizer, rendering.text) is None:
        return Coverage("partial", "It renders a conversation. Its markers and stop token need the tokenizer.")
    text = "A conversation was rendered, and its markers and stop token looked up."
    if "default" not in given.gaps:
        return Coverage("partial", f"{text} It is too long to be searched for Jinja that llama.cpp lacks.")
    if len(sources) > template.MOST_TEMPLATES:
        return Coverage("partial", f"{text} Only {template.MOST_TEMPLATES} of {len(sources)} variants were parsed.")
    return Coverage("checked", text + f" {plural(len(sources) - 1, 'other variant')} only parsed." * (len(sources) > 1))


def of_weights(record: ScanRecord) -> WeightsCoverage:
    model, readings = record.model, [share.reading for share in record.shares]
    count, size = len(model.tensors), sum(tensor.bytes for tensor in model.tensors.values())
    packed, unread = set(record.not_unpacked), _unread_headers(model)
    judged = [each for each in readings if not ((owner := model.owner(each.tensor)) and owner.name in packed)]
    whole, read = sum(reading.is_whole for reading in judged), sum(reading.bytes_read for reading in readings)
    begun = sum(0 < reading.bytes_read < reading.tensor.bytes for reading in judged)
    if packed:
        unread = f"The weights of {some(record.not_unpacked, 1)} cannot be unpacked, and were not examined. {unread}"
    state: State
    if not count:
        state, text = "skipped" if unread else "absent", "No tensors are listed."
    elif whole == count:
        state, text = (
            "partial" if unread else "checked",
            f"Read {size_text(read)}: {count:,} of {plural(count, 'tensor')}.",
        )
    elif read or record.running:
        state = "running" if record.running else "partial"
        parts = f", and {begun:,} more in part" if begun else ""
        text = f"Read {size_text(read)} of {size_text(size)}: {whole:,} of {plural(count, 'tensor')}{parts}."
    else:
        state, text = "skipped", f"Read 0 of {plural(count, 'tensor')}, so NaN or zeroed data would not show."
    return WeightsCoverage(state, printable(f"{text} {unread}".strip()), count, whole, size, read)


def of_hashes(record: ScanRecord) -> HashCoverage:
    names, hashes = list(record.model.files), record.file_hashes
    verdicts = {name: each.code for name, found in record.comparisons.items() for each in found if settles(each)}
    differing = [name for name, code in verdicts.items() if code == "source-differs"]

    def of(some_names: list[str]) -> str:
        return "" if len(names) == 1 else f" for {len(some_names):,} of {plural(len(names), 'file')}"

    if differing:
        text = f"The SHA-256 of {some(differing)} is not its source's."
        text += f" It was compared{of(list(verdicts))}." * (len(names) > 1)
    elif verdicts:
        text = f"The SHA-256 is the source's{of(list(verdicts))}."
    elif hashes:
        text = f"The SHA-256 is known{of(list(hashes))}, but has not been compared with a source's."
    else:
        text = "No SHA-256 is known, so damage that leaves plausible numbers would not show."
    state: State = "checked" if len(verdicts) == len(names) else "partial" if hashes else "skipped"
    if record.running and record.running.hash_files and len(hashes) < len(names):
        state = "running"
    return HashCoverage(state, printable(text), [FileHash(name, digest) for name, digest in hashes.items()])
