"""A model's keys, held against its source's configuration or keys."""

import json

from ggufscope.arch import keys as k
from ggufscope.arch.key_types import of_hyperparameter
from ggufscope.arch.kinds import kind_of
from ggufscope.arch.registry import architecture_name, architecture_of
from ggufscope.arch.settings.opening import converts_to, reading_of, record_for
from ggufscope.arch.settings.reading import Reading
from ggufscope.compare.config_keys import Mismatch, hold_against_config, shown
from ggufscope.compare.metadata import key_changes, lacks_config, unread_config
from ggufscope.edits import Edit, setting
from ggufscope.formats.gguf_values import retyping, taking
from ggufscope.model import Model
from ggufscope.text import some
from ggufscope.verification.adapter_keys import judge_adapter_keys
from ggufscope.verification.beside_config import read_beside
from ggufscope.verification.key_verdict import KeyVerdict, scalar
from ggufscope.verification.made_tensors import judge_made_tensors
from ggufscope.verification.same_keys import judge_configs, judge_gguf_keys

_ARCHITECTURE = "general.architecture"
_CODES = {"changed": "key-differs", "missing": "key-missing", "ignored": "setting-ignored"}
_ROTATED_WEIGHTS = "prism."  # keys by which llama.cpp transforms the input of matrices


async def judge_keys(model: Model, source: Model) -> KeyVerdict:
    for each in (model, source):
        if why := await unread_config(each):
            return KeyVerdict(gaps=[f"The configuration of {each.name} was not compared: {why}"])
        if each.format == "gguf" and not each.has_metadata:
            return KeyVerdict(gaps=[f"{each.name} lacks its first shard or part of its header, and with it its keys."])
    if model.format == source.format == "gguf":
        found = judge_gguf_keys(model, source)
        _judge_types(Reading(architecture_of(model), model, None), model, found)
        return found
    if model.format == source.format == "safetensors":
        return judge_configs(model, source)
    if (model.format, source.format) != ("gguf", "safetensors"):
        return KeyVerdict(gaps=[f"No keys of {model.name} can be held against {source.name}."])
    if architecture_name(model) == "clip":
        return await _judge_projector(model, source)
    if kind_of(model) == "adapter":
        return await judge_adapter_keys(model, source)
    if said := lacks_config(source):
        return KeyVerdict(gaps=[said], not_compared=list(map((c := reading_of(model, source)).full, c.stated)))
    return await _judge_conversion(model, source)


def _as_typed(key: str, value: object) -> Edit:
    return Edit("set", key, value if isinstance(value, str) else json.dumps(value))


async def _judge_projector(model: Model, source: Model) -> KeyVerdict:
    changes = await key_changes(model, source)
    found = KeyVerdict([], changes.gaps, changes.compared, changes.not_compared)
    for change in changes.changes:
        stated, right = (shown(value.plain(1024)) if value else None for value in (change.a, change.b))
        field = f"{change.config_key.removeprefix('config.')} calls" if change.config_key else "the checkpoint calls"
        said = f"{change.key} is {stated or 'missing'}, but {field} for {right or 'none'}."
        right_value = None if change.b is None else [_as_typed(change.key, change.b.plain())]
        found.add("error", "key-differs" if change.a else "key-missing", said, change.key, right_value)
    for fault in changes.faults:
        found.add("error", "key-differs", fault)
    for note in changes.notes:
        found.add("warning", "setting-ignored", note)
    return found


