"""Writing a selection as a .npy file without holding it in memory."""

from typing import IO

from numpy.lib import format as npy_format

from ggufscope.weights.selection import Selection


async def write_npy(selection: Selection, file: IO[bytes]) -> None:
    header = {"descr": selection.dtype.str, "fortran_order": False, "shape": selection.shape}
    npy_format.write_array_header_1_0(file, header)
    async for piece in selection.pieces:
        file.write(piece.tobytes())
