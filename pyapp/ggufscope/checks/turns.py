"""Rules about what starts and ends a prompt, a turn and a reply."""

import re
import unicodedata
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass

from ggufscope.arch import keys as k
from ggufscope.arch.hparams import override
from ggufscope.arch.registry import hparams_of
from ggufscope.checks import purpose
from ggufscope.checks.rule import Rules, finding, warning
from ggufscope.checks.template import ENDS_A_TURN, FORMATS, MARK_IT, default_rendering, ids_of, template_key
from ggufscope.checks.tokenized import ANSWER, FOLLOW_UP, WITH_TOKENS, Tokenized, retyped, token_override
from ggufscope.edits import Candidate, Edit, setting
from ggufscope.errors import Error
from ggufscope.model import Finding, Severity
from ggufscope.text import from_utf8, plural, quoted, some
from ggufscope.tokenizer.checkpoint.listing import stated_stops
from ggufscope.tokenizer.llama_cpp.metadata import PREFIX, Keys
from ggufscope.tokenizer.llama_cpp.roles import STOP_NAMES
from ggufscope.tokenizer.spelling import SPACE_MARK
from ggufscope.tokenizer.vocabulary import Kind, Tokenizer, Vocabulary

rules = Rules[Tokenized]()

_MOST_RETYPED = 1000
_SPECIAL = (Kind.CONTROL, Kind.USER_DEFINED)
_BRACKETED = re.compile(r"▁?[<\[].+[>\]\[]")
_STARTS_TEXT = re.compile(r"^<s>$|(?<![a-z_])bos(?![a-z])|(begin|start).?of.?(text|sentence|sequence)", re.IGNORECASE)
_ENDS_SOMETHING = re.compile("end|eo[stmd]|stop|done", re.IGNORECASE)
_FILLS_IN = re.compile(r"(?<![a-z])(pad|unk|mask)(?![a-z])", re.IGNORECASE)
_SPARE = re.compile("reserved|unused", re.IGNORECASE)  # which a fine-tune may give a meaning
_NO_WORDS = re.compile(r"sop|eop|(madeupword|unused|reserved|extra|pad|token)\d+", re.IGNORECASE)  # GLM's, and fillers


@dataclass(frozen=True)
class _Markers:
    """The special tokens around a reply, in a rendered conversation."""

    ending: list[int]  # all tokens, special or not, between a reply and the next question
    closer: int | None  # the first special one of these
    openers: set[int]  # later ones, which also stand before the first question
    leading: set[int]  # those straight before a question or a reply, unless their name says that they end something


async def _markers(given: Tokenized, tokenizer: Tokenizer) -> _Markers:
    rendering, stored, kinds = await default_rendering(given), tokenizer.vocabulary.stored, tokenizer.vocabulary.kinds
    joints = rendering.joints if rendering else None
    ending = (await ids_of(tokenizer, joints.after_answer) if joints else None) or []
    special = [token for token in ending if kinds[token] == Kind.CONTROL or stored[token] in STOP_NAMES]
    special = special or [token for token in ending if kinds[token] == Kind.USER_DEFINED]
    if not joints or not special:
        return _Markers(ending, None, set(), set())
    head = await ids_of(tokenizer, joints.head.rpartition(stored[special[0]])[2]) or []
    openers = {token for token in special if token in head and stored[token] not in STOP_NAMES}
    before = (joints.head.rstrip(), joints.before_answer.rstrip())
    leading = {token for token in special if any(text.endswith(stored[token]) for text in before)}
    leading = {token for token in leading if not _ENDS_SOMETHING.search(stored[token])}
    return _Markers(ending, special[0], openers - {special[0]}, leading)


async def _added(tokenizer: Tokenizer) -> tuple[list[int], list[int]]:
    try:
        return await tokenizer.added_tokens()
    except Error:
        return [], []  # a fault of the vocabulary, which has its own rules


def _named(vocabulary: Vocabulary, token: int) -> str:
    return f"token {token}, {quoted(vocabulary.stored[token])}"


