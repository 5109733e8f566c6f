"""The anatomy of one weight: its formula, the terms in it, and the bits behind each term."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from ggufscope.errors import Error
from ggufscope.model import Tensor
from ggufscope.quants.block import BlockType
from ggufscope.quants.probe import probe
from ggufscope.text import number_text, printable, shape_text, shorten
from ggufscope.weights.codes import Codes
from ggufscope.weights.matrix import Matrix, Stored
from ggufscope.weights.packed import Packed
from ggufscope.weights.region import Weights

_MEANINGS = {
    "d": "scale",
    "dmin": "scale of the minimums",
    "sc": "sub-block scale",
    "m": "minimum",
    "q": "code",
    "v": "table value for the code",
    "s": "sign",
    "e": "stored scale",
    "delta": "shift",
    "byte": "packed base-3 digits",
    "x": "stored number",
    "sign": "sign bit",
    "exponent": "exponent field",
    "mantissa": "mantissa field",
}


@dataclass(frozen=True)
class Member:
    """The stored number, in one of a packed matrix's tensors, that holds a term or a part of it."""

    tensor: str
    index: list[int]
    file: str
    offset: int
    hex: str
    bits: list[int]  # 8 × byte + bit


@dataclass(frozen=True)
class Term:
    name: str
    meaning: str
    value: complex
    text: str
    bits: list[int]  # 8 × byte + bit, within the block, or within its members end to end
    where: str  # the same in words
    members: list[Member]  # empty for a term of the block


@dataclass(frozen=True)
class Anatomy:
    tensor: str
    index: list[int]
    row: int
    col: int
    value: complex
    text: str
    code: str  # the raw code, as in "q = 5" or "bits = 0x3c00"
    formula: str
    filled: str  # the formula with its numbers
    terms: list[Term]
    block_index: int  # within the tensor
    block_offset: int  # within the file
    block_hex: str
    block_weights: int


def meaning(term: str) -> str:
    return _MEANINGS.get(term, term)


def parse_index(text: str) -> list[int]:
    if not re.fullmatch(r"[\s[(]*(-?[0-9]{1,20}([\s,]+-?[0-9]{1,20})*)?[\s,\])]*", text):
        raise Error(f'"{shorten(text, 40)}" is not an index. Give whole numbers with commas between, such as 212,1078.')
    return [int(number) for number in re.findall(r"-?[0-9]+", text)]


def position(tensor: Tensor, index: Sequence[int]) -> tuple[int, int]:
    """(row, column) from one index per axis, or from two with the leading axes counted as rows."""
    shape = tensor.shape if len(index) == len(tensor.shape) else (tensor.rows, tensor.cols)[-len(index) :]
    if len(index) != len(shape) or (len(index) == 1 and len(tensor.shape) > 1):
        raise Error(f"{tensor.name} is {shape_text(tensor.shape)}, so a weight needs {len(tensor.shape)} indices.")
    flat = 0
    for i, size in zip(index, shape, strict=True):
        if not -size <= i < size:
            raise Error(
                f"[{', '.join(map(str, index))}] is outside {tensor.name}, which is {shape_text(tensor.shape)}."
            )
        flat = flat * size + i % size
    return divmod(flat, tensor.cols)


def full_index(tensor: Tensor, row: int, col: int) -> list[int]:
    index = [col] if tensor.shape else []
    for size in reversed(tensor.shape[:-1]):
        row, i = divmod(row, size)
        index.insert(0, i)
    return index


async def explain(matrix: Matrix, row: int, col: int) -> Anatomy:
    """The weight that this value comes from, as it was before anything moved or changed it."""
    if not (origin := matrix.origin(row, col)):
        matrix.require(range(row, row + 1), range(col, col + 1))
        raise Error("That value comes from no single stored weight.")
    source, row, col = origin
    if isinstance(source, Packed):
        return await _of_packed(source, row, col)
    assert isinstance(source, Stored)
    return await _of_block(source.weights, row, col)


async def _of_block(weights: Weights, row: int, col: int) -> Anatomy:
    kind, rows, cols = weights.kind, range(row, row + 1), range(col, col + 1)
    weights.require(rows, cols)
    offset = weights.byte_range(rows, cols).start
    block = await weights.source.read(offset, kind.block_bytes)
    block_index, within = divmod(row * weights.cols + col, kind.weights)

    raw, found = np.frombuffer(block, np.uint8), probe(kind)
    value = kind.decode(raw)[within]
    terms = {}
    for name, term in kind.all_terms(raw).items():
        number = term[0][found.place(name, within)]
        bits = found.bits(name, within)
        terms[name] = Term(name, meaning(name), number.item(), number_text(number), bits, _where(bits), [])

    formula = _float_formula(kind, terms) if kind.float_layout and np.isfinite(value) else kind.formula
    return Anatomy(
        tensor=weights.tensor.name,
        index=full_index(weights.tensor, row, col),
        row=row,
        col=col,
        value=value.item(),
        text=number_text(value),
        code=_code(kind, terms, block, within),
        formula=formula,
        filled=_filled(formula, terms),
        terms=list(terms.values()),
        block_index=block_index,
        block_offset=offset,
        block_hex=block.hex(),
        block_weights=kind.weights,
    )


