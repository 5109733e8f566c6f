"""What llama.cpp's converter does to tensors: the entries that records list, and what it does for any architecture."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from ggufscope.arch import keys as k
from ggufscope.arch import transforms as t
from ggufscope.arch.checkpoint.names import table
from ggufscope.arch.converter_classes import text_class
from ggufscope.arch.hparams import HParams
from ggufscope.arch.record import Architecture
from ggufscope.arch.tensor_names import layer_number
from ggufscope.arch.transforms import Context, Transform
from ggufscope.quants.block import Array

Condition = Callable[[Context], object]


@dataclass(frozen=True)
class Step:
    pattern: str  # for the GGUF's name, or that of the fused tensor that it is split from
    transform: Transform
    source: str = ""  # a pattern that the checkpoint's name must match
    when: Condition | None = None
    widens: bool = False  # a float16 source becomes float32 first


class Names:
    """Those that neither the model types nor the gguf package have, in the notation of checkpoint/names.py.

    A GGUF name that starts with `/` lies outside the layers, though its source is in one.
    """

    def __init__(self, *tables: str) -> None:
        self.tables = tables


@dataclass(frozen=True)
class Rename:
    """Of a checkpoint's name without `model.` and the like, before it is looked up."""

    pattern: str
    spelling: str
    # Added to the number that the pattern's first group holds, which then takes the place of {} in the spelling.
    offset: Callable[[HParams], int] | None = None

    def apply(self, name: str, source: HParams | None) -> str:
        if not self.offset:
            return re.sub(self.pattern, self.spelling, name)
        if not (source and (match := re.search(self.pattern, name))):
            return name
        return re.sub(self.pattern, self.spelling.format(int(match[1]) + self.offset(source)), name)


@dataclass(frozen=True)
class Derived:
    """A tensor that is made from several, or from one that has another use too. All go by GGUF's names.

    They are written as in a record's parts. A source that starts with `/` lies outside the layers. One that no GGUF
    has gets its name from a `Names`.
    """

    target: str
    sources: str
    transform: Transform | None = None
    when: Condition | None = None


@dataclass(frozen=True)
class Drop:
    """Tensors of the checkpoint that a GGUF does without."""

    pattern: str
    why: str
    when: Condition | None = None
    if_values: Callable[[Array, Context], object] | None = None  # of a small one, flattened


@dataclass(frozen=True)
class Unchecked:
    """Tensors of either side that the converter makes or uses in a way that is not followed here."""

    pattern: str
    why: str


@dataclass(frozen=True)
class Unknown:
    """Models of the architecture that another class converts, in a way that is not followed here."""

    when: Callable[[HParams, HParams], object]  # of the checkpoint and the GGUF


Entry = Step | Names | Rename | Derived | Drop | Unchecked | Unknown
E = TypeVar("E", bound=Entry)


def add_one(pattern: str = r"norm\.weight$", *, widens: bool = False) -> Step:
    return Step(pattern, t.ADD_ONE, widens=widens)


def transpose(pattern: str, source: str = "") -> Step:
    return Step(pattern, t.TRANSPOSE, source)


def is_set(field: str, default: bool = False) -> Condition:
    return lambda context: default if (value := context.hparams[0].config(field)) is None else value


def is_unset(field: str, default: bool = False) -> Condition:
    return lambda context: not is_set(field, default)(context)


def is_not_listed(field: str) -> Condition:
    """The tensor's layer, in a field that lists layers."""

    def is_absent(context: Context) -> bool:
        listed = context.hparams[0].config(field)
        return isinstance(listed, list) and layer_number(context.name) not in listed

    return is_absent


def is_class(*names: str) -> Condition:
    return lambda context: text_class(context.models[0]) in names


def in_first_layer(context: Context) -> bool:
    return layer_number(context.name) == 0


def in_keys(pattern: str, key: Callable[[str], str]) -> Drop:
    """`key` gives the GGUF's key from the tensor's name. It has all the values, or one for each layer."""

    def agree(values: Array, context: Context) -> bool:
        stated, layer = context.hparams[1].get(key(context.name)), layer_number(context.name) or 0
        stated = stated if isinstance(stated, list) else [stated]
        return bool(values.tolist() == (stated[layer : layer + 1] if values.size == 1 < len(stated) else stated))

    return Drop(pattern, "kept in the metadata", if_values=agree)


def _heads_of_latent(context: Context) -> int:
    return context.shape[0] if len(context.shape) == 3 else context.number(k.N_HEAD)


# Meta's and Mistral's own files have wq and wk, in llama.cpp's order.
PERMUTE_QK = Step(r"\.attn_[qk]\.(weight|bias|lora_b)$", t.REORDER, source=r"(?<!\.w[qk]\.weight)$")
GATHER_QKV = Step(r"\.attn_qkv\.", t.GATHER_QKV)
NEGATIVE_EXP = Step(r"\.ssm_a$", t.NEGATIVE_EXP)
WIDE_NEGATIVE_EXP = Step(r"\.ssm_a$", t.NEGATIVE_EXP, widens=True)
FIRST_HEADS = Step(r"\.ssm_a$", t.FIRST_HEADS)
TILE_VALUE_HEADS = Step(r"\.(attn_qkv|attn_gate|ssm_(a$|alpha|beta|dt|conv1d|out))", t.TILE_VALUE_HEADS)
# Only experts that are a bare parameter are transposed: MLX and quantizers make linear layers of them.
TRANSPOSE_EXPERTS = transpose(r"\.ffn_(gate_up|down)_exps\.weight$", r"(?<!_proj\.weight)$")
TRANSPOSE_DOWN_EXPERTS = Step(r"\.ffn_down_exps\.weight$", t.TRANSPOSE_EACH_EXPERT, source=r"mlp\.w2$")
TRANSPOSE_K_B = Step(r"\.attn_k_b\.weight$", t.TRANSPOSE_EACH_HEAD, source=r"kv_b")
DROP_FIRST_POSITIONS = Step(r"^position_embd\.", t.DROP_FIRST_POSITIONS)

