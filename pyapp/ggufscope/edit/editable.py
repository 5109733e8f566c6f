"""Which models can be edited. Apart from the rest, since the page asks it of every model."""

from ggufscope.model import Model

_NOT_WHOLE = (
    *("header-cut", "header-damaged", "truncated", "unknown-version"),
    *("missing-shard", "damaged-shard", "joined-shards"),
)


def why_not_editable(model: Model) -> str | None:
    if model.format != "gguf" or any(part.format != "gguf" for part in model.parts):
        return f"{model.name} is not a GGUF, and only those can be edited."
    if fault := next((finding for finding in model.findings if finding.code in _NOT_WHOLE), None):
        return f"{model.name} cannot be edited, since the copy would not be whole. {fault.message}"
    return None
