"""The compute buffer: the most that one batch's intermediate results take at once.

llama.cpp finds it by laying out its graph. This is a rule of thumb, whose measured error is in docs/run.md.
"""

from dataclasses import dataclass

from ggufscope.arch import keys as k
from ggufscope.arch.caches import Cache
from ggufscope.arch.hparams import HParams
from ggufscope.arch.summary import token_embedding
from ggufscope.arch.tensor_names import layer_number
from ggufscope.arch.words import Words
from ggufscope.memory.cache import LayerCache

_INDEX_BYTES = 64  # for each token: its id, its position and its place in the cache


@dataclass(frozen=True)
class Widths:
    """Float32 numbers for each token."""

    hidden: int
    inner: int  # alive at once in the widest block
    logits: int
    scores: float  # for each token of the context too

    def bytes(self, batch: int, masks: list[int], copied: int) -> int:
        """`masks` has the length of each float16 attention mask, and `copied` the bytes of cache that are converted."""
        outside_attention = 4 * batch * (max(self.logits, self.inner) + 5 * self.hidden)
        in_attention = 4 * batch * (round(self.scores * max(masks, default=0)) + 6 * self.hidden) + copied
        return max(outside_attention, in_attention) + batch * (2 * sum(masks) + _INDEX_BYTES)

    def input_bytes(self, batch: int, masks: list[int]) -> int:
        """What stays in RAM when a GPU does the work."""
        return batch * (8 * self.hidden + 2 * sum(masks))


def widths_of(hparams: HParams, layers: list[LayerCache], *, predicts: bool) -> Widths | None:
    embedding = token_embedding(hparams.model) or hparams.model.tensors.get("output.weight")
    if embedding is None:
        return None
    in_layers = [tensor for tensor in hparams.model.tensors.values() if layer_number(tensor.name) is not None]
    shapes = {tensor.shape for tensor in in_layers}
    matrices = [shape for shape in shapes if len(shape) == 2 and embedding.rows not in shape]
    rows, cols = (max((shape[axis] for shape in matrices), default=0) for axis in (0, 1))
    is_gated = rows != cols or any("gate" in tensor.name for tensor in in_layers)
    dense = rows + (2 * cols if is_gated else embedding.cols)
    used = hparams.number(k.N_EXPERT_USED)
    routed = max((used * (shape[1] + shape[2]) for shape in shapes if len(shape) == 3), default=0)
    # In latent attention each head's query is widened to the size of the key, and copied.
    key = max((each.attention.key for each in layers if each.attention and not each.attention.value), default=0)
    queries = key and hparams.number(k.N_HEAD) * (2 * key + hparams.number(k.MLA_HEAD_SIZES[0]))
    return Widths(embedding.cols, max(dense, routed, queries), embedding.rows * predicts, _scores(hparams, layers))


def _scores(hparams: HParams, layers: list[LayerCache]) -> float:
    """Flash attention keeps none. An indexer has its scores and further masks; without flash, the mask is float32."""
    cache = (hparams.architecture and hparams.architecture.cache) or Cache()
    if cache.flash_attention != "used":  # a bias is as large as the scores
        return hparams.number(k.N_HEAD) * (2 if cache.flash_attention == "unused" else 1) + 0.5
    if not any(layer.indexer or layer.compressed for layer in layers):
        return 0
    if cache.indexer and cache.indexer.scores_by_head:
        return 2 * hparams.number("attention.indexer.head_count") + 1.5
    ratios = [ratio for ratio in Words(hparams).items_of(k.COMPRESS_RATIOS) if ratio]
    return 2 / (hparams.number("attention.indexer.kpool") or min(ratios, default=1))