def _judge_architecture(model: Model, source: Model, found: KeyVerdict) -> None:
    name, names = architecture_name(model), converts_to(source)
    changes = [setting(_ARCHITECTURE, names[0])] if names else None
    if name is None:
        said = f"{_ARCHITECTURE} is missing, so llama.cpp refuses the file."
        found.add("error", "key-missing", said, _ARCHITECTURE, changes)
    elif not architecture_of(model):
        found.gaps.append(
            f"Which keys llama.cpp reads for {shown(name)}, and what it takes without them, is not known."
        )
    elif not names:
        found.not_compared.append(_ARCHITECTURE)
        found.gaps.append(f"llama.cpp's converter does not know this checkpoint's class, so it may be no {name}.")
    elif name not in names:
        said = f"{_ARCHITECTURE} is {name}, but the converter makes {names[0]} of the class in config.json."
        has_its_keys = f"{names[0]}.{k.N_LAYER}" in model.metadata  # or else the name is not all that is wrong
        found.add("error", "key-differs", said, _ARCHITECTURE, changes if has_its_keys else None)


def _judge_types(c: Reading, model: Model, found: KeyVerdict) -> None:
    blamed = {finding.key for finding in found.findings if finding.severity == "error"}
    count = None if c.full(k.N_LAYER) in blamed else c.stated.get(k.N_LAYER)
    for key in c.stated:
        value, row, known = model.metadata[full := c.full(key)], k.KEYS.get(key, k.Key()), key in k.KEYS
        if full in blamed or not c.reads(key) or (key.startswith("decision.") and not known):
            continue
        if value.full_type not in (types := of_hyperparameter(key, is_required=c.requires(key))):
            stored = f"an array of {value.item_type}" if value.item_type else value.type
            wanted = f"an array of {row.type}" if row.form in ("list", "pattern") else row.type
            said = f"{full} is stored as {stored}, but llama.cpp takes only {wanted} and refuses the file."
            found.add("error", "key-type", said, full, retyping(full, value, *types))
        elif value.item_type and row.form == "per layer" and count and len(value.content) != count:
            said = f"{full} has {len(value.content):,} entries for {shown(count)} layers"
            found.add("error", "key-type", f"{said}, so llama.cpp refuses the file.", full)


def _fix(c: Reading, mismatch: Mismatch) -> str | None:
    key, right = mismatch.key, scalar(mismatch.right)
    if not (key and c.hparams and c.reads(key)) or right is None:
        return None
    return c.hparams.fix(key, right).flag


def _takes_effect(c: Reading, mismatch: Mismatch) -> bool:
    return mismatch.kind != "ignored" or c.reads(mismatch.key or "")


def _is_certain(mismatch: Mismatch) -> bool:
    """Without a record, a converter may derive a size in a way of its own."""
    key = mismatch.key or ""
    return key in (k.N_LAYER, k.N_EMBD, k.ROPE_SCALING) or k.KEYS.get(key, k.Key()).type == "float32"


async def _judge_conversion(model: Model, source: Model) -> KeyVerdict:
    found, record = KeyVerdict(), record_for(model, source)
    _judge_architecture(model, source, found)
    if found.findings:  # the other keys are those of another architecture
        return found
    c = reading_of(model, source, await read_beside(source, record, found.gaps))
    held, has_record = hold_against_config(c), bool(architecture_of(model))
    for each in held.mismatches:
        key = c.full(each.key) if each.key else None
        if has_record or each.severity != "error" or (each.kind != "ignored" and _is_certain(each)):
            changes = taking(key, each.right) if key and each.right and _takes_effect(c, each) else None
            found.add(each.severity, _CODES[each.kind], each.message, key, changes, _fix(c, each))
        else:
            found.add("warning", _CODES[each.kind], f"If this architecture is like others: {each.message}", key)
    _judge_types(c, model, found)
    await judge_made_tensors(c, model, found)

    rotating = [key for key in model.metadata if key.startswith(_ROTATED_WEIGHTS)]
    found.compared = len(held.compared)
    found.not_compared += [*map(c.full, held.not_compared), *rotating]
    found.gaps += held.unusable
    if keys := [c.full(key) for key in held.not_compared if c.reads(key)] + rotating:
        found.gaps.append(f"llama.cpp reads {some(keys)}, but what the checkpoint calls for there is not known.")
    return found
