"""A checkpoint's tokens as a Vocabulary."""

from ggufscope.model import Model
from ggufscope.text import to_bytes
from ggufscope.tokenizer import spelling
from ggufscope.tokenizer.checkpoint import decoders, special_tokens
from ggufscope.tokenizer.checkpoint.added_tokens import Added
from ggufscope.tokenizer.checkpoint.fields import Fields
from ggufscope.tokenizer.checkpoint.files import Files
from ggufscope.tokenizer.checkpoint.models import WordModel
from ggufscope.tokenizer.vocabulary import Kind, Vocabulary


def vocabulary_of(model: Model, files: Files, description: Fields, words: WordModel, added: list[Added]) -> Vocabulary:
    more = max([len(words.stored), *(token.id + 1 for token in added)]) - len(words.stored)
    stored = [text or "" for text in words.stored] + [""] * more
    kinds = [Kind.UNUSED if text is None else Kind.NORMAL for text in words.stored] + [Kind.UNUSED] * more
    for token in added:
        stored[token.id], kinds[token.id] = token.content, Kind.CONTROL if token.special else Kind.USER_DEFINED
    for text in map(spelling.byte_token, range(256) if words.byte_fallback else ()):
        if text in words.ids:
            kinds[words.ids[text]] = Kind.BYTE
    if words.unknown is not None:
        kinds[words.unknown] = Kind.UNKNOWN
    spell = decoders.speller(description)

    def piece(token: int) -> bytes:
        text, kind = stored[token], kinds[token]
        if kind == Kind.NORMAL:
            return spell(text)
        if kind == Kind.USER_DEFINED and text in words.ids and not text.strip(spelling.SPACE_MARK):
            return b" " * len(text)  # Gemma lists its runs of spaces as added tokens too
        return (kind == Kind.BYTE and spelling.from_byte_token(text)) or to_bytes(text)

    roles = _roles(model, files, words, added)
    stops = stated_stops(model, files)[1]
    stops = [*stops, roles["eos"]] if "eos" in roles else stops
    scores = None if words.scores is None else words.scores + [0.0] * more
    return Vocabulary(stored, kinds, piece, scores, words.merges, roles, frozenset(stops))


def stated_stops(model: Model, files: Files) -> tuple[str, list[int]]:
    """The key that says where transformers ends a reply, and its ids."""
    if stops := files.generation.ids("eos_token_id"):
        return "generation_config.eos_token_id", stops
    return _configured(model, "eos")


def _roles(model: Model, files: Files, words: WordModel, added: list[Added]) -> dict[str, int]:
    added_ids = {token.content: token.id for token in added}
    roles = {}
    for role in special_tokens.STANDARD:
        text = files.special_tokens.get(f"{role}_token")
        named = None if text is None else added_ids.get(text, words.ids.get(text))
        candidates = [named, *_configured(model, role)[1], words.unknown if role == "unk" else None]
        if found := [token for token in candidates if token is not None]:
            roles[role] = found[0]
    return roles


def _configured(model: Model, role: str) -> tuple[str, list[int]]:
    """The key of config.json for a role, and its ids. Some write -1 for none."""
    for section in ("config", "config.text_config"):
        value = model.get(key := f"{section}.{role}_token_id")
        listed = value if isinstance(value, list) else [value]
        if ids := [token for token in listed if type(token) is int and token >= 0]:
            return key, ids
    return "", []
