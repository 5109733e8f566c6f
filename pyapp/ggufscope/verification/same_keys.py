"""The keys of two GGUFs, or the configurations of two checkpoints, which must come to the same."""

import re
from typing import Any

from ggufscope.arch import keys as k
from ggufscope.arch.kinds import kind_of
from ggufscope.arch.registry import architecture_name, architecture_of
from ggufscope.arch.settings import rope
from ggufscope.arch.settings.opening import converts_to, reading_of
from ggufscope.arch.settings.reading import Reading, is_close
from ggufscope.arch.settings.record import ANY, UnknownError
from ggufscope.compare.config_keys import is_same, shown
from ggufscope.compare.metadata import lacks_config, same_value
from ggufscope.formats.gguf_values import taking
from ggufscope.model import Model, Severity
from ggufscope.text import some
from ggufscope.verification.key_verdict import KeyVerdict, scalar

_OTHER_SETTINGS = ("adapter.", "diffusion.", "prism.", "vision.", "controlvector.")  # outside the architecture's keys
# Fields of config.json that say how a checkpoint was made, stored or run, and what the tokenizer has too.
_BOOKKEEPING = re.compile(
    r"(^|\.)(_\w+|\w*quantization\w*|compression_config|\w*dtype|\w*_version|auto_map|architectures|unsloth\w*|\w*use_cache"
    r"|cache_implementation|transformers\.js_config|task_specific_params|(bos|eos|pad)_token_id|label2id|\w*dropout"
    r"|\w*pdrop|initializer_\w+|output_(attentions|hidden_states|router_logits)|return_dict|\w*loss_coef"
    r"|gradient_checkpointing|pretraining_tp|tie_word_embeddings)(\.|$)"
)


def _comes_to(c: Reading, key: str) -> Any:
    """What llama.cpp takes it for; None if that is not known."""
    try:
        if key == k.OLD_ROPE_FACTOR or key == k.ROPE_FACTOR:
            return 1 if c.stated.get(k.ROPE_SCALING) == "none" else c.does(k.ROPE_FACTOR)
        value = c.stated[key] if key in c.stated else c.assumed(key)
        return "linear" if key == k.ROPE_SCALING and value == "none" and c.does(k.ROPE_FACTOR) == 1 else value
    except UnknownError:
        return None


def _judge_key(own: Reading, theirs: Reading, key: str, model: Model, source: Model, found: KeyVerdict) -> None:
    full = own.full(key)
    value, right = model.metadata.get(full), source.metadata.get(full)
    if value and right and same_value(value, right):
        return
    if value and right and value.item_type and right.item_type:
        if value.plain() == right.plain():
            return
    elif own.record and not (own.requires(key) and not value):
        a, b = _comes_to(own, key), _comes_to(theirs, key)
        if a is not None and b is not None and is_same(theirs, key, a, b):
            return
        if not (value and right) and not (own.reads(key) and (own.matters(key) or theirs.matters(key))):
            return
    elif value and right and is_close(value.plain(), right.plain()):
        return
    mine, other = (shown(each.plain(1024), key) if each else "missing" for each in (value, right))
    said = f"{full} is {mine}, but in {source.name} it is {other}."
    changes = taking(full, right)
    is_length = key == k.N_CTX_TRAIN and value and not own.has_tensor("position_embd")
    if is_length and not (own.matters(k.N_CTX_ORIGINAL) and k.N_CTX_ORIGINAL not in own.stated):
        found.add(
            "warning", "key-differs", f"{said} That only sets how long a context llama.cpp offers.", full, changes
        )
        return
    plain = scalar(right)
    fix = own.hparams.fix(key, plain).flag if own.hparams and own.reads(key) and plain is not None else None
    found.add("error", "key-differs" if value else "key-missing", said, full, changes, fix)


def judge_gguf_keys(model: Model, source: Model) -> KeyVerdict:
    found = KeyVerdict()
    names = {"general.architecture": architecture_name, "general.type": kind_of}
    for key, of in names.items():
        if of(model) != of(source):
            said = f"{key} is {shown(of(model))}, but in {source.name} it is {shown(of(source))}."
            # Otherwise the name is not all that is wrong.
            is_alone = of is architecture_name and f"{of(source)}.{k.N_LAYER}" in model.metadata
            found.add("error", "key-differs", said, key, taking(key, source.metadata.get(key)) if is_alone else None)
            return found
    own, theirs = (Reading(architecture_of(each), each, None) for each in (model, source))
    for key in own.stated | theirs.stated:
        _judge_key(own, theirs, key, model, source, found)
    others = [key for key in model.metadata | source.metadata if key.startswith(_OTHER_SETTINGS)]
    for key in (key for key in others if not key.startswith(own.prefix)):
        value, right = model.metadata.get(key), source.metadata.get(key)
        if not (value and right and same_value(value, right)):
            mine, other = (shown(each.plain(1024)) if each else "missing" for each in (value, right))
            found.add(
                "error", "key-differs", f"{key} is {mine}, but in {source.name} it is {other}.", key, taking(key, right)
            )
    found.compared = len(own.stated) + sum(key in model.metadata for key in others)
    return found


def _meaning(c: Reading) -> dict[str, Any]:
    """By key. Versions of transformers write the same settings in different fields."""
    found = {}
    for key in c.keys:
        try:
            if c.allowed(key) != ANY:
                found[key] = c.meant(key)
        except UnknownError:
            continue
    try:
        found |= {name: values.tolist() for name, values in c.derive(rope.made_tensors).items()}
        found[k.ROPE_SCALING] = c.derive(rope.kind)
    except UnknownError:
        pass
    return found


def judge_configs(model: Model, source: Model) -> KeyVerdict:
    found = KeyVerdict(gaps=[said for each in (model, source) if (said := lacks_config(each))])
    if found.gaps:
        return found
    own, theirs = reading_of(None, model), reading_of(None, source)
    mine, right = _meaning(own), _meaning(theirs)
    explained, blamed = {*own.used, *theirs.used}, set[str]()

    def differs(name: str, a: Any, b: Any) -> None:
        severity: Severity = "warning" if name.endswith(".max_position_embeddings") else "error"
        if name not in blamed:
            found.add(severity, "key-differs", f"{name} is {shown(a)}, but in {source.name} it is {shown(b)}.", name)
        blamed.add(name)

    if converts_to(model) != converts_to(source):
        differs("config.architectures", model.get("config.architectures"), source.get("config.architectures"))
    for name in model.metadata | source.metadata:
        if not name.startswith(("config.", "adapter_config.")) or _BOOKKEEPING.search(name):
            continue
        a, b = model.get(name), source.get(name)
        has_both = name in model.metadata and name in source.metadata
        default = own.defaults.get(name.removeprefix(f"{own.section}."))
        if has_both and a is not None and b is not None:
            found.compared += 1
            if not is_close(a, b):
                differs(name, a, b)
        elif name in explained or not (a or b or default) or is_close(b if a is None else a, default):
            found.compared += 1
        elif default is not None:
            differs(name, *(default if value is None else value for value in (a, b)))
        else:
            found.not_compared.append(name)
    for key in mine | right:
        names = [name for name in (*own.sources(key), *theirs.sources(key)) if "config." in name]
        is_new = not blamed & {*names} and key in mine and key in right
        if is_new and not is_same(theirs, key, mine[key], right[key]):
            differs(names[0] if names else key, mine[key], right[key])
    if found.not_compared and not own.record:
        found.gaps.append(f"Only one config.json has {some(found.not_compared)}, whose default is not known.")
    return found
