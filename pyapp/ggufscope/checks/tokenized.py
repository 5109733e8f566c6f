"""A model's tokenizer and templates, made ready for the rules about them."""

import re
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from ggufscope.arch.hparams import Override, override
from ggufscope.arch.kinds import Kind
from ggufscope.checks import purpose
from ggufscope.checks.rule import Subject
from ggufscope.edits import Edit, setting
from ggufscope.errors import NotFoundError
from ggufscope.model import Model
from ggufscope.text import quoted
from ggufscope.tokenizer import loading
from ggufscope.tokenizer.chat.built_in import jinja_for
from ggufscope.tokenizer.chat.conversation import Conversation, Json
from ggufscope.tokenizer.chat.engine import Gap
from ggufscope.tokenizer.chat.rendering import Isolated, TemplateError, render
from ggufscope.tokenizer.checkpoint.files import Files, read_files
from ggufscope.tokenizer.llama_cpp.metadata import PREFIX, Keys
from ggufscope.tokenizer.vocabulary import Kind as TokenKind
from ggufscope.tokenizer.vocabulary import Tokenizer, Vocabulary

WITH_TOKENS: tuple[Kind, ...] = ("model", "vocabulary")
QUESTION, ANSWER, FOLLOW_UP = "Qzq first", "Azq reply", "Qzq second"  # no template holds these


@dataclass(frozen=True)
class Joints:
    """What a template writes around the three messages."""

    head: str
    before_answer: str
    after_answer: str
    tail: str


@dataclass(frozen=True)
class Rendering:
    conversation: Conversation
    text: str

    @property
    def joints(self) -> Joints | None:
        """None unless each message is written once, in order."""
        parts = re.split(f"({QUESTION}|{ANSWER}|{FOLLOW_UP})", self.text)
        return Joints(*parts[::2]) if parts[1::2] == [QUESTION, ANSWER, FOLLOW_UP] else None


def _message(role: str, text: str, in_parts: bool) -> Json:
    return {"role": role, "content": [{"type": "text", "text": text}] if in_parts else text}


@dataclass(frozen=True)
class Tokenized:
    model: Model
    tokenizer: Tokenizer | None
    templates: loading.Templates
    isolated: Isolated
    files: Files | None = None  # of a checkpoint
    gaps: dict[str, list[Gap]] = field(default_factory=dict)  # of each template that has been rendered and searched
    _generates: list[bool] = field(default_factory=list)
    _rendered: dict[tuple[str, int], Rendering | TemplateError] = field(default_factory=dict)

    async def generates_text(self) -> bool:
        if not self._generates:
            names = self.templates.sources.keys()  # one that has only a template for speech or scores is made for that
            is_for_chat = not names or bool(names & {"default", "tool_use"})
            self._generates.append(is_for_chat and await purpose.generates_text(self.model, bool(names)))
        return self._generates[0]

    async def rendered(self, name: str, turns: int = 3) -> Rendering | TemplateError:
        """A plain conversation of one to three turns. Some need text in parts, tools or a system turn."""
        if (name, turns) not in self._rendered:
            result = await self.render(name, turns)
            for otherwise in ("parts", "tools", "system"):
                failed = isinstance(result, TemplateError) and result.kind in ("failure", "refusal")
                if failed or (isinstance(result, Rendering) and QUESTION not in result.text):
                    again = await self.render(name, turns, otherwise)
                    result = again if isinstance(again, Rendering) else result
            self._rendered[name, turns] = result
        return self._rendered[name, turns]

    async def render(
        self, name: str, turns: int, having: str = "", extras: Json | None = None
    ) -> Rendering | TemplateError:
        """`having` is "parts", "tools" or "system"."""
        said = [("user", QUESTION), ("assistant", ANSWER), ("user", FOLLOW_UP)][:turns]
        messages = [
            _message(*turn, having == "parts") for turn in [("system", "Be brief.")] * (having == "system") + said
        ]
        talk = Conversation(messages, [] if having == "tools" else None, turns % 2 == 1, extras or {})
        try:
            source, _ = jinja_for(self.templates.sources, name, self.model.format)
            keep = None if name in self.gaps else lambda gaps: self.gaps.update({name: gaps})
            return Rendering(talk, await render(self.isolated, source, talk, self.templates.special_tokens, keep))
        except TemplateError as error:
            return error


def token_override(key: str, vocabulary: Vocabulary, token: int) -> Override:
    return override(key, token, f"{token}, {quoted(vocabulary.stored[token])}")


def retyped(given: Tokenized, tokens: Iterable[int], kind: TokenKind) -> list[Edit]:
    """Nothing unless the file has a type for each of them that can be changed."""
    types = None if given.files else Keys(given.model).numbers("token_type", "int32")
    wrong = [] if types is None else [token for token in tokens if token < len(types) and types[token] != kind]
    return [setting(f"{PREFIX}token_type", kind.label, token) for token in wrong]


async def tokenized(subject: Subject, load: Callable[[], Awaitable[Tokenizer]], isolated: Isolated) -> Tokenized | None:
    """Raises an Error if a checkpoint's tokenizer files cannot be read."""
    model, tokenizer = subject.model, None
    if subject.kind not in WITH_TOKENS or (model.format == "gguf" and not model.has_metadata):
        return None
    if await loading.is_at_hand(model):
        with suppress(NotFoundError):
            tokenizer = await load()
    files = None if model.format == "gguf" else await read_files(model)
    return Tokenized(model, tokenizer, await loading.templates_of(model, tokenizer), isolated, files)
