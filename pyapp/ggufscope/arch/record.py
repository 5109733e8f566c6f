"""What is known of one architecture. The records themselves are in `families`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from ggufscope.arch.keys import N_SWA, RMS_EPSILON

if TYPE_CHECKING:
    from ggufscope.arch.constraints import Constraint
    from ggufscope.arch.conversion import Step
    from ggufscope.arch.hparams import HParams
    from ggufscope.arch.parts import Tensors
    from ggufscope.model import Finding


@dataclass(frozen=True)
class Window:
    """Which layers see only the latest tokens. The file may override the period and the size."""

    every: int | None  # one layer in so many sees everything; 0 for none; None if the file must list them
    size: int = 0
    forced_size: int | None = None  # the file can then switch the window off, but not resize it
    full_first: bool = False
    only_with_layers: int | None = None


@dataclass(frozen=True)
class Cache:
    """What llama.cpp's code, rather than the file, says about it. A file may state a window that llama.cpp ignores."""

    # Which layers keep a state of fixed size instead of K and V. In "beside", each layer keeps both.
    state: Literal["none", "all", "beside", "without KV heads", "without KV heads or FFN", "interval"] = "none"
    window: Window | None = None
    first_shared: int | None = None  # layers from here on use the K and V of earlier ones
    from_config: bool = True  # False where config.json lays out the layers by fields that we do not read


@dataclass(frozen=True)
class Architecture:
    name: str  # in general.architecture
    tensors: Tensors
    keys: Sequence[str] = (RMS_EPSILON,)  # what llama.cpp requires, beside COMMON_KEYS
    more_keys: Callable[[HParams], list[str]] = lambda _: []  # those that it requires only of some models
    task: Literal["generate", "embed", "diffuse"] = "generate"  # only the first keeps a cache
    cache: Cache | None = field(default_factory=Cache)  # None if the estimate has to guess
    # What a plain run does with the last nextn_predict_layers. None if the architecture has no place for them.
    nextn: Literal["skipped", "loaded", "cached"] | None = None
    copies_embedding: bool = False  # a tied output is a tensor of its own, even on the CPU
    output_norm: str = "output_norm"

    # What llama.cpp accepts
    heads: Literal["required", "optional", "unused"] = "required"
    uneven_heads: bool = False  # values may have another size than keys
    full_rope: bool = False  # the whole of each head is rotated
    gating: Literal["by key", "by default"] | None = None  # the second has a fallback where expert_gating_func is 0
    one_expert_is_dense: bool = False
    experts_differ_by_layer: bool = False
    empty_layers: bool = False
    constraints: Sequence[Constraint] = ()  # on the values of keys
    limitation: Callable[[HParams], Iterator[Finding]] | None = None  # sound models that the reference build stops on
    later: Sequence[str] = ()  # tensors and keys that only later builds read

    # Its checkpoints
    model_types: Sequence[str] = ()  # in config.json; the name itself counts too, without -, _ and _text
    # "plain": one stack of text layers and one embedding, sized by the usual fields. "uniform": the layers are alike.
    checkpoint: Literal["plain", "uniform"] | None = None
    config_defaults: Mapping[str, int] = field(default_factory=dict)  # transformers', by GGUF key
    tokens_without_rows: int = 0  # past the end of the embedding
    conversion: Sequence[Step] | None = None  # beside stacking, splitting and fusing; None if it is not known
    # By fused tensor: how many runs of rows each hold a share of every part, as a key or a number. 0: rows alternate.
    interleaved: Mapping[str, int | str] = field(default_factory=dict)
    rewrites: Sequence[str] = ()  # keys for which the converter writes another number than config.json's

    @property
    def has_window(self) -> bool:
        """Any other attends to the whole context in llama.cpp, whatever its keys say."""
        return N_SWA in self.keys or bool(self.cache and self.cache.window)
