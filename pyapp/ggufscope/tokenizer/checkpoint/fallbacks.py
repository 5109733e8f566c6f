"""Without tokenizer.json: the description that older vocabulary files usually stand for."""

from ggufscope.errors import NotFoundError
from ggufscope.model import Model
from ggufscope.tokenizer.checkpoint import sentencepiece
from ggufscope.tokenizer.checkpoint.fields import Fields
from ggufscope.tokenizer.checkpoint.files import (
    ADDED_TOKENS,
    DESCRIPTION,
    JSON_VOCABULARY,
    MERGES,
    SENTENCEPIECE,
    TEXT_VOCABULARY,
    Files,
    read_bytes,
    read_object,
    read_text,
)
from ggufscope.tokenizer.checkpoint.sentencepiece import Json

# By family: the roles that go before and after a text, unless add_bos_token or add_eos_token says otherwise.
_FRAMES = {
    "bart": ("bos", "eos"),
    "bert": ("cls", "sep"),
    "gemma": ("bos", ""),
    "llama": ("bos", ""),
    "roberta": ("bos", "eos"),
    "t5": ("", "eos"),
}


async def describe(model: Model, files: Files, caveats: list[str]) -> Fields:
    found, family = files.vocabulary, files.family
    if JSON_VOCABULARY in found and MERGES in found:
        name, rules, description = f"{JSON_VOCABULARY} and {MERGES}", "GPT-2", await _byte_level(files)
    elif name := next((name for name in SENTENCEPIECE if name in found), ""):
        rules, description = "SentencePiece", await sentencepiece.describe(await read_bytes(found[name]), name)
    elif TEXT_VOCABULARY in found:
        name, rules, family, description = TEXT_VOCABULARY, "BERT", "bert", await _word_piece(files)
    elif DESCRIPTION in files.refused:
        raise files.refused[DESCRIPTION]
    else:
        raise NotFoundError(
            f"There is no tokenizer beside {model.name}. A safetensors file holds none: it needs tokenizer.json in "
            f"the same folder, or else {JSON_VOCABULARY} with {MERGES}, {TEXT_VOCABULARY} or {SENTENCEPIECE[0]}."
        )
    caveats.append(f"There is no tokenizer.json, so the rules of {rules} are assumed for {name}.")

    vocab = description["model"]["vocab"]
    ids = dict(vocab) if isinstance(vocab, dict) else {text: token for token, (text, _) in enumerate(vocab)}
    added = {token["content"]: token for token in description.get("added_tokens", []) + await _added(files, ids)}
    ids |= {text: token["id"] for text, token in added.items()}
    description |= {"added_tokens": list(added.values()), "post_processor": _frame(files, family, ids)}
    return Fields(description, name)


async def _byte_level(files: Files) -> Json:
    vocab = (await read_object(files.vocabulary[JSON_VOCABULARY])).values
    merges = list(filter(None, (await read_text(files.vocabulary[MERGES])).split("\n")))
    step = {"type": "ByteLevel", "add_prefix_space": files.config.get("add_prefix_space", bool, False)}
    return {"pre_tokenizer": step, "model": {"type": "BPE", "vocab": vocab, "merges": merges}, "decoder": step}


async def _word_piece(files: Files) -> Json:
    lines = (await read_text(files.vocabulary[TEXT_VOCABULARY])).removesuffix("\n").split("\n")
    lowercase = files.config.get("do_lower_case", bool, True)
    return {
        "normalizer": {
            "type": "BertNormalizer",
            "lowercase": lowercase,
            "strip_accents": files.config.get("strip_accents", bool, lowercase),
            "handle_chinese_chars": files.config.get("tokenize_chinese_chars", bool, True),
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "model": {
            "type": "WordPiece",
            "vocab": {line: token for token, line in enumerate(lines)},
            "unk_token": files.special_tokens.get("unk_token", "[UNK]"),
            "continuing_subword_prefix": "##",
        },
        "decoder": {"type": "WordPiece"},
    }


async def _added(files: Files, ids: dict[str, int]) -> list[Json]:
    """Of two with one text, the later counts."""
    special = dict.fromkeys(files.special_tokens.values())
    added = [{"id": ids[text], "content": text, "special": True} for text in special if text in ids]
    if ADDED_TOKENS in files.vocabulary:
        older = await read_object(files.vocabulary[ADDED_TOKENS])
        added += [{"id": older.count(text), "content": text, "special": text in special} for text in older.values]
    by_id = files.config.child("added_tokens_decoder", optional=True)
    for key in by_id.values:
        if not (key.isdecimal() and len(key) < 20):
            raise files.config.fault("each key of added_tokens_decoder", "a token id", key)
        added.append(by_id.child(key).values | {"id": int(key), "content": by_id.child(key).get("content", str)})
    return added


def _frame(files: Files, family: str, ids: dict[str, int]) -> Json:
    single: list[Json] = []
    tokens: Json = {}
    for side, usual in zip(("bos", "eos"), _FRAMES.get(family, ("", "")), strict=True):
        text = files.special_tokens.get(f"{usual or side}_token", "")
        wanted = files.config.get(f"add_{side}_token", bool, bool(usual))
        single.append({"SpecialToken": {"id": side}})
        tokens[side] = {"ids": [ids[text]] if wanted and text in ids else []}
    return {"type": "TemplateProcessing", "single": [single[0], {"Sequence": {}}, single[1]], "special_tokens": tokens}
