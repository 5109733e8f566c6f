"""Rules that hold a GGUF's tensors against its hyperparameters."""

import re
from collections.abc import AsyncIterator, Iterable, Iterator
from difflib import get_close_matches

from ggufscope.arch import keys as k
from ggufscope.arch.hparams import MOST_LAYERS, HParams
from ggufscope.arch.shapes import Expected, ne_of
from ggufscope.arch.tensor_names import layer_number, tower_of
from ggufscope.checks import expected
from ggufscope.checks.expected import known_hparams
from ggufscope.checks.rule import AGAIN, Rules, Subject, error, tensors_of
from ggufscope.edits import Candidate, Edit, setting
from ggufscope.formats.gguf import DEFAULT_ALIGNMENT, alignment_of
from ggufscope.model import Finding, Model, Tensor
from ggufscope.text import listed, plural, printable, shape_text, shorten, some, spans_text, suggestion

rules = Rules[Subject]()

_REFUSES = "so llama.cpp refuses the file"
_ONLY_F32 = re.compile(
    r"(norm(_\d)?\.weight|\.bias|ssm_conv1d\.weight|shortconv\.conv\.weight|ssm_[ad]|attn_sinks\.weight|\.[kv]_scale"
    r"|rope_(freqs|factors_long|factors_short)\.weight)$"
)
_NOT_MULTIPLIED = ("I8", "I16", "I32", "I64", "F64", "Q8_1", "Q8_K")


@rules.rule("small-alignment")
def data_can_be_mapped(subject: Subject) -> Iterator[Finding]:
    key = "general.alignment"
    for part in subject.model.parts if known_hparams(subject.model) else ():
        first = min((tensor.offset for tensor in part.tensors if tensor.offset is not None), default=0)
        if first % DEFAULT_ALIGNMENT and DEFAULT_ALIGNMENT % alignment_of(part) == 0:
            yield error(
                f"{key} is {alignment_of(part)}, and the data of {part.name} does not start at a multiple of "
                f"{DEFAULT_ALIGNMENT} bytes, so llama.cpp aborts when it maps the file.",
                key=key,
                changes=[setting(key, DEFAULT_ALIGNMENT)] if part is subject.model.parts[0] else None,
            )


@rules.rule("layer-count")
def layers_match_the_block_count(subject: Subject) -> Iterator[Finding]:
    hparams, blocks = expected.usable_hparams(subject.model), expected.blocks_of(subject.layout)
    if not hparams or "blk" not in hparams.record.tensors.stacks:
        return
    numbers, key = list(blocks.layers) if blocks else [], hparams.full("block_count")
    repeats = expected.repeats(hparams)
    numbers = [number for number in numbers if number not in repeats]
    depth, predicting = expected.depth_of(hparams, "blk"), expected.prediction_layers(hparams)
    surplus = [number for number in numbers if number >= depth]
    # A file may hold only the layers that predict further tokens, and a layer of deci may be empty.
    may_lack = not subject.model.is_whole or hparams.record.empty_layers
    may_lack |= bool(numbers) and numbers[0] in predicting
    main = range(0 if may_lack else min(depth - len(predicting), MOST_LAYERS))
    absent = sorted(set(main) - set(numbers))
    if not (surplus or absent or not 0 < hparams.n_layer <= MOST_LAYERS):
        return
    fits = numbers == list(range(len(numbers))) and 0 < len(numbers) <= MOST_LAYERS
    fits &= subject.model.is_whole and not any(isinstance(hparams.get(each), list) for each in k.PER_LAYER)
    fits = fits and hparams.n_layer == hparams.n_main_layer
    fits = fits and expected.is_sound(hparams.suppose({"block_count": len(numbers)}), subject.layout)
    cutting = [Edit("remove-tensor", f"blk.{number}.*") for number in surplus]
    held = f"{plural(len(numbers), 'layer')} (blk.{spans_text(numbers)})" if numbers else "no layers"
    lacks = f" It lacks blk.{spans_text(absent)}." if absent and hparams.n_layer <= MOST_LAYERS else ""
    stored = f", which calls for {plural(depth, 'stored layer')}" if depth != hparams.n_layer else ""
    yield error(
        f"{key} is {hparams.n_layer}{stored}, but the file has tensors for {held}, {_REFUSES}.{lacks} "
        "Correct the count if it is wrong; if layers were lost or added, convert the model again.",
        key=key,
        fix=hparams.fix("block_count", len(numbers)) if fits else None,
        candidates=[Candidate(f"Remove blk.{spans_text(surplus)}", cutting)]
        if surplus and depth and not absent
        else [],
    )


