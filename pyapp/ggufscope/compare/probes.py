"""Whether two tokenizers give the same ids, tried on texts that tell the known ways of tokenizing apart."""

import unicodedata
from dataclasses import dataclass
from itertools import takewhile

from ggufscope import jobs
from ggufscope.compare.changes import Change, TokenChanges
from ggufscope.errors import Error
from ggufscope.model import Model
from ggufscope.text import listed, plural, quoted, shorten, to_text
from ggufscope.tokenizer.checkpoint.files import Files
from ggufscope.tokenizer.checkpoint.tokenizer import CheckpointTokenizer
from ggufscope.tokenizer.llama_cpp import splitting
from ggufscope.tokenizer.llama_cpp.bpe import Bpe
from ggufscope.tokenizer.llama_cpp.encoder import Tokens
from ggufscope.tokenizer.llama_cpp.families import FAMILIES
from ggufscope.tokenizer.llama_cpp.metadata import PREFIX, Keys
from ggufscope.tokenizer.llama_cpp.pre_tokenizers import PRE_TOKENIZERS, PreTokenizer
from ggufscope.tokenizer.spelling import to_byte_level
from ggufscope.tokenizer.vocabulary import Kind, Tokenizer, Vocabulary

# ruff: noqa: RUF001  (other scripts are the point)

# A conversion that tokenizes one of these differently is not the same model, whatever llama.cpp could do about it.
_PLAIN = (
    "Hello world",
    "The quick brown fox jumps over the lazy dog, and NASA asks why.",
    "Uncharacteristically, the photosynthesizing thingamajigs were overrepresented",
    "one line\nand another",
    "Un café à Genève, ein schönes Mädchen",
    "Привет мир",
    "你好世界",
)
_TWO_SPACES = "two  spaces"
_HARD = (
    _TWO_SPACES,
    "1 22 333 4444 55555 1234567 2024 1000000",
    "pi is 3.14159, or 1,234.50 at 10:30 on 2031-04-05",
    "x86 B2B a1b22c333 10th 0xFF",
    "steps:  1.   20\n\n3\t\t4 \n 5",
    "it's we've I'm they'll he'd don't you're",
    "IT'S WE'VE I'M DON'T 'tis 'single' O'Reilly 'data' 'message'",
    "camelCase HTTPServer iPhone McDonald JavaScript getElementById",
    "snake_case __init__ self.name_of _private $var @user #tag",
    "def f(x):\n    if x:\n        return [x]\n\n\treturn {}\n",
    'a = f();\n}\n\n/* b */\n// c\n");\r\n\r\n:\n/usr',
    '<a href="https://example.org/a?q=1&r=%20">link</a>',
    "x+=1; y->z <= w || !v ... ?! ```code``` (=^_^=) ($5) `a`, +/-",
    "~/.cache ~= (~x) ~~gone~~",
    'well-known e-mail, and/or (this) "that" end.Next',
    " leading space",
    "   three, and trailing  ",
    "a\n\nb\n\n\nc \n d\r\ne  \n\n  f\n",
    f"wide{' ' * 23}gap\n{' ' * 12}indent\t\t\ttabs",
    "\n",
    "“Quoted” — it’s «fine»… 5 € ±2° ¿qué?",
    "Straße İstanbul łódź Việt Nam ΟΔΟΣ λόγος МОСКВА",
    "山上有一座小桥，模型。中文Text 123年",
    "ひらがなとカタカナの文章です。 안녕하세요 한글abc",
    "नमस्ते दुनिया, हिन्दी বাংলা தமிழ்",
    "สวัสดีครับ แม่น้ำ",
    "مَرْحَبًا بالعالم ١٢٣٤ שלום",
    "🙂 🦙🚀 👩\u200d🔬 ❤\ufe0f",
    "cafe\u0301 A\u030a か\u3099",
    "ﬁne Ｆｕｌｌ ™ x² ½",
    "no\xa0break\u3000wide\u2009thin",
    "zero\u200bwidth soft\xadhyphen \ufeff\x1b[0m\x7f",
)
_SAMPLED_WORDS, _WORDS_PER_PROBE, _LONGEST_WORD, _ADDED_TOKENS = 1024, 8, 64, 8
_SHOWN_IDS, _LISTED, _MOST_NAMES = 6, 10, 32

Ids = list[int] | None  # None where the tokenizer fails


@dataclass(frozen=True)
class _Probe:
    text: str
    a: Ids
    b: Ids
    add_special: bool = False


