"""The special tokens that a model cannot do without: those that it reads in a prompt, and those that end a reply."""

import re
from dataclasses import dataclass

from ggufscope.checks import template
from ggufscope.checks.tokenized import ANSWER, FOLLOW_UP, Tokenized
from ggufscope.errors import Error
from ggufscope.tokenizer.vocabulary import Kind, Tokenizer

_SPECIAL = (Kind.CONTROL, Kind.USER_DEFINED)
_TURN_MARKER = re.compile("start|end|eot|turn|inst", re.IGNORECASE)


@dataclass(frozen=True)
class Needed:
    read: frozenset[int] = frozenset()  # needs its row of the embedding
    written: frozenset[int] = frozenset()  # needs its row of the output
    in_template: frozenset[int] = frozenset()  # used by some chats; a zero row of either shows that it is untrained


async def _added(tokenizer: Tokenizer) -> list[int]:
    """What the tokenizer puts around every text."""
    try:
        return [token for side in await tokenizer.added_tokens() for token in side]
    except Error:
        return []  # a fault of the vocabulary, which has its own rules


async def _reply_end(given: Tokenized, tokenizer: Tokenizer) -> list[int]:
    """The first stop token after a reply. Some templates write one only after the last turn."""
    for turns in (2, 3):
        rendering = await template.default_rendering(given, turns)
        if rendering and ANSWER in rendering.text:
            ids = await template.ids_of(tokenizer, rendering.text.rpartition(ANSWER)[2].partition(FOLLOW_UP)[0])
            if stops := [token for token in ids or () if token in tokenizer.vocabulary.stops]:
                return stops[:1]
    return []


async def needed_tokens(given: Tokenized) -> Needed:
    """That a token also pads excuses only a guess: what a prompt is seen to hold, or a reply to end with, is needed."""
    if not (tokenizer := given.tokenizer):
        stated = given.model.get("config.eos_token_id")
        return Needed(written=frozenset([stated] if isinstance(stated, int) else []))
    vocabulary, sources = tokenizer.vocabulary, "".join(given.templates.sources.values())
    special = {token for token, kind in enumerate(vocabulary.kinds) if kind in _SPECIAL} - {vocabulary.unknown}
    eos = [vocabulary.roles["eos"]] if "eos" in vocabulary.roles else []
    texts = ((token, vocabulary.stored[token]) for token in special)
    markers = {token for token, text in texts if _TURN_MARKER.search(text) and text in sources}
    if rendering := await template.default_rendering(given):
        prompt = special.intersection(await template.ids_of(tokenizer, rendering.text) or ())
    else:
        prompt = markers
    fillers = {vocabulary.roles.get("pad"), vocabulary.roles.get("unk")}
    return Needed(
        read=frozenset([*prompt, *await _added(tokenizer)]),
        written=frozenset(await _reply_end(given, tokenizer) or eos),
        in_template=frozenset(token for token in [*markers, *eos] if sources and token not in fillers),
    )
