"""A config.json as transformers reads it, and the words of a record's notation in its terms."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ggufscope.arch import keys as k
from ggufscope.arch.checkpoint.model_type import ModelType, OwnWord, OwnWords
from ggufscope.arch.hparams import HParams
from ggufscope.arch.words import Words

# Fields that stand for each other. A type's own comes first.
_ALIASES = [f"{k.KEYS[key].fields} {more}".split() for key, more in (
    (k.N_EMBD, "n_embed"), (k.N_LAYER, ""), (k.N_HEAD, ""), (k.N_EXPERT, ""),
)]  # fmt: skip
_ALIASES += [pair.split() for pair in (
    "tie_word_embeddings tie_embedding", "n_shared_experts num_shared_experts", "n_groups mamba_n_groups",
    "conv_kernel mamba_d_conv", "use_conv_bias mamba_conv_bias", "n_positions max_position_embeddings",
)]  # fmt: skip
# The ends of classes' names.
_PREDICTING = ("ForCausalLM", "LMHeadModel", "ForMaskedLM", "ForConditionalGeneration", "ForPreTraining")
_HEADS = (*_PREDICTING, "ForSequenceClassification", "ForTokenClassification", "ForQuestionAnswering", "Model")


@dataclass(frozen=True, kw_only=True)
class Config(HParams):
    """The hyperparameters of a checkpoint whose text model is of a declared type, with that type's own fields."""

    type: ModelType
    section: str  # before the text model's fields in the metadata
    wrapper: str | None = None  # the outer model_type, where it is another
    wrapper_ties: bool | None = None  # None for a wrapper that we do not know

    def field_source(self, name: str) -> str | None:
        """The entry of the model's metadata that states a field."""
        names = (name, *(alias for aliases in _ALIASES if name in aliases for alias in aliases))
        return next((key for own in names if (key := f"{self.section}.{own}") in self.model.metadata), None)

    def field(self, name: str) -> Any:
        if name not in self._fields:
            key = self.field_source(name)
            self._fields[name] = self.model.get(key) if key else self.type.defaults.get(name)
        return self._fields[name]

    @cached_property
    def _fields(self) -> dict[str, Any]:
        return dict(self.supposed)

    def field_for(self, key: str) -> str | None:
        """Which of a key's fields this type has."""
        return next((name for name in k.KEYS.get(key, k.Key()).fields.split() if name in self.type.defaults), None)

    def _unstated(self, key: str) -> Any:
        return self.type.defaults.get(self.field_for(key) or "")

    @cached_property
    def by_layer(self) -> dict[tuple[int, str], Any]:
        """What per_layer_config states, whose layer numbers may have zeros in front."""
        start = f"{self.section}.per_layer_config."
        entries = ((key, *key[len(start) :].partition(".")) for key in self.model.metadata if key.startswith(start))
        return {(int(n), name): self.model.get(key) for key, n, _, name in entries if n.isdecimal() and len(n) < 10}

    @cached_property
    def states_by_layer(self) -> bool:
        return bool(self.by_layer) or f"{self.section}.per_layer_config" in self.model.metadata

    @cached_property
    def class_name(self) -> str:
        classes = self.model.get("config.architectures")
        return classes[0] if isinstance(classes, list) and classes and isinstance(classes[0], str) else ""

    @cached_property
    def head(self) -> str | None:
        """None unless the class is named as those of transformers are."""
        is_its_own = self.class_name[:3].lower() == (self.wrapper or self.type.name).replace("_", "")[:3].lower()
        is_its_own |= self.class_name.lower().startswith(self.type.class_prefix.lower() or self.type.name)
        return next((head for head in _HEADS if is_its_own and self.class_name.endswith(head)), None)

    @property
    def is_in_unknown_wrapper(self) -> bool:
        return bool(self.wrapper) and self.wrapper_ties is None

    @property
    def is_foreign(self) -> bool:
        """Whether its class may be one that we have not read."""
        return self.is_in_unknown_wrapper or (bool(self.class_name) and not self.head)

    @cached_property
    def labels(self) -> int:
        named, stated = sum(key.startswith("config.id2label.") for key in self.model.metadata), self.field("num_labels")
        return stated if type(stated) is int else named or 2

    @property
    def is_tied(self) -> bool:
        if not self.wrapper:
            return bool(self.field("tie_word_embeddings")) and not self.type.never_tied
        outer, inner = (self.model.get(f"{section}.tie_word_embeddings") for section in ("config", self.section))
        return bool(inner or (self.wrapper_ties if outer is None else outer))


