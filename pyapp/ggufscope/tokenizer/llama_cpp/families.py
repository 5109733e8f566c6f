"""Every value of `tokenizer.ggml.model` that llama.cpp knows, and what it does for each."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from ggufscope.text import to_bytes
from ggufscope.tokenizer.llama_cpp import hybrid_dna, rwkv
from ggufscope.tokenizer.llama_cpp.bpe import BetweenSpaces, Bpe
from ggufscope.tokenizer.llama_cpp.encoder import Encoder
from ggufscope.tokenizer.llama_cpp.hashing import Hashing
from ggufscope.tokenizer.llama_cpp.plamo import Plamo2, Plamo3
from ggufscope.tokenizer.llama_cpp.sentencepiece import SentencePiece
from ggufscope.tokenizer.llama_cpp.unigram import Unigram
from ggufscope.tokenizer.llama_cpp.wordpiece import WordPiece
from ggufscope.tokenizer.spelling import from_byte_level, from_marked


@dataclass(frozen=True)
class Family:
    label: str
    encoder: type[Encoder]
    default_ids: dict[str, int] = field(default_factory=dict)
    spell: Callable[[str], bytes] = from_marked  # for BPE, unless the pre-tokenizer spells otherwise
    adds: tuple[str, ...] = ()  # the roles that go around a text, unless add_bos_token or add_eos_token says otherwise
    frame: tuple[list[str], list[str]] | None = None  # those before and after a text, whatever these keys say
    byte_tokens: Literal["optional", "to fall back on", "all", "none"] = "optional"
    pre: str | None = None  # its pre-tokenizer, whatever the file says
    is_recent: bool = False  # builds from before June 2026 do not know its name

    @property
    def is_bpe(self) -> bool:
        return issubclass(self.encoder, Bpe)


_BPE_IDS = {"bos": 11, "eos": 11}
_PLAMO_IDS = {"unk": 0, "bos": 1, "eos": 2, "pad": 3}
_BERT_IDS = {"pad": 0, "unk": 100, "bos": 101, "sep": 102, "mask": 103}

FAMILIES = {
    "llama": Family(
        "SentencePiece", SentencePiece, {"unk": 0, "bos": 1, "eos": 2}, adds=("bos",), byte_tokens="to fall back on"
    ),
    "bert": Family("WordPiece", WordPiece, _BERT_IDS, frame=(["bos"], ["sep"]), byte_tokens="none"),
    "t5": Family("Unigram", Unigram, {"pad": 0, "eos": 1, "unk": 2}, adds=("eos",)),
    "rwkv": Family("RWKV", rwkv.Rwkv, spell=rwkv.unescaped, frame=([], [])),
    "plamo2": Family("PLaMo 2", Plamo2, _PLAMO_IDS, to_bytes, byte_tokens="all"),
    "plamo3": Family("PLaMo 3", Plamo3, _PLAMO_IDS, to_bytes, byte_tokens="all", is_recent=True),
    "gpt2": Family("BPE", Bpe, _BPE_IDS, from_byte_level),
    "gemma4": Family("BPE", Bpe, pre="gemma4"),
    "whitespace": Family("BPE between spaces", BetweenSpaces, _BPE_IDS, from_byte_level, is_recent=True),
    "hybriddna": Family("DNA 6-mers and BPE", hybrid_dna.HybridDna, _BPE_IDS, hybrid_dna.spelt, is_recent=True),
    "test": Family("Hashes of five bytes", Hashing, frame=([], []), is_recent=True),
}
WITHOUT_TOKENS = ("no_vocab", "none")
