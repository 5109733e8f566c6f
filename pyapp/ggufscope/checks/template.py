"""Rules about chat templates."""

import re
from collections.abc import AsyncIterator
from os.path import commonprefix

from ggufscope.checks import purpose
from ggufscope.checks.rule import Rules, error, finding, info, warning
from ggufscope.checks.tokenized import FOLLOW_UP, QUESTION, WITH_TOKENS, Rendering, Tokenized, retyped
from ggufscope.errors import Error
from ggufscope.model import Finding, Severity
from ggufscope.overview.ollama import prompting
from ggufscope.text import quoted, some
from ggufscope.tokenizer.chat import markers
from ggufscope.tokenizer.chat.conversation import Json
from ggufscope.tokenizer.chat.engine import gaps_text
from ggufscope.tokenizer.chat.rendering import TemplateError
from ggufscope.tokenizer.llama_cpp.metadata import PREFIX
from ggufscope.tokenizer.llama_cpp.roles import STOP_NAMES
from ggufscope.tokenizer.loading import template_keys
from ggufscope.tokenizer.vocabulary import Kind, Tokenizer

rules = Rules[Tokenized]()

FORMATS = ("gguf", "safetensors")
_MEND = "Mend it in the Tokenizer view, or try another with ggufscope chat; ggufscope edit puts one into a GGUF."
_OTHER_INPUT = "It may be made for another kind of input, as a reranker's or a translator's is."
MARK_IT = " Mark it as special in the checkpoint's tokenizer, then convert again."
MOST_TEMPLATES = 8
_MOST_UNSET = 3  # variables, each of which costs a rendering
_LONGEST_CHECKED = 100_000  # characters of a rendered conversation
# Llama 2, Mistral and Zephyr were trained on these as ordinary text.
_TRAINED_AS_TEXT = {"[INST]", "[/INST]", "<|user|>", "<|assistant|>", "<|system|>"}
ENDS_A_TURN = (
    "<|im_end|>",
    "<|eot_id|>",
    "<end_of_turn>",
    "<|END_OF_TURN_TOKEN|>",
    "<turn|>",
    "<|eot|>",
    "<|end|>",
    "<|return|>",
)
_REPLIER = re.compile(r"assistant|model|bot|response|(?<![a-z])(ai|gpt)(?![a-z])", re.IGNORECASE)
_FIELD = r"[A-Za-z_.][\w.\[\]'\"]{0,40}"
_EXPRESSION = rf"\{{\{{-? ?{_FIELD}(?: ?[|(+~][^{{}}\n]{{0,60}})? ?-?\}}\}}"
_STATEMENT = r"\{%-? ?(?:if|for|set|else|end)[^{}\n]{0,80}%\}"
_UNNAMED = r"(?<=[>\]])(?:\{\d?\}|%s)"  # straight after a marker, where it is no JSON
_PLACEHOLDER = re.compile(rf"{_EXPRESSION}|{_STATEMENT}|\$?\{{ ?{_FIELD} ?\}}|%\({_FIELD}\)s|{_UNNAMED}")
# A system prompt may show the model a format with fields of its own, but hardly these, or Jinja.
_CONVERSATIONS_FIELD = re.compile(
    r"^\{[{%]|(?<!\$)[{(]\W*(role|content|message|prompt|system|user|assistant|model|input|instruction|tools"
    r"|[be]os(?![a-z])|\w*date)",
    re.IGNORECASE,
)
_MARKER = re.compile(r"<[^<>\s]+>")


def template_key(given: Tokenized, name: str = "default") -> str | None:
    return template_keys(given.model).get(name)


def _if_split(given: Tokenized, texts: list[str]) -> Severity:
    """transformers also adds the tokens of tokenizer_config.json, and may have files that we lack."""
    if not given.files or not given.tokenizer:
        return "warning"
    settings = str([value for key, value in given.files.config.values.items() if key != "chat_template"])
    is_unsure = given.tokenizer.caveats or given.files.refused or all(text in settings for text in texts)
    return "info" if is_unsure else "warning"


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


