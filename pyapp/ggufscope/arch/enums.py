"""Names for the metadata values that are really enumerations."""

from functools import cache

# The end of a key: the enum in the gguf package.
_ENUMS = {
    "general.file_type": "LlamaFileType",
    "tokenizer.ggml.token_type": "TokenType",
    ".pooling_type": "PoolingType",
    ".expert_gating_func": "ExpertGatingFuncType",
}
# What llama.cpp has and the released gguf package lacks.
_UNRELEASED = {
    "LlamaFileType": {41: "Q2_0", 42: "F8_E4M3"},
    "ExpertGatingFuncType": {3: "SOFTMAX_WEIGHT", 4: "SQRTSOFTPLUS"},
}


@cache
def _members(enum: str) -> dict[int, str]:
    import gguf

    released = {each.value: each.name.removeprefix("MOSTLY_").removeprefix("ALL_") for each in getattr(gguf, enum)}
    return _UNRELEASED.get(enum, {}) | released


def names_for(key: str) -> dict[int, str]:
    """Number to name; empty for a key that is no enumeration."""
    return next((_members(enum) for ending, enum in _ENUMS.items() if key.endswith(ending)), {})
