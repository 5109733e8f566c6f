"""Rules about a GGUF's vocabulary."""

from collections import Counter
from collections.abc import AsyncIterator, Iterator

from ggufscope import jobs
from ggufscope.arch import key_types
from ggufscope.arch.hparams import override
from ggufscope.arch.registry import architecture_name
from ggufscope.checks.expected import is_foreign
from ggufscope.checks.pre_tokenizer import likely_pre_tokenizers
from ggufscope.checks.rule import AGAIN, Rules, Subject, error, finding, info, warning, wrong_type
from ggufscope.checks.tokenized import WITH_TOKENS, Tokenized, token_override
from ggufscope.edits import Candidate, Edit, setting
from ggufscope.model import Finding, Model, Severity
from ggufscope.text import plural, quoted, some, suggestion, to_text
from ggufscope.tokenizer import spelling
from ggufscope.tokenizer.llama_cpp import fragments, refusals
from ggufscope.tokenizer.llama_cpp.families import FAMILIES, WITHOUT_TOKENS, Family
from ggufscope.tokenizer.llama_cpp.metadata import PREFIX, Keys, Merges
from ggufscope.tokenizer.llama_cpp.pre_tokenizers import PRE_TOKENIZERS
from ggufscope.tokenizer.llama_cpp.roles import NO_TOKEN, ROLE_KEYS
from ggufscope.tokenizer.llama_cpp.tokenizer import as_loaded
from ggufscope.tokenizer.vocabulary import Kind
from ggufscope.version import LLAMA_CPP

header_rules, rules = Rules[Subject](), Rules[Tokenized]()

_OLDER_BUILDS = f"is recent. {LLAMA_CPP} has it, but older builds and apps made from them refuse the file"
_USUAL = {
    "bos": ("<s>", "<bos>", "<|begin_of_text|>"),
    "eos": ("<|im_end|>", "<|eot_id|>", "</s>", "<|endoftext|>", "<eos>"),
}
_MERGES_PER_YIELD = 4096
_ODD_MERGES = 0.01  # converters respell a few added tokens, which leaves their merges without a result


def _length(model: Model, name: str) -> int | None:
    value = model.metadata.get(PREFIX + name)
    return len(value.content) if value and value.item_type else None


def _family(model: Model) -> Family | None:
    return FAMILIES.get(Keys(model).text("model") or "")


def _is_read(model: Model, name: str) -> bool:
    """Whether llama.cpp looks at this key for the file's tokenizer model."""
    kind, family = Keys(model).text("model"), _family(model)
    if kind in WITHOUT_TOKENS:
        return name in ("model", "pre", "token_type_count")
    return {"merges": not family or family.is_bpe, "precompiled_charsmap": kind == "t5"}.get(name, True)


def _unless_foreign(model: Model) -> Severity:
    """A build that has an architecture which we do not know has its tokenizer too."""
    return "info" if is_foreign(model) else "warning"


@header_rules.rule("no-tensors", ("vocabulary",))
def a_vocabulary_is_no_model(_: Subject) -> Iterator[Finding]:
    yield info(
        "The file holds a vocabulary and no tensors. llama.cpp tokenizes with it, but refuses to run it as a model. "
        "If it should be one, convert it again without --vocab-only, from a folder that holds the weights."
    )


@header_rules.rule("missing-tokenizer", WITH_TOKENS)
def has_a_tokenizer(subject: Subject) -> Iterator[Finding]:
    model = subject.model
    if not model.has_metadata or not architecture_name(model) or model.get(PREFIX + "model") in WITHOUT_TOKENS:
        return
    # Other runtimes keep speech and image models in GGUF, without a vocabulary.
    severity: Severity = "info" if is_foreign(model) else "error"
    if lacking := [PREFIX + name for name in ("model", "tokens") if PREFIX + name not in model.metadata]:
        yield finding(severity, f"There is no {' or '.join(lacking)}, so llama.cpp refuses the file. {AGAIN}")
    elif _length(model, "tokens") == 0:
        yield error(f"{PREFIX}tokens is empty, so llama.cpp cannot tokenize. {AGAIN}", key=f"{PREFIX}tokens")


