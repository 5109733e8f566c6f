"""What differs between the chat templates of two models."""

import difflib
from collections.abc import Iterator

from ggufscope.compare.changes import TextChange, TokenChanges
from ggufscope.text import quoted, some
from ggufscope.tokenizer.chat.conversation import Conversation, Json
from ggufscope.tokenizer.chat.rendering import Isolated, TemplateError, render
from ggufscope.tokenizer.loading import Templates

_MOST_RENDERED, _MOST_LINES, _LONGEST_LINE = 8, 2000, 2000
_TURNS = [
    {"role": "user", "content": "What is a GGUF?"},
    {"role": "assistant", "content": "A model file."},
    {"role": "user", "content": "Thanks."},
]
_PATH = {"type": "object", "properties": {"path": {"type": "string", "description": "A file."}}, "required": ["path"]}
_TOOL = {"type": "function", "function": {"name": "size", "description": "Measures a file.", "parameters": _PATH}}
_CALL = {"id": "call00001", "type": "function", "function": {"name": "size", "arguments": {"path": "a.gguf"}}}
_WITH_TOOL: list[Json] = [
    _TURNS[0],
    {"role": "assistant", "content": "", "reasoning_content": "I will look.", "tool_calls": [_CALL]},
    {"role": "tool", "tool_call_id": "call00001", "name": "size", "content": "4 GB"},
]
_TALKS = {
    "a short conversation": Conversation(_TURNS),
    "a system message": Conversation([{"role": "system", "content": "Be brief."}, *_TURNS[:2]], None, False),
    "a tool call": Conversation(_WITH_TOOL, [_TOOL]),
    "a prompt without thinking": Conversation(_TURNS[:1], extras={"enable_thinking": False}),
}


def line_changes(a: str, b: str) -> list[str]:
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


async def _rendered(templates: Templates, name: str, talk: Conversation, isolated: Isolated) -> str:
    try:
        return await render(isolated, templates.sources[name], talk, templates.special_tokens)
    except TemplateError as error:
        return str(error)


def _title(name: str) -> str:
    return "chat template" if name == "default" else f"chat template {quoted(name)}"


def add_lone_templates(found: TokenChanges, a: Templates, b: Templates, gguf_side: str | None) -> None:
    """`gguf_side` is that of a GGUF which is held against a checkpoint. The converter gives some a template."""
    for side, own, other in zip(found.names, (a, b), (b, a), strict=True):
        if names := [_title(name) for name in own.sources if name not in other.sources]:
            (found.notes if side == gguf_side else found.sentences).append(f"Only {side} has a {some(names)}.")


async def add_changed_templates(found: TokenChanges, a: Templates, b: Templates, isolated: Isolated) -> None:
    def may_differ(name: str) -> bool:
        used = (key for key in a.special_tokens | b.special_tokens if key in a.sources[name])
        return a.sources[name] != b.sources[name] or any(
            a.special_tokens.get(k) != b.special_tokens.get(k) for k in used
        )

    names = [name for name in a.sources if name in b.sources and may_differ(name)]
    for name in names[:_MOST_RENDERED]:
        title = _title(name)
        if is_rewritten := a.sources[name] != b.sources[name]:
            found.texts.append(TextChange(f"The {title}, as source", line_changes(a.sources[name], b.sources[name])))
        for what, talk in _TALKS.items():
            own, other = [await _rendered(each, name, talk, isolated) for each in (a, b)]
            if own != other:
                found.texts.append(TextChange(f"The {title}, as rendered", line_changes(own, other)))
                found.sentences.append(f"The {title} renders {what} differently.")
                break
        else:
            if is_rewritten:
                found.add_harmless(f"The {title} differs, but renders a short conversation alike.")
    if further := [quoted(name) for name in names[_MOST_RENDERED:]]:
        found.sentences.append(f"Further chat templates, or their special tokens, differ: {some(further)}.")
