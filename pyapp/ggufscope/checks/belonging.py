"""Whether files that arrived apart are of one model. Names cannot tell, since all checkpoints use the same."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress

from ggufscope.arch import keys as k
from ggufscope.arch.kinds import kind_of
from ggufscope.arch.layers import layout_of
from ggufscope.arch.registry import hparams_of
from ggufscope.arch.summary import token_embedding
from ggufscope.arch.tensor_names import role_of
from ggufscope.checks import check_header
from ggufscope.checks.rule import Subject
from ggufscope.errors import Error
from ggufscope.formats import shards
from ggufscope.formats.shards import CONFIG
from ggufscope.model import Model
from ggufscope.tokenizer.checkpoint import files
from ggufscope.tokenizer.loading import tokenizer_of

_VOCABULARIES = {files.DESCRIPTION, files.JSON_VOCABULARY, files.TEXT_VOCABULARY, *files.SENTENCEPIECE}
_FEWEST_TOKENS, _MOST_TOKENS = 0.95, 1.01  # for each row: embeddings are padded, and tokens are added
_OF_CONFIG = ("config-layer-count", "config-embedding", "config-shape")
_OF_SHARDS = ("shard-mismatch", "duplicate-tensor")


class MisfitError(Exception):
    """They are of two models. The message is a sentence that says what shows it."""


def _first_sentence(message: str) -> str:
    return message.partition(". ")[0].partition(", so ")[0] + "."


async def confirms(model: Model, names: Collection[str]) -> bool:
    """Whether the weights bear out these files beside them. False if nothing shows it either way."""
    is_adapter = kind_of(model) == "adapter"
    if shards.ADAPTER_CONFIG in names:
        if model.tensors and not is_adapter:
            raise MisfitError("It is no adapter.")
        return _confirms_rank(model)
    if CONFIG in names and is_adapter:
        raise MisfitError("It is an adapter, which has no config.json.")
    shown = CONFIG in names and await _confirms_config(model)
    if (embedding := token_embedding(model)) and any(name in files.NAMES for name in names):
        with suppress(Error):  # the Tokenizer view says what is wrong with a file
            shown |= await _confirms_tokenizer(model, names, embedding.rows)
    return shown


def _confirms_rank(model: Model) -> bool:
    rank = model.get("adapter_config.r")
    ranks = {tensor.rows for name, tensor in model.tensors.items() if ".lora_A." in name}
    has_pattern = any(key.startswith("adapter_config.rank_pattern.") for key in model.metadata)
    if isinstance(rank, int) and ranks and rank not in ranks and not has_pattern:
        raise MisfitError(f"{shards.ADAPTER_CONFIG} states a rank of {rank}, and the weights have {min(ranks)}.")
    return isinstance(rank, int) and rank in ranks


async def _confirms_config(model: Model) -> bool:
    hidden, vocab, embedding = (
        hparams_of(model).count(k.N_EMBD),
        hparams_of(model).count(k.N_VOCAB),
        token_embedding(model),
    )
    widths = {tensor.cols for tensor in model.tensors.values() if len(tensor.shape) == 1 or tensor is embedding}
    if isinstance(hidden, int) and widths and hidden not in widths:
        raise MisfitError(f"{CONFIG} states a hidden size of {hidden:,}, which the weights do not have.")
    if isinstance(vocab, int) and embedding and abs(embedding.rows - vocab) > vocab * (_MOST_TOKENS - 1):
        raise MisfitError(f"{CONFIG} states {vocab:,} tokens, and the embedding has {embedding.rows:,} rows.")
    for finding in await check_header(Subject(model, await layout_of(model), kind_of(model))):
        if finding.code in _OF_CONFIG:
            raise MisfitError(_first_sentence(finding.message))
    return isinstance(hidden, int) and hidden in widths


async def _confirms_tokenizer(model: Model, names: Collection[str], rows: int) -> bool:
    found = await files.read_files(model)
    added, ends = found.config.values.get("added_tokens_decoder"), found.generation.values.get("eos_token_id")
    stated = {
        "tokenizer_config.json": list(added) if isinstance(added, dict) else [],
        "generation_config.json": ends if isinstance(ends, list) else [ends],
    }
    for name in stated.keys() & names:
        ids = [int(text) for text in map(str, stated[name]) if text.isdecimal() and len(text) < 20]
        if max(ids, default=0) > rows * _MOST_TOKENS:
            raise MisfitError(f"{name} names token {max(ids):,}, and the embedding has {rows:,} rows.")
    if _VOCABULARIES.isdisjoint(names):
        return False
    tokens = len((await tokenizer_of(model)).vocabulary.stored)
    if not rows * _FEWEST_TOKENS <= tokens <= rows * _MOST_TOKENS:
        raise MisfitError(f"The tokenizer has {tokens:,} tokens, and the embedding has {rows:,} rows.")
    return True


def _shapes_by_role(model: Model) -> dict[str, set[tuple[int, ...]]]:
    shapes = defaultdict(set)
    for tensor in model.tensors.values():
        shapes[role_of(tensor.name)].add(tensor.shape)
    return shapes


def check_shards(first: Model, second: Model, together: Model) -> None:
    """Raises MisfitError if two sets of shards have a fault together that neither has alone."""
    if any(part.header_is_broken for part in together.parts):
        return
    known = {finding.code for finding in first.findings + second.findings}
    for finding in together.findings:
        if finding.code in _OF_SHARDS and finding.code not in known:
            raise MisfitError(_first_sentence(finding.message))
    ours, theirs = _shapes_by_role(first), _shapes_by_role(second)
    common = [role for role in ours if role in theirs]
    if common and all(ours[role].isdisjoint(theirs[role]) for role in common):
        raise MisfitError("Their layers have different sizes.")
