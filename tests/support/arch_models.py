"""The models of test-llama-archs with one change each, written with holes for weights, and both verdicts on them."""

import asyncio

from ggufscope.arch.layers import layout_of
from ggufscope.arch.registry import hparams_of
from ggufscope.checks.expected import expected_tensors
from tests.support import gguf_bytes as raw
from tests.support import sparse_models
from tests.support.changes import findings, zeros
from tests.support.inner import model_of

_TYPES = "uint8 int8 uint16 int16 uint32 int32 float32 bool string array uint64 int64 float64".split()  # noqa: SIM905
_TYPE_IDS = {"F32": 0, "F16": 1, "I32": 26, "I64": 27}
_FREE_SIZE = 32  # where a record takes any
_FURTHER_LAYERS = 3  # that a record may number on from block_count


def hollow(path):
    """Its metadata and tensors, as `gguf_bytes.write` takes them."""
    model = model_of(path)

    def typed(value):
        if value.item_type:
            return raw.ARR, (_TYPES.index(value.item_type), value.plain(len(value.content)))
        return _TYPES.index(value.type), value.plain()

    tensors = [zeros(each.name, each.shape[::-1], _TYPE_IDS[each.type]) for each in model.tensors.values()]
    return {key: typed(value) for key, value in model.metadata.items()}, tensors


def removed(random, metadata, tensors):
    gone = random.choice(tensors)
    return f"without {gone.name}", metadata, [each for each in tensors if each is not gone]


def misshapen(random, metadata, tensors):
    old = random.choice(tensors)
    ne, axis = list(old.ne), random.randrange(len(old.ne))
    ne[axis] = random.choice([ne[axis] + 1, ne[axis] * 2, ne[axis] // 2 or 3])
    new = zeros(old.name, tuple(ne), old.type_id)
    return f"{old.name} {old.ne} as {new.ne}", metadata, [new if each is old else each for each in tensors]


def borrowed(others):
    """A change that adds a tensor of another model."""

    def change(random, metadata, tensors):
        names = {each.name for each in tensors}
        extra = random.choice([each for each in others if each.name not in names])
        return f"with {extra.name} {extra.ne}", metadata, [*tensors, extra]

    return change


def without_a_key(random, metadata, tensors):
    """One that is not 0, as most are."""
    stated = [key for key, (_, value) in metadata.items() if value and not key.startswith(("tokenizer", "general"))]
    gone = random.choice(stated)
    return f"without {gone}", {key: value for key, value in metadata.items() if key != gone}, tensors


def contradiction(path):
    """How our verdict differs from that of llama-fit-params, or None."""
    done, errors = sparse_models.fit(path, 64), [each.message for each in findings(path) if each.severity == "error"]
    if done.returncode and not errors:
        return f"no error, but llama.cpp says {done.returncode}: {done.stderr[-300:]}"
    return f"llama.cpp loads it, but we say {errors[0]}" if errors and not done.returncode else None


def refitted(path, metadata, chosen=(), *, optional=True):
    """Write just the tensors that our record lists for these keys. `chosen` names weights that select a form."""
    architecture = metadata["general.architecture"][1]
    layers = range(metadata[f"{architecture}.block_count"][1] + _FURTHER_LAYERS)
    names = [*(f"blk.{layer}.{name}" for layer in layers for name in ("placeholder", *chosen)), *chosen]
    tensors = [zeros(name if name == "d2t" else f"{name}.weight", (_FREE_SIZE,) * 2) for name in names]
    for _ in range(2):  # some sizes are those of another tensor
        raw.write(path, metadata, tensors)
        hparams = hparams_of(model := model_of(path))
        tensors = [
            zeros(each.name, ne, _TYPE_IDS["I32" if "tid2eid" in each.name else "I64" if each.name == "d2t" else "F32"])
            for each in expected_tensors(hparams, asyncio.run(layout_of(model)))
            if all(ne := _sizes(each, hparams)) and (each.required or optional or each.name in model.tensors)
        ]
    raw.write(path, metadata, tensors)
    return tensors


def _sizes(expected, hparams):
    *inner, last = (_FREE_SIZE if size is None else size for size in expected.ne)
    return (*inner, hparams.n_vocab if expected.by_token else last)


def loader_complaint(path):
    """What llama.cpp says if it cannot load the model or build its graph. A draft has no graph by itself."""
    done = sparse_models.fit(path, 64)
    said = done.stderr.partition("\n")[2]
    is_draft = hparams_of(model_of(path)).record.spec_type
    has_failed = "failed to load model" in said if is_draft else done.returncode
    return f"{done.returncode}: {said[-700:]}" if has_failed else None
