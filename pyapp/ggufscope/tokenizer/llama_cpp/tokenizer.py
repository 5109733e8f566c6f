"""A GGUF's keys, put together into a Tokenizer."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ggufscope import jobs
from ggufscope.errors import Error, NotFoundError
from ggufscope.model import Model
from ggufscope.text import quoted, some, to_bytes
from ggufscope.tokenizer import spelling
from ggufscope.tokenizer.llama_cpp import fragments, refusals, rwkv
from ggufscope.tokenizer.llama_cpp.bpe import Bpe
from ggufscope.tokenizer.llama_cpp.encoder import Tokens
from ggufscope.tokenizer.llama_cpp.families import FAMILIES, Family
from ggufscope.tokenizer.llama_cpp.metadata import PREFIX, Keys, Merges, decoded
from ggufscope.tokenizer.llama_cpp.pre_tokenizers import PRE_TOKENIZERS, PreTokenizer
from ggufscope.tokenizer.llama_cpp.roles import roles_of
from ggufscope.tokenizer.llama_cpp.sentencepiece import SentencePiece
from ggufscope.tokenizer.vocabulary import Kind, Tokenizer, Vocabulary
from ggufscope.tokenizer.word_cache import WordCache

_CHARACTERS_PER_YIELD = 512
_SPELLINGS = {"marked spaces": spelling.from_marked, "plain": to_bytes}


async def load(model: Model) -> Tokenizer:
    keys = Keys(model)
    if tokens := keys.strings("tokens"):
        return LlamaCppTokenizer(keys, await decoded(tokens, "Reading the vocabulary"))
    raise NotFoundError(" ".join([f"No vocabulary ({PREFIX}tokens) was found in {model.name}.", *keys.caveats]))


def as_loaded(stored: Sequence[str]) -> Sequence[str]:
    """llama.cpp reads each token as a C string, and makes up a name for an empty one."""
    if "" not in stored and "\0" not in "".join(stored):
        return stored
    return [text.partition("\0")[0] or f"[EMPTY_{token}]" for token, text in enumerate(stored)]


def _refusals(
    keys: Keys, family: Family, stored: Sequence[str], kinds: Sequence[int], ids: dict[str, int]
) -> Iterator[str]:
    if len(ids) < len(stored):
        repeated = [quoted(text) for text, count in Counter(stored).items() if count > 1]
        yield f"The vocabulary repeats {some(repeated)}, so llama.cpp refuses the file."
    for fault in [*dict(refusals.of_keys(keys, family)).values(), *refusals.of_byte_tokens(family, stored, kinds)]:
        yield f"{fault}, so llama.cpp refuses the file."
    if lacking := [text for text in fragments.expected_by_name(keys.model) if text not in ids]:
        yield f"Since its name holds Phi-3, llama.cpp refuses this file for lacking the token {some(lacking)}."


class LlamaCppTokenizer(Tokenizer):
    notes: list[str]

    def __init__(self, keys: Keys, stored: list[str]) -> None:
        self._keys, self.caveats, self.notes = keys, keys.caveats, []
        family = self._family()
        pre = self._pre_tokenizer(family) if family.is_bpe else None
        self.method += ", as llama.cpp"
        self._spell = _SPELLINGS.get(pre.spelling, family.spell) if pre else family.spell

        types = keys.numbers("token_type", "int32", at_least=len(stored))
        scores = keys.numbers("scores", "float32", "int32", at_least=len(stored))
        kinds = [Kind.NORMAL] * len(stored) if types is None else (types * (types <= 6)).clip(0).tolist()[: len(stored)]
        listed = None if scores is None else scores.astype("f4").tolist()[: len(stored)]
        named = as_loaded(stored)
        ids = dict(zip(named, range(len(named)), strict=True))
        self.caveats += _refusals(keys, family, named, kinds, ids)
        defaults = {"eos": 11} if pre and pre.bos == "no default id" else family.default_ids
        roles = roles_of(keys, named, kinds, ids, defaults)
        self.notes += roles.notes
        self._retyped = roles.retyped
        merges = keys.strings("merges") if pre else None
        self.vocabulary = Vocabulary(
            stored, kinds, self._piece, listed, Merges(merges) if merges else [], roles.ids, roles.stops
        )

        tokens = Tokens(keys, named, kinds, listed or [0.0] * len(stored), ids, roles.ids.get("unk"))
        encoder = family.encoder
        self._encoder = encoder(tokens, pre) if pre and issubclass(encoder, Bpe) else encoder(tokens)
        self._around = self._roles_around(family, pre)
        self._strips_space = keys.flag("add_space_prefix", encoder is SentencePiece)
        self._strips_space |= family.is_bpe and keys.text("metaspace.prepend_scheme") == "first"
        self._whole: list[fragments.Whole] | None = None
        self._cache = WordCache()

    def _family(self) -> Family:
        name = self._keys.text("model")
        if name not in FAMILIES:
            guess = "gpt2" if self._keys.has("merges") else "llama"
            what = f"We do not know the tokenizer model {quoted(name)}" if name else f"There is no {PREFIX}model"
            name = guess
            self.caveats.append(f"{what}, so {FAMILIES[name].label} stands in for it.")
        self.method = FAMILIES[name].label
        return FAMILIES[name]

    def _pre_tokenizer(self, family: Family) -> PreTokenizer:
        name = family.pre or self._keys.text("pre")
        if not name:
            self.notes.append(
                f"There is no {PREFIX}pre, so llama.cpp cuts words by its default rules and warns that the "
                "output will be worse."
            )
        elif name not in PRE_TOKENIZERS:
            self.caveats.append(
                f"We do not know the pre-tokenizer {quoted(name)}, so llama-bpe's way of cutting words stands in for "
                "it. A llama.cpp that does not know it either refuses the file."
            )
            self.method += ", unknown pre-tokenizer"
            return PRE_TOKENIZERS["dbrx"]  # which cuts as llama-bpe does, and adds no BOS
        if self._keys.strings("merges") is None and name != "kimi-k2":
            self.caveats.append(f"There is no {PREFIX}merges, so llama.cpp refuses the file.")
        self.method += f", pre-tokenizer {name or 'default'}"
        return PRE_TOKENIZERS[name or "default"]

    def _roles_around(self, family: Family, pre: PreTokenizer | None) -> tuple[list[str], list[str]]:
        if family.frame:
            return family.frame
        add_bos = self._keys.flag(
            "add_bos_token", pre.bos == "unless the file says no" if pre else "bos" in family.adds
        )
        add_bos |= pre is not None and pre.bos == "always"
        return ["bos"] * add_bos, ["eos"] * self._keys.flag("add_eos_token", "eos" in family.adds)

    def _piece(self, token: int) -> bytes:
        stored, kind = self.vocabulary.stored[token], self._retyped.get(token, self.vocabulary.kinds[token])
        if kind == Kind.NORMAL or self._spell is rwkv.unescaped:
            return self._spell(stored)
        if kind == Kind.BYTE:
            return spelling.from_byte_token(stored) or b""
        return b"" if kind in (Kind.UNUSED, Kind.UNDEFINED) else to_bytes(stored)

    def _decode(self, ids: Sequence[int]) -> bytes:
        pieces = list(map(self._piece, ids))
        if pieces and self._strips_space:
            pieces[0] = pieces[0].removeprefix(b" ")
        return b"".join(pieces)

    def _with_role(self, role: str) -> int:
        if role not in self.vocabulary.roles:
            raise Error(
                f"The file has llama.cpp add {role.upper()} to each text but names no such token, so llama.cpp "
                "aborts. Tokenize without BOS and EOS."
            )
        return self.vocabulary.roles[role]

    async def added_tokens(self) -> tuple[list[int], list[int]]:
        """Without loading the merges."""
        before, after = (list(map(self._with_role, roles)) for roles in self._around)
        return before, after

    async def _encode(self, text: str, add_special: bool, parse_special: bool) -> list[int]:
        if self._whole is None:
            await self._encoder.prepare()
            tokens = self._encoder.tokens
            kinds = {token: kind for token, kind in enumerate(tokens.kinds) if kind != Kind.NORMAL} | self._retyped
            listed = ((token, tokens.stored[token], kind) for token, kind in kinds.items())
            self._whole = fragments.whole_tokens(self._keys.model, listed)
        before, after = await self.added_tokens() if add_special else ([], [])
        ids, done, reported = before, 0, 0
        for place, part in enumerate(await fragments.fragments(text, self._whole, parse_special)):
            if isinstance(part, int):
                ids.append(part)
                continue
            for word in await self._encoder.words(part, first=place == 0):
                if isinstance(word, int):
                    ids.append(word)
                    continue
                ids += self._cache.get(word) or self._cache.keep(word, await self._encoder.encode(word))
                done += len(word)
                if done - reported > _CHARACTERS_PER_YIELD:
                    reported = done
                    await jobs.progress("Tokenizing", min(done, len(text)), len(text))
        if -1 in ids:
            raise Error(f"Part of this text has no token, and the file has no {PREFIX}unknown_token_id to use instead.")
        return ids + after