def _is_ordinary(vocabulary: Vocabulary, token: int) -> bool:
    """Older files type their markers as normal."""
    kind = vocabulary.kinds[token]
    return kind == Kind.BYTE or (kind == Kind.NORMAL and not _BRACKETED.fullmatch(vocabulary.stored[token]))


def _controls(vocabulary: Vocabulary) -> Iterator[tuple[int, str]]:
    control = Kind.CONTROL  # looking it up takes longer than the comparison
    return ((token, vocabulary.stored[token]) for token, kind in enumerate(vocabulary.kinds) if kind == control)


def _stated(given: Tokenized, vocabulary: Vocabulary, role: str) -> int | None:
    """The token with a role, unless it is one that llama.cpp found or made up, for which there are other rules."""
    token = vocabulary.roles.get(role)
    is_stated = given.files or Keys(given.model).token_id(f"{role}_token_id") == token
    return token if is_stated and token is not None and token < len(vocabulary) else None


def _misplaced(given: Tokenized, role: str, token: int, fault: str, better: int | None, harm: bool = True) -> Finding:
    assert given.tokenizer
    vocabulary, key = given.tokenizer.vocabulary, None if given.files else f"{PREFIX}{role}_token_id"
    advice = "the token that the model was trained with" if better is None else _named(vocabulary, better)
    return finding(
        "warning" if harm else "info",
        f"{key or f'The {role}_token of the tokenizer'} is {_named(vocabulary, token)}, {fault}. Set it to {advice}.",
        key=key,
        token=token,
        fix=token_override(key, vocabulary, better) if key and better is not None else None,
    )


@rules.rule("wrong-bos", WITH_TOKENS, FORMATS)
async def bos_starts_a_text(given: Tokenized) -> AsyncIterator[Finding]:
    if not given.tokenizer or not await given.generates_text():
        return
    vocabulary, template = given.tokenizer.vocabulary, given.templates.sources.get("default", "")
    added, _ = await _added(given.tokenizer)
    bos = added[0] if given.files and len(added) == 1 else _stated(given, vocabulary, "bos")
    if bos is None or _STARTS_TEXT.search(vocabulary.stored[bos]):
        return
    better = next((token for token, text in _controls(vocabulary) if _STARTS_TEXT.search(text)), None)
    is_used = bos in added or "bos_token" in template
    effect = "so every prompt starts wrongly, which makes replies worse" if is_used else "but no prompt gets it"
    # GPT-2 and OPT were trained with one token between documents, though OPT's vocabulary has <s> too.
    is_both = bos == vocabulary.roles.get("eos") and not template
    parts_documents = is_both and (better is None or vocabulary.stored[bos] == "</s>")
    if _is_ordinary(vocabulary, bos):
        yield _misplaced(given, "bos", bos, f"which is ordinary text and no BOS marker, {effect}", better, is_used)
    elif is_used and not parts_documents and (better is not None or vocabulary.stored[bos] in ENDS_A_TURN):
        yield _misplaced(given, "bos", bos, f"which is another marker than BOS, {effect}", better)


@rules.rule("missing-bos", WITH_TOKENS)
async def gemma_gets_its_bos(given: Tokenized) -> AsyncIterator[Finding]:
    """Models of other families are also trained without one, on the same vocabularies."""
    if not given.tokenizer or "gemma" not in (hparams_of(given.model).name or "") or not await given.generates_text():
        return
    vocabulary, rendering = given.tokenizer.vocabulary, await default_rendering(given)
    bos, has_template = vocabulary.roles.get("bos"), bool(given.templates.sources.get("default"))
    if bos is None or (await _added(given.tokenizer))[0]:
        return
    if not has_template or (rendering and not rendering.text.lstrip().startswith(vocabulary.stored[bos])):
        yield warning(
            f"No prompt starts with {_named(vocabulary, bos)}: the tokenizer does not add it"
            f"{', and the chat template does not write it' * has_template}. Gemma's replies fall apart without it.",
            key=f"{PREFIX}add_bos_token",
            fix=override(f"{PREFIX}add_bos_token", True),
            changes=[setting(f"{PREFIX}add_bos_token", True)],
        )


