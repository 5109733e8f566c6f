"""What differs between the tokenizers and chat templates of two models."""

import difflib
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field

from ggufscope import jobs
from ggufscope.compare.keys import key_changes
from ggufscope.errors import Error, NotFoundError
from ggufscope.model import Model
from ggufscope.text import plural, quoted
from ggufscope.tokenizer import loading
from ggufscope.tokenizer.chat.conversation import Conversation
from ggufscope.tokenizer.chat.rendering import Isolated, TemplateError, render
from ggufscope.tokenizer.llama_cpp.keys import PREFIX
from ggufscope.tokenizer.llama_cpp.roles import ROLE_KEYS
from ggufscope.tokenizer.loading import Templates
from ggufscope.tokenizer.vocabulary import Kind, Tokenizer, Vocabulary

_LISTED = 100  # of each kind of change
_BATCH = 4096
_MOST_TEMPLATES, _MOST_LINES, _LONGEST_LINE = 8, 2000, 2000
_TALK = Conversation(
    [
        {"role": "user", "content": "What is a GGUF?"},
        {"role": "assistant", "content": "A model file."},
        {"role": "user", "content": "Thanks."},
    ]
)


@dataclass(frozen=True)
class Change:
    """One row of a table of differences. A side that lacks the item has None."""

    what: str
    a: str | None
    b: str | None


@dataclass(frozen=True)
class TextChange:
    title: str
    lines: list[str]  # each starts with - for A's, + for B's, or a space


@dataclass
class TokenChanges:
    sentences: list[str] = field(default_factory=list)  # one for each kind of difference
    changes: list[Change] = field(default_factory=list)
    texts: list[TextChange] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # no differences


def _same_token(a: Vocabulary, b: Vocabulary, token: int, across: bool) -> bool:
    if token >= min(len(a), len(b)):
        return across and (a if token < len(a) else b).kinds[token] == Kind.UNUSED  # the converter's padding
    if not across:
        return a.stored[token] == b.stored[token] and a.kinds[token] == b.kinds[token]
    # The converter respells WordPiece's tokens, and the spaces of added ones.
    spelt = (a.stored[token].replace("▁", " "), b.stored[token].replace("▁", " "))
    return (
        spelt[0] == spelt[1]
        or a.piece(token) == b.piece(token)
        or f" {spelt[0]}" == spelt[1]
        or f" {spelt[1]}" == spelt[0]
    )


def _token_text(vocabulary: Vocabulary, token: int | None) -> str | None:
    if token is None or not 0 <= token < len(vocabulary):
        return None
    return f"{quoted(vocabulary.stored[token])} ({Kind(vocabulary.kinds[token]).label})"


async def _tokens(found: TokenChanges, a: Vocabulary, b: Vocabulary, across: bool) -> None:
    total, differing = max(len(a), len(b)), []
    for start in range(0, total, _BATCH):
        differing += [i for i in range(start, min(start + _BATCH, total)) if not _same_token(a, b, i, across)]
        await jobs.checkpoint("Comparing the tokens", start, total)
    if differing:
        sizes = f" A has {len(a):,} and B has {len(b):,}." * (len(a) != len(b))
        found.sentences.append(f"Tokens differ at {plural(len(differing), 'id')}, first at {differing[0]}.{sizes}")
        found.changes += (Change(f"token {i}", _token_text(a, i), _token_text(b, i)) for i in differing[:_LISTED])


async def _merges(found: TokenChanges, a: Vocabulary, b: Vocabulary, across: bool) -> None:
    total, differing = max(len(a.merges), len(b.merges)), []
    if across and not (a.merges and b.merges):  # SentencePiece has scores in a GGUF, and merges in tokenizer.json
        return
    for start in range(0, total, _BATCH):
        own, other = (list(each.merges[start : start + _BATCH]) for each in (a, b))
        if own != other:
            differing += [start + i for i in range(max(len(own), len(other))) if own[i : i + 1] != other[i : i + 1]]
        await jobs.checkpoint("Comparing the merges", start, total)
    if differing:
        found.sentences.append(f"Merges differ at {plural(len(differing), 'rank')}, first at {differing[0]}.")
    for rank in differing[:_LISTED]:
        texts = (quoted(" ".join(each.merges[rank])) if rank < len(each.merges) else None for each in (a, b))
        found.changes.append(Change(f"merge {rank}", *texts))


