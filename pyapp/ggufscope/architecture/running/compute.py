"""The compute buffer: the most that one batch's intermediate results take at once.

llama.cpp finds it by laying out its graph. This is a rule of thumb, whose measured error is in docs/run.md.
"""

from dataclasses import dataclass

from ggufscope.architecture import roles
from ggufscope.architecture.running.cache import BATCH, cells
from ggufscope.architecture.summary import token_embedding
from ggufscope.model import Model


@dataclass(frozen=True)
class Widths:
    """Numbers for each token."""

    hidden: int
    inner: int  # alive at once in the widest block
    logits: int

    def bytes(self, context: int, *, masked: bool) -> int:
        mask = cells(context) if masked else 0
        peak = max(
            self.logits + 2 * self.hidden,
            self.inner + 3 * self.hidden + mask // 2,
            5 * self.hidden + mask * 3 // 2,  # the mask in float32, while it is copied to float16
        )
        # llama-fit-params reports twice this peak for a model that predicts tokens, and is the figure to match.
        return 4 * min(BATCH, context) * peak * (2 if self.logits else 1)


def widths_of(model: Model, experts_used: int, *, predicts: bool) -> Widths | None:
    embedding = token_embedding(model)
    if embedding is None:
        return None
    shapes = {tensor.shape for tensor in model.tensors.values() if roles.layer_number(tensor.name) is not None}
    matrices = [shape for shape in shapes if len(shape) == 2 and embedding.rows not in shape]
    dense = max((rows for rows, _ in matrices), default=0) + 2 * max((cols for _, cols in matrices), default=0)
    routed = max((experts_used * (shape[1] + shape[2]) for shape in shapes if len(shape) == 3), default=0)
    return Widths(embedding.cols, max(dense, routed), embedding.rows * predicts)
