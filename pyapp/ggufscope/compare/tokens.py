"""What differs between the tokenizers, special tokens and chat templates of two models."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from ggufscope.arch.kinds import kind_of
from ggufscope.compare import probes, templates
from ggufscope.compare.changes import Change, TextChange, TokenChanges
from ggufscope.compare.metadata import KeyChange, changes_between
from ggufscope.compare.vocabularies import add_vocabulary_changes, token_text
from ggufscope.errors import Error, NotFoundError, RefusedError
from ggufscope.formats.json_values import flatten, to_value
from ggufscope.model import Model, Value
from ggufscope.text import listed
from ggufscope.tokenizer import loading
from ggufscope.tokenizer.chat.rendering import Isolated
from ggufscope.tokenizer.checkpoint import listing
from ggufscope.tokenizer.checkpoint.files import DESCRIPTION, Files, read_files
from ggufscope.tokenizer.checkpoint.tokenizer import CheckpointTokenizer
from ggufscope.tokenizer.llama_cpp.metadata import PREFIX
from ggufscope.tokenizer.llama_cpp.roles import ROLE_KEYS
from ggufscope.tokenizer.vocabulary import Tokenizer, Vocabulary

Load = Callable[[Model], Awaitable[Tokenizer]]

_EOS = f"{PREFIX}eos_token_id"
# Of tokenizer_config.json: what transformers applies on top of tokenizer.json.
_SWITCHES = (
    *("add_bos_token", "add_eos_token", "add_prefix_space", "legacy", "do_lower_case", "strip_accents"),
    *("tokenize_chinese_chars", "split_special_tokens", "clean_up_tokenization_spaces"),
)


@dataclass(frozen=True)
class _Side:
    name: str
    model: Model
    files: Files | None  # None for a GGUF
    tokenizer: Tokenizer | None

    @property
    def is_whole(self) -> bool:
        """Whether what was not found does not exist."""
        return not self.files.refused if self.files else self.model.has_metadata


async def _side(found: TokenChanges, name: str, model: Model, load: Load) -> _Side:
    files = None if model.format == "gguf" else await read_files(model)
    if files and DESCRIPTION in files.refused:  # the older files beside it are no stand-in
        raise files.refused[DESCRIPTION]
    if files and files.refused:
        found.gaps.append(f"The server refuses access to {listed([*files.refused])} beside {name}, if they exist.")
    try:
        return _Side(name, model, files, await load(model))
    except RefusedError:
        raise
    except NotFoundError:
        return _Side(name, model, files, None)


def _stated_roles(model: Model, vocabulary: Vocabulary) -> dict[str, int]:
    """Without those that llama.cpp only assumes."""

    def is_stated(role: str) -> bool:
        return any(f"{PREFIX}{name}_token_id" in model.metadata for name in ROLE_KEYS.get(role, ()))

    return {role: token for role, token in vocabulary.roles.items() if model.format != "gguf" or is_stated(role)}


def _id_text(vocabulary: Vocabulary, token: int | None) -> str | None:
    return None if token is None else f"{token} {token_text(vocabulary, token) or ''}"


def _special_ids(found: TokenChanges, sides: list[_Side], both: list[Vocabulary], gguf: Vocabulary | None) -> None:
    a, b = (_stated_roles(side.model, vocabulary) for side, vocabulary in zip(sides, both, strict=True))
    roles = [role for role in a | b if a.get(role) != b.get(role)]
    if gguf:
        source = both[gguf is both[0]]

        def matters(role: str) -> bool:
            if role == "eos" and role in source.roles:  # any token that ends a reply will do
                return gguf.roles.get(role) not in source.stops
            if role in source.roles and (role == "bos" or (role == "unk" and role in gguf.roles)):
                return gguf.roles.get(role) != source.roles[role]  # llama.cpp's default may be right
            return role in a and role in b

        roles = list(filter(matters, roles))
    if roles:
        said = f"Special ids differ: {', '.join(role.upper() for role in roles)}."
        # Where one of the others is put into a text, the probes show it.
        (found.sentences.append if {"bos", "eos", "eot", "eom"} & {*roles} else found.add_harmless)(said)
    for role in roles:
        found.changes.append(Change(f"{role.upper()} token", *map(_id_text, both, (a.get(role), b.get(role)))))


def _stops(found: TokenChanges, gguf: _Side, checkpoint: _Side) -> None:
    """llama.cpp must stop wherever transformers does."""
    assert checkpoint.files
    key, stops = listing.stated_stops(checkpoint.model, checkpoint.files)
    stated = gguf.model.metadata.get(_EOS)
    if gguf.tokenizer:
        vocabulary = gguf.tokenizer.vocabulary
        missed = [token for token in stops if token not in vocabulary.stops and 0 <= token < len(vocabulary)]
        if texts := [_id_text(vocabulary, token) or "" for token in missed]:
            found.sentences.append(f"{checkpoint.name} ends a reply at {listed(texts)}, and {gguf.name} does not.")
        differs = bool(missed)
    else:
        differs = bool(stated and stops and stated.plain() not in stops)
    if differs:
        configured = to_value(stops if stops[1:] else stops[0])
        a, b = (stated, configured) if gguf.name == found.names[0] else (configured, stated)
        found.keys.append(KeyChange(_EOS, a, b, key))


def _settings(files: Files) -> dict[str, Value]:
    switches = {key: value for key, value in files.config.values.items() if key in _SWITCHES}
    return dict([*flatten(files.generation.values, "generation_config"), *flatten(switches, "tokenizer_config")])


def _rules(found: TokenChanges, a: CheckpointTokenizer, b: CheckpointTokenizer) -> None:
    """These may differ where no probe text reaches."""
    parts = [part for part in a.rules if a.rules[part] != b.rules[part]]
    if parts:
        found.sentences.append(f"The tokenizers are described differently in {listed(parts)}.")
    for part in parts:
        texts = (json.dumps(each.rules[part], indent=1, sort_keys=True, ensure_ascii=False) for each in (a, b))
        found.texts.append(TextChange(f"The tokenizer's {part}", templates.line_changes(*texts)))


async def _tokenizers(found: TokenChanges, sides: list[_Side], a: Tokenizer, b: Tokenizer) -> None:
    both, across = [a.vocabulary, b.vocabulary], sides[0].model.format != sides[1].model.format
    gguf = both[sides[0].files is not None] if across else None
    await add_vocabulary_changes(found, a.vocabulary, b.vocabulary, gguf)
    if all(side.is_whole for side in sides):
        _special_ids(found, sides, both, gguf)
    if isinstance(a, CheckpointTokenizer) and isinstance(b, CheckpointTokenizer):
        _rules(found, a, b)
    caveats = [
        f"{name.capitalize()}: {caveat}"
        for name, each in zip(found.names, (a, b), strict=True)
        for caveat in each.caveats
    ]
    found.is_guess = bool(caveats)
    converted, source = sorted(sides, key=lambda side: side.files is not None)
    if caveats:  # within one format, keys and rules show every difference without a probe
        said = f"How they tokenize was not compared. {' '.join(caveats)}"
        (found.gaps if across else found.notes).append(said)
        if across and source.files and DESCRIPTION not in source.files.vocabulary and len(caveats) == 1:
            await probes.add_conversion_changes(tried := TokenChanges(found.names), a, b, converted.model, source.files)
            found.agrees_as_assumed = None if tried.sentences else said
            found.notes += (f"By those rules: {sentence}" for sentence in tried.sentences)
    elif across:
        assert source.files
        await probes.add_conversion_changes(found, a, b, converted.model, source.files)
    else:
        await probes.add_changes(found, a, b)


async def _compare(found: TokenChanges, a: _Side, b: _Side, isolated: Isolated) -> None:
    gguf, checkpoint = (b, a) if a.files else (a, b)
    across, are_whole = a.model.format != b.model.format, a.is_whole and b.is_whole
    if a.tokenizer and b.tokenizer:
        await _tokenizers(found, [a, b], a.tokenizer, b.tokenizer)
    elif a.tokenizer or b.tokenizer:
        having, lacking = (a, b) if a.tokenizer else (b, a)
        if across and lacking is checkpoint:
            found.gaps.append(
                f"{lacking.model.name} has no tokenizer.json beside it, so the tokenizer was not compared."
            )
        elif lacking.is_whole:
            found.sentences.append(f"Only {having.name} has a tokenizer.")
    if are_whole and across:
        _stops(found, gguf, checkpoint)
    if are_whole and a.files and b.files:
        found.keys += changes_between(_settings(a.files), _settings(b.files))
    own, other = [await loading.templates_of(side.model, side.tokenizer) for side in (a, b)]
    if are_whole:
        templates.add_lone_templates(found, own, other, gguf.name if across else None)
    if are_whole or all(each.special_tokens for each in (own, other)):
        await templates.add_changed_templates(found, own, other, isolated)


def _has_nothing_to_compare(a: Model, b: Model) -> bool:
    if a.format == b.format == "gguf":  # quants of one model have the same keys, which saves loading both vocabularies
        return not any(change.key.startswith("tokenizer.") for change in changes_between(a.metadata, b.metadata))
    if {a.format, b.format} == {"gguf", "safetensors"}:  # a projector or an adapter has no tokenizer of its own
        return kind_of(a if a.format == "gguf" else b) not in ("model", "vocabulary")
    return not a.format == b.format == "safetensors"


async def token_changes(a: Model, b: Model, load: Load, isolated: Isolated, names: tuple[str, str]) -> TokenChanges:
    found = TokenChanges(names)
    if not _has_nothing_to_compare(a, b):
        try:
            own, other = [await _side(found, name, model, load) for name, model in zip(names, (a, b), strict=True)]
            await _compare(found, own, other, isolated)
        except Error as error:
            found.gaps.append(f"The tokenizers were not compared: {error}")
    return found