@rules.rule("vocab-embedding-mismatch")
def embedding_fits_vocabulary(subject: Subject) -> Iterator[Finding]:
    hparams = known_hparams(subject.model)
    if not hparams or not subject.model.has_metadata:
        return
    tokens, tensors = hparams.n_vocab, subject.model.tensors
    tables = [
        each for each in expected.expected_tensors(hparams, subject.layout) if each.by_token and each.name in tensors
    ]
    if turned := [
        table for table in (tensors[each.name] for each in tables) if expected.is_transposed_table(hparams, table)
    ]:
        yield error(
            f"{listed([table.name for table in turned])} is transposed: it is {shape_text(turned[0].shape)} and must "
            f"have a row for each of the {tokens} tokens, {_REFUSES}. Transpose it in the converter.",
            tensor=turned[0].name,
        )
    sizes = {
        each.name: ne_of(tensors[each.name].shape)[len(each.ne) - 1]
        for each in tables
        if tensors[each.name] not in turned
    }
    if tokens is None or not (wrong := [name for name, rows in sizes.items() if rows != tokens]):
        return
    rows, others = sizes[wrong[0]], f" {listed(wrong[1:])} does not fit either." if wrong[1:] else ""
    advice = "Resize the embedding after adding tokens" if rows < tokens else "Pad the vocabulary with unused tokens"
    is_stated = subject.model.get("tokenizer.ggml.model") in ("none", "no_vocab") and len(set(sizes.values())) == 1
    advice = f"Correct {hparams.full('vocab_size')}" if is_stated else advice
    yield error(
        f"{wrong[0]} has {rows} rows but the vocabulary has {tokens} tokens, {_REFUSES}.{others} "
        f"{advice}, then convert again.",
        tensor=wrong[0],
        fix=hparams.fix("vocab_size", rows) if is_stated else None,
    )


def _contradiction(hparams: HParams, key: str, right: int) -> str:
    stated = hparams.number(key) if hparams.has(key) else "missing"
    return f"{hparams.full(key)} is {stated} where the tensors call for {right}"


def _shape_said(wanted: Expected, tensor: Tensor) -> str:
    shape = wanted.shape_for(tensor)
    turned = ", its transpose" if shape == tensor.shape[::-1] else ""
    return f"{tensor.name} is {shape_text(tensor.shape)} but should be {shape_text(shape)}{turned}"


@rules.rule("tensor-shape")
def shapes_follow_the_keys(subject: Subject) -> Iterator[Finding]:
    if not (hparams := expected.usable_hparams(subject.model)):
        return
    wrong = [(wanted, tensor) for wanted, tensor in expected.misfits(hparams, subject.layout) if tensor]
    blamed = expected.culprits(hparams, subject.layout)
    first = wrong[0][1].name if wrong else None
    if blamed:
        example = f" For one, {_shape_said(*wrong[0])}." if wrong else ""
        yield error(
            f"{', or '.join(_contradiction(hparams, *each) for each in blamed)}, {_REFUSES}.{example} "
            "Correct the configuration and convert the model again.",
            key=hparams.full(blamed[0][0]) if hparams.has(blamed[0][0]) else None,
            tensor=first,
            fix=hparams.fix(*blamed[0]) if len(blamed) == 1 else None,
            candidates=[hparams.fix(*each).candidate for each in blamed] if blamed[1:] else [],
        )
    elif wrong:
        others = f" {some([tensor.name for _, tensor in wrong[1:]])} does not fit either." if wrong[1:] else ""
        yield error(
            f"By the hyperparameters, {_shape_said(*wrong[0])} (rows × columns), {_REFUSES}.{others} "
            "Check that the configuration belongs to these weights, then convert again.",
            tensor=first,
        )


