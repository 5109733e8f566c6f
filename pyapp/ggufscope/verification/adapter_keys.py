"""A LoRA's keys, held against PEFT's adapter_config.json."""

import json

from ggufscope import edits
from ggufscope.adapters.lora import pairs_of
from ggufscope.adapters.lora_scaling import from_config
from ggufscope.adapters.peft_config import setting
from ggufscope.arch.settings.reading import is_close
from ggufscope.compare.config_keys import shown
from ggufscope.errors import Error
from ggufscope.formats.gguf_values import retyping
from ggufscope.model import Model
from ggufscope.verification.key_verdict import KeyVerdict

_TYPE, _ALPHA, _INVOCATION = "adapter.type", "adapter.lora.alpha", "adapter.alora.invocation_tokens"
_UNSUPPORTED = {
    "use_dora": "does not rescale the weights as DoRA does",
    "layer_replication": "repeats no layers for an adapter",
}


async def _judge_alpha(model: Model, source: Model, found: KeyVerdict) -> None:
    """llama.cpp scales every pair by alpha / rank, or by 1 without an alpha."""
    try:
        scalings = list((await from_config(source, list(pairs_of(source)))).values())
        if unknown := next((each for each in scalings if each.scale is None), None):
            raise Error(unknown.caveat or "Its scale is not known.")
    except Error as error:
        found.gaps.append(f"{_ALPHA} was not compared: {error}")
        found.not_compared += [_ALPHA] * (_ALPHA in model.metadata)
        return
    stated, value = model.get(_ALPHA), model.metadata.get(_ALPHA)
    found.compared += value is not None
    wanted = [((each.scale or 0.0) * each.rank, each.rank) for each in scalings]
    if all(is_close(stated or float(rank), alpha) for alpha, rank in wanted):
        if value and value.type != "float32":
            said = f"{_ALPHA} is stored as {value.type}, but llama.cpp takes only float32."
            found.add("error", "key-type", said, _ALPHA, retyping(_ALPHA, value, "float32"))
        return
    said = f"{_ALPHA} is {shown(stated) if value else 'missing'}"
    if any(not is_close(alpha, wanted[0][0]) for alpha, _ in wanted):
        why = "adapter_config.json's alpha_pattern or rank_pattern gives modules different alphas"
        found.add("error", "setting-ignored", f"{said}, but {why}, and llama.cpp has one for all.", _ALPHA)
        return
    fields = f"lora_alpha ({shown(setting(source, 'lora_alpha'))})" + " with use_rslora" * bool(
        setting(source, "use_rslora")
    )
    said += f", but adapter_config.json's {fields} calls for {shown(wanted[0][0])}."
    found.add("error", "key-differs" if value else "key-missing", said, _ALPHA, [edits.setting(_ALPHA, wanted[0][0])])


async def judge_adapter_keys(model: Model, source: Model) -> KeyVerdict:
    found = KeyVerdict(compared=1, not_compared=["general.architecture"])  # which the base model decides
    if (kind := model.get(_TYPE)) != "lora":
        found.add(
            "error",
            "key-differs",
            f"{_TYPE} is {shown(kind)}, but llama.cpp takes only lora.",
            _TYPE,
            [edits.setting(_TYPE, "lora")],
        )
    await _judge_alpha(model, source, found)
    stated, tokens = model.get(_INVOCATION), setting(source, "alora_invocation_tokens")
    if not tokens and setting(source, "invocation_string") and stated:
        found.not_compared.append(_INVOCATION)
        found.gaps.append(f"{_INVOCATION} was not compared, since that takes the base model's tokenizer.")
    elif (stated or None) != (tokens or setting(source, "invocation_string") or None):
        said = f"{_INVOCATION} is {shown(stated) if stated else 'missing'}, but adapter_config.json's"
        changes = [edits.Edit("set", _INVOCATION, json.dumps(tokens))] if tokens else None
        found.add("error", "key-differs", f"{said} alora_invocation_tokens is {shown(tokens)}.", _INVOCATION, changes)
    for name, effect in _UNSUPPORTED.items():
        if setting(source, name):
            found.add("error", "setting-ignored", f"adapter_config.json sets {name}, but llama.cpp {effect}.")
    return found