@header_rules.rule("tokenizer-key-type", WITH_TOKENS)
def keys_have_their_types(subject: Subject) -> Iterator[Finding]:
    for name, types in key_types.TOKENIZER.items():
        value = subject.model.metadata.get(key := PREFIX + name)
        if value and value.full_type not in types and _is_read(subject.model, name):
            number = value.plain() if "int" in value.type else None
            fix = None
            if number is not None and types[0] in ("bool", "uint32") and 0 <= number < 2**32:
                fix = override(key, bool(number) if types[0] == "bool" else number)
            said = f"{key} is stored as {value.full_type}, but llama.cpp takes only {' or '.join(types)}"
            found = wrong_type("error", said := f"{said} and refuses the file.", key, value, types, fix)
            is_no_number = name.endswith("_token_id") and not found.changes and not value.item_type
            yield (is_no_number and _id_remedy(subject.model, key, said)) or found


def _id_remedy(model: Model, key: str, said: str) -> Finding | None:
    """For an id that is stored as the token's text, or as -1, which is how checkpoints write "none"."""
    value, stored, family = model.get(key), Keys(model).strings("tokens"), _family(model)
    role = next((role for role, names in ROLE_KEYS.items() if key in (f"{PREFIX}{n}_token_id" for n in names)), "")
    texts = [value] if isinstance(value, str) else _USUAL.get(role, ()) if value == -1 else ()
    tokens = enumerate(map(to_text, stored.raw() if stored and texts else ()))
    offered = [Candidate(f"Use {at}, {quoted(text)}", [setting(key, at)]) for at, text in tokens if text in texts]
    if value != -1:
        return error(said, key=key, changes=offered[0].changes) if len(offered) == 1 else None
    if role in _USUAL or (family and role in family.default_ids):  # without the key, llama.cpp takes an id of its own
        return error(said, key=key, candidates=[*offered, Candidate("Remove the key", [Edit("remove", key)])])
    return error(said, key=key, changes=[Edit("remove", key)])


@header_rules.rule("tokenizer-key-value", WITH_TOKENS)
def keys_have_usable_values(subject: Subject) -> Iterator[Finding]:
    family = _family(subject.model)
    for key, fault in refusals.of_keys(Keys(subject.model), family) if family else ():
        yield error(f"{fault}, so llama.cpp refuses the file. {AGAIN}", key=key)


@header_rules.rule("unknown-tokenizer", WITH_TOKENS)
def tokenizer_model_is_known(subject: Subject) -> Iterator[Finding]:
    name, known = Keys(subject.model).text("model"), [*FAMILIES, *WITHOUT_TOKENS]
    if name in FAMILIES and FAMILIES[name].is_recent:
        yield info(f'The tokenizer model {name} {_OLDER_BUILDS} with "unknown tokenizer".', key=f"{PREFIX}model")
    elif name is not None and name not in known:
        yield finding(
            _unless_foreign(subject.model),
            f"{PREFIX}model is {quoted(name)}, which {LLAMA_CPP} lacks: it refuses the file with "
            f'"unknown tokenizer". Use the build that made the file.{suggestion(name, known)}',
            key=f"{PREFIX}model",
        )


@header_rules.rule("pre-tokenizer", WITH_TOKENS)
async def pre_tokenizer_is_named_and_known(subject: Subject) -> AsyncIterator[Finding]:
    keys, key, family = Keys(subject.model), f"{PREFIX}pre", _family(subject.model)
    if not family or not family.is_bpe or family.pre or not subject.model.has_metadata:
        return
    name = keys.text("pre")
    is_lacking = name not in PRE_TOKENIZERS and (name is not None or not keys.has("pre"))
    candidates = [override(key, each).candidate for each in await likely_pre_tokenizers(keys)] if is_lacking else []
    if not keys.has("pre") or name == "":
        yield warning(
            f"There is no {key}, so llama.cpp cuts text into words by a default rule that may not be the model's, "
            f"which makes its output worse. If you know the name, set the key or pass --override-kv {key}=str:NAME.",
            candidates=candidates,
        )
    elif name in PRE_TOKENIZERS and PRE_TOKENIZERS[name].is_recent:
        yield info(f'The pre-tokenizer {name} {_OLDER_BUILDS} with "unknown pre-tokenizer type".', key=key)
    elif name is not None and name not in PRE_TOKENIZERS:
        yield finding(
            _unless_foreign(subject.model),
            f'{key} is {quoted(name)}, which {LLAMA_CPP} lacks: it refuses the file with "unknown '
            'pre-tokenizer type". Update llama.cpp, or use the build that made the '
            f"file.{suggestion(name, PRE_TOKENIZERS)}",
            key=key,
            candidates=candidates,
        )


