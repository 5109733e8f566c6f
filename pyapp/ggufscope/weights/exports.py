"""Writing a selection to a file without holding it in memory."""

import json
import zipfile
from dataclasses import replace
from typing import IO

import numpy as np
from numpy.lib import format as npy_format

from ggufscope.model import Model, Tensor
from ggufscope.text import number_text
from ggufscope.weights.matrix import Stored
from ggufscope.weights.modes import modes_of
from ggufscope.weights.region import Weights
from ggufscope.weights.selection import Selection, select_blocks, select_values


def select_mode(model: Model, tensor: Tensor, rows: slice, cols: slice, mode: str) -> Selection:
    """What a heatmap shows in this mode: one number for each weight."""
    weights, values = Weights(model, tensor), select_values(model, tensor, rows, cols)
    show = modes_of(weights.kind)[mode].show
    pieces = Stored(weights, show).pieces([values.rows], values.cols, f"Reading {tensor.name}")
    dtype = show(weights.kind, np.zeros(weights.kind.block_bytes, np.uint8)).dtype
    return replace(values, dtype=dtype, pieces=(numbers async for _, _, numbers in pieces))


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
            await write_npy(select_values(model, tensor, rows, slice(blocks.cols.start, blocks.cols.stop)), member)
