"""What llama.cpp's code, rather than the file, says about an architecture's cache. `memory` works out the sizes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from ggufscope.arch.hparams import HParams


@dataclass(frozen=True)
class Window:
    """Which layers see only the latest tokens. The file may list them, or give another period, and another size."""

    every: int | None  # one layer in so many sees everything; 0 for none; None if the file must list them
    size: int = 0
    forced_size: int | None = None  # the file can then switch the window off, but not resize it
    forced_layers: bool = False  # the file's pattern is not read
    full_first: bool = False
    only_with_layers: int | None = None


@dataclass(frozen=True)
class Indexer:
    """Sparse attention keeps one more key for each token, by which it chooses the tokens to attend to."""

    # Whether a layer of full attention has an indexer of its own, where the file does not list them.
    in_layer: Callable[[HParams, int], bool] = lambda _hparams, _layer: True
    forced_layers: bool = False  # the file's list is not read
    pooled_rows: int = 1  # keys for each token, where the file has it pool them
    with_value: bool = False  # room for one head's value is kept too
    scores_by_head: bool = False  # its heads' scores are all in memory at once
    rotated: bool = False  # by a Hadamard matrix, whatever the cache type


@dataclass(frozen=True)
class Cache:
    """A file may state a window that llama.cpp ignores."""

    # Which layers keep a state of fixed size instead of K and V. In "beside", each layer keeps both.
    state: Literal["none", "all", "beside", "without KV heads", "without KV heads or FFN", "interval"] = "none"
    window: Window | None = None
    interval: int | None = 4  # between layers of attention, unless the file says; None if it must
    # What the state holds. The keys tell that of Mamba, RWKV, the delta rule and a short convolution.
    state_of: Literal["keys", "linear attention", "convolved Q and K", "convolved K, V and outputs"] = "keys"
    first_shared: int | None = None  # layers from here on use the K and V of earlier ones
    with_nextn: bool = False  # NextN layers get K and V too, though a plain run does not load them
    indexer: Indexer | None = None
    # Beside its window, a layer keeps one row for each compress_ratios tokens: its own, or that of a source layer.
    compressed: Literal["own", "shared"] | None = None
    # Layers that run several times have a cache for each pass. block_count counts the "layers" or the "passes".
    loops: Literal["layers", "passes"] | None = None
    router: bool = False  # one more layer, with one head, attends to choose each token's adapter
    # Where it is "unused", for a bias on the scores, a quantized cache is still taken.
    flash_attention: Literal["used", "unused", "refused"] = "used"
    unless: Callable[[HParams], bool] = lambda _: False  # true of models that keep nothing
    from_config: bool = True  # False where config.json lays out the layers by fields that we do not read


NO_CACHE = Cache(unless=lambda _: True)