@header_rules.rule("missing-merges", WITH_TOKENS)
def bpe_has_merges(subject: Subject) -> Iterator[Finding]:
    keys, family = Keys(subject.model), _family(subject.model)
    if (
        not family
        or not family.is_bpe
        or not subject.model.has_metadata
        or (family.pre or keys.text("pre")) == "kimi-k2"
    ):
        return
    if not keys.has("merges"):
        yield error(
            f"The BPE tokenizer has no {PREFIX}merges, so llama.cpp refuses the file. Convert the model again with "
            "a current converter: older ones lose the merges of a newer tokenizer.json."
        )
    elif _length(subject.model, "merges") == 0:
        message = f"{PREFIX}merges is empty, so llama.cpp reads every text byte by byte. {AGAIN}"
        yield warning(message, key=f"{PREFIX}merges")


@header_rules.rule("token-array-length", WITH_TOKENS)
def arrays_have_an_item_for_each_token(subject: Subject) -> Iterator[Finding]:
    model, count = subject.model, _length(subject.model, "tokens")
    for name in ("scores", "token_type") if count else ():
        length, key = _length(model, name), PREFIX + name
        if count and length is not None and length != count:
            said = f"{key} has {plural(length, 'item')} for {plural(count, 'token')}"
            if length < count:
                yield error(f"{said}, so llama.cpp refuses the file. {AGAIN}", key=key)
            else:
                yield warning(f"{said}. llama.cpp ignores the rest, but the two may be out of step. {AGAIN}", key=key)
    if (
        count
        and model.has_metadata
        and model.get(PREFIX + "model") in ("llama", "t5", "plamo2", "plamo3")
        and not Keys(model).has("scores")
    ):
        yield warning(
            f"There is no {PREFIX}scores, so llama.cpp takes all tokens for equally good and cuts text wrongly. {AGAIN}"
        )


@rules.rule("special-token-id", WITH_TOKENS)
def special_ids_name_tokens(given: Tokenized) -> Iterator[Finding]:
    if not given.tokenizer:
        return
    keys, vocabulary = Keys(given.model), given.tokenizer.vocabulary
    for role, name in ((role, f"{name}_token_id") for role, names in ROLE_KEYS.items() for name in names):
        key, token, used = PREFIX + name, keys.token_id(name), vocabulary.roles.get(role)
        instead = "has no such token" if used is None else f"takes token {used}, {quoted(vocabulary.stored[used])}"
        wanted = role == "eos" or (role == "bos" and keys.flag("add_bos_token", False))
        if token is not None and len(vocabulary) <= token != NO_TOKEN:
            said = f"{key} is {token}, past the last of the {plural(len(vocabulary), 'token')}"
        elif wanted and not keys.has(name) and keys.text("model") == "gpt2" and not keys.has("seperator_token_id"):
            said = f"There is no {key}"
        else:
            continue
        usual = [text for text in _USUAL.get(role, ()) if text in vocabulary.stored]
        fixes = [token_override(key, vocabulary, vocabulary.stored.index(text)) for text in usual]
        others = [each.candidate for each in fixes[1:]] + [Candidate("Remove the key", [Edit("remove", key)])] * (
            not wanted
        )
        said = f"{said}, so llama.cpp {instead}. Set the key to the right id."
        yield warning(said, key=key, token=used, fix=next(iter(fixes), None), candidates=others)


