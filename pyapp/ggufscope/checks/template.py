"""Rules about chat templates. For a checkpoint, which may lack files that would settle it, a caveat is only a note."""

from collections.abc import AsyncIterator

from ggufscope.arch.hparams import override
from ggufscope.checks.rule import Rules, error, finding, info, warning
from ggufscope.checks.tokenized import ANSWER, FOLLOW_UP, QUESTION, WITH_TOKENS, Rendering, Tokenized
from ggufscope.errors import Error
from ggufscope.model import Finding, Severity
from ggufscope.text import from_utf8, quoted, some
from ggufscope.tokenizer.chat import markers
from ggufscope.tokenizer.chat.rendering import TemplateError
from ggufscope.tokenizer.llama_cpp.metadata import PREFIX
from ggufscope.tokenizer.loading import template_keys
from ggufscope.tokenizer.vocabulary import Kind, Tokenizer

rules = Rules[Tokenized]()

_FORMATS = ("gguf", "safetensors")
_MEND = "Mend it in the Tokenizer view or with ggufscope chat, and give llama.cpp the result with --chat-template-file."
_OTHER_INPUT = "It may be made for another kind of input, as a reranker's or a translator's is."
MOST_TEMPLATES = 8
_LONGEST_CHECKED = 100_000  # characters of a rendered conversation
# Llama 2, Mistral and Zephyr were trained on these as ordinary text.
_TRAINED_AS_TEXT = {"[INST]", "[/INST]", "<|user|>", "<|assistant|>", "<|system|>"}


def _key(given: Tokenized, name: str = "default") -> str | None:
    return template_keys(given.model).get(name)


def _caveat(given: Tokenized) -> Severity:
    return "warning" if given.model.format == "gguf" else "info"


async def default_rendering(given: Tokenized, turns: int = 3) -> Rendering | None:
    if not given.templates.sources.get("default"):
        return None
    rendering = await given.rendered("default", turns)
    return rendering if isinstance(rendering, Rendering) and len(rendering.text) < _LONGEST_CHECKED else None


async def ids_of(tokenizer: Tokenizer, text: str) -> list[int] | None:
    try:
        return await tokenizer.encode(text, add_special=False)
    except Error:
        return None  # a fault of the vocabulary, which has its own rules


@rules.rule("template-syntax", WITH_TOKENS, _FORMATS)
async def templates_parse(given: Tokenized) -> AsyncIterator[Finding]:
    for name, source in list(given.templates.sources.items())[:MOST_TEMPLATES]:
        failure = await given.rendered(name) if source else None
        if isinstance(failure, TemplateError) and failure.kind == "syntax":
            which = "" if name == "default" else f"In the variant {quoted(name)}: "
            effect = (
                "llama.cpp cannot start a chat with it"
                if given.model.format == "gguf"
                else "No runtime can chat with it"
            )
            message = f"{which}{failure} {effect}. {_MEND}"
            yield finding("error" if name == "default" else "warning", message, key=_key(given, name))


@rules.rule("template-fails", WITH_TOKENS, _FORMATS)
async def template_renders(given: Tokenized) -> AsyncIterator[Finding]:
    if not given.templates.sources.get("default"):
        return
    result = await given.rendered("default")
    if isinstance(result, TemplateError) and result.kind in ("refusal", "failure"):
        result = await given.rendered("default", turns=1)  # some serve a single question
    if isinstance(result, Rendering):
        if QUESTION not in result.text and FOLLOW_UP not in result.text:
            said = "The chat template leaves the user's words out of the prompt."
            if "content" in given.templates.sources["default"]:
                yield info(f"{said} {_OTHER_INPUT}", key=_key(given))
            else:
                yield warning(f"{said} {_MEND}", key=_key(given))
    elif result.kind == "refusal":
        yield info(f"{result} That was for one plain question. {_OTHER_INPUT}", key=_key(given))
    elif result.kind == "limit":
        yield error(
            f"{result} That was for a short conversation, so llama.cpp may hang or crash. {_MEND}", key=_key(given)
        )
    elif result.kind != "syntax":
        yield warning(
            f"{result} That was for one plain question, so a chat is likely to fail. {_MEND}", key=_key(given)
        )


