"""What llama.cpp's converter calls a checkpoint's tensors.

A name is looked up in the record's own tables, in those of its model types, and then in the gguf package's.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, cached_property

from ggufscope.arch import conversion
from ggufscope.arch.checkpoint.names import table
from ggufscope.arch.conversion import Rename
from ggufscope.arch.hparams import HParams
from ggufscope.arch.registry import ARCHITECTURES, MODEL_TYPES
from ggufscope.arch.shapes import entries

_Table = dict[str, list[str]]  # from a checkpoint's name to GGUF's

# What wrappers and base models put before a name.
_ROOTS = re.compile(
    r"(?:(?:model|language_model|text_model|thinker|llm|transformer|backbone|gpt_neox|ernie|lfm2?|base_lm"
    r"|bert|roberta|distilbert|nomic_bert)\.)*"
)
_LAYER = re.compile(r"(.*?)\.([0-9]{1,9})\.(.+)")
# The number of an expert, or of anything else that the converter stacks.
_INDEX = re.compile(
    r"(?:(?<=experts)|(?<=\.moe)|(?<=\.norms)|(?<=_projections)|(?<=embedding))\.(?:shard_)?(\d{1,9})(?=\.)", re.ASCII
)
_LORA = re.compile(r"base_model\.model\.(.+)\.lora_(?:embedding_)?([AB])(?:\.weight)?")
# Respellings that the converter makes before it looks a name up.
_RESPELT = {
    r"(?<=Norm)\.gamma$": ".weight",
    r"(?<=Norm)\.beta$": ".bias",
    r"e_score_correction_bias$": "e_score_correction.bias",
    r"\.dt_bias$": ".dt_proj.bias",
    r"_proj_bias$": "_proj.bias",
    r"\.(expert_bias|router_bias)$": r".\1.bias",
}
# What the gguf package's tables lack, mostly since the converter takes it apart. By the end of the module's name.
_UNLISTED = {
    r"W_pack|wqkv|query_key_value|qkv_proj": ["attn_qkv"],
    r"in_proj_qkvz": ["attn_qkvz"],
    r"kv_b_proj|wkv_b": ["attn_kv_b"],
    r"experts\.gate_up_proj|moe\.input_linear": ["ffn_gate_up_exps"],
    r"switch_mlp\.gate_proj|experts\.(w1|gate_proj)": ["ffn_gate_exps"],
    r"switch_mlp\.(up_proj|fc1)|experts\.(w3|up_proj)": ["ffn_up_exps"],
    r"switch_mlp\.(down_proj|fc2)|experts\.(w2|down_proj)": ["ffn_down_exps"],
    r"shared_mlp\.input_linear": ["ffn_gate_up_shexp", "ffn_gate_up"],
    r"shared_mlp\.output_linear": ["ffn_down"],
    r"mlp\.(gate_up|up_gate)_proj": ["ffn_gate_up"],
    r"router\.scale": ["ffn_gate_inp.scale"],
    r"per_expert_scale": ["ffn_down_exps.scale"],
}
_UNLISTED_PATTERNS = [(re.compile(rf"(?:^|\.)(?:{end})$"), names) for end, names in _UNLISTED.items()]


def unwrapped(name: str) -> str:
    return _ROOTS.sub("", name, count=1)


def renamed(renames: list[Rename], name: str, source: HParams | None) -> str:
    name = unwrapped(name)
    for rename in renames:
        name = rename.apply(name, source)
    return name


def stack_index(name: str) -> int | None:
    match = _INDEX.search(name)
    return int(match[1]) if match else None


def _module(name: str) -> tuple[str, str]:
    """And its ending, if that is .weight or .bias."""
    module, dot, ending = name.rpartition(".")
    return (module, dot + ending) if ending in ("weight", "bias") else (name, "")


@cache
def declared_roles(architecture: str) -> frozenset[str]:
    """The record's tensors, without their layers."""
    if not (record := ARCHITECTURES.get(architecture)):
        return frozenset()
    parts = (part for each in (record.tensors.outside, *record.tensors.stacks.values()) for _, part in each)
    return frozenset(name for part in parts for name, _, _ in entries(part))


@cache
def _package_table(architecture: str) -> _Table:
    """With {bid} for the layer. The package lacks the newest architectures, and some tensors of the others."""
    import gguf

    known = next((arch for arch, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture), None)
    listed = set(gguf.MODEL_TENSORS.get(known, ())) if known is not None else set()
    modules = {_module(role)[0] for role in declared_roles(architecture)}
    modules |= {part for whole, parts in conversion.FUSED.items() if whole in modules for part in parts}
    names = gguf.TensorNameMap
    own = names.arch_block_mappings_cfg.get(known, {}) if known is not None else {}
    found: _Table = defaultdict(list)
    # Of two tensors with one name, the converter takes the later.
    tensors = reversed({**names.mappings_cfg, **names.block_mappings_cfg, **own}.items())
    for tensor, sources in sorted(tensors, key=lambda entry: entry[0] not in listed):
        name = gguf.TENSOR_NAMES[tensor]
        if tensor in listed or (name.rpartition("{bid}.")[2] in modules and not tensor.name.startswith(("V_", "A_"))):
            for source in (name, *sources):
                found[source].append(name)
    return dict(found)


