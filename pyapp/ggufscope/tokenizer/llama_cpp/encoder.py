"""What the encoder of each tokenizer model is given, and what it does."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ggufscope.tokenizer.llama_cpp.metadata import Keys


@dataclass(frozen=True)
class Tokens:
    keys: Keys
    stored: Sequence[str]
    kinds: Sequence[int]
    scores: Sequence[float]
    ids: dict[str, int]
    unknown: int | None


class Encoder(ABC):
    """Turns the text between two special tokens into words, and each word into ids.

    Its constructor reads the keys, and stays quick.
    """

    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens

    async def prepare(self) -> None:  # noqa: B027  (some need no tables)
        """Build the tables. It is called before the first text, and again if that was cancelled."""

    @abstractmethod
    async def words(self, text: str, first: bool) -> Iterable[str | int]:
        """`first` says that no special token stands before the text. An id stands for itself."""

    @abstractmethod
    async def encode(self, word: str) -> list[int]: ...

    def unknown(self) -> int:
        """llama.cpp passes on -1 where the file names no unknown token."""
        return -1 if self.tokens.unknown is None else self.tokens.unknown
