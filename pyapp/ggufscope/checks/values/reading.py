"""What a scan notes about one tensor, in memory that does not grow with its bytes."""

import math
from dataclasses import dataclass, field

import numpy as np

from ggufscope.arch.tensor_names import is_output, is_token_embedding
from ggufscope.checks.values import prefilter
from ggufscope.checks.values.members import Member
from ggufscope.kernels import kernels
from ggufscope.model import Tensor
from ggufscope.quants.block import CHUNK_WEIGHTS, Array, BlockType
from ggufscope.weights.region import extent

GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly, and never fall in step with rows or experts
_SAMPLED_WEIGHTS = 8192  # of each piece
_SPREAD = np.arange(_SAMPLED_WEIGHTS) * GOLDEN % 1
_ROW = 512  # weights that are summed at a time
_MOST_ROWS = 2**22
_MOST_EXPERTS = 4096


@dataclass
class NonFinite:
    first: int  # counted in weights from the tensor's start
    nan: int = 0
    infinite: int = 0
    blocks: int = 0
    matrices: set[int] = field(default_factory=set)  # of a stack of them, such as experts
    cause: str = ""  # of the first, in a packed matrix

    def note_matrices(self, numbers: Array) -> None:
        """They come in order."""
        if len(self.matrices) < _MOST_EXPERTS:
            self.matrices.update(numbers[np.diff(numbers, prepend=-1) > 0].tolist())