def _reversed(names: Mapping[str, str]) -> _Table:
    """For the notation, see checkpoint/names.py."""
    found: _Table = defaultdict(list)
    for own, sources in names.items():
        for source in sources.replace("/", "").split("|"):
            if source.endswith("."):
                found[source[:-1]].append(own if _module(own)[1] else f"{own}.weight")
                found[f"{source[:-1]}_bias"].append(f"{own}.bias")
                continue
            found[source].append(own)
            for ending in (".weight", ".bias") * (not _module(own)[1]):
                found[source + ending].append(own + ending)
    return dict(found)


def _for_stack(names: Mapping[str, str], stack: str) -> _Table:
    return _reversed({**names, **{key[len(stack) + 1 :]: own for key, own in names.items() if key.startswith(stack)}})


@cache
def _declared_tables(architecture: str, model_type: str) -> list[tuple[dict[str, tuple[str, _Table]], _Table]]:
    """Each has its stacks, by the checkpoint's prefix and with GGUF's, and then what lies outside them."""
    if not (record := ARCHITECTURES.get(architecture)):
        return []
    namings: list[tuple[Iterable[tuple[str, str]], Mapping[str, str]]] = [
        ([("blk", prefix) for prefix in ("layers", "blocks", "h")], conversion.own_names(record))
    ]
    kinds = record.model_types or (MODEL_TYPES[model_type][1:] if model_type in MODEL_TYPES else ())
    for kind in sorted((each for each in kinds if each.defaults), key=lambda each: each.name != model_type):
        namings.append((kind.naming.stacks.items(), {**kind.naming.names, **table(*kind.names)}))
        namings += [(other.stacks.items(), other.names)] if (other := kind.other_naming) else []
    return [
        ({unwrapped(prefix): (stack, _for_stack(names, stack)) for stack, prefix in stacks}, _reversed(names))
        for stacks, names in namings
    ]


class ConvertedNames:
    """For a GGUF of one architecture. Without the checkpoint's hyperparameters, nothing moves to another layer."""

    def __init__(self, architecture: str, source: HParams | None = None) -> None:
        self._architecture, self._source = architecture, source
        self._known: dict[str, list[str]] = {}

    @cached_property
    def _renames(self) -> list[Rename]:
        return conversion.entries_of(ARCHITECTURES.get(self._architecture), Rename)

    def candidates(self, name: str) -> list[str]:
        """The likeliest first. All the experts of a layer get the same."""
        name = _INDEX.sub(".*", name)
        if name not in self._known:
            self._known[name] = list(dict.fromkeys(self._look_up(name)))
        return self._known[name]

    def _look_up(self, name: str) -> Iterator[str]:
        if half := _LORA.fullmatch(name):
            yield from (f"{each}.lora_{half[2].lower()}" for each in self._look_up(f"{half[1]}.weight"))
            return
        bare = renamed(self._renames, name, self._source)
        model_type = getattr(getattr(self._source, "type", None), "name", "")
        for stacks, outside in _declared_tables(self._architecture, model_type):
            yield from self._declared(bare, stacks, outside)
        for pattern, spelling in _RESPELT.items():
            bare = re.sub(pattern, spelling, bare)
        yield from self._in_package(bare.replace(".*.", "."))

    def _declared(self, name: str, stacks: dict[str, tuple[str, _Table]], outside: _Table) -> list[str]:
        if (layer := _LAYER.fullmatch(name)) and layer[1] in stacks:
            stack, names = stacks[layer[1]]
            roles = self._as_listed(names.get(layer[3], []))
            return [role[1:] if role.startswith("/") else f"{stack}.{layer[2]}.{role}" for role in roles]
        return self._as_listed(outside.get(name, []))

    def _as_listed(self, found: list[str]) -> list[str]:
        """Under the ending that llama.cpp reads. Of several, those that the architecture has."""
        roles = declared_roles(self._architecture)
        endings = ((role, _module(role)[0], f"{role}.weight") for role in found)
        spelt = [next((each for each in forms if each in roles), forms[0]) for forms in endings]
        return [role for role in spelt if role in roles] or spelt

    def _in_package(self, name: str) -> Iterator[str]:
        if not (names := _package_table(self._architecture)):
            return
        layer = _LAYER.fullmatch(name)
        forms = [name, f"{layer[1]}.{{bid}}.{layer[3]}"] if layer else [name]
        for root in ("model.", "", "transformer.", "backbone.", "gpt_neox."):
            for form in forms:
                module, ending = _module(root + form)
                found = [
                    *(each + end for each in names.get(root + form, ()) for end in ("", ".weight")),
                    *(each + end for each in names.get(module, ()) if ending for end in self._endings(each, ending)),
                ]
                yield from (each.replace("{bid}", layer[2]) if layer else each for each in found)
        if layer and re.fullmatch(r"(\w+\.)?(layers?|blocks|h)", layer[1]):
            module, ending = _module(layer[3])
            for pattern, gguf_names in _UNLISTED_PATTERNS:
                if pattern.search(module):
                    roles = (each if "." in each else each + (ending or ".weight") for each in gguf_names)
                    yield from (f"blk.{layer[2]}.{role}" for role in roles)

    def _endings(self, name: str, ending: str) -> tuple[str, ...]:
        is_bare = name.rpartition("{bid}.")[2] in declared_roles(self._architecture)
        return (ending, "") if is_bare else (ending,)
