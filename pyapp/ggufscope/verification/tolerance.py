"""What a type can lose. The figures are measured with ggml's quantizers, and the tests hold them to those."""

from dataclasses import dataclass
from math import hypot

from ggufscope.quants import registry
from ggufscope.weights.parameters import Parameter

GROUP = 32  # weights; every block of ggml is a whole number of these
_F16_STEP = 2.0**-25  # the most by which a scale that is too small for F16's exponent is rounded

# The relative error on normally distributed weights, and the largest weight of a block whose F16 scale is 1.
_TYPES = {
    "Q8_0": (0.0054, 127),
    "Q6_K": (0.018, 4096),
    "Q5_K": (0.036, 1953),
    "Q5_1": (0.038, 32),
    "Q5_0": (0.043, 16),
    "Q4_K": (0.072, 945),
    "IQ4_NL": (0.077, 127),
    "IQ4_XS": (0.077, 4064),
    "Q4_1": (0.079, 16),
    "Q4_0": (0.087, 8),
    "MXFP4": (0.118, 0),
    "Q3_K": (0.151, 128),
    "IQ3_S": (0.167, 465),
    "IQ3_XXS": (0.213, 480),
    "IQ2_S": (0.266, 167),
    "Q2_K": (0.295, 60),
    "IQ2_XS": (0.32, 167),
    "IQ2_XXS": (0.365, 167),
    "IQ1_M": (0.49, 17),
    "IQ1_S": (0.52, 17),
    "Q1_0": (0.60, 1),
    "Q2_0": (0.72, 2),
    "TQ1_0": (0.81, 1),
    "TQ2_0": (0.81, 1),
    # Their smallest step is that of E4M3, 2^-9.
    "NVFP4": (0.095, 6 * 2**15),
    "F8_E4M3": (0.027, 2**15),
}
_CODEBOOKS = ("IQ1", "IQ2", "IQ3")  # fitted to weights that they favour, with or without an imatrix
_PACKED_BY_BITS = {1: 0.8, 2: 0.5, 3: 0.25, 4: 0.12, 5: 0.06, 6: 0.03, 8: 0.03}


@dataclass(frozen=True)
class Tolerance:
    typical: float  # relative error
    floor: float  # by which any weight may be off
    block: int  # weights that are judged together; 0 for a row
    is_calibrated: bool  # the quantizer favoured some columns at the cost of others


def is_lossy(param: Parameter) -> bool:
    kind = registry.by_name(param.tensor.type)
    return bool(param.packed or not kind or kind.weights > 1 or (kind.float_layout and kind.block_bytes == 1))


def tolerance_of(param: Parameter, *, with_imatrix: bool) -> Tolerance | None:
    """None for a type that has not been measured."""
    if param.packed:
        typical = _PACKED_BY_BITS.get(param.packed.packing.bits)
        return Tolerance(typical, 0, 0, is_calibrated=True) if typical else None
    name = param.tensor.type
    if name not in _TYPES:
        return None
    typical, reach = _TYPES[name]
    block = max(registry.DECLARED[name].weights, GROUP)
    is_calibrated = name.startswith(_CODEBOOKS) or (with_imatrix and name != "Q8_0")
    return Tolerance(typical, reach * _F16_STEP, block, is_calibrated)


def of_both(own: Tolerance | None, source: Tolerance) -> Tolerance:
    """For two quants of the same weights."""
    if own is None:
        return source
    block = max(own.block, source.block) if own.block else 0
    is_calibrated = own.is_calibrated or (source.is_calibrated and 2 * source.typical > own.typical)
    return Tolerance(hypot(own.typical, source.typical), own.floor + source.floor, block, is_calibrated)
