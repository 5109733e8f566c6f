"""Finding special and added tokens in a text, before the rest is tokenized."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from ggufscope import jobs
from ggufscope.model import Model
from ggufscope.text import to_bytes
from ggufscope.tokenizer.llama_cpp.metadata import PREFIX
from ggufscope.tokenizer.vocabulary import Kind

_SPACES = " \t\n\v\f\r"
_KEEP_SPACES = ("<unk>", "<s>", "<|endoftext|>")  # in Phi-3


@dataclass(frozen=True)
class Whole:
    """A token that is found in a text as it is stored."""

    id: int
    text: str
    always: bool  # also when special tokens are not parsed
    strips_left: bool
    strips_right: bool


# The file does not say which tokens swallow the spaces beside them, so llama.cpp goes by the model's names.
def _strips_before_mask(model: Model) -> bool:
    family = f"{model.get(PREFIX + 'pre')} {model.get('general.architecture')}"
    return bool(re.search("jina-v2-(de|es|code)|mmbert|nomic-bert-moe|jina-bert-v3", family))


def _is_named(model: Model, pattern: str) -> bool:
    return not _strips_before_mask(model) and bool(re.search(pattern, str(model.get("general.name")).lower()))


def expected_by_name(model: Model) -> list[str]:
    """The tokens that llama.cpp looks up without checking that they exist."""
    return ["</s>", *_KEEP_SPACES] if _is_named(model, "phi-?3") else []


def whole_tokens(model: Model, tokens: Iterable[tuple[int, str, int]]) -> list[Whole]:
    """From (id, stored text, kind), in the order in which llama.cpp looks for them: longest first."""
    phi3 = _is_named(model, "phi-?3")
    mask = (
        "<mask>" if _strips_before_mask(model) else "[MASK]" if not phi3 and _is_named(model, "modern-bert") else None
    )
    whole = [
        Whole(token, text, kind == Kind.USER_DEFINED, text == mask, phi3 and text not in _KEEP_SPACES)
        for token, text, kind in tokens
        if kind in (Kind.CONTROL, Kind.USER_DEFINED, Kind.UNKNOWN)
    ]
    return sorted(whole, key=lambda token: -len(to_bytes(token.text)))


async def fragments(text: str, tokens: list[Whole], parse_special: bool) -> list[int | str]:
    """The ids of the whole tokens, and the text between them. A longer token wins even over one that starts earlier."""
    taken = bytearray(len(text) + 1)  # the last stays free, and ends each search
    found: list[tuple[int, int, int]] = []
    holds = cache(text.__contains__)  # thousands of reserved tokens share their first letters
    for count, token in enumerate(tokens):
        if not (token.always or parse_special) or not holds(token.text[:2]) or not holds(token.text[:6]):
            continue
        start = text.find(token.text)
        while start >= 0:
            stop = start + len(token.text)
            if (blocked := taken.rfind(1, start, stop)) >= 0:
                stop = taken.index(0, blocked)
            else:
                while token.strips_left and start and text[start - 1] in _SPACES and not taken[start - 1]:
                    start -= 1
                while token.strips_right and stop < len(text) and text[stop] in _SPACES and not taken[stop]:
                    stop += 1
                taken[start:stop] = b"\1" * (stop - start)
                found.append((start, stop, token.id))
            await jobs.progress("Finding special tokens", count, len(tokens))
            start = text.find(token.text, stop)
        await jobs.progress("Finding special tokens", count, len(tokens))

    parts: list[int | str] = []
    done = 0
    for start, stop, token_id in sorted(found):
        parts += [text[done:start], token_id] if start > done else [token_id]
        done = stop
    return [*parts, text[done:]] if done < len(text) else parts
