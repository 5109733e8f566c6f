"""Where the quants of one model disagree on template, stop tokens or vocabulary, and which is the odd one out."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from os.path import commonprefix

import numpy as np

from ggufscope.checks.tokenized import Tokenized
from ggufscope.errors import Error
from ggufscope.formats.catalogue import without_quant
from ggufscope.model import Finding, Model, Strings, Value
from ggufscope.quants.block import Array
from ggufscope.text import listed, plural, quoted
from ggufscope.tokenizer.llama_cpp.metadata import PREFIX, Merges
from ggufscope.tokenizer.loading import TEMPLATE_KEY

_OF_THE_QUANT = ("general.file_type", "general.quantiz", "general.alignment", "quantize.", "split.")
_EXCERPT = 40


def _stored(value: Value) -> bytes:
    if isinstance(content := value.content, Strings):
        return content.data[int(content.starts[0]) : int(content.starts[-1])]
    return content.tobytes() if isinstance(content, np.ndarray) else ascii(value.plain()).encode()


def digest_apart_from_quant(model: Model) -> bytes | None:
    """Of all in a GGUF's header that the rules on tokenizers may read. Files with the same need checking only once."""
    if model.format != "gguf" or not model.is_whole:
        return None
    digest = hashlib.sha256(ascii(sorted((name, tensor.shape) for name, tensor in model.tensors.items())).encode())
    for key, value in sorted(model.metadata.items()):
        if not key.startswith(_OF_THE_QUANT):
            is_name = key == "general.name" and value.type == "string"
            stored = ascii(without_quant(value.content).strip()).encode() if is_name else _stored(value)
            digest.update(ascii((key, value.type, value.item_type, len(stored))).encode())
            digest.update(stored)
    return digest.digest()


@dataclass(frozen=True)
class _Listed:
    """One number for each token, as bytes, so that two compare quickly."""

    data: bytes
    item_bytes: int

    def __len__(self) -> int:
        return len(self.data) // self.item_bytes

    def differing(self, other: "_Listed") -> Array:
        own, theirs = (np.frombuffer(each.data, f"u{self.item_bytes}") for each in (self, other))
        common = min(len(own), len(theirs))
        return np.flatnonzero(own[:common] != theirs[:common])


def _listed(numbers: Array) -> _Listed:
    return _Listed(numbers.tobytes(), numbers.itemsize)


@dataclass(frozen=True)
class _Vocabulary:
    tokens: _Listed  # hashes
    kinds: _Listed
    scores: _Listed
    merges: int  # a hash
    method: str
    start: str  # the BOS, and what is put around a text


@dataclass(frozen=True)
class Traits:
    """What is kept of a model to hold it against its other quants: about 2 MB for 150,000 tokens."""

    templates: tuple[tuple[str, str], ...]
    stops: tuple[int | None, tuple[tuple[int, str], ...]] | None  # the EOS; each stop token with its text
    vocabulary: _Vocabulary | None
    is_gguf: bool


async def traits_of(given: Tokenized) -> Traits:
    sources = given.templates.sources
    templates = tuple(sorted((name, text.lstrip("\ufeff").replace("\r\n", "\n")) for name, text in sources.items()))
    is_gguf = given.model.format == "gguf"
    if not given.tokenizer:
        return Traits(templates, None, None, is_gguf)
    own = given.tokenizer.vocabulary
    stops = tuple((token, own.stored[token] if 0 <= token < len(own) else "") for token in sorted(own.stops))
    merges = own.merges
    vocabulary = _Vocabulary(
        _listed(np.fromiter(map(hash, own.stored), np.int64, len(own))),
        _listed(np.array(own.kinds, np.uint8)),
        _listed(np.array(own.scores if own.scores and any(own.scores) else (), np.float32)),
        hash(_stored(Value("array", merges.stored)) if isinstance(merges, Merges) else tuple(map(tuple, merges))),
        given.tokenizer.method,
        await _start_of(given),
    )
    return Traits(templates, (own.roles.get("eos"), stops), vocabulary, is_gguf)


async def _start_of(given: Tokenized) -> str:
    assert given.tokenizer
    try:
        around = f"puts the tokens {await given.tokenizer.encode('')} around a text"
    except Error:
        around = "cannot tokenize"
    return f"has the BOS {given.tokenizer.vocabulary.roles.get('bos', 'unset')} and {around}"


