"""`ggufscope explain`."""

from collections.abc import Iterator

from ggufscope.model import Model, Tensor
from ggufscope.reports.structure import strict, to_json
from ggufscope.reports.table import table
from ggufscope.text import plural, printable
from ggufscope.weights.explain import Anatomy, explain, parse_index, position
from ggufscope.weights.matrix import Stored
from ggufscope.weights.region import Weights

_BYTES_PER_LINE = 16


async def run(model: Model, name: str, index: str, *, as_json: bool) -> list[str]:
    tensor = model.tensor(name)
    weights = Weights(model, tensor)
    anatomy = await explain(Stored(weights), *position(tensor, parse_index(index)))
    if not as_json:
        return list(_lines(tensor, weights, anatomy))
    facts = {
        "tensor": tensor.name,
        "type": tensor.type,
        "file": tensor.file,
        "index": anatomy.index,
        "value": strict(anatomy.value),
        "formula": anatomy.formula,
        "terms": {term.name: strict(term.value) for term in anatomy.terms},
        "block": {"index": anatomy.block_index, "offset": anatomy.block_offset, "hex": anatomy.block_hex},
        "bits": {term.name: term.bits for term in anatomy.terms},
    }
    return [to_json(facts)]


def _lines(tensor: Tensor, weights: Weights, anatomy: Anatomy) -> Iterator[str]:
    yield printable(f"{tensor.name}{anatomy.index} = {anatomy.text}  ({tensor.type})")
    yield f"  = {anatomy.formula}\n  = {anatomy.filled}\n"
    yield from table([[term.name, term.text, term.meaning, term.where] for term in anatomy.terms], right=[1])
    size = f"{plural(weights.kind.weights, 'weight')} in {plural(weights.kind.block_bytes, 'byte')}"
    yield f"\nBlock {anatomy.block_index:,}: {size} at {anatomy.block_offset:#x} of {printable(tensor.file)}"
    block = bytes.fromhex(anatomy.block_hex)
    starts = range(0, len(block), _BYTES_PER_LINE)
    yield from table([[str(start), block[start : start + _BYTES_PER_LINE].hex(" ")] for start in starts], right=[0])
