"""How the token embedding and the output are laid out, in words."""

from collections.abc import Iterator

from ggufscope.arch import summary
from ggufscope.arch.layers import Layout
from ggufscope.arch.summary import Summary
from ggufscope.arch.tensor_names import is_output
from ggufscope.model import Model, Tensor
from ggufscope.text import plural, printable, shape_text, shorten


def _name(tensor: Tensor) -> str:
    return printable(shorten(tensor.name, 120))


def _axes(model: Model, embedding: Tensor, stated: Summary, tokens: int | None) -> Iterator[str]:
    rows, cols = embedding.shape
    lists = "ggml lists" if model.format == "gguf" else "a GGUF would list"
    orders = f"numpy and PyTorch print it as {rows} × {cols}, and {lists} the same bytes as ne = [{cols}, {rows}]"
    if rows != cols and rows != tokens and (rows == stated.hidden or (cols == tokens and not stated.hidden)):
        yield f"{_name(embedding)} is transposed: it has a column for each token, where loaders expect a row. {orders}."
        return
    width = embedding.size // (rows or 1)
    yield f"{_name(embedding)} has {plural(rows, 'row')} of {plural(width, 'weight')}: one row for each token."
    yield f"That is the normal layout: {orders}."
    source = "the vocabulary has" if "tokenizer.ggml.tokens" in model.metadata else "the configuration states"
    if tokens == rows:
        yield f"Its rows match the {plural(tokens, 'token')} that {source}."
    elif tokens:
        gap = (
            f"{rows - tokens:,} rows belong to no token" if rows > tokens else f"{tokens - rows:,} of them have no row"
        )
        yield f"But {source} {plural(tokens, 'token')}, so {gap}."


def _output(model: Model, stated: Summary) -> str:
    output = next((tensor for tensor in model.tensors.values() if is_output(tensor.name)), None)
    if output:
        described = f"{_name(output)}, {shape_text(output.shape)}"
        if stated.tied_embeddings:
            return f"The configuration ties the output to the embedding, though the file also holds {described}."
        return f"The output is a separate matrix: {described}."
    if stated.tied_embeddings:
        absent = "output.weight" if model.format == "gguf" else "lm_head"
        return f"The output is tied: there is no {absent}, and the embedding serves as the output matrix too."
    if not model.is_whole:
        return "Whether the output is tied is unknown while part of the model is missing."
    if stated.tied_embeddings is False:
        return "The configuration calls for a separate output matrix, but the file holds none."
    return "There is no output matrix: this model seems to give embeddings or labels, not next tokens."


def sentences(model: Model, layout: Layout, stated: Summary) -> list[str]:
    embedding = summary.token_embedding(model)
    if embedding is None or len(embedding.shape) != 2:
        return []
    tokens = summary.stated_vocabulary(model)
    said = [*_axes(model, embedding, stated, tokens if isinstance(tokens, int) else None), _output(model, stated)]
    layers = len(layout.stacks[0].layers) if layout.stacks else 0
    for item in layout.loose:
        if "per_layer" in item.key and item.gguf_name == "per_layer_token_embd" and item.key.endswith("weight"):
            cols = item.tensor.cols
            each = f", {cols // layers:,} weights for each of {layers} layers" if layers and cols % layers == 0 else ""
            said.append(f"Each token also has per-layer embeddings{each}: {_name(item.tensor)}.")
    return said