@dataclass(eq=False, slots=True)
class Reading:
    key: str
    tensor: Tensor
    kind: BlockType
    exact: bool = False  # every weight is decoded
    bytes_read: int = 0
    non_finite: NonFinite | None = None
    zero_runs: list[range] = field(default_factory=list)  # of bytes in the tensor, in order; the longest are kept
    all_zero: bool = True  # as far as it was read
    # Of the finite weights that were decoded: a spread sample, or all in a full scan.
    measured: int = 0
    squares: float = 0.0
    largest: float = 0.0
    zeros: int = 0
    row_norms: Array | None = None  # where a row belongs to a token or an expert; NaN for one that was not read
    sha256: str | None = None
    longest_piece: int = 0
    member: Member | None = None  # of a packed matrix whose weights the scan unpacks

    @property
    def whole(self) -> Tensor:
        """The matrix that it is a member of, or else the tensor itself."""
        return self.member.matrix if self.member else self.tensor

    @property
    def name(self) -> str:
        """For a finding."""
        return self.member.matrix.name if self.member else self.key

    @property
    def is_whole(self) -> bool:
        return self.bytes_read == self.tensor.bytes

    @property
    def rms(self) -> float:
        return math.sqrt(self.squares / (self.measured or 1))

    @property
    def zero_share(self) -> float:
        return self.zeros / (self.measured or 1)

    @property
    def row_bytes(self) -> int:
        if self.member:
            return self.member.row_bytes
        return max(self.tensor.cols * self.kind.block_bytes // self.kind.weights, 1)

    @property
    def is_matrix(self) -> bool:
        return sum(size > 1 for size in self.whole.shape) > 1

    @property
    def has_experts(self) -> bool:
        name = self.whole.name
        return len(self.whole.shape) == 3 and ("exp" in name or "switch_mlp" in name)

    @property
    def has_token_rows(self) -> bool:
        name = self.whole.name
        return len(self.whole.shape) == 2 and (is_token_embedding(name) or is_output(name))

    @property
    def wants_row_norms(self) -> bool:
        wanted = self.has_token_rows or self.tensor.name.endswith((".counts", ".in_sum2"))
        return wanted and self.tensor.rows <= _MOST_ROWS and self.kind.dtype.kind == "f"

    def place(self, byte: int) -> list[int]:
        """The row and column of the first weight in the block that holds this byte."""
        if self.member:
            return self.member.place(byte)
        return list(divmod(byte // self.kind.block_bytes * self.kind.weights, self.tensor.cols))

    def add(self, start: int, data: bytes) -> None:
        """Take in whole blocks from byte `start` of the tensor. Pieces come in order."""
        blocks = np.frombuffer(data, np.uint8).reshape(-1, self.kind.block_bytes)
        with np.errstate(all="ignore"):
            self._find_non_finite(start // self.kind.block_bytes, blocks)
            blank = self._find_zero_runs(start, data)
            self._measure_rows(start, blocks)
            self.longest_piece = max(self.longest_piece, len(data))  # so that a short last one counts for less
            count = max(_SAMPLED_WEIGHTS // self.kind.weights * len(data) // self.longest_piece, 1)
            sampled = not self.exact and len(blocks) > count
            zeros, measured = self.zeros, self.measured
            for part in self._cut(blocks[(_SPREAD[:count] * len(blocks)).astype(np.intp)] if sampled else blocks):
                self._measure(self.kind.decode(part))
            if self.all_zero and not blank:  # some types store zeros as other bytes
                looks_zero = self.zeros - zeros == self.measured - measured
                self.all_zero = looks_zero and not any(self.kind.decode(part).any() for part in self._cut(blocks))
        self.bytes_read += len(data)

    def _cut(self, items: Array, weights_in_each: int | None = None) -> list[Array]:
        step = max(CHUNK_WEIGHTS // (weights_in_each or self.kind.weights), 1)
        return [items[at : at + step] for at in range(0, len(items), step)]

    def _find_non_finite(self, first_block: int, blocks: Array) -> None:
        weights, matrix = self.kind.weights, math.prod(self.tensor.shape[-2:])
        for chosen in self._cut(prefilter.suspects(self.kind, blocks)):
            values = self.kind.decode(blocks[chosen]).reshape(-1, weights)
            bad = ~np.isfinite(values)
            if not bad.any():
                continue
            starts = (chosen[bad.any(axis=1)].astype(np.int64) + first_block) * weights
            found = self.non_finite = self.non_finite or NonFinite(int(starts[0]) + int(bad.argmax()) % weights)
            nan = int(np.isnan(values).sum())
            found.nan += nan
            found.infinite += int(bad.sum()) - nan
            found.blocks += len(starts)
            found.note_matrices(starts // matrix)

    def add_zero_run(self, run: range) -> None:
        runs = self.zero_runs
        runs.append(range(runs.pop().start, run.stop) if runs and runs[-1].stop == run.start else run)
        if len(runs) > prefilter.MOST_RUNS:
            runs.remove(min(runs[1:-1], key=extent))

    def _find_zero_runs(self, start: int, data: bytes) -> bool:
        """Returns whether the piece is nothing but zero bytes."""
        blank, width = False, self.kind.block_bytes
        are_scales = self.member and self.member.role == "scales" and width in (1, 2, 4, 8)
        for run in prefilter.zero_numbers(data, width) if are_scales else prefilter.zero_runs(data):
            blank = len(run) == len(data)
            self.add_zero_run(range(start + run.start, start + run.stop))
        return blank

    def _measure_rows(self, start: int, blocks: Array) -> None:
        tensor = self.tensor
        aligned = not (tensor.cols % self.kind.weights or start % self.row_bytes)
        count = blocks.size // self.row_bytes
        if self.member or not (self.wants_row_norms and aligned and count):
            return
        if self.row_norms is None:
            self.row_norms = np.full(tensor.rows, np.nan, np.float32)
        row = start // self.row_bytes
        for part in self._cut(blocks.reshape(-1)[: count * self.row_bytes].reshape(count, -1), tensor.cols):
            values = self.kind.decode(part).reshape(len(part), -1)
            norms = np.sqrt(np.einsum("ij,ij->i", values, values))
            if (unsure := (norms == 0) | np.isinf(norms)).any():  # float32 squares underflow and overflow
                norms[unsure] = np.sqrt(np.square(values[unsure], dtype=np.float64).sum(axis=1))
            self.row_norms[row : row + len(part)] = norms
            row += len(part)

    def _measure(self, values: Array) -> None:
        if values.dtype == np.float32 and values.size % _ROW == 0:
            sums = kernels.sums(values.reshape(-1, _ROW))
            if math.isfinite(squares := float(sums.squares.sum())):
                self.measured, self.squares = self.measured + values.size, self.squares + squares
                self.largest = max(self.largest, -float(sums.least.min(initial=0)), float(sums.greatest.max(initial=0)))
                self.zeros += values.size - int(sums.nonzero.sum())
                return
        sizes = np.abs(values if values.dtype.kind in "fc" else values.astype(np.float64))
        if not np.isfinite(sizes.max()):
            sizes = sizes[np.isfinite(sizes)]
        wide = sizes.astype(np.float64)
        self.measured += sizes.size
        self.squares += float(np.einsum("i,i->", wide, wide))
        self.largest = max(self.largest, float(sizes.max(initial=0)))
        self.zeros += int(np.count_nonzero(sizes == 0))


def pooled(readings: list[Reading]) -> dict[str, float]:
    """Of several tensors as one, such as the experts of a layer. `zeros` is a share."""
    count = sum(each.measured for each in readings) or 1
    return {
        "rms": math.sqrt(sum(each.squares for each in readings) / count),
        "largest": max(each.largest for each in readings),
        "zeros": sum(each.zeros for each in readings) / count,
    }