@rules.rule("wrong-eos", WITH_TOKENS, FORMATS)
async def eos_ends_a_text(given: Tokenized) -> AsyncIterator[Finding]:
    if not given.tokenizer or not await given.generates_text():
        return
    vocabulary, markers = given.tokenizer.vocabulary, await _markers(given, given.tokenizer)
    by_name = next((token for token, text in _controls(vocabulary) if text in STOP_NAMES), None)
    template = given.templates.sources.get("default", "")
    # A template that writes eos_token ends its replies with whatever that is, which is then no sign that it is right.
    echoed = vocabulary.roles.get("eos") if "eos_token" in template and by_name is not None else None
    better = by_name if markers.closer is None or echoed in markers.ending else markers.closer

    def fault(token: int, role: str = "eos") -> str | None:
        text = vocabulary.stored[token]
        closes = token in (markers.closer, *markers.ending[: markers.closer is None])  # for RWKV, an empty line
        if (closes and token != echoed) or text in STOP_NAMES:
            return None
        if _is_ordinary(vocabulary, token):
            return "which is ordinary text, so a reply is cut off where it first has that"
        if token in markers.openers or (token == echoed and token in markers.leading):
            return "which starts a turn and does not end one, so a runtime that goes by it stops in the wrong place"
        has_other_use = text in template and role != "eom"  # GLM's messages to a tool end at <|observation|>
        is_other = (has_other_use or _SPARE.search(text)) and token not in markers.ending
        is_never = _STARTS_TEXT.search(text) or _FILLS_IN.search(text) or vocabulary.kinds[token] == Kind.UNKNOWN
        if better is not None and (is_never or (is_other and not _ENDS_SOMETHING.search(text))):
            return "which is another marker than EOS, so a runtime that goes by it stops in the wrong place"
        return None

    seen = set()
    for role in ("eos", "eot", "eom") if markers.ending else ("eos",):
        token = _stated(given, vocabulary, role)
        if token is not None and token not in seen and (said := fault(token, role)):
            seen.add(token)
            yield _misplaced(given, role, token, said, better)
    source, stops = _stop_list(given, vocabulary) if given.files else ("", [])
    for token in (token for token in stops if token not in seen and _is_ordinary(vocabulary, token)):
        if said := fault(token):
            yield warning(f"{source} has {_named(vocabulary, token)}, {said}. Take it out.", token=token)
            break


async def _closes_the_reply(given: Tokenized, tokenizer: Tokenizer) -> str | None:
    """The stop token that a template writes after its generation prompt."""
    rendering = await default_rendering(given)
    if not rendering or not (joints := rendering.joints) or not (opening := joints.before_answer.strip()):
        return None
    _, opened, rest = joints.tail.rpartition(opening)
    last = ((await ids_of(tokenizer, rest.rstrip()) if opened else None) or [])[-1:]
    return next((tokenizer.vocabulary.stored[token] for token in last if token in tokenizer.vocabulary.stops), None)