def _of_templates(own: Traits, other: Traits) -> tuple[str, str]:
    """What shows the difference, and the key to look at."""
    ours, theirs = dict(own.templates), dict(other.templates)
    name = min((each for each in ours | theirs if ours.get(each) != theirs.get(each)), key=lambda n: n != "default")
    key, which = (TEMPLATE_KEY, "") if name == "default" else (f"{TEMPLATE_KEY}.{name}", f" named {quoted(name)}")
    if name not in ours or name not in theirs:
        return (f"it alone has one{which}", key) if name in ours else (f"it has none{which}", "")
    at = len(commonprefix([ours[name], theirs[name]]))  # noqa: RUF071  (it is text, and no path)
    here, there = (quoted(text[max(at - _EXCERPT // 4, 0) : at + _EXCERPT]) for text in (ours[name], theirs[name]))
    return f"at character {at + 1:,} its template{which} reads {here} against {there}", key


def _of_stops(own: Traits, other: Traits) -> tuple[str, str]:
    assert own.stops and other.stops

    def named(stops: list[tuple[int, str]]) -> str:
        return listed([f"{quoted(text)} ({token})" for token, text in stops])

    (eos, ours), (their_eos, theirs) = own.stops, other.stops
    said = [f"its EOS is token {eos} against {their_eos}"] * (eos != their_eos)
    if lacking := [stop for stop in theirs if stop not in ours]:
        said.append(f"it does not stop at {named(lacking)}")
    if further := [stop for stop in ours if stop not in theirs]:
        said.append(f"it also stops at {named(further)}")
    return listed(said), f"{PREFIX}eos_token_id" if eos != their_eos else ""


def _of_vocabulary(own: Traits, other: Traits) -> tuple[str, str]:
    ours, theirs = own.vocabulary, other.vocabulary
    assert ours and theirs
    if len(ours.tokens) != len(theirs.tokens):
        return f"it has {plural(len(ours.tokens), 'token')} against {len(theirs.tokens):,}", f"{PREFIX}tokens"
    for what, key, here, there in (
        ("text", "tokens", ours.tokens, theirs.tokens),
        ("type", "token_type", ours.kinds, theirs.kinds),
        ("score", "scores", ours.scores, theirs.scores),
    ):
        if len(tokens := here.differing(there)):
            return f"the {what} of {plural(len(tokens), 'token')} differs, first of token {tokens[0]}", PREFIX + key
    if ours.method != theirs.method:
        return f"it is tokenized by {quoted(ours.method)} against {quoted(theirs.method)}", f"{PREFIX}pre"
    if ours.start != theirs.start:
        return f"it {ours.start}, where the other {theirs.start}", ""
    return ("its merges differ", f"{PREFIX}merges") if ours.merges != theirs.merges else ("one has no scores", "")


@dataclass(frozen=True)
class _Aspect:
    noun: str
    effect: str
    of: Callable[[Traits], Hashable]  # None where it is not known
    difference: Callable[[Traits, Traits], tuple[str, str]]


_ASPECTS = (
    _Aspect("chat template", "gets other prompts", lambda t: t.templates, _of_templates),
    _Aspect("stop tokens", "ends replies elsewhere", lambda t: t.stops, _of_stops),
    _Aspect("vocabulary", "gets other tokens", lambda t: t.vocabulary, _of_vocabulary),
)


def disagreements(quants: Mapping[str, Traits]) -> Iterator[tuple[str, Finding]]:
    """With the name of the model that each is for. Where no version is the commonest, all get one."""
    for aspect in _ASPECTS:
        versions: defaultdict[Hashable, list[str]] = defaultdict(list)
        for name, traits in quants.items():
            if (version := aspect.of(traits)) is not None:
                versions[version].append(name)
        if len(versions) < 2:
            continue
        first, second, *rest = sorted(versions.values(), key=len, reverse=True)
        is_tie = len(first) == len(second)
        advice = "Find out which is current, and make the other again." if is_tie else "Make it again as they were."
        for names in [first] * is_tie + [second, *rest]:
            others = second if names is first else first
            for name in names:
                how, key = aspect.difference(quants[name], quants[others[0]])
                message = (
                    f"{name} differs in its {aspect.noun} from {plural(len(others), 'other quant')} of the same model "
                    f"({listed(others, most=3)}): {how}. So it {aspect.effect}, as when a fix has reached only some "
                    f"of the files. {advice}"
                )
                yield (
                    name,
                    Finding("warning", "quants-differ", message, key=key if key and quants[name].is_gguf else None),
                )
