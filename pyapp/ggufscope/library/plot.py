"""A tensor's picture and histogram, for a notebook."""

import base64
import struct
import zlib
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ggufscope.api.host import Hosted
from ggufscope.api.stats import TensorStats, measure
from ggufscope.errors import Error
from ggufscope.library.notebook import framed, markup
from ggufscope.quants.block import Array
from ggufscope.reports.document import Table
from ggufscope.text import shape_text
from ggufscope.weights import pictures
from ggufscope.weights.histogram import Histogram

_MOST_CELLS = 512  # along each axis
_WIDTH, _HEIGHT, _LEAST_SIDE, _BARS_HEIGHT = 640, 400, 32, 100  # CSS pixels
_RAMP = np.array([[33, 102, 172], [247, 247, 247], [178, 24, 43]])  # negative, zero, positive
_NAN, _INFINITE = (255, 43, 214), (25, 217, 74)  # as in the page
_FIGURES = ("min", "max", "mean", "std", "rms", "max_abs", "zeros", "nan", "infinite")


@dataclass(frozen=True, eq=False)
class Plot:
    """Each of `cells` is the weight of largest magnitude among `steps` rows and columns, so no outlier or NaN hides.

    `histogram` is None if no weight is finite.
    """

    stats: TensorStats
    steps: tuple[int, int]
    cells: NDArray[np.float32] = field(repr=False)
    histogram: Histogram | None = field(repr=False)

    def _repr_html_(self) -> str:
        stats, (rows, cols), limit = self.stats, self.steps, _colour_limit(self.cells)
        height, width = self.cells.shape[0] * rows, self.cells.shape[1] * cols
        scale = min(_WIDTH / width, _HEIGHT / height)
        size = f"width:{max(width * scale, _LEAST_SIDE):.0f}px;height:{max(height * scale, _LEAST_SIDE):.0f}px"
        image = base64.b64encode(_png(_colours(self.cells, limit))).decode()
        legend = f"Blue is {-limit:.3g} or less, and red {limit:.3g} or more."
        legend += f" Each cell shows the max abs of {rows} × {cols} weights, with its sign." * (rows * cols > 1)
        legend += " Magenta is NaN, and green infinite." * bool(stats.nan or stats.infinite)
        figures = [getattr(stats, name) for name in _FIGURES]
        cells = ["" if x is None else f"{x:,}" if isinstance(x, int) else f"{x:.4g}" for x in figures]
        return framed(
            [
                markup(" · ".join(filter(None, (stats.name, stats.type, shape_text(stats.shape), stats.transform)))),
                f'<img alt="Heatmap" style="{size};image-rendering:pixelated" src="data:image/png;base64,{image}">',
                markup(legend),
                _bars(self.histogram) if self.histogram else "",
                markup(Table(_FIGURES, [cells], right=range(len(cells)))),
            ]
        )


async def plot(hosted: Hosted, name: str) -> Plot:
    stats, histogram, matrix = await measure(hosted, name)
    if not matrix.size:
        raise Error(f"{name} is empty, so there is nothing to draw.")
    down, across = (1 << ((count - 1) // _MOST_CELLS).bit_length() for count in (matrix.rows, matrix.cols))
    picture = await pictures.exact(matrix, range(matrix.rows), range(matrix.cols), down, across)
    return Plot(stats, (down, across), picture.cells.reshape(picture.height, picture.width), histogram)


def _colour_limit(cells: Array) -> float:
    """A few outliers saturate, so that they do not wash out the rest."""
    sizes = np.abs(cells[np.isfinite(cells) & (cells != 0)])
    return float(np.quantile(sizes, 0.99)) if sizes.size else 1.0


def _colours(cells: Array, limit: float) -> Array:
    level = np.where(np.isfinite(cells), cells, 0).astype(np.float64) / limit
    rgb = np.stack([np.interp(level, [-1, 0, 1], channel) for channel in _RAMP.T], axis=-1).round().astype(np.uint8)
    rgb[np.isnan(cells)], rgb[np.isinf(cells)] = _NAN, _INFINITE
    return rgb


def _png(rgb: Array) -> bytes:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", rgb.shape[1], rgb.shape[0], 8, 2, 0, 0, 0)  # 8 bits for each of R, G and B
    lines = b"".join(b"\0" + row.tobytes() for row in rgb)  # each starts with its filter, which is none
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(lines)) + chunk(b"IEND", b"")


def _bars(histogram: Histogram) -> str:
    """An image, since a notebook that is not trusted drops inline SVG."""
    counts = histogram.counts
    heights = np.ceil(np.log1p(counts) / (np.log1p(counts.max()) or 1) * _BARS_HEIGHT)
    filled = np.arange(_BARS_HEIGHT, 0, -1)[:, None] <= heights
    image = base64.b64encode(_png(np.where(filled[..., None], _RAMP[0], _RAMP[1]).astype(np.uint8))).decode()
    legend = f"Histogram from {histogram.start:.4g} to {histogram.start + histogram.width * len(counts):.4g}"
    legend += f"; the counts are on a log scale, up to {counts.max():,.0f}."
    legend += f" {histogram.below:,} lie below and {histogram.above:,} above." * bool(histogram.below + histogram.above)
    style = f"width:{_WIDTH}px;height:{_BARS_HEIGHT}px;image-rendering:pixelated"
    return f'<img alt="Histogram" style="{style}" src="data:image/png;base64,{image}">{markup(legend)}'
