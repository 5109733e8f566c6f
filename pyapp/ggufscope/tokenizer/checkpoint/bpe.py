"""The BPE model of tokenizer.json."""

import re
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import overload

from ggufscope import jobs
from ggufscope.text import plural
from ggufscope.tokenizer import merging
from ggufscope.tokenizer.checkpoint.fields import Fields, quoted
from ggufscope.tokenizer.checkpoint.models import PER_CHECKPOINT, WordModel
from ggufscope.tokenizer.spelling import SPACE_MARK


class _Merges(Sequence[tuple[str, str]]):
    """Ids by rank. Half a million pairs of strings would take fifteen times the memory."""

    def __init__(self, stored: Sequence[str | None]) -> None:
        self._stored = stored
        self.left, self.right, self.product = array("i"), array("i"), array("i")

    def __len__(self) -> int:
        return len(self.left)

    @overload
    def __getitem__(self, rank: int) -> tuple[str, str]: ...
    @overload
    def __getitem__(self, rank: slice) -> list[tuple[str, str]]: ...
    def __getitem__(self, rank: int | slice) -> tuple[str, str] | list[tuple[str, str]]:
        if isinstance(rank, slice):
            return [self[each] for each in range(len(self))[rank]]
        return self._stored[self.left[rank]] or "", self._stored[self.right[rank]] or ""


class Bpe(WordModel):
    name = "BPE"
    merges: _Merges

    def __init__(self, fields: Fields) -> None:
        super().__init__(fields)
        self._prefix = fields.get("continuing_subword_prefix", str, "")
        self._suffix = fields.get("end_of_word_suffix", str, "")
        self._fuse_unknown = fields.get("fuse_unk", bool, False)
        self._ignore_merges = fields.get("ignore_merges", bool, False)
        self._drops_unknown = not fields.has("unk_token")
        self._ranks: dict[int, int] = {}  # by left id × number of ids + right id
        self._cutter: Callable[[str], Iterator[str]] | None = None

    async def read(self, fields: Fields, caveats: list[str]) -> None:
        await super().read(fields, caveats)
        self.merges = merges = _Merges(self.stored)
        entries, id_of, strays = fields.get("merges", list), self.ids.get, []
        for rank, entry in enumerate(entries):
            match entry.split(" ") if isinstance(entry, str) else entry:
                case _ if isinstance(entry, str) and entry.startswith("#version"):
                    continue
                case [str() as first, str() as second]:
                    left, right, product = id_of(first), id_of(second), id_of(first + second[len(self._prefix) :])
                case _:
                    raise fields.fault(f"merges[{rank}]", "two tokens", entry)
            if left is None or right is None or product is None:
                strays.append(entry)
            else:
                merges.left.append(left)
                merges.right.append(right)
                merges.product.append(product)
            if rank % PER_CHECKPOINT == 0:
                await jobs.progress("Reading merges", rank, len(entries))
        if strays:
            caveats.append(
                f"{plural(len(strays), 'merge')} in {fields.file}, such as {quoted(strays[0])}, cannot apply for lack "
                "of a token in the vocabulary. The tokenizers library refuses such a file; here the rest are used."
            )
        if fields.values.get("dropout"):
            caveats.append(f"{fields.file} asks for merges to be skipped at random (dropout). Here none is skipped.")

    async def prepare(self) -> None:
        if self._ranks:
            return
        ranks, size = {}, len(self.stored)
        for rank, (left, right) in enumerate(zip(self.merges.left, self.merges.right, strict=True)):
            ranks[left * size + right] = rank
            if rank % PER_CHECKPOINT == 0:
                await jobs.progress("Preparing the tokenizer", rank, len(self.merges))
        self._ranks, self._cutter = ranks, self._safe_cutter()

    def _safe_cutter(self) -> Callable[[str], Iterator[str]] | None:
        """None if a word's ends matter, or if what merges with a ▁ may differ from the character before it."""
        loses_text = self._drops_unknown and not (self.byte_fallback and -1 not in self._byte_ids)
        if self._prefix or self._suffix or self._ignore_merges or loses_text or SPACE_MARK not in self.ids:
            return None
        joined = [text for text in self.ids if SPACE_MARK in text[1:]]
        unknown = "(?!)" if self.unknown is None else re.escape(self.stored[self.unknown] or "")
        after_stand_in = re.compile(f"(?:<0x..>|{unknown}){SPACE_MARK}")
        return None if any(map(after_stand_in.search, joined)) else merging.word_cutter(joined)

    def cut(self, word: str, _: bool) -> Iterable[str]:
        return self._cutter(word) if self._cutter else [word]

    async def encode(self, word: str) -> list[int]:
        if self._ignore_merges and word in self.ids:
            return [self.ids[word]]
        rank_of, products, size = self._ranks.get, self.merges.product, len(self.stored)

        def pair(left: int, right: int) -> tuple[int, int] | None:
            rank = rank_of(left * size + right)
            return None if rank is None else (rank, products[rank])

        return await merging.merge(await self._symbols(word), pair)

    async def _symbols(self, word: str) -> list[int]:
        symbols: list[int] = []
        unknown: list[int] = []  # held back until the next known character, even past bytes, as `tokenizers` does
        for count, character in enumerate(word, 1):
            text = (self._prefix if count > 1 else "") + character + (self._suffix if count == len(word) else "")
            if (token := self.ids.get(text)) is not None:
                symbols += [*unknown, token]
                unknown = []
            elif as_bytes := self._as_bytes(text):
                symbols += as_bytes
            elif not self._drops_unknown:
                symbols += [] if self._fuse_unknown else unknown
                unknown = [self._unknown_for(character)]
            if count % PER_CHECKPOINT == 0:
                await jobs.progress("Tokenizing a long word", count, len(word))
        return symbols + unknown
