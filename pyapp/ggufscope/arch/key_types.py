"""The types in which llama.cpp takes each key of a GGUF."""

import re

from ggufscope.arch import keys as k
from ggufscope.arch.projectors.record import KEYS as PROJECTOR_KEYS
from ggufscope.arch.registry import ARCHITECTURES
from ggufscope.formats.gguf_faults import SPLIT_TYPES
from ggufscope.tokenizer.llama_cpp.metadata import PREFIX
from ggufscope.tokenizer.llama_cpp.roles import ROLE_KEYS

_FLAGS = """add_bos_token add_eos_token add_sep_token add_space_prefix remove_extra_whitespaces clean_spaces
    dna_auto_tags normalizer.nfc normalizer.lowercase normalizer.strip_accents"""
TOKENIZER = {
    "model": ["string"],
    "pre": ["string"],
    "tokens": ["string[]"],
    "merges": ["string[]"],
    "scores": ["float32[]", "int32[]"],
    "token_type": ["int32[]"],
    "token_type_count": ["uint32"],
    "precompiled_charsmap": ["uint8[]", "int8[]"],
    "suppress_tokens": ["int32[]"],
    "metaspace.prepend_scheme": ["string"],
    **{name: ["bool"] for name in _FLAGS.split()},
    **{f"{name}_token_id": ["uint32"] for names in ROLE_KEYS.values() for name in names},
}
GENERAL = {"general.architecture": "string", "general.name": "string", "general.file_type": "uint32"}
ADAPTER = {"general.type": "string", "general.architecture": "string", "adapter.type": "string"}
ADAPTER_OPTIONAL = {"adapter.lora.alpha": "float32", "adapter.alora.invocation_tokens": "uint32[]"}
IMATRIX = {"imatrix.datasets": "string[]", "imatrix.chunk_count": "uint32", "imatrix.chunk_size": "uint32"}
PROJECTOR = dict.fromkeys(["clip.use_gelu", "clip.use_silu"], "bool")
PROJECTOR |= {"clip.minicpmv_version": "int32", "clip.minicpmv_query_num": "uint32"}

_ONE_TYPE = GENERAL | ADAPTER | ADAPTER_OPTIONAL | IMATRIX | PROJECTOR | SPLIT_TYPES | {"general.alignment": "uint32"}
_BY_PATTERN = {
    r"tokenizer\.chat_template(\..+)?|clip\.(.+\.)?projector_type": "string",
    r"clip\.has_\w+_encoder": "bool",
}
# What llama.cpp does not insist on, as the format's specification and its converter have it.
_USUAL = {
    r"general\.(tags|languages|datasets)|tokenizer\.chat_templates": "string[]",
    r"general\.(quantization_version|(base_model|dataset)\.count)": "uint32",
    r"general\.sampling\.(top_k|penalty_last_n|mirostat)": "int32",
    r"general\.sampling\.(?!sequence).+": "float32",
    r"general\..+": "string",
}


def of_hyperparameter(key: str, *, is_required: bool) -> list[str]:
    """The key is without the architecture in front."""
    row = k.KEYS.get(key, k.Key())
    is_scalar = row.form != "list" and not (row.form == "pattern" and is_required)
    items = ("int32", "uint32", "bool") if row.type == "uint32" else (row.type,)  # it takes each for the others
    arrays = [f"{item}[]" for item in items] if row.form != "one" or key == k.ROPE_SECTIONS else []
    return [row.type] * is_scalar + arrays


def _matching(table: dict[str, str], key: str) -> str | None:
    return next((kind for pattern, kind in table.items() if re.fullmatch(pattern, key, re.DOTALL)), None)


def required_types(key: str, architecture: str | None) -> list[str]:
    """The usual one first. Empty for a key that llama.cpp is not known to read."""
    if kind := _ONE_TYPE.get(key) or _matching(_BY_PATTERN, key):
        return [kind]
    if key.startswith(PREFIX):
        return TOKENIZER.get(key.removeprefix(PREFIX), [])
    if encoder := re.fullmatch(r"clip\.(?:vision|audio|gen\.audio)\.(.+)", key):
        return [PROJECTOR_KEYS[encoder[1]].type] if encoder[1] in PROJECTOR_KEYS else []
    name, record = key.removeprefix(f"{architecture}."), ARCHITECTURES.get(architecture or "")
    if not record or (name == key and key not in k.UNPREFIXED):
        return []
    is_required = name in k.COMMON or name in record.keys
    return of_hyperparameter(name, is_required=is_required) if is_required or name in k.KEYS else []


def usual_type(key: str) -> str | None:
    """Of a key that llama.cpp has no type for."""
    return _matching(_USUAL, key)