def _words(vocabulary: Vocabulary) -> list[str]:
    """Some tokens are reached only by looking a whole word up, and no fixed text knows which."""
    tokens = range(0, len(vocabulary), max(len(vocabulary) // _SAMPLED_WORDS, 1))
    pieces = (to_text(vocabulary.piece(token)).strip() for token in tokens if vocabulary.kinds[token] == Kind.NORMAL)
    words = [piece for piece in pieces if piece.isalpha() and len(piece) <= _LONGEST_WORD]
    return [" ".join(words[at : at + _WORDS_PER_PROBE]) for at in range(0, len(words), _WORDS_PER_PROBE)]


def _around_added(vocabulary: Vocabulary) -> list[str]:
    added = [token for token, kind in enumerate(vocabulary.kinds) if kind in (Kind.CONTROL, Kind.USER_DEFINED)]
    chosen = dict.fromkeys([*added[:_ADDED_TOKENS], *added[-_ADDED_TOKENS:]])
    return ["{0}user\nsay {0} now{0}\n".format(vocabulary.stored[token][:_LONGEST_WORD]) for token in chosen]


async def _ids(tokenizer: Tokenizer, text: str, add_special: bool) -> Ids:
    try:
        return await tokenizer.encode(text, add_special=add_special)
    except Error:
        return None


async def _tried(a: Tokenizer, b: Tokenizer, texts: list[str], *, add_special: bool = False) -> list[_Probe]:
    tried = []
    for count, text in enumerate(texts := list(dict.fromkeys(texts))):
        tried.append(_Probe(text, await _ids(a, text, add_special), await _ids(b, text, add_special), add_special))
        await jobs.progress("Tokenizing probe texts", count, len(texts))
    return tried


async def _all_tried(a: Tokenizer, b: Tokenizer, drawn_on: list[Vocabulary]) -> tuple[list[_Probe], list[_Probe]]:
    """Texts alone; and those with special tokens, the first of which has what each model puts around a text."""
    texts = [*_PLAIN, *_HARD, *(text for vocabulary in drawn_on for text in _words(vocabulary))]
    special = await _tried(a, b, [_PLAIN[0]], add_special=True)
    special += await _tried(a, b, [text for vocabulary in drawn_on for text in _around_added(vocabulary)])
    return await _tried(a, b, texts), special


def _differing(probes: list[_Probe]) -> list[_Probe]:
    return [probe for probe in probes if probe.a != probe.b]


def _ids_texts(probe: _Probe, a: Tokenizer, b: Tokenizer) -> list[str]:
    """From just before the first id that differs."""
    alike = takewhile(lambda pair: pair[0] == pair[1], zip(probe.a or [], probe.b or [], strict=False))
    start = max(len(list(alike)) - 1, 0)

    def text(ids: Ids, vocabulary: Vocabulary) -> str:
        if not ids:
            return "an error" if ids is None else "nothing"
        shown = [f"{token} {quoted(shorten(vocabulary.stored[token], 24))}" for token in ids[start:][:_SHOWN_IDS]]
        return ", ".join(["…"] * (start > 0) + shown + ["…"] * (len(ids) > start + _SHOWN_IDS))

    return [text(probe.a, a.vocabulary), text(probe.b, b.vocabulary)]


def _example(probe: _Probe, a: Tokenizer, b: Tokenizer, names: tuple[str, str]) -> str:
    own, other = _ids_texts(probe, a, b)
    framed = ", with the tokens that go around a text," * probe.add_special
    return f"{quoted(probe.text)}{framed} is [{own}] in {names[0]} and [{other}] in {names[1]}."


def _add(found: TokenChanges, differing: list[_Probe], total: int, a: Tokenizer, b: Tokenizer) -> None:
    if differing:
        count = f"{len(differing):,} of {plural(total, 'probe text')}"
        found.sentences.append(f"The ids differ for {count}. {_example(differing[0], a, b, found.names)}")
        found.changes += (Change(f"ids of {quoted(x.text)}", *_ids_texts(x, a, b)) for x in differing[:_LISTED])


async def add_changes(found: TokenChanges, a: Tokenizer, b: Tokenizer) -> None:
    """For two of one format, where every difference counts."""
    texts, special = await _all_tried(a, b, [a.vocabulary, b.vocabulary])
    _add(found, differing := _differing(texts + special), total := len(texts + special), a, b)
    if not differing:
        found.notes.append(f"The ids agree for {plural(total, 'probe text')}.")


async def add_conversion_changes(found: TokenChanges, a: Tokenizer, b: Tokenizer, gguf: Model, files: Files) -> None:
    """For a GGUF and a checkpoint. What llama.cpp cannot do for any conversion is only a note."""
    is_a = not isinstance(a, CheckpointTokenizer)
    vocabulary = (a if is_a else b).vocabulary
    texts, special = await _all_tried(a, b, [vocabulary])
    differing, total = _differing(texts + special), len(texts + special)
    faults = [probe for probe in _differing(texts) if _must_agree(probe.text, gguf)]
    if not faults and _is_framed_wrongly(texts[0], special[0], is_a, gguf, files):
        faults = special[:1]
    wanted = {probe.text: probe.b if is_a else probe.a for probe in texts}
    names = await _better_pre_tokenizers(gguf, vocabulary, wanted) if _differing(texts) else []
    found.pre_tokenizers = names
    if faults or names:
        _add(found, faults + [probe for probe in differing if probe not in faults], total, a, b)
        if names:
            found.notes.append(f"Words are cut alike with {PREFIX}pre set to {listed(names, 'or', _MOST_NAMES)}.")
    elif differing:
        agreeing = f"The ids agree for {total - len(differing):,} of {plural(total, 'probe text')}."
        why = " For the rest, llama.cpp has no setting that follows the checkpoint:" * (not found.sentences)
        (found.add_loss if why else found.notes.append)(f"{agreeing}{why} {_example(differing[0], a, b, found.names)}")
    else:
        found.notes.append(f"The ids agree for {plural(total, 'probe text')}.")


def _must_agree(text: str, gguf: Model) -> bool:
    if (
        text == _TWO_SPACES
    ):  # Unigram has a key for it. SentencePiece's scores and its merges in tokenizer.json part ways.
        return Keys(gguf).text("model") == "t5"
    is_of_words = text not in _HARD and text.isascii()
    return text in _PLAIN or (is_of_words and not _pre_tokenizer(gguf))


def _is_framed_wrongly(bare: _Probe, framed: _Probe, gguf_is_a: bool, gguf: Model, files: Files) -> bool:
    """Whether the GGUF puts other tokens around a text than it could and should."""
    converted, source = (framed.a, framed.b) if gguf_is_a else (framed.b, framed.a)
    if converted is None or source is None or not bare.a:
        return converted != source

    def sides(ids: list[int], inner: list[int]) -> tuple[list[int], list[int]]:
        at = next((at for at in range(len(ids)) if ids[at : at + len(inner)] == inner), 0)
        return ids[:at], ids[at + len(inner) :]

    pre = _pre_tokenizer(gguf)
    for role, has, wants in zip(("bos", "eos"), sides(converted, bare.a), sides(source, bare.a), strict=True):
        is_forced = role == "bos" and pre is not None and pre.bos == "always" and not wants
        # Some versions of transformers, and of the converter, go by this switch instead of tokenizer.json.
        is_asked = not wants and files.config.values.get(f"add_{role}_token") is True
        if has != wants and len(wants) < 2 and not (is_forced or is_asked):
            return True
    return False


def _pre_tokenizer(gguf: Model) -> PreTokenizer | None:
    keys = Keys(gguf)
    family = FAMILIES.get(keys.text("model") or "")
    return PRE_TOKENIZERS.get(family.pre or keys.text("pre") or "default") if family and family.encoder is Bpe else None


async def _better_pre_tokenizers(gguf: Model, vocabulary: Vocabulary, wanted: dict[str, Ids]) -> list[str]:
    """The names of the pre-tokenizers that give the wanted ids for each text, where the GGUF's own does not."""
    if not (own := _pre_tokenizer(gguf)):
        return []
    ids = {text: token for token, text in enumerate(vocabulary.stored)}
    added = [text for text, token in ids.items() if vocabulary.kinds[token] == Kind.USER_DEFINED]
    encoder = Bpe(Tokens(Keys(gguf), vocabulary.stored, vocabulary.kinds, (), ids, None), PreTokenizer([]))
    await encoder.prepare()

    def counts(text: str) -> bool:
        """Not where normalizing or an added token decides."""
        return unicodedata.is_normalized("NFKC", text) and not any(each in text for each in added)

    texts = list(filter(counts, wanted))

    async def agrees(pre: PreTokenizer) -> bool:
        for text in texts:
            found: list[int] = []
            for word in splitting.words(text, pre.steps):
                whole = ids.get(to_byte_level(word)) if pre.whole_words else None
                found += await encoder.encode(word) if whole is None else [whole]
            await jobs.progress("Trying other pre-tokenizers")
            if found != wanted[text]:
                return False
        return True

    if own.spelling == "bytes" and await agrees(own):
        return []
    distinct = {id(pre): pre for pre in PRE_TOKENIZERS.values() if pre.spelling == "bytes" and not pre.normalize}
    agreeing = {key for key, pre in distinct.items() if await agrees(pre)}
    names = [name for name, pre in PRE_TOKENIZERS.items() if id(pre) in agreeing]
    return [name for name in names if not PRE_TOKENIZERS[name].is_recent] or names
