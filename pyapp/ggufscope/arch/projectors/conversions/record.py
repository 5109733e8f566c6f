"""What is known of the conversion of one projector type. `settings.py` explains paths, and `names.py` the names."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ggufscope.arch.converter_classes import TEXT_SECTIONS
from ggufscope.arch.projectors.conversions.settings import Settings
from ggufscope.arch.projectors.record import Modality
from ggufscope.arch.transforms import Transform
from ggufscope.quants.block import Array

Formula = str | int | float | Callable[[Settings], Any]  # a string is a path, and a number a constant


class Either(NamedTuple):
    """Two values of a key, where the converter does not read the setting that the model goes by."""

    meant: Any
    written: Any


class Step(NamedTuple):
    name: str  # a pattern for the GGUF's name
    transform: Transform
    source: str = ""  # and one for the checkpoint's


class Drop(NamedTuple):
    pattern: str | Callable[[Settings], str | None]  # for the checkpoint's name
    why: str


HEADS = "num_attention_heads num_heads heads vt_num_attention_heads encoder_attention_heads n_heads"
LAYERS = "n_layers num_hidden_layers num_layers depth layers encoder_layers vt_num_hidden_layers"
EMBD = "hidden_size width vt_hidden_size d_model"
EPSILON, THETA = "attention.layer_norm_epsilon", "rope_theta rope_parameters.rope_theta"
SCALE, MERGE = "projector.scale_factor", "spatial_merge_size"
MIN_PIXELS, MAX_PIXELS = "image_min_pixels", "image_max_pixels"
PIXELS: dict[str, Formula] = {MIN_PIXELS: "@min_pixels", MAX_PIXELS: "@max_pixels"}
GROUPED_HEADS: dict[str, Formula] = {"attention.head_count_kv": "num_key_value_heads"}

_ALWAYS: dict[str, Formula] = {
    "embedding_length": EMBD,
    "feed_forward_length": "intermediate_size vt_intermediate_size encoder_ffn_dim",
    "block_count": LAYERS,
    "attention.head_count": HEADS,
    "attention.head_count_kv?": f"num_key_value_heads {HEADS}",
    "attention.head_dim?": lambda s: s.get("head_dim") or s.count(EMBD) // s.count(HEADS),
    EPSILON: "layer_norm_eps rms_norm_eps norm_eps",
    "projection_dim": " ".join([*(f"/{each}.hidden_size" for each in TEXT_SECTIONS), "/hidden_size /n_embd"]),
}
_COMMON_KEYS: dict[str, dict[str, Formula]] = {
    "vision": _ALWAYS
    | {
        "image_size": lambda s: s.count("image_size"),
        "patch_size": lambda s: s.count("patch_size"),
        "image_mean": "@image_mean",
        "image_std": "@image_std",
    },
    "audio": _ALWAYS | {"num_mel_bins": "num_mel_bins"},
}
_COMMON_DROPS = (
    Drop(r"\.(inv_freq|position_ids|num_batches_tracked)$", "a buffer that is not trained"),
    Drop(r"(vision_model|vision_tower)\.head\.", "the encoder's pooling head, which the model does not use"),
)


@dataclass(frozen=True)
class Conversion:
    name: str  # of the projector type
    modality: Modality
    towers: str  # a pattern for the checkpoint's tensors that belong to it
    names: Sequence[str]  # tables, of which the first with a row for a tensor counts
    steps: Sequence[Step] = ()
    drops: Sequence[Drop] = ()
    renumber: Callable[[str, Settings], str] | None = None  # a checkpoint's name, with the GGUF's number for its layer
    carries: Sequence["Conversion"] = ()  # others, whose tensors are written too but not their keys
    folds_batch_norm: bool = False
    token_rows: Mapping[str, Sequence[str]] = field(default_factory=dict)  # a tensor: the tokens that it embeds
    made: Mapping[str, Callable[[Settings], Array]] = field(default_factory=dict)

    sections: str = ""  # of config.json, if not the modality's own
    defaults: Mapping[str, Any] = field(default_factory=dict)  # by path: transformers', or else the converter's
    keys: Mapping[str, Formula] = field(default_factory=dict)  # without clip.MODALITY. One with `?` may be absent.
    absent: Mapping[str, Any] = field(default_factory=dict)  # what llama.cpp takes for a key that the GGUF lacks
    assumes: Mapping[str, Any] = field(default_factory=dict)  # by path: what llama.cpp does, having no key for it
    activation: str = "gelu"  # unless the configuration names another
    activation_from: str = "hidden_act hidden_activation activation_function"
    reads_activation: bool = True  # from clip.use_gelu and clip.use_silu

    @property
    def all_keys(self) -> dict[str, Formula]:
        own = {key.rstrip("?") for key in self.keys}
        common = {key: each for key, each in _COMMON_KEYS[self.modality].items() if key.rstrip("?") not in own}
        return {**common, **self.keys}

    @property
    def all_drops(self) -> list[Drop]:
        return [*self.drops, *_COMMON_DROPS]

    @property
    def all_sections(self) -> list[str]:
        return self.sections.split() or [f"{self.modality}_config", f"thinker_config.{self.modality}_config"]


def usual(n_embd: int, n_ff: int, n_layer: int, n_head: int, **others: Any) -> dict[str, Any]:
    sizes = {"hidden_size": n_embd, "intermediate_size": n_ff, "num_hidden_layers": n_layer}
    return {**sizes, "num_attention_heads": n_head, **others}


def normalized(mean: Sequence[float], std: Sequence[float] | None = None) -> dict[str, Any]:
    return {"@image_mean": list(mean), "@image_std": list(std or mean)}