@rules.rule("template-syntax", WITH_TOKENS, FORMATS)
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
            yield finding("error" if name == "default" else "warning", message, key=template_key(given, name))


async def _runs_in_llama_cpp(given: Tokenized, failure: TemplateError) -> bool:
    """It lets a template change a list, and takes an undefined variable for an empty string."""
    if given.files:
        return False
    unset: Json = {}
    for _ in range(_MOST_UNSET):
        if not (name := re.search(r"'(\w+)' is undefined", str(failure))) or name[1] in unset:
            break
        unset[name[1]] = ""
        if isinstance(result := await given.render("default", 1, extras=unset), Rendering):
            return True
        failure = result
    return bool(re.search("'(append|pop)' of 'list'", str(failure)))


@rules.rule("template-fails", WITH_TOKENS, FORMATS)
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
                yield info(f"{said} {_OTHER_INPUT}", key=template_key(given))
            else:
                yield warning(f"{said} {_MEND}", key=template_key(given))
    elif result.kind == "refusal":
        yield info(f"{result} That was for one plain question. {_OTHER_INPUT}", key=template_key(given))
    elif result.kind == "limit":
        yield error(
            f"{result} That was for a short conversation, so llama.cpp may hang or crash. {_MEND}",
            key=template_key(given),
        )
    elif result.kind != "syntax" and await _runs_in_llama_cpp(given, result):
        yield info(f"{result} llama.cpp's engine allows that, but others do not.", key=template_key(given))
    elif result.kind != "syntax":
        yield warning(
            f"{result} That was for one plain question, so a chat is likely to fail. {_MEND}", key=template_key(given)
        )


@rules.rule("template-beyond-engine", WITH_TOKENS, FORMATS)
async def llama_cpp_runs_the_templates(given: Tokenized) -> AsyncIterator[Finding]:
    """It chats with no other variants than these."""
    for name in ("default", "tool_use"):
        result = await given.rendered(name) if given.templates.sources.get(name) else None
        if not (gaps := given.gaps.get(name)) or (isinstance(result, TemplateError) and result.kind == "syntax"):
            continue
        which = "The chat template" if name == "default" else f"The variant {name}"
        if not gaps[0].stops_parsing:
            effect = "a request that reaches it fails or gets another prompt than in transformers"
        else:
            effect = "llama-server does not start" if name == "default" else "it ignores the variant"
        yield finding(
            "error" if gaps[0].stops_parsing and name == "default" and not given.files else "warning",
            f"{which} uses {gaps_text(gaps)}, which the Jinja engine of llama.cpp lacks, so "
            f"{'once it is converted ' * bool(given.files)}{effect}. {_MEND}",
            key=template_key(given, name),
        )


@rules.rule("missing-template", formats=FORMATS)
async def a_chat_model_has_a_template(given: Tokenized) -> AsyncIterator[Finding]:
    if any(given.templates.sources.values()) or not given.tokenizer or not await given.generates_text():
        return
    if given.model.ollama and not prompting(given.model).is_bare:
        return  # Ollama keeps one apart from the file
    eos = given.templates.special_tokens.get("eos_token")
    if sign := purpose.named_as_chat(given.model) or (eos in ENDS_A_TURN and f"Its EOS is {eos}"):
        effect = "transformers cannot chat with it and " * bool(given.files)
        advice = (
            "Put the template beside the checkpoint as chat_template.jinja"
            if given.files
            else "Take the template from its checkpoint with ggufscope edit --from SOURCE --take template"
        )
        yield finding(
            "info" if given.files and given.files.refused else "warning",
            f"{sign}, as of a chat model, but there is no chat template. So {effect}llama.cpp falls back on ChatML, "
            f"whatever the model was trained on. {advice}, or give it to llama.cpp with --chat-template-file.",
        )