@rules.rule("marker-not-special", WITH_TOKENS, _FORMATS)
async def markers_are_special_tokens(given: Tokenized) -> AsyncIterator[Finding]:
    rendering, tokenizer = await default_rendering(given), given.tokenizer
    ids = await ids_of(tokenizer, rendering.text) if rendering and tokenizer else None
    if not rendering or not tokenizer or ids is None:
        return
    vocabulary = tokenizer.vocabulary
    source = given.templates.sources["default"]
    written = markers.written_markers(rendering.text, source, rendering.conversation, given.templates.special_tokens)
    written += await markers.unreachable_tokens(tokenizer, rendering.text, source)
    split = {marker.text for marker in await markers.split_markers(tokenizer, written, ids) if marker.special}
    wanted = {marker.text for marker in written if marker.special} | split
    listed = {text: token for token, text in enumerate(vocabulary.stored) if text in wanted}
    for text, token in listed.items():
        if vocabulary.kinds[token] == Kind.NORMAL or text in split:
            effect = (
                "llama.cpp splits it up"
                if text in split
                else "llama.cpp mends that by its name, but other runtimes split it up"
            )
            yield finding(
                _caveat(given),
                f"The chat template writes {text}, but token {token} is typed as "
                f"{Kind(vocabulary.kinds[token]).label}, not control. {effect}, and a reply may never stop. Mark it "
                "as special in the checkpoint's tokenizer, then convert again.",
                token=token,
            )
    if absent := sorted(split - listed.keys()):
        yield finding(
            "info" if _TRAINED_AS_TEXT.issuperset(absent) else _caveat(given),
            f"The chat template writes {some(absent, 6)}, for which the vocabulary has no special token, so the "
            "model sees pieces of text. Unless it was trained that way, the template is another model's or the "
            "added tokens were lost.",
            key=_key(given),
        )


@rules.rule("no-stop-token", WITH_TOKENS, _FORMATS)
async def a_turn_ends_with_a_stop_token(given: Tokenized) -> AsyncIterator[Finding]:
    if not given.tokenizer:
        return
    vocabulary, endings = given.tokenizer.vocabulary, []
    for turns in (3, 2):  # some end only their last turn with it, and some stop at the next turn's marker
        rendering = await default_rendering(given, turns)
        if rendering and ANSWER in rendering.text:
            ids = await ids_of(given.tokenizer, rendering.text.rpartition(ANSWER)[2].partition(FOLLOW_UP)[0])
            if ids is None or vocabulary.stops.intersection(ids):
                return
            endings.append(ids)
    if endings:
        ending = endings[-1] or endings[0]
        special = [token for token in ending if vocabulary.kinds[token] in (Kind.CONTROL, Kind.USER_DEFINED)]
        meant = special[0] if len(special) == 1 and endings[-1] else None
        text = from_utf8(b"".join(map(vocabulary.piece, ending))).strip()
        if split := [token for token in sorted(vocabulary.stops) if vocabulary.stored[token] in text]:
            yield finding(
                _caveat(given),
                f"The chat template ends a reply with the stop token {quoted(vocabulary.stored[split[0]])}, but that "
                "is not typed as control, so it is split up in the prompt and a reply may never stop. Mark it as "
                "special in the checkpoint's tokenizer, then convert again.",
                token=split[0],
            )
            return
        stops = some([vocabulary.stored[token] for token in sorted(vocabulary.stops)]) or "no token"
        yield finding(
            _caveat(given),
            f"The chat template ends a reply with {quoted(text) if text else 'nothing'}, but generation stops only at "
            f"{stops}. So a reply may run on until the context is full. Make the token that ends a turn the EOS token.",
            key=_key(given),
            token=meant,
            fix=override(f"{PREFIX}eos_token_id", meant) if meant is not None and _key(given) else None,
        )


@rules.rule("double-bos", WITH_TOKENS)
async def bos_comes_once(given: Tokenized) -> AsyncIterator[Finding]:
    rendering, bos = await default_rendering(given), given.templates.special_tokens.get("bos_token")
    if rendering and bos and rendering.text.startswith(bos) and given.model.get(f"{PREFIX}add_bos_token") is True:
        yield info(
            f"The chat template starts with {quoted(bos)}, and the tokenizer adds it too. llama.cpp keeps one, but "
            "a program that renders the template itself should tokenize without adding BOS.",
            key=f"{PREFIX}add_bos_token",
        )
