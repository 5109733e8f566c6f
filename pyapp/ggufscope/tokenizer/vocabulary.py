"""What every tokenizer offers, whether it follows llama.cpp or a checkpoint's own files.

Text is `str` throughout. A byte that is not valid UTF-8 travels as a lone surrogate (`surrogateescape`).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum

from ggufscope import limits
from ggufscope.errors import Error
from ggufscope.text import to_bytes


class Kind(IntEnum):
    """Numbered as in `tokenizer.ggml.token_type`."""

    UNDEFINED = 0
    NORMAL = 1
    UNKNOWN = 2
    CONTROL = 3  # special: read from text only when special tokens are parsed
    USER_DEFINED = 4  # added: always read from text as a whole
    UNUSED = 5
    BYTE = 6

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", "-")


@dataclass(frozen=True, eq=False)
class Vocabulary:
    stored: Sequence[str]  # by id, as the file spells them
    kinds: Sequence[int]  # by id
    piece: Callable[[int], bytes]  # the text that a token stands for, with its leading space if it has one
    scores: Sequence[float] | None
    merges: Sequence[tuple[str, str]]  # by rank
    roles: dict[str, int]  # "bos", "eos", "unk", "pad" and the like; an id may lie outside the vocabulary
    stops: frozenset[int]  # the tokens that end generation

    def __len__(self) -> int:
        return len(self.stored)

    @property
    def unknown(self) -> int | None:
        """The token for text that has none, unless that id has another role too, as in GPT-2."""
        token = self.roles.get("unk")
        return token if list(self.roles.values()).count(token or 0) == 1 and token not in self.stops else None

    def require(self, ids: Sequence[int]) -> None:
        if outside := [token for token in ids if not 0 <= token < len(self)]:
            raise Error(f"There is no token {outside[0]}: the ids run from 0 to {len(self) - 1}.")


class Tokenizer(ABC):
    vocabulary: Vocabulary
    method: str  # as in "BPE, pre-tokenizer smollm, as llama.cpp"
    caveats: list[str]  # sentences on what we do not know. With any, every result is a guess.
    notes: Sequence[str] = ()  # sentences on what is certain but may surprise
    batching: Mapping[str, Mapping[str, object]] = {}  # the truncation and padding that are on, and that we ignore

    async def encode(self, text: str, *, add_special: bool = True, parse_special: bool = True) -> list[int]:
        """`add_special` adds what the model puts around a text, such as BOS and EOS."""
        limits.TEXT_BYTES.check(len(to_bytes(text)), "The text")
        return await self._encode(text, add_special, parse_special)

    async def added_tokens(self) -> tuple[list[int], list[int]]:
        """Those that it puts before and after every text."""
        bare, framed = await self.encode("Hello", add_special=False), await self.encode("Hello")
        start = next((at for at in range(len(framed)) if bare and framed[at : at + len(bare)] == bare), len(framed))
        return framed[:start], framed[start + len(bare) :]

    def decode(self, ids: Sequence[int]) -> bytes:
        """The text of these tokens, special ones included."""
        self.vocabulary.require(ids)
        return self._decode(ids)

    @abstractmethod
    async def _encode(self, text: str, add_special: bool, parse_special: bool) -> list[int]:
        """Builds its tables on first use, so that listing the vocabulary does not wait for them."""

    @abstractmethod
    def _decode(self, ids: Sequence[int]) -> bytes: ...
