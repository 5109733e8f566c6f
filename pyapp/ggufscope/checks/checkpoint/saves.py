"""Rules on saves that went wrong as a whole. Most need no record."""

import re
from collections.abc import AsyncIterator, Iterator

from ggufscope.arch.hparams import as_count, config_key
from ggufscope.arch.registry import architecture_name, config_of, hparams_of
from ggufscope.checks.checkpoint.comparison import comparison_of
from ggufscope.checks.checkpoint.stored import SAFETENSORS, WRAPPERS, has_own_code, is_for_mlx, stored_in
from ggufscope.checks.rule import Rules, Subject, error, finding, warning
from ggufscope.model import Finding, Tensor
from ggufscope.text import listed, plural, quoted, shape_text, some

rules = Rules[Subject]()

_RANDOM = "so transformers matches none of them and starts from random weights"
_PREDICTION_FIELDS = ("num_nextn_predict_layers", "mtp_num_hidden_layers", "num_mtp_layers", "num_mtp_modules")
_PREDICTS = re.compile("mtp|nextn|eh_proj|enorm")


@rules.rule("no-tensors", kinds=("model", "tensors"), formats=SAFETENSORS)
def has_tensors(subject: Subject) -> Iterator[Finding]:
    if not subject.model.tensors and subject.model.is_whole:
        if subject.kind == "model":
            yield error(
                "There are no tensors, so transformers starts from random weights. Save the checkpoint again; under "
                "FSDP or DeepSpeed, gather the whole state on the process that saves it."
            )
        else:
            yield warning("There are no tensors, so there is nothing to load. Save the file again.")


@rules.rule("wrapped-names", kinds=("model", "adapter"), formats=SAFETENSORS)
async def names_are_the_models_own(subject: Subject) -> AsyncIterator[Finding]:
    model = subject.model
    if not architecture_name(model):
        return
    wrapped = (await stored_in(model)).wrapped
    if names := wrapped.get("base_layer."):
        if config_of(model) or not has_own_code(model):  # which may keep adapters on purpose
            yield error(
                f"This is a PEFT model with an unmerged adapter: it has base_layer in {plural(len(names), 'name')}, "
                f"such as {some(names[:1])}, beside the lora_ tensors, {_RANDOM}. Call merge_and_unload() and save "
                "what that returns.",
                tensor=names[0],
            )
    elif subject.kind == "adapter":
        return
    elif wrapped:
        names, pieces = max(wrapped.values(), key=len), [f"{piece} (from {WRAPPERS[piece]})" for piece in wrapped]
        yield error(
            f"There is {listed(pieces)} in the names of {plural(len(names), 'tensor')}, such as {some(names[:1])}, "
            f"{_RANDOM}. Unwrap the model before saving it, or take that out of the names.",
            tensor=names[0],
        )
    elif prefix := (await comparison_of(subject)).prefix:
        name = next(name for name in model.tensors if name.startswith(prefix))
        yield error(
            f"The layers have the prefix {quoted(prefix)}, which {architecture_name(model)} does not, {_RANDOM}. "
            "Save the inner model, take the prefix out, or use the config.json of the model that wraps it.",
            tensor=name,
        )


async def ungathered(subject: Subject) -> list[Tensor]:
    """Those that are empty, or flat where a matrix should be."""
    matching = (await comparison_of(subject)).matching
    misfits = matching.misfits if matching else []
    found = [
        each.tensor for each in misfits if len(each.tensor.shape) == 1 and (len(each.shape) > 1 or not each.tensor.size)
    ]
    return list(dict.fromkeys([*(await stored_in(subject.model)).ungathered, *found]))


@rules.rule("ungathered-tensors", formats=SAFETENSORS)
async def shards_were_gathered(subject: Subject) -> AsyncIterator[Finding]:
    if found := await ungathered(subject):
        first, more = found[0], f", and {len(found) - 1:,} more are empty or flat" * (len(found) > 1)
        state = (
            f"flattened to {shape_text(first.shape)} values" if first.size else f"empty, with shape {list(first.shape)}"
        )
        yield error(
            f"{first.name} is {state}{more}, so transformers refuses the checkpoint. DeepSpeed ZeRO-3 and FSDP leave "
            "such shards when the weights are not gathered. Save the full state dict, or run zero_to_fp32.py.",
            tensor=first.name,
        )


@rules.rule("prediction-layers-absent", formats=SAFETENSORS)
async def announced_prediction_layers_are_there(subject: Subject) -> AsyncIterator[Finding]:
    model, hparams, config = subject.model, hparams_of(subject.model), config_of(subject.model)
    key = config_key(model, *_PREDICTION_FIELDS) or ""
    count, stacks = as_count(model.get(key)), [stack for stack in subject.layout.stacks if stack.tower == "text"]
    if not count or not stacks or not model.is_whole or not (await comparison_of(subject)).is_whole:
        return
    if max(stacks[0].layers) >= hparams.n_layer > 0 or any(map(_PREDICTS.search, model.tensors)):
        return
    record = hparams.architecture
    is_counted = record and record.nextn and not (config and config.type.converts_without_mtp) and not is_for_mlx(model)
    effect = "llama.cpp's converter counts an absent layer, and " if is_counted else ""
    yield finding(
        "warning" if is_counted else "info",
        f"{key.rpartition('.')[2]} in config.json is {count}, but there are no tensors for multi-token prediction "
        f"(mtp), which transformers drops when it saves. So {effect}speculative decoding with them fails. Copy them "
        "from the original checkpoint, or set it to 0 and convert with --no-mtp.",
        key=key,
    )
