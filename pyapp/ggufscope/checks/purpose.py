"""What a model is for, as far as its files say: rules on prompts and replies do not fit one that embeds or ranks."""

import posixpath
import re

from ggufscope.arch.registry import architecture_name, architecture_of
from ggufscope.errors import NotFoundError
from ggufscope.model import Model
from ggufscope.text import quoted

_NAME_KEYS = ("general.finetune", "general.name", "general.basename")
_CHAT = re.compile(r"(?<![a-z])(instruct|chat)(?![a-z])|(^|[- ])it($|[- ])", re.IGNORECASE)
_SCORES = re.compile("embed|rerank|ranking|reward|sentence-|feature-extraction|classification", re.IGNORECASE)
_SENTENCE_TRANSFORMERS = "modules.json"


def _names(model: Model) -> dict[str, str]:
    """By where each stands. A folder counts only if it is named as repositories are, with hyphens."""
    if model.format == "gguf":
        stated = {key: name for key in _NAME_KEYS if isinstance(name := model.get(key), str)}
        return stated | ({"Its name": model.name} if model.ollama else {})
    name = posixpath.basename(posixpath.dirname(model.location.path) or model.location.folder.name)
    return {"The folder": name} if "-" in name else {}


def named_as_chat(model: Model) -> str | None:
    """A clause that says so."""
    return next((f"{where} is {quoted(name)}" for where, name in _names(model).items() if _CHAT.search(name)), None)


async def generates_text(model: Model, has_template: bool) -> bool:
    """Whether it continues a prompt, with no encoder before it. Of an unknown design, only a template says so."""
    name, record = architecture_name(model), architecture_of(model)
    if record and record.task not in ("generate", "diffuse"):
        return False
    if _SCORES.search(" ".join([*_names(model).values(), str(model.get("general.tags"))])):
        return False
    if model.format == "gguf":
        pools = model.get(f"{name}.pooling_type") not in (None, 0, 2**32 - 1)
        has_encoder = f"{name}.decoder_start_token_id" in model.metadata
        return (has_template or bool(record)) and not pools and not has_encoder
    classes = str(model.get("config.architectures"))
    is_decoder = re.search("ForCausalLM|LMHeadModel", classes) or (has_template and "Generation" in classes)
    return bool(is_decoder) and not model.get("config.is_encoder_decoder") and not await _has_pooling(model)


async def _has_pooling(model: Model) -> bool:
    folder, path = model.location.folder, model.location.path
    wanted = posixpath.join(posixpath.dirname(path), _SENTENCE_TRANSFORMERS)
    if (listing := await folder.beside(path)) is not None:
        return wanted.lower() in map(str.lower, listing)
    try:
        await folder.open(wanted)
    except NotFoundError:
        return False
    return True
