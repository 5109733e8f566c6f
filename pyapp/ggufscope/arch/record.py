"""What is known of one architecture. The records themselves are in `families`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from ggufscope.arch.caches import Cache
from ggufscope.arch.keys import N_SWA, RMS_EPSILON
from ggufscope.arch.settings.record import Settings

if TYPE_CHECKING:
    from ggufscope.arch.checkpoint.model_type import ModelType
    from ggufscope.arch.constraints import Constraint
    from ggufscope.arch.conversion import Entry
    from ggufscope.arch.decoder import Decoder
    from ggufscope.arch.hparams import HParams
    from ggufscope.arch.parts import Tensors
    from ggufscope.model import Finding

DEFAULT_ROPE_BASE = 10_000
NEW = ("general.architecture",)  # for `recent`: older builds lack the architecture itself


@dataclass(frozen=True)
class Rope:
    """How the family's models are trained. llama.cpp takes a default, without a word, for what a file leaves out."""

    base: float = DEFAULT_ROPE_BASE  # a usual one
    base_swa: float | None = None  # where the layers with a window have their own
    context: int | None = None  # the longest that they reach with that base, without scaling or factors
    partial: bool = False  # only part of each head is rotated
    swa_keys: Sequence[str] = ()  # those without which the layers with a window get the values of the others
    sections: Literal["required", "for images"] | None = None  # of M-RoPE. Without the second, text is still right
    by_pre: Mapping[str, Rope] = field(default_factory=dict)  # families that share the architecture, by pre-tokenizer


@dataclass(frozen=True)
class Quantized:
    """Where its converter class treats a quantized checkpoint otherwise than most."""

    own: Mapping[str, str] = field(default_factory=dict)  # the schemes that it reads itself, with the type each becomes
    only_own: bool = False  # it never calls the common readers
    unordered_nvfp4: bool = False  # NVFP4 bypasses its reordering of Q and K
    makes_ternary: bool = False  # it rounds every matrix to three values, also one that has been rounded


@dataclass(frozen=True)
class Architecture:
    name: str  # in general.architecture
    tensors: Tensors
    keys: Sequence[str] = (RMS_EPSILON,)  # what llama.cpp requires, beside COMMON_KEYS
    more_keys: Callable[[HParams], list[str]] = lambda _: []  # those that it requires only of some models
    # To "translate" is to decode from an encoder's output. To "embed" and to "diffuse" need no cache.
    task: Literal["generate", "translate", "embed", "diffuse", "speak", "decide"] = "generate"
    spec_type: str | None = None  # llama.cpp's --spec-type, if it only drafts tokens for another model
    cache: Cache | None = field(default_factory=Cache)  # None if the estimate has to guess
    # The last nextn_predict_layers, which a plain run checks and then skips. None if there is no place for them.
    # "or ordinary": without their first tensor they count as ordinary layers.
    nextn: Literal["optional", "required", "or ordinary"] | None = None
    output_norm: str = "output_norm"
    forward: Decoder | None = None  # None if it cannot be traced

    # What llama.cpp accepts
    heads: Literal["required", "optional", "unused"] = "required"
    uneven_heads: bool = False  # values may have another size than keys
    full_rope: bool = False  # the whole of each head is rotated
    gating: Literal["by key", "by default"] | None = None  # the second has a fallback where expert_gating_func is 0
    one_expert_is_dense: bool = False
    empty_layers: bool = False
    constraints: Sequence[Constraint] = ()  # on the values of keys
    limitation: Callable[[HParams], Iterator[Finding]] | None = None  # sound models that the reference build stops on
    recent: Sequence[str] = ()  # keys and tensors, with * for a layer, that older builds do not take

    # What its published models have, and llama.cpp does without
    rope: Rope = field(default_factory=Rope)
    untied_from: int | None = None  # the n_embd from which they have an output of their own

    # Its checkpoints
    # Those that the converter makes it from; * is ForCausalLM and + ForConditionalGeneration. A class that becomes
    # one of several architectures, by what else its configuration says, stands under the usual one.
    classes: str = ""
    model_types: Sequence[ModelType] = ()  # of config.json; the name itself is one too, without -, _ and _text
    tokens_without_rows: int = 0  # past the end of the embedding
    conversion: Sequence[Entry] | None = None  # beside stacking, splitting and fusing; None if it is not known
    # By fused tensor: how many runs of rows each hold a share of every part, as a key or a number. 0: rows alternate.
    interleaved: Mapping[str, int | str] = field(default_factory=dict)
    settings: Settings = field(default_factory=Settings)
    quantized: Quantized = field(default_factory=Quantized)

    @property
    def has_window(self) -> bool:
        """Any other attends to the whole context in llama.cpp, whatever its keys say."""
        return N_SWA in self.keys or bool(self.cache and self.cache.window)
