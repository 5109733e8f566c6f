"""The inner loops of decoding, statistics and products. They know no format.

`plain` defines each in numpy. In Pyodide, where numpy has neither SIMD nor BLAS, `simd` does the same in WebAssembly.
"""

import sys

from ggufscope.kernels.plain import Plain


def _fastest() -> Plain:
    if sys.platform != "emscripten":
        return Plain()
    from ggufscope.kernels import simd

    return simd.load() or Plain()


kernels = _fastest()