async def _member(weights: Weights, row: int, col: int, bits: list[int] | None = None) -> Member:
    """`bits` are those of the number there, which may be a part of the one that the header lists."""
    stored, size = weights.stored, max(weights.stored.bytes // weights.stored.size, weights.kind.block_bytes)
    number, skip = divmod(weights.byte_range(range(row, row + 1), range(col, col + 1)).start - weights.offset, size)
    offset, index = weights.offset + number * size, full_index(stored, *divmod(number, stored.cols))
    own = [8 * skip + bit for bit in bits or range(8 * weights.kind.block_bytes)]
    return Member(stored.name, index, stored.file, offset, (await weights.source.read(offset, size)).hex(), own)


async def _members(matrix: Matrix, row: int, col: int, bits: list[int] | None = None) -> list[Member]:
    match matrix.origin(row, col):
        case Codes() as codes, row, col:
            words = codes.bits_of(col).items()
            found = [member for word, own in words for member in await _members(codes.words, row, word, own)]
            if len({member.offset for member in found}) < len(found):
                return [replace(found[0], bits=[bit for member in found for bit in member.bits])]
            return found
        case Stored() as stored, row, col:
            return [await _member(stored.weights, row, col, bits)]
    return []


async def _of_packed(matrix: Packed, row: int, col: int) -> Anatomy:
    """Its block is the stored number that holds the code. A term that is of a block type brings its own formula."""
    recipe, formula, inner = await matrix.recipe(), matrix.outline.formula, None
    terms: dict[str, Term] = {}
    rows, cols = range(row, row + 1), range(col, col + 1)
    for name, operand in recipe.terms.items():
        grid, down, across = recipe.need(name, rows, cols)
        if isinstance(grid, Stored) and grid.weights.kind.weights > 1:
            inner = await _of_block(grid.weights, row, col)
            terms |= {term.name: term for term in inner.terms}
            formula = re.sub(rf"\b{name}\b", f"({inner.formula})", formula)
            continue
        number, members = (await grid.values(down, across))[0, 0], await _members(grid, down.start, across.start)
        if (
            name == "z" and abs(number) < 2**24 and float(number).is_integer()
        ):  # it is a float once its groups have been reordered
            number = np.int64(number)
        bits = [4 * len(members[0].hex) * at + bit for at, member in enumerate(members) for bit in member.bits]
        where = "; ".join(f"{each.tensor}{each.index} {_where(each.bits)}" for each in members) or operand.stated_in
        terms[name] = Term(name, operand.meaning, number.item(), number_text(number), bits, printable(where), members)
    value = (await matrix.showing(None).values(rows, cols))[0, 0]
    index = full_index(Tensor(matrix.name, "", matrix.shape, "", None, 0), row, col)
    told = matrix.name, index, row, col, value.item(), number_text(value)
    shown = formula, _filled(formula, terms), list(terms.values())
    if inner:
        return Anatomy(
            *told, inner.code, *shown, inner.block_index, inner.block_offset, inner.block_hex, inner.block_weights
        )
    code = terms.get("q") or terms["x"]
    word = code.members[0]
    stored = next(leaf.stored for leaf in matrix.leaves if leaf.stored.name == word.tensor)
    number, count = (word.offset - (stored.offset or 0)) // (len(word.hex) // 2), 4 * len(word.hex) // len(code.bits)
    return Anatomy(*told, f"{code.name} = {code.text}", *shown, number, word.offset, word.hex, count)


def _filled(formula: str, terms: dict[str, Term]) -> str:
    return re.sub(r"[a-z]+", lambda name: _operand(terms[name[0]].text), formula)


def _runs(numbers: list[int]) -> str:
    """[0, 1, 2, 5] gives "0–2, 5"."""
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    return ", ".join(f"{run[0]}–{run[-1]}" if run[1:] else str(run[0]) for run in runs)


def _where(bits: list[int]) -> str:
    """As in "byte 5 bits 6–7; byte 13 bits 0–3". Bit 0 is the lowest."""
    by_byte = {byte: [bit % 8 for bit in group] for byte, group in groupby(bits, lambda bit: bit // 8)}
    places = []
    for whole, group in groupby(by_byte, lambda byte: len(by_byte[byte]) == 8):
        found = list(group)
        if whole:
            places.append(f"byte{'s' * (len(found) > 1)} {_runs(found)}")
        else:
            places += (f"byte {byte} bit{'s' * (len(by_byte[byte]) > 1)} {_runs(by_byte[byte])}" for byte in found)
    return "; ".join(places)


def _operand(text: str) -> str:
    return f"({text})" if text.startswith("-") else text


def _float_formula(kind: BlockType, terms: dict[str, Term]) -> str:
    layout = kind.float_layout
    assert layout
    sign = "(-1) ** sign * " if layout.sign else ""
    if not layout.mantissa:
        return f"{sign}2 ** (exponent - {layout.bias})"
    if terms["exponent"].value == 0:  # subnormal
        return f"{sign}2 ** {1 - layout.bias} * (mantissa / 2 ** {layout.mantissa})"
    return f"{sign}2 ** (exponent - {layout.bias}) * (1 + mantissa / 2 ** {layout.mantissa})"


def _code(kind: BlockType, terms: dict[str, Term], block: bytes, within: int) -> str:
    if "q" in terms:
        return f"q = {terms['q'].text}"
    if kind.weights == 1:
        return f"bits = 0x{(block if kind.big_endian else block[::-1]).hex()}"
    if kind.float_layout:
        return f"bits = 0x{kind.float_layout.codes(kind.blocks(np.frombuffer(block, np.uint8)))[0, within]:x}"
    return "decoded by gguf"
