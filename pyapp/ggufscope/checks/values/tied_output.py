"""An output layer that was trained apart from the embedding, in a checkpoint that ties the two."""

from collections.abc import Iterator

import numpy as np

from ggufscope.arch import summary
from ggufscope.arch.tensor_names import is_output
from ggufscope.checks.rule import Subject
from ggufscope.checks.values.reading import Reading
from ggufscope.model import Finding

_FLOATS = ("F64", "F32", "F16", "BF16")
_SUMMING, _ROUNDING = 1e-6, 2.0**-8  # of a row's norm: in a copy, and in a copy of another type
_TINY = 1e-6  # F16 rounds small weights more coarsely


def findings(subject: Subject, readings: list[Reading]) -> Iterator[Finding]:
    """By the norms of their rows, which the scan has anyway."""
    model = subject.model
    tables = [each for each in readings if each.row_norms is not None and each.tensor.type in _FLOATS]
    output = next((each for each in tables if is_output(each.key)), None)
    if not output or model.format != "safetensors" or subject.kind != "model":
        return
    stored = summary.token_embedding(model)
    embedding = next((each for each in tables if stored and each.key == stored.name), None)
    if not embedding or embedding.tensor.shape != output.tensor.shape or not summary.summarise(model).tied_embeddings:
        return
    assert output.row_norms is not None and embedding.row_norms is not None
    read = np.isfinite(output.row_norms) & np.isfinite(embedding.row_norms)
    rtol, atol = (_SUMMING, 0.0) if output.tensor.type == embedding.tensor.type else (_ROUNDING, _TINY)
    differing = np.flatnonzero(read & ~np.isclose(output.row_norms, embedding.row_norms, rtol, atol))
    if len(differing):
        message = (
            f"config.json ties the output to the embedding, but {output.key} differs from {embedding.key} in "
            f"{len(differing):,} of the {int(read.sum()):,} rows that were compared. transformers then keeps both, "
            "but vLLM, mlx-lm and older transformers discard one, and with it what was trained. Set "
            "tie_word_embeddings to false."
        )
        yield Finding("warning", "tied-output-differs", message, output.key, at=[int(differing[0]), 0])