@rules.rule("no-generation-prompt", WITH_TOKENS, FORMATS)
async def a_reply_is_opened(given: Tokenized) -> AsyncIterator[Finding]:
    """A prompt must end as the earlier reply began. Llama 2's does without being asked, as [/INST] does both."""
    rendering = await default_rendering(given)
    if not rendering or not (joints := rendering.joints) or _PLACEHOLDER.search(joints.tail):
        return
    opening, tail = joints.before_answer.strip(), joints.tail.strip()
    if replier := _REPLIER.search(opening):
        starts = _MARKER.findall(opening[: replier.start()])
        is_opened = replier[0].lower() in tail.lower() and all(marker in tail for marker in starts[-1:])
    else:  # it must go past what ends any turn
        shared = commonprefix([opening, tail])  # noqa: RUF071  (these are no paths)
        is_opened = shared == opening or tail.endswith(opening) or not joints.after_answer.lstrip().startswith(shared)
    if not is_opened and await given.generates_text():
        # Where a marker of its own ends a whole reply, that is several messages, and the model opens each itself.
        further = re.match(rf"{re.escape(tail)}(<[^<>]*end[^<>]*>)", joints.after_answer.lstrip())
        yield finding(
            "info" if tail and further and further[1] not in STOP_NAMES else "warning",
            f"The chat template writes {quoted(opening)} before a reply, but with add_generation_prompt the prompt "
            f"ends in {quoted(tail) if tail else 'the question'}. Without that generation prompt the model is not told "
            f"that it is its turn, and may go on as the user. {_MEND}",
            key=template_key(given),
        )


@rules.rule("template-placeholder", WITH_TOKENS, FORMATS)
async def placeholders_are_filled_in(given: Tokenized) -> AsyncIterator[Finding]:
    rendering = await default_rendering(given)
    if not rendering:
        return
    joints, text = rendering.joints, rendering.text
    found = _PLACEHOLDER.findall(joints.before_answer + joints.after_answer + joints.tail) if joints else []
    if re.search(rf"(?<!\{{)\{{{_FIELD}\}}", given.templates.sources["default"]):
        with_system = await given.render("default", 1, "system")
        text += with_system.text[:_LONGEST_CHECKED] if isinstance(with_system, Rendering) else ""
    found += filter(_CONVERSATIONS_FIELD.search, _PLACEHOLDER.findall(text))
    if found:
        yield warning(
            f"The chat template writes {some(list(dict.fromkeys(found)))} into the prompt as it stands. Jinja fills in "
            f"only {{{{ name }}}}, and only outside a string, so the model sees the placeholder. {_MEND}",
            key=template_key(given),
        )


@rules.rule("marker-not-special", WITH_TOKENS, FORMATS)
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
        if (vocabulary.kinds[token] == Kind.NORMAL and text[0] in "<[") or text in split:
            effect = (
                "llama.cpp splits it up"
                if text in split
                else "llama.cpp mends that by its name, but other runtimes split it up"
            )
            # A tag such as <think> is meant to show in replies, which a control token does not.
            is_tag = markers.is_tag(text) and text not in given.templates.special_tokens.values()
            changes = retyped(
                given, [token], Kind.USER_DEFINED if is_tag and token not in vocabulary.stops else Kind.CONTROL
            )
            yield finding(
                _if_split(given, [text]),
                f"The chat template writes {text}, but token {token} is typed as "
                f"{Kind(vocabulary.kinds[token]).label}, not control. {effect}, and a reply may never stop."
                + MARK_IT
                * (not changes),
                token=token,
                changes=changes or None,
            )
    if absent := sorted(split - listed.keys()):
        yield finding(
            "info" if _TRAINED_AS_TEXT.issuperset(absent) else _if_split(given, absent),
            f"The chat template writes {some(absent, 6)}, for which the vocabulary has no special token, so the "
            "model sees pieces of text. Unless it was trained that way, the template is another model's or the "
            "added tokens were lost.",
            key=template_key(given),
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
