"""The special tokens that a checkpoint names, such as bos_token, as transformers collects them."""

from ggufscope.model import Model
from ggufscope.tokenizer.checkpoint.fields import Fields

STANDARD = ("bos", "eos", "unk", "sep", "pad", "cls", "mask")

_SENTENCE = {"bos": "<s>", "eos": "</s>", "unk": "<unk>"}
_END_OF_TEXT = "<|endoftext|>"
_GPT2 = dict.fromkeys(("bos", "eos", "unk"), _END_OF_TEXT)
_BERT = {role: f"[{role.upper()}]" for role in ("unk", "sep", "pad", "cls", "mask")}
_ROBERTA = _SENTENCE | {"sep": "</s>", "pad": "<pad>", "cls": "<s>", "mask": "<mask>"}
# What a tokenizer class of transformers assumes where the files say nothing. Older checkpoints rely on it.
_ASSUMED = {
    "bart": _ROBERTA,
    "bert": _BERT,
    "distilbert": _BERT,
    "gemma": {role: f"<{role}>" for role in ("bos", "eos", "unk", "pad", "mask")},
    "gpt2": _GPT2,
    "llama": _SENTENCE,
    "qwen2": dict.fromkeys(("eos", "unk", "pad"), _END_OF_TEXT),
    "roberta": _ROBERTA,
    "t5": {"eos": "</s>", "unk": "<unk>", "pad": "<pad>"},
    "whisper": _GPT2,
    "xlmroberta": _ROBERTA,
}


def family_of(model: Model, config: Fields) -> str:
    """The tokenizer's class in short, such as "gpt2" for GPT2TokenizerFast."""
    name = config.values.get("tokenizer_class") or model.get("config.tokenizer_class") or model.get("config.model_type")
    return str(name or "").lower().removesuffix("fast").removesuffix("tokenizer").replace("-", "")


def named(family: str, config: Fields, older_map: Fields) -> dict[str, str]:
    """`older_map` is special_tokens_map.json, which counts only beside a configuration of the older kind."""
    tokens: dict[str, str | None] = {f"{role}_token": text for role, text in _ASSUMED.get(family, {}).items()}
    for fields in [config] if "added_tokens_decoder" in config.values else [config, older_map]:
        for key, value in fields.values.items():
            # Other keys that end so, such as add_bos_token, are switches.
            if key.endswith("_token") and (key.removesuffix("_token") in STANDARD or isinstance(value, str | dict)):
                tokens[key] = _text(fields, key)
        if isinstance(fields.values.get("extra_special_tokens"), dict):
            extra = fields.child("extra_special_tokens")
            tokens |= {key: _text(extra, key) for key in extra.values}
    return {key: text for key, text in tokens.items() if text is not None}


def _text(fields: Fields, key: str) -> str | None:
    if isinstance(fields.values[key], dict):
        return fields.child(key).get("content", str)
    return fields.get(key, str) if fields.has(key) else None