@rules.rule("missing-tensor")
def has_every_tensor(subject: Subject) -> Iterator[Finding]:
    if not (hparams := expected.usable_hparams(subject.model)):
        return
    lacking = [wanted.name for wanted, tensor in expected.misfits(hparams, subject.layout) if tensor is None]
    if lacking and not expected.culprits(hparams, subject.layout):
        yield error(
            f"The file lacks {some(lacking)}, which the architecture {hparams.name} needs, so llama.cpp refuses "
            "it, crashes or gives garbage. Convert the model again from a complete checkpoint."
        )


def is_of_an_encoder(name: str) -> bool:
    return tower_of(name) in ("vision", "audio", "projector")


def removing(names: list[str]) -> Candidate:
    return Candidate(printable(f"Remove {some(names, 1)}"), [Edit("remove-tensor", name) for name in names])


def _renamings(model: Model, name: str, wanted: Iterable[Expected]) -> Iterator[Candidate]:
    """To a tensor of the same shape that is required and absent."""
    tensor = model.tensors[name]
    free = [each.name for each in wanted if each.required and each.name not in model.tensors and each.fits(tensor)]
    for new in get_close_matches(name[:200], free, cutoff=0):
        yield Candidate(printable(f"Rename {shorten(name, 120)} to {new}"), [Edit("rename-tensor", name, new)])


@rules.rule("extra-tensor")
async def has_no_other_tensor(subject: Subject) -> AsyncIterator[Finding]:
    hparams = expected.usable_hparams(subject.model)
    if not hparams or expected.culprits(hparams, subject.layout):
        return
    depth = max(expected.depth_of(hparams, "blk"), expected.repeats(hparams).stop)
    has_blocks = "blk" in hparams.record.tensors.stacks
    wanted = expected.expected_tensors(hparams, subject.layout)
    names = {each.name for each in wanted}
    extra = []
    async for tensor in tensors_of(subject.model):
        layer = layer_number(tensor.name) if has_blocks and tensor.name.startswith("blk.") else None
        if tensor.name not in names and (layer is None or layer < depth) and not is_of_an_encoder(tensor.name):
            extra.append(tensor.name)
    if extra:
        lacking = [name for name in sorted(names) if name not in subject.model.tensors]
        yield error(
            f"The architecture {hparams.name} has no use for {some(extra)}, {_REFUSES} with "
            '"wrong number of tensors". Convert the model again with the converter of your llama.cpp, or use the '
            f"runtime that the file was made for.{suggestion(extra[0], lacking)}",
            tensor=extra[0],
            candidates=[*_renamings(subject.model, extra[0], wanted), removing(extra)],
        )


@rules.rule("tensor-type")
async def operations_take_the_types(subject: Subject) -> AsyncIterator[Finding]:
    if not known_hparams(subject.model):
        return
    vectors, matrices = [], []
    async for tensor in tensors_of(subject.model):
        if tensor.type != "F32" and is_of_an_encoder(tensor.name):
            continue
        if tensor.type != "F32" and _ONLY_F32.search(tensor.name):
            vectors.append(tensor)
        elif tensor.type in _NOT_MULTIPLIED and tensor.name.endswith(".weight") and "tid2eid" not in tensor.name:
            matrices.append(tensor)
    for found, problem, right in (
        (vectors, "takes such a tensor only as F32", "F32"),
        (matrices, "cannot compute with that type", "F16 or a quantized type"),
    ):
        if found:
            others = f" The same holds for {some([tensor.name for tensor in found[1:]])}." if found[1:] else ""
            yield error(
                f"{found[0].name} is {found[0].type}, but llama.cpp's CPU backend {problem}, so it aborts or gives "
                f"garbage.{others} Store it as {right}. {AGAIN}",
                tensor=found[0].name,
            )