@rules.rule("eos-after-prompt", WITH_TOKENS, FORMATS)
async def a_prompt_is_left_open(given: Tokenized) -> AsyncIterator[Finding]:
    if not given.tokenizer or not await given.generates_text():
        return
    vocabulary, (_, after) = given.tokenizer.vocabulary, await _added(given.tokenizer)
    effect = "so the model takes each prompt for finished and starts on another text"
    ends = [token for token in after if token in vocabulary.stops or vocabulary.stored[token] in STOP_NAMES]
    if closer := await _closes_the_reply(given, given.tokenizer):
        said = f"The chat template opens a reply and then writes {quoted(closer)}"
        yield warning(f"{said}, {effect}. Leave it out with add_generation_prompt.", key=template_key(given))
    if not given.files:
        if ends and given.model.get(key := f"{PREFIX}add_eos_token") is True:
            said = f"{key} is true, which puts {quoted(vocabulary.stored[ends[0]])} after every prompt"
            advice = "llama-completion aborts. The switch is for training: set it to false."
            yield warning(
                f"{said}, {effect}, and {advice}", key=key, fix=override(key, False), changes=[setting(key, False)]
            )
    elif ends or given.files.config.values.get("add_eos_token") is True:
        source = (
            "The post_processor in tokenizer.json"
            if ends
            else "Where it is read, add_eos_token in tokenizer_config.json"
        )
        yield warning(
            f"{source} puts EOS after every prompt, {effect}. That is for training: load the tokenizer with "
            "add_eos_token=False and save it again."
        )


def _stop_list(given: Tokenized, vocabulary: Vocabulary) -> tuple[str, list[int]]:
    """Where a reply ends: what says so, and the tokens. A checkpoint's generate() never asks its tokenizer."""
    if not given.files:
        suppressed = Keys(given.model).numbers("suppress_tokens", "int32")
        return "", sorted(vocabulary.stops.difference([] if suppressed is None else suppressed.tolist()))
    if given.files.generation.values and not given.files.generation.ids("eos_token_id"):
        return "generation_config.json, which has no eos_token_id", []  # and config.json is then not asked
    key, stops = stated_stops(given.model, given.files)
    source = f"eos_token_id in {key.partition('.')[0]}.json" if key else "the tokenizer's eos_token"
    return source, [token for token in stops or sorted(vocabulary.stops) if 0 <= token < len(vocabulary)]


def _if_it_runs_on(given: Tokenized, vocabulary: Vocabulary, stops: list[int]) -> Severity:
    """Qwen's base models come with a template, and rightly stop at a document's end. Llama's and Gemma's have none."""
    if not given.files:
        return "warning"
    is_base = vocabulary.stops == set(stops) and all(vocabulary.stored[token] == "<|endoftext|>" for token in stops)
    return "info" if (is_base and not purpose.named_as_chat(given.model)) or given.files.refused else "warning"


@rules.rule("no-stop-token", WITH_TOKENS, FORMATS)
async def a_turn_ends_with_a_stop_token(given: Tokenized) -> AsyncIterator[Finding]:
    if not given.tokenizer or not await given.generates_text():
        return
    vocabulary, endings = given.tokenizer.vocabulary, []
    source, stops = _stop_list(given, vocabulary)
    stopping = set(stops) - (await _markers(given, given.tokenizer)).openers
    for turns in (3, 2):  # some end only their last turn with it, and some stop at the next turn's marker
        rendering = await default_rendering(given, turns)
        if rendering and ANSWER in rendering.text:
            ids = await ids_of(given.tokenizer, rendering.text.rpartition(ANSWER)[2].partition(FOLLOW_UP)[0])
            if ids is None or stopping.intersection(ids):
                return
            endings.append(ids)
    if not endings:
        return
    ending, severity = endings[-1] or endings[0], _if_it_runs_on(given, vocabulary, stops)
    text = from_utf8(b"".join(map(vocabulary.piece, ending))).strip()
    if split := [token for token in sorted(stopping) if vocabulary.stored[token] in text]:
        changes = retyped(given, split[:1], Kind.CONTROL)
        yield finding(
            severity,
            f"The chat template ends a reply with the stop token {quoted(vocabulary.stored[split[0]])}, but that "
            "is not typed as control, so it is split up in the prompt and a reply may never stop."
            + MARK_IT
            * (not changes),
            token=split[0],
            candidates=[Candidate("Type it as control", changes)] * bool(changes),
        )
        return
    special = [token for token in ending if vocabulary.kinds[token] in _SPECIAL]
    meant = special[0] if len(special) == 1 and endings[-1] else None
    fix, others, advice = None, [], "Make the token that ends a turn the EOS token."
    if given.files:
        advice = (
            f"Add {'the token that ends a turn' if meant is None else meant} to eos_token_id in generation_config.json."
        )
    elif meant in vocabulary.stops.difference(stops):
        advice = f"Take token {meant} out of {PREFIX}suppress_tokens."
        at = given.model.metadata[key := f"{PREFIX}suppress_tokens"].plain().index(meant)
        others = [Candidate(f"Take token {meant} out of {key}", [Edit("remove", key, index=at)])]
    elif meant is not None:
        fix = token_override(f"{PREFIX}eos_token_id", vocabulary, meant)
        if "eot" not in vocabulary.roles:
            others = [token_override(f"{PREFIX}eot_token_id", vocabulary, meant).candidate]
    else:
        others = [token_override(f"{PREFIX}eos_token_id", vocabulary, token).candidate for token in special[:3]]
    where = f"only at {some([vocabulary.stored[token] for token in stops])}" if stops else "at no token"
    yield finding(
        severity,
        f"The chat template ends a reply with {quoted(text) if text else 'nothing'}, but generation stops "
        f"{where}{f', by {source}' * bool(source)}. So a reply may run on until the context is full. {advice}",
        key=template_key(given),
        token=meant,
        fix=fix,
        candidates=others,
    )


