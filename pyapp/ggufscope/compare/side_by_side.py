"""Any models in one table: what they are, how they are quantized, and their leading tensors."""

from collections.abc import Sequence
from dataclasses import dataclass

from ggufscope.arch import summary
from ggufscope.arch.layers import Layout
from ggufscope.arch.tensor_names import is_output
from ggufscope.model import Model, Tensor
from ggufscope.overview import Overview
from ggufscope.text import printable, shape_text, share_text, shorten

_MOST_TYPES = 6
_FIRST_LAYER = {"attn_q": "Q", "attn_k": "K", "attn_v": "V", "attn_qkv": "fused QKV"}


@dataclass(frozen=True)
class Row:
    label: str
    cells: list[list[str]]  # for each model, its lines


def _tensor_lines(tensor: Tensor) -> list[str]:
    return [
        printable(shorten(tensor.name, 80)),
        f"{shape_text(tensor.shape)} · ne = {list(tensor.shape[::-1])}",
        f"{printable(tensor.type)} · {tensor.size:,} elements",
    ]


def _first_layer(layout: Layout) -> dict[str, list[str]]:
    """The first that has attention, which in a hybrid is not layer 0."""
    for stack in layout.stacks[:1]:
        for layer in stack.layers.values():
            matrices = {stack.gguf_names[role]: slot.tensors[0] for role, slot in layer.items() if "weight" in role}
            found = {label: matrices[gguf_name] for gguf_name, label in _FIRST_LAYER.items() if gguf_name in matrices}
            if found:
                return {f"First layer's {label}": _tensor_lines(tensor) for label, tensor in found.items()}
    return {}


def _column(model: Model, layout: Layout, overview: Overview) -> dict[str, list[str]]:
    bits, total = summary.totals(model)[1], overview.parameters or 1
    mix = [f"{printable(each.label)} {share_text(each.parameters / total)}" for each in overview.types[:_MOST_TYPES]]
    column: dict[str, list[str]] = {"Kind": [overview.kind], "Format": [summary.FORMAT_NAMES[model.format]]}
    column |= {fact.label: [fact.value] for fact in overview.facts}
    column |= {"Tensors": [f"{len(model.tensors):,}"]}
    column |= {"Bits per weight": [f"{bits:.2f}"], "Types": [", ".join(mix)]} if bits else {}
    if embedding := summary.token_embedding(model):
        column["Embedding"] = _tensor_lines(embedding)
    if output := next((item.tensor for item in layout.loose if is_output(item.key)), None):
        column["Output"] = _tensor_lines(output)
    elif summary.summarise(model).tied_embeddings:
        column["Output"] = ["tied to the embedding"]
    return column | _first_layer(layout)


def side_by_side(models: Sequence[tuple[Model, Layout, Overview]]) -> list[Row]:
    columns = [_column(*each) for each in models]
    labels: list[str] = []
    for column in columns:  # a new label goes after the one that it follows in its own column
        at = 0
        for label in column:
            if label not in labels:
                labels.insert(at, label)
            at = labels.index(label) + 1
    return [Row(label, [column.get(label, []) for column in columns]) for label in labels]
