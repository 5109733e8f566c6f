"""Rules on the layers, tensors and shapes that a config.json calls for."""

from collections.abc import AsyncIterator, Sequence

from ggufscope.arch import keys as k
from ggufscope.arch.registry import hparams_of
from ggufscope.arch.tensor_names import layer_number, role_of, split_layer
from ggufscope.checks.checkpoint.comparison import comparison_of
from ggufscope.checks.checkpoint.matching import Matching, Misfit
from ggufscope.checks.checkpoint.saves import ungathered
from ggufscope.checks.checkpoint.stored import SAFETENSORS, is_beside, is_consolidated, is_for_mlx
from ggufscope.checks.rule import Rules, Subject, error, finding, info, warning
from ggufscope.model import Finding
from ggufscope.text import listed, plural, shape_text, shorten, spans_text

rules = Rules[Subject]()

_MEND = "Use the config.json that was saved with these weights."
_EMBEDDING, _OUTPUT = "token_embd.weight", "output.weight"


def _named(names: Sequence[str]) -> str:
    """One name for each role, and the layers that have them."""
    first = {role_of(name): shorten(name, 120) for name in reversed(names)}
    some = [first[role] for role in dict.fromkeys(map(role_of, names))]
    layers = sorted({layer for name in names if (layer := layer_number(name)) is not None})
    return listed(some, most=5) + (f" (in each of layers {spans_text(layers)})" if len(layers) > 1 else "")


async def _whole(subject: Subject) -> Matching | None:
    found = await comparison_of(subject)
    return found.matching if found.is_whole else None


@rules.rule("config-layer-count", formats=SAFETENSORS)
async def layers_match_the_configuration(subject: Subject) -> AsyncIterator[Finding]:
    if not (matching := await _whole(subject)):
        return
    further = hparams_of(subject.model).number(k.N_NEXTN)
    for stack, numbers in (await comparison_of(subject)).layers.items():
        stated = matching.tensors.depth(stack)
        said = f"config.json calls for {plural(stated, 'layer')}, but {matching.prefix(stack)} has "
        said += f"those numbered {spans_text(numbers)}" if numbers else "none"
        if sum(number < stated for number in numbers) < stated:
            yield error(f"{said}. transformers fills the rest at random, and llama.cpp refuses a conversion. {_MEND}")
        elif numbers and numbers[-1] >= stated + further and (stated or stack == "blk"):
            yield warning(f"{said}. transformers drops the rest, and llama.cpp's converter stops at them. {_MEND}")


async def _misfits(subject: Subject, of_tables: bool) -> AsyncIterator[Finding]:
    """One finding for the embedding and output, or one for the rest, unless one field accounts for both."""
    if not (matching := (await comparison_of(subject)).matching):
        return
    flat = set(await ungathered(subject))
    misfits = [each for each in matching.misfits if each.tensor not in flat]
    tables = [each for each in misfits if each.role in (_EMBEDDING, _OUTPUT, "output.bias")]
    own = tables if of_tables else [each for each in misfits if each.role not in (_EMBEDDING, _OUTPUT, "output.bias")]
    is_width = any(each.role == _EMBEDDING and each.tensor.cols != each.shape[-1] for each in tables)
    if own and (of_tables or not is_width):
        yield _misfit(matching, misfits if is_width else own)


def _misfit(matching: Matching, misfits: list[Misfit]) -> Finding:
    first, config = misfits[0], matching.tensors.config
    shape = shape_text([size or own for size, own in zip(first.shape, (*first.tensor.shape, 0, 0, 0), strict=False)])
    said = f"{first.tensor.name} is {shape_text(first.tensor.shape)}, but config.json calls for {shape}"
    more = f" {plural(len(misfits) - 1, 'more tensor')} {'differs' if len(misfits) == 2 else 'differ'} too."
    mend, key = f"{_MEND[:-1]}, or save them again.", None
    if blamed := matching.culprit(first):
        key = config.field_source(blamed[0])
        field = key.removeprefix("config.") if key else blamed[0]
        stated = f"is {config.field(blamed[0])}" if key else "is not stated"
        mend = f"{field} {stated}, and the weights are those of {blamed[1]}. {_MEND}"
    elif len(misfits) > 4 and all(_is_a_share(each) for each in misfits):
        mend = "Each holds a share of its rows or columns, as one process of a parallel run does. Gather and save them."
    return error(
        f"{said}, so transformers refuses the checkpoint.{more * (len(misfits) > 1)} {mend}",
        tensor=first.tensor.name,
        key=key,
    )


