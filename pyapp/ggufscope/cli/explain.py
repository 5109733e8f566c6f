"""`ggufscope explain`."""

from collections.abc import Iterator

from ggufscope.api import explain
from ggufscope.api.values import tensor_of
from ggufscope.model import Model, Tensor
from ggufscope.reports.strict_json import to_json
from ggufscope.reports.table import table
from ggufscope.text import plural, printable
from ggufscope.weights.explain import Anatomy, Member, parse_index

_BYTES_PER_LINE = 16


async def run(model: Model, name: str, index: str, *, stored: bool, as_json: bool) -> list[str]:
    tensor = tensor_of(model, name, stored=stored)
    anatomy = await explain.anatomy(model, tensor, parse_index(index))
    return [to_json(explain.explanation_of(tensor, anatomy))] if as_json else list(_lines(tensor, anatomy))


def _place(member: Member) -> list[str]:
    name, stored = printable(f"{member.tensor}{member.index}"), bytes.fromhex(member.hex).hex(" ")
    return [name, stored, printable(f"at {member.offset:#x} of {member.file}")]


def _lines(tensor: Tensor, anatomy: Anatomy) -> Iterator[str]:
    yield printable(f"{tensor.name}{anatomy.index} = {anatomy.text}  ({tensor.type})")
    yield f"  = {anatomy.formula}\n  = {anatomy.filled}\n"
    yield from table([[term.name, term.text, term.meaning, term.where] for term in anatomy.terms], right=[1])
    members = {(member.file, member.offset): member for term in anatomy.terms for member in term.members}
    if members:
        yield ""
        yield from table([_place(member) for member in members.values()], right=[1])
    if all(term.members or not term.bits for term in anatomy.terms):
        return
    block = bytes.fromhex(anatomy.block_hex)
    size = f"{plural(anatomy.block_weights, 'weight')} in {plural(len(block), 'byte')}"
    yield f"\nBlock {anatomy.block_index:,}: {size} at {anatomy.block_offset:#x} of {printable(tensor.file)}"
    starts = range(0, len(block), _BYTES_PER_LINE)
    yield from table([[str(start), block[start : start + _BYTES_PER_LINE].hex(" ")] for start in starts], right=[0])
