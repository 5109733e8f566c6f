"""Rules on a config.json by itself."""

import math
from collections.abc import Iterator

from ggufscope.arch import keys as k
from ggufscope.arch.checkpoint.config import Config
from ggufscope.arch.hparams import config_key
from ggufscope.arch.registry import config_of, hparams_of
from ggufscope.checks.checkpoint.stored import SAFETENSORS, has_own_code
from ggufscope.checks.rule import Rules, Subject, error, warning
from ggufscope.model import Finding
from ggufscope.text import plural, shorten

rules = Rules[Subject]()

# Fields with an item for each layer, and whether transformers also refuses one that is too long.
_PER_LAYER = {
    **dict.fromkeys(("layer_types", "mlp_layer_types", "intermediate_size", "activation_sparsity_pattern"), True),
    **dict.fromkeys(("no_rope_layers", "indexer_types", "num_attention_heads_per_layer"), False),
    **dict.fromkeys(("layers_block_type", "hybrid_override_pattern", "moe_intermediate_size", "moe_topk"), False),
}
_LISTS = ("intermediate_size", "moe_intermediate_size", "num_shared_experts", "num_experts")


def mistyped_fields(config: Config) -> Iterator[str]:
    """The keys of the sizes that are no whole numbers. Null and "auto" ask transformers for its own."""
    for name, default in config.type.defaults.items():
        value = config.field(name)
        if isinstance(default, bool | float) or (isinstance(default, str) and default != "auto") or "types" in name:
            continue
        items = value if isinstance(value, list) and name in _LISTS else [value]
        if not all(item in (None, "auto") or (type(item) is int and -1 <= item < 2**32) for item in items):
            yield config.field_source(name) or name


@rules.rule("config-value", formats=SAFETENSORS)
def fields_are_usable_numbers(subject: Subject) -> Iterator[Finding]:
    config, hparams = config_of(subject.model), hparams_of(subject.model)
    sources = (hparams.source(name) for name in (k.ROPE_BASE, k.RMS_EPSILON, k.NORM_EPSILON) if config)
    for source in dict.fromkeys(filter(None, sources)):
        value = subject.model.get(source)
        if isinstance(value, str) or (isinstance(value, float) and not 0 <= value < math.inf):
            yield error(
                f"{source.removeprefix('config.')} in config.json is {shorten(repr(value), 40)}, so the model fails or "
                "gives garbage. Write a positive number, without quotes.",
                key=source,
            )
    if config and (key := next(mistyped_fields(config), None)):
        yield error(
            f"{key.removeprefix('config.')} in config.json is {shorten(repr(subject.model.get(key)), 40)}, which is no "
            "size, so transformers refuses config.json. Write a whole number, without quotes or a decimal point.",
            key=key,
        )


@rules.rule("config-list-length", formats=SAFETENSORS)
def lists_have_an_item_for_each_layer(subject: Subject) -> Iterator[Finding]:
    model, hparams, config = subject.model, hparams_of(subject.model), config_of(subject.model)
    source = hparams.source(k.N_LAYER)
    stated = hparams.count(k.N_LAYER) if source else config and config.field("num_hidden_layers")
    if not isinstance(stated, int) or (not config and has_own_code(model)):
        return
    for name, is_exact in _PER_LAYER.items():
        # transformers holds only layer_types to this for every type.
        key = (config_key(model, name) or "") if hparams.architecture or name == "layer_types" else ""
        items = model.metadata[key].content if key else None
        is_list = isinstance(items, list) or (isinstance(items, str) and "pattern" in name)
        if not is_list or not items or (source and source.rpartition(".")[0] != key.rpartition(".")[0]):
            continue
        # Code that we have not read may list the layers that predict further tokens.
        may_go_on = has_own_code(model) or not config or config.type.lists_prediction_layers
        further = hparams.number(k.N_NEXTN) if may_go_on else 0
        if len(items) in (stated, stated + further):
            continue
        said = f"{name} in config.json has {plural(len(items), 'item')} for {plural(stated, 'layer')}"
        mend = "After pruning or stacking layers, keep the item of each layer that is left."
        if is_exact or len(items) < stated:
            yield error(f"{said}, so transformers refuses config.json. {mend}", key=key)
        else:
            yield warning(f"{said}, so a layer may get the item of another. {mend}", key=key)
