"""From a template and a conversation to the text and tokens that a model sees, with remarks on them."""

from dataclasses import dataclass
from functools import partial

from ggufscope.model import Model
from ggufscope.tokenizer.chat.built_in import jinja_for
from ggufscope.tokenizer.chat.conversation import Conversation
from ggufscope.tokenizer.chat.engine import Gap, gaps_text
from ggufscope.tokenizer.chat.markers import Marker, Remark, remarks_on, split_markers, written_markers
from ggufscope.tokenizer.chat.omissions import omissions
from ggufscope.tokenizer.chat.prompt import Prompt, prompt_for
from ggufscope.tokenizer.chat.rendering import Isolated, render
from ggufscope.tokenizer.loading import Templates
from ggufscope.tokenizer.vocabulary import Tokenizer


@dataclass(frozen=True)
class Chat:
    text: str
    prompt: Prompt
    ids: list[int]
    split: list[Marker]  # special ones that became several tokens
    remarks: list[Remark]


async def chat(
    isolated: Isolated, model: Model, tokenizer: Tokenizer, templates: Templates, variant: str, talk: Conversation
) -> Chat:
    source, remarks = jinja_for(templates.sources, variant, model.format)
    rendered = partial(render, isolated, source, special_tokens=templates.special_tokens)
    gaps: list[Gap] = []
    text = await rendered(talk, on_gaps=gaps.extend)
    remarks += [Remark("warning", f"llama.cpp's Jinja engine lacks {gaps_text(gaps)}.")] if gaps else []
    remarks += await omissions(text, talk, rendered)
    prompt = await prompt_for(model, tokenizer, text)
    ids = await tokenizer.encode(prompt.text, add_special=prompt.add_special)
    split = await split_markers(tokenizer, written_markers(text, source, talk, templates.special_tokens), ids)
    return Chat(text, prompt, ids, [marker for marker in split if marker.special], remarks + remarks_on(split))