def _stated_roles(model: Model, vocabulary: Vocabulary) -> dict[str, int]:
    """Without those that llama.cpp only assumes."""

    def is_stated(role: str) -> bool:
        return any(f"{PREFIX}{name}_token_id" in model.metadata for name in ROLE_KEYS.get(role, ()))

    return {role: token for role, token in vocabulary.roles.items() if model.format != "gguf" or is_stated(role)}


def _special_ids(found: TokenChanges, models: tuple[Model, Model], both: list[Vocabulary], across: bool) -> None:
    a, b = map(_stated_roles, models, both)
    roles = [role for role in a | b if a.get(role) != b.get(role) and not (across and (role in a) != (role in b))]
    if roles:
        found.sentences.append(f"Special ids differ: {', '.join(role.upper() for role in roles)}.")
    for role in roles:
        ids = zip(both, (a.get(role), b.get(role)), strict=True)
        texts = (None if token is None else f"{token} {_token_text(each, token) or ''}" for each, token in ids)
        found.changes.append(Change(f"{role.upper()} token", *texts))


def _line_changes(a: str, b: str) -> list[str]:
    """A template on one long line is cut after its tags, so that a change can be seen."""

    def lines(text: str) -> Iterator[str]:
        for line in text.split("\n"):
            yield from line.replace("%}", "%}\n").removesuffix("\n").split("\n") if len(line) > 200 else [line]

    own, other = ([line[:_LONGEST_LINE] for line in lines(text)] for text in (a, b))
    same = next(
        (i for i, pair in enumerate(zip(own, other, strict=False)) if pair[0] != pair[1]), min(len(own), len(other))
    )
    part = slice(max(same - 2, 0), same + _MOST_LINES)
    changed = list(difflib.unified_diff(own[part], other[part], n=2, lineterm=""))[3:]
    return [" …" if line.startswith("@@") else line for line in changed] or [" They differ within a very long line."]


async def _rendered(templates: Templates, name: str, isolated: Isolated) -> str:
    try:
        return await render(isolated, templates.sources[name], _TALK, templates.special_tokens)
    except TemplateError as error:
        return str(error)


async def _templates(found: TokenChanges, a: Templates, b: Templates, across: bool, isolated: Isolated) -> None:
    for name in list(a.sources | b.sources)[:_MOST_TEMPLATES]:
        title = "chat template" if name == "default" else f"chat template {quoted(name)}"
        if name not in a.sources or name not in b.sources:
            (found.notes if across else found.sentences).append(
                f"Only {'A' if name in a.sources else 'B'} has a {title}."
            )
            continue
        if is_rewritten := a.sources[name] != b.sources[name]:
            found.texts.append(TextChange(f"The {title}, as source", _line_changes(a.sources[name], b.sources[name])))
        used = [key for key in a.special_tokens | b.special_tokens if key in a.sources[name]]
        if is_rewritten or any(a.special_tokens.get(key) != b.special_tokens.get(key) for key in used):
            own, other = [await _rendered(each, name, isolated) for each in (a, b)]
            if own != other:
                found.texts.append(TextChange(f"The {title}, as rendered", _line_changes(own, other)))
                found.sentences.append(f"The {title} renders a short conversation differently.")
            elif is_rewritten:
                found.sentences.append(f"The {title} differs, but renders a short conversation alike.")


def _have_same_keys(a: Model, b: Model) -> bool:
    """As quants of one model do, which saves loading both vocabularies."""
    return a.format == b.format == "gguf" and not any(c.key.startswith("tokenizer.") for c in key_changes(a, b).changes)


async def token_changes(
    a: Model, b: Model, load: Callable[[Model], Awaitable[Tokenizer]], isolated: Isolated
) -> TokenChanges:
    found, across = TokenChanges(), a.format != b.format
    if {a.format, b.format} - {"gguf", "safetensors"} or _have_same_keys(a, b):
        return found
    tokenizers: list[Tokenizer | None] = []
    try:
        for model in (a, b):
            try:
                tokenizers.append(await load(model))
            except NotFoundError:
                tokenizers.append(None)
        both = [tokenizer.vocabulary for tokenizer in tokenizers if tokenizer]
        if len(both) == 2:
            await _tokens(found, both[0], both[1], across)
            await _merges(found, both[0], both[1], across)
            _special_ids(found, (a, b), both, across)
        elif both:
            found.notes.append(f"{(b if tokenizers[0] else a).name} has no tokenizer, so tokens were not compared.")
            return found
        own, other = [await loading.templates_of(*each) for each in zip((a, b), tokenizers, strict=True)]
        await _templates(found, own, other, across, isolated)
    except Error as error:
        found.notes.append(f"The tokenizers were not compared: {error}")
    return found