def _is_word(text: str) -> bool:
    spelt = all(unicodedata.category(character)[0] in "LMN" or character in " '\u2019-.+#&/" for character in text)
    return spelt and any(map(str.isalnum, text)) and not _NO_WORDS.fullmatch(text)


@rules.rule("words-as-control", WITH_TOKENS, FORMATS)
async def control_tokens_are_no_words(given: Tokenized) -> AsyncIterator[Finding]:
    if not given.tokenizer or not await given.generates_text():
        return
    vocabulary, rendering = given.tokenizer.vocabulary, await default_rendering(given)
    meant = {*vocabulary.roles.values(), *vocabulary.stops}
    written = set(re.findall(r"\w+", rendering.text if rendering else ""))  # such as the names of roles
    texts = ((token, text.replace(SPACE_MARK, " ").strip()) for token, text in _controls(vocabulary))
    if words := {token: text for token, text in texts if _is_word(text) and token not in meant and text not in written}:
        changes = retyped(given, words, Kind.USER_DEFINED) if len(words) <= _MOST_RETYPED else []
        effect = "skip_special_tokens and llama.cpp leave" if given.files else "llama.cpp leaves"
        yield warning(
            f"Ordinary words are typed as control tokens, {len(words):,} in all: "
            f"{some(list(map(quoted, words.values())))}. {effect} such special tokens out of replies. Add words to "
            f"the tokenizer with add_tokens, not as special tokens{'' if given.files else ', then convert again'}.",
            token=min(words),
            candidates=[Candidate("Type them as user-defined", changes)] * bool(changes),
        )


@rules.rule("tokenizer-cuts-or-pads", formats=("safetensors",))
async def prompts_keep_their_length(given: Tokenized) -> AsyncIterator[Finding]:
    if not given.tokenizer or not given.tokenizer.batching or not await given.generates_text():
        return
    readers = "transformers turns that off, but runtimes that read the file directly"
    if truncation := given.tokenizer.batching.get("truncation"):
        length, context = truncation.get("max_length"), hparams_of(given.model).number(k.N_CTX_TRAIN)
        most = plural(length, "token") if isinstance(length, int) else "a fixed length"
        yield finding(
            "info" if isinstance(length, int) and 0 < context <= length else "warning",
            f"tokenizer.json has truncation on, at {most}. {readers} cut longer prompts. Set truncation to null.",
        )
    if padding := given.tokenizer.batching.get("padding"):
        strategy = padding.get("strategy")
        length = strategy.get("Fixed") if isinstance(strategy, dict) else None
        most = plural(length, "token") if isinstance(length, int) else "the longest of a batch"
        yield warning(f"tokenizer.json has padding on, to {most}. {readers} pad prompts. Set padding to null.")
