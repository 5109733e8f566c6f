"""Names for the metadata values that are really enumerations."""

from functools import cache

# The end of a key: the enum in the gguf package.
_ENUMS = {
    "general.file_type": "LlamaFileType",
    "tokenizer.ggml.token_type": "TokenType",
    ".pooling_type": "PoolingType",
    ".expert_gating_func": "ExpertGatingFuncType",
}


@cache
def _members(enum: str) -> dict[int, str]:
    import gguf

    return {member.value: member.name.removeprefix("MOSTLY_").removeprefix("ALL_") for member in getattr(gguf, enum)}


def names_for(key: str) -> dict[int, str]:
    """Number to name; empty for a key that is no enumeration."""
    return next((_members(enum) for ending, enum in _ENUMS.items() if key.endswith(ending)), {})