@rules.rule("duplicate-token", WITH_TOKENS)
def tokens_differ(given: Tokenized) -> Iterator[Finding]:
    stored = as_loaded(given.tokenizer.vocabulary.stored) if given.tokenizer else []
    if len(set(stored)) < len(stored):
        repeated = [text for text, count in Counter(stored).items() if count > 1]
        first = stored.index(repeated[0])
        second = stored.index(repeated[0], first + 1)
        yield error(
            f"The vocabulary holds {some(list(map(quoted, repeated)))} more than once, first as tokens {first} and "
            f"{second}. llama.cpp aborts while loading it. Rename or remove the repeats, then convert again.",
            token=second,
        )


@rules.rule("byte-tokens", WITH_TOKENS)
def every_byte_has_a_token(given: Tokenized) -> Iterator[Finding]:
    if not given.tokenizer or not (family := _family(given.model)):
        return
    vocabulary = given.tokenizer.vocabulary
    typed = [token for token, kind in enumerate(vocabulary.kinds) if kind == Kind.BYTE]
    odd = next((token for token in typed if spelling.from_byte_token(vocabulary.stored[token]) is None), None)
    if fault := next(refusals.of_byte_tokens(family, vocabulary.stored, vocabulary.kinds), None):
        yield error(f"{fault}, so llama.cpp refuses the file. {AGAIN}", token=odd)
    elif odd is not None:
        yield warning(
            f"Token {odd}, {quoted(vocabulary.stored[odd])}, has the type byte but is not spelt like <0x0A>, so "
            f"llama.cpp prints a wrong byte for it. {AGAIN}",
            token=odd,
        )
    if family.byte_tokens == "to fall back on":
        known = set(vocabulary.stored)
        never = (0, 0xC0, 0xC1, *range(0xF5, 0x100))  # in no text
        spelt = ((spelling.byte_token(byte), to_text(bytes([byte]))) for byte in range(256) if byte not in never)
        if lacking := [forms[0] for forms in spelt if known.isdisjoint(forms)]:
            yield warning(
                f"The SentencePiece vocabulary lacks the byte tokens {some(lacking)}, so llama.cpp aborts on a "
                f"character that has no token of its own. The model may need another {PREFIX}model. {AGAIN}",
                key=f"{PREFIX}tokens",
            )


@rules.rule("tokens-expected-by-name", WITH_TOKENS)
def phi3_has_its_tokens(given: Tokenized) -> Iterator[Finding]:
    stored = given.tokenizer.vocabulary.stored if given.tokenizer else None
    if stored and (lacking := [text for text in fragments.expected_by_name(given.model) if text not in stored]):
        yield error(
            f"Since general.name holds Phi-3, llama.cpp looks for the tokens {some(lacking)} and refuses the file "
            "without them. Give the model another name.",
            key="general.name",
            fix=override("general.name", "model"),
        )


@rules.rule("bad-merges", WITH_TOKENS)
async def merges_make_tokens(given: Tokenized) -> AsyncIterator[Finding]:
    if not given.tokenizer or not _family(given.model):
        return
    merges, known = given.tokenizer.vocabulary.merges, set(given.tokenizer.vocabulary.stored)
    if not isinstance(merges, Merges):
        return
    odd: list[int] = []
    for start in range(0, len(merges), _MERGES_PER_YIELD):
        stop = min(start + _MERGES_PER_YIELD, len(merges))
        odd += merges.without_a_token(start, stop, known)
        if len(odd) > _ODD_MERGES * len(merges):
            break  # the rest cannot change the verdict
        await jobs.progress("Checking the merges", start, len(merges))
    if odd:
        yield finding(
            "warning" if len(odd) > _ODD_MERGES * len(merges) else "info",
            f"{len(odd):,} of the {'first ' * (stop < len(merges))}{plural(stop, 'merge')} make no token of the "
            f"vocabulary, first number {odd[0]}, {quoted(' '.join(merges[odd[0]]))}. Where one applies, llama.cpp "
            "falls back to bytes and may drop text. Check that the tokens and the merges come from one tokenizer.",
            key=f"{PREFIX}merges",
        )
