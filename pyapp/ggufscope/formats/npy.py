"""One NumPy .npy file to a Part with one tensor, which is named after the file."""

import re
from math import prod

from ggufscope import limits
from ggufscope.errors import NotAModelError
from ggufscope.formats.json_values import to_value
from ggufscope.formats.layout import layout_faults
from ggufscope.model import Finding, Part, Tensor
from ggufscope.sources.base import Source
from ggufscope.text import quoted

MAGIC = b"\x93NUMPY"
FORTRAN_KEY = "npy.fortran_order"
_TYPES = {"f2": "F16", "f4": "F32", "f8": "F64", "c8": "C64", "b1": "BOOL"}
_TYPES |= {f"{kind}{size}": f"{kind.upper()}{8 * size}" for kind in "iu" for size in (1, 2, 4, 8)}
# The header is a Python literal. Patterns read it, since the parser would recurse on a forged one.
_FIELDS = {"descr": r"""['"]([^'"]*)['"]""", "fortran_order": "(True|False)", "shape": r"\(((?:\d{1,19}L?,? *)*)\)"}


def read(source: Source, head: bytes, name: str) -> Part:
    start = 10 if head[6:7] == b"\x01" else 12
    end = start + int.from_bytes(head[8:start], "little")
    text = head[start:end].decode("latin-1")
    found = [re.search(rf"""['"]{key}['"] *: *{value}""", text, re.ASCII) for key, value in _FIELDS.items()]
    fields = [match[1] for match in found if match]
    if end > len(head) or len(fields) < len(_FIELDS):
        raise NotAModelError(f"{name} is a NumPy file whose header is cut or holds no plain array. Save it again.")
    dtype, is_fortran, shape = fields[0], fields[1] == "True", [int(size) for size in re.findall(r"\d+", fields[2])]
    if dtype[:1] not in "<>|" or dtype[1:] not in _TYPES:
        raise NotAModelError(f"{name} is a NumPy array of type {quoted(dtype)}. Save it as float32.")
    limits.DIMENSIONS.check(len(shape), name)

    part = Part(name, source, "npy", big_endian=dtype[0] == ">", header_bytes=end)
    part.metadata = {"npy.descr": to_value(dtype), FORTRAN_KEY: to_value(is_fortran)}
    key = re.sub(r"(?i)\.npy$", "", name) or name
    stored = tuple(shape[::-1] if is_fortran else shape)
    part.tensors = [Tensor(key, _TYPES[dtype[1:]], stored, name, end, prod(shape) * int(dtype[2:]))]
    part.findings += layout_faults(part, 1)
    if is_fortran and len(shape) > 1:
        message = f"{name} is in Fortran order, so it is shown with its axes reversed. A comparison turns it back."
        part.findings.append(Finding("info", "fortran-order", message, key))
    return part