FOR_PROJECTOR = "belongs in the projector's GGUF"
BUFFERS = Drop(
    r"\.(inv_freq|masked_bias|position_ids|token_type_ids)$|\.(attn|attention)\.bias$", "a buffer that is not trained"
)
CACHE_SCALES = Drop(r"attn\.[kv]_scale$", "a scale for a quantized cache")
PRETRAINING_HEADS = Drop(
    r"(^|\.)(pooler|cls\.predictions|cls\.seq_relationship|vocab_\w+|lm_head\.(dense|layer_norm|bias|decoder))\b",
    "a head for pretraining",
)
XIELU = in_keys(r"\.act_fn\.(alpha_[np]|beta|eps)$", lambda name: f"xielu.{name.rpartition('.')[2]}")
ZERO_BIASES = Drop(r"\.bias$", "a bias of zeros", if_values=lambda values, _: not np.any(values))
DENSE_MODULES = Unchecked(r"^dense_[23]\.", "It comes from a module of sentence-transformers, in a folder of its own.")
DECIDES = Unknown(lambda _, gguf: gguf.number(k.N_LAYER_DECISION))
CHATTERBOX = Unknown(lambda source, _: text_class(source.model) == "ChatterboxModel")
MADE = re.compile(r"(^|\.)rope_(freqs|factors_long|factors_short)\.weight$")  # from the configuration

# Layers that predict further tokens follow the others. What they share is repeated in each.
_MTP_PARTS = {
    "eh_proj": "fc",
    "enorm": "pre_fc_norm_embedding",
    "hnorm": "pre_fc_norm_hidden",
    "shared_head_norm": "norm",
}
MTP_LAYERS = Rename(r"^mtp\.layers\.([0-9]{1,9})\.", "layers.{}.", lambda source: source.n_layer)
MTP: list[Entry] = [
    MTP_LAYERS,
    Names(*(f"mtp_{role} mtp.{own}" for role, own in _MTP_PARTS.items())),
    *(Derived(f"nextn.{role}.weight", f"/mtp_{role}") for role in _MTP_PARTS),
]

# A fused tensor, and its parts in order.
FUSED = {
    "attn_qkv": ("attn_q", "attn_k", "attn_v"),
    "attn_gqkv": ("attn_gate", "attn_q", "attn_k", "attn_v"),
    "attn_k_v": ("attn_k", "attn_v"),
    "attn_kv_b": ("attn_k_b", "attn_v_b"),
    "attn_qkvz": ("attn_qkv", "attn_gate"),
    "attn_qkv_gate": ("attn_qkv", "attn_gate"),
    "qk_proj": ("q_proj", "k_proj"),  # of an indexer
    "ssm_beta_alpha": ("ssm_beta", "ssm_alpha"),
    "ssm_conv1d_qkv": ("ssm_conv1d_q", "ssm_conv1d_k", "ssm_conv1d_v"),
    "ffn_gate_up": ("ffn_gate", "ffn_up"),
    "ffn_gate_up_exps": ("ffn_gate_exps", "ffn_up_exps"),
    "ffn_gate_up_shexp": ("ffn_gate_shexp", "ffn_up_shexp"),
    **{f"hc_{block}_down_inject": (f"hc_{block}_down", f"hc_{block}_inject") for block in ("attn", "ffn")},
}


def entries_of(architecture: Architecture | None, kind: type[E]) -> list[E]:
    return [entry for entry in (architecture and architecture.conversion) or () if isinstance(entry, kind)]


def own_names(architecture: Architecture | None) -> dict[str, str]:
    return table(*(part for each in entries_of(architecture, Names) for part in each.tables))


def steps_for(
    architecture: Architecture | None, name: str, source: str = "", context: Context | None = None
) -> list[Step]:
    """`source` is the checkpoint's name. Without a context, the steps that have a condition are left out."""
    steps = (step for step in entries_of(architecture, Step) if re.search(step.pattern, name))
    return [
        step for step in steps if re.search(step.source, source) and (not step.when or (context and step.when(context)))
    ]


def transforms_for(architecture: Architecture | None, name: str) -> tuple[Transform, ...]:
    """Those that a tensor of this name gets in any model of the architecture."""
    return tuple(step.transform for step in steps_for(architecture, name))


def split_for(architecture: Architecture | None, fused: str, part: int, sizes: list[int]) -> Transform:
    runs = architecture.interleaved.get(fused, 1) if architecture else 1

    def groups(context: Context) -> int:
        return runs if isinstance(runs, int) else context.number(runs)

    if fused == "attn_qkvz":  # Q and K are equally wide, and so are V and the gate
        query, taken = (sizes[0] - sizes[1]) // 2, slice(3, 4) if part else slice(3)
        return t.split(fused, [query, query, sizes[1], sizes[1]], taken, lambda context: context.number(k.N_GROUP))
    return t.split(fused, sizes, slice(part, part + 1), _heads_of_latent if fused == "attn_kv_b" else groups)
