"""The compute buffer: the most that one batch's intermediate results take at once.

llama.cpp finds it by laying out its graph. This is a rule of thumb, whose measured error is in docs/run.md.
"""

from dataclasses import dataclass

from ggufscope.arch.summary import token_embedding
from ggufscope.arch.tensor_names import layer_number
from ggufscope.model import Model


@dataclass(frozen=True)
class Widths:
    """Numbers for each token."""

    hidden: int
    inner: int  # alive at once in the widest block
    logits: int

    def bytes(self, batch: int, masks: list[int], copied: int) -> int:
        """`masks` has the length of each attention mask, and `copied` the bytes of cache that attention converts."""
        token = 4 * batch
        peak = max(
            token * (self.logits + 2 * self.hidden),
            token * (self.inner + 3 * self.hidden + sum(masks) // 2),
            # The masks in float32, while one is copied to float16.
            token * (5 * self.hidden + sum(masks) + max(masks, default=0) // 2) + copied,
        )
        return 2 * peak  # what llama-fit-params reports, which is the figure to match

    def input_bytes(self, batch: int, masks: list[int]) -> int:
        """What stays in RAM when a GPU does the work."""
        return 4 * batch * (2 * self.hidden + sum(masks))


def widths_of(model: Model, experts_used: int, *, predicts: bool) -> Widths | None:
    embedding = token_embedding(model)
    if embedding is None:
        return None
    in_layers = [tensor for tensor in model.tensors.values() if layer_number(tensor.name) is not None]
    shapes = {tensor.shape for tensor in in_layers}
    matrices = [shape for shape in shapes if len(shape) == 2 and embedding.rows not in shape]
    rows, cols = (max((shape[axis] for shape in matrices), default=0) for axis in (0, 1))
    is_gated = rows != cols or any("gate" in tensor.name for tensor in in_layers)
    dense = rows + (2 * cols if is_gated else embedding.cols)
    routed = max((experts_used * (shape[1] + shape[2]) for shape in shapes if len(shape) == 3), default=0)
    return Widths(embedding.cols, max(dense, routed), embedding.rows * predicts)
