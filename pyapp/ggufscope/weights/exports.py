"""Writing a selection to a file without holding it in memory."""

import json
import zipfile
from typing import IO

from numpy.lib import format as npy_format

from ggufscope.model import Model, Tensor
from ggufscope.text import number_text
from ggufscope.weights.matrix import Stored
from ggufscope.weights.region import Weights
from ggufscope.weights.selection import Selection, select_blocks, select_values


async def write_npy(selection: Selection, file: IO[bytes]) -> None:
    header = {"descr": selection.dtype.str, "fortran_order": False, "shape": selection.shape}
    npy_format.write_array_header_1_0(file, header)
    await write_bytes(selection, file)


async def write_bytes(selection: Selection, file: IO[bytes]) -> None:
    async for piece in selection.pieces:
        file.write(piece.tobytes())


async def write_csv(selection: Selection, file: IO[bytes]) -> None:
    """Numbers only, one line for each row, each reading back exactly."""
    written, width = 0, len(selection.cols)
    async for piece in selection.pieces:
        for row in piece:
            written += len(row)
            file.write((",".join(map(number_text, row)) + ("," if written % width else "\n")).encode())


async def write_test_vectors(model: Model, tensor: Tensor, rows: slice, cols: slice, file: IO[bytes]) -> None:
    """A zip of whole stored blocks, the values that they decode to, and what they are."""
    kind, blocks = model.block_type(tensor), select_blocks(model, tensor, rows, cols)
    about = {
        "tensor": tensor.name,
        "type": kind.name,
        "block_weights": kind.weights,
        "block_bytes": kind.block_bytes,
        "big_endian": kind.big_endian,
        "formula": kind.formula,
        "rows": [blocks.rows.start, blocks.rows.stop],
        "cols": [blocks.cols.start, blocks.cols.stop],
    }
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("about.json", json.dumps(about, indent=2))
        with archive.open("blocks.bin", "w") as member:
            await write_bytes(blocks, member)
        with archive.open("values.npy", "w") as member:
            widened = slice(blocks.cols.start, blocks.cols.stop)
            await write_npy(select_values(Stored(Weights(model, tensor)), rows, widened), member)