class ConfigWords(Words):
    """A field of the type is a word too, and is 0 if it is null or no number."""

    def __init__(self, config: Config, layer: int = 0) -> None:
        super().__init__(config, layer)
        self.config = config

    def __missing__(self, word: str) -> int:
        own = self.config.type.words.get(word) or _DERIVED.get(word)
        if own:
            value = self.size(own) if isinstance(own, str) else own(self)
        elif word in self.config.type.defaults:
            value = self.stated(word)
        elif word in _HEADS:
            value = self.config.head == word
        else:
            return super().__missing__(word)
        self[word] = value
        return value

    def item(self, name: str) -> Any:
        """A field's value in this layer."""
        value = self.config.by_layer.get((self.layer, name), self.config.field(name))
        return (value[self.layer] if self.layer < len(value) else None) if isinstance(value, list) else value

    def stated(self, name: str, default: int = 0) -> int:
        value = self.item(name)
        return value if isinstance(value, int) else default

    def is_listed(self, name: str) -> bool:
        """In a field that lists layers by their numbers."""
        layers = self.config.field(name)
        return isinstance(layers, list) and self.layer in layers

    def number(self, key: str, default: int = 0) -> int:
        name = self.config.field_for(key) or ""
        return (self[name] if name in self.config.type.words else name and self.stated(name)) or default

    def tensor(self, name: str) -> None:
        """config.json alone says what there must be."""


def _is_dense(w: ConfigWords) -> int:
    fields = w.config.type.defaults
    if "mlp_layer_types" in fields and (kind := w.item("mlp_layer_types")):
        return bool(kind == "dense")
    if "decoder_sparse_step" in fields:
        return w.is_listed("mlp_only_layers") or (w.layer + 1) % (w["decoder_sparse_step"] or 1)
    return w.layer < w["n_layer_dense"]


def _head_size(*latent: str) -> OwnWord:
    def size(w: ConfigWords) -> int:
        is_latent = "kv_lora_rank" in w.config.type.defaults
        return (sum(w[name] for name in latent) if is_latent else w.number(k.N_EMBD_HEAD_K)) or w.size("n_embd/n_head")

    return size


_DERIVED: OwnWords = {
    "n_layer": lambda w: w.number(k.N_LAYER),
    "n_main_layer": "n_layer",
    "n_layer_nextn": "0",
    "n_layer_dense": lambda w: w.number(k.N_LAYER_DENSE),
    "n_vocab": "vocab_size",
    "n_cls_out": lambda w: w.config.labels,
    "predicts": lambda w: w.config.head in _PREDICTING,
    "unnamed_class": lambda w: not w.config.class_name,
    "leading_dense": _is_dense,
    "router": lambda w: w.holds("n_expert !leading_dense"),
    "recurrent": "0",
    "n_head_kv": lambda w: 0 if w["recurrent"] else w.number(k.N_HEAD_KV, w["n_head"]),
    "n_embd_head_k": _head_size("qk_nope_head_dim", "qk_rope_head_dim"),
    "n_embd_head_v": _head_size("v_head_dim"),
    "n_rot": lambda w: w.stated("qk_rope_head_dim"),
    "d_inner": lambda w: w.stated("mamba_d_ssm") or w["n_embd"] * (w.stated("mamba_expand") or w.stated("expand")),
}