def _is_a_share(misfit: Misfit) -> bool:
    differing = [(a, b) for a, b in zip(misfit.shape, misfit.tensor.shape, strict=False) if a != b]
    return len(differing) == 1 and all(wanted and found and wanted % found == 0 for wanted, found in differing)


@rules.rule("config-embedding", formats=SAFETENSORS)
def embedding_matches_the_configuration(subject: Subject) -> AsyncIterator[Finding]:
    return _misfits(subject, of_tables=True)


@rules.rule("config-shape", formats=SAFETENSORS)
def tensors_match_the_configuration(subject: Subject) -> AsyncIterator[Finding]:
    return _misfits(subject, of_tables=False)


@rules.rule("config-expert-count", formats=SAFETENSORS)
async def experts_match_the_configuration(subject: Subject) -> AsyncIterator[Finding]:
    if (matching := await _whole(subject)) and matching.miscounts:
        first = matching.miscounts[0]
        yield error(
            f"config.json calls for {first.stated:,} of {first.name}, but there are {len(first.numbers):,}, numbered "
            f"{spans_text(first.numbers)}. transformers refuses the checkpoint or makes up the rest. {_MEND}"
        )


@rules.rule("missing-embedding", formats=SAFETENSORS)
async def has_an_embedding(subject: Subject) -> AsyncIterator[Finding]:
    matching = await _whole(subject)
    for absent in (each for each in (matching.absent if matching else ()) if each.role == _EMBEDDING):
        yield error(
            f"There is no {absent.name}, so transformers makes up a random embedding, and llama.cpp refuses a "
            "conversion. Save the checkpoint again."
        )


@rules.rule("missing-output", formats=SAFETENSORS)
async def untied_model_has_an_output(subject: Subject) -> AsyncIterator[Finding]:
    matching = await _whole(subject)
    if not matching or not (absent := next((each for each in matching.absent if each.role == _OUTPUT), None)):
        return
    said, key = f"There is no {absent.name}", matching.tensors.config.field_source("tie_word_embeddings")
    if not matching.root and await is_beside(subject.model, "modules.json"):
        yield info(f"{said}, which sentence-transformers does not need. The model cannot generate text.")
    else:
        yield error(
            f"{said} although tie_word_embeddings is false{'' if key else ' by default'}, so the output layer is "
            "random or the wrong one. Set it to true if the model is tied; otherwise save it again with its head.",
            key=key,
        )


@rules.rule("missing-tensor", formats=SAFETENSORS)
async def has_every_tensor(subject: Subject) -> AsyncIterator[Finding]:
    if not (matching := await _whole(subject)):
        return
    model, config = subject.model, matching.tensors.config
    if names := [each.name for each in matching.absent if each.role not in (_EMBEDDING, _OUTPUT)]:
        is_head = not any(split_layer(name)[0] or (matching.root and name.startswith(matching.root)) for name in names)
        mend = f"Save it from a {config.class_name}, or correct architectures in config.json."
        yield error(
            f"The checkpoint lacks {_named(names)}, which config.json calls for. transformers makes up what is missing "
            f"and other loaders refuse it. {mend if is_head and config.head and matching.root else 'Save it again.'}"
        )
    has_tower = any(key.startswith("config.vision_config.") for key in model.metadata)
    is_alone = not (await comparison_of(subject)).others and not is_for_mlx(model) and not is_consolidated(model)
    if has_tower and is_alone and config.wrapper and config.head == "ForConditionalGeneration":
        yield warning(
            "config.json has a vision_config but only the text model is stored, so transformers makes up a random "
            "vision tower. Copy its tensors from the original checkpoint, or use the text model's config.json."
        )


@rules.rule("extra-tensor", formats=SAFETENSORS)
async def layers_hold_nothing_else(subject: Subject) -> AsyncIterator[Finding]:
    found = await comparison_of(subject)
    if not found.matching:
        return
    trained = [name for name in found.strays if name.endswith((".weight", ".bias"))]
    is_packed = found.matching.stored.quantization is not None  # a quantizer may add its own
    if names := trained or ([] if is_packed else found.strays):
        yield finding(
            "warning" if trained and not is_packed else "info",
            f"config.json has no place for {_named(names)}, so transformers drops what was trained there, and other "
            f"loaders refuse it. Check model_type and the fields for biases and norms, or merge what an adapter added.",
            tensor=names[0],
        )
