"""The models of test-llama-archs with one change each, written with holes for weights, and both verdicts on them."""

from tests.support import gguf_bytes as raw
from tests.support import sparse_models
from tests.support.changes import findings, zeros
from tests.support.inner import model_of

_TYPES = "uint8 int8 uint16 int16 uint32 int32 float32 bool string array uint64 int64 float64".split()  # noqa: SIM905
_TYPE_IDS = {"F32": 0, "F16": 1, "I32": 26}


def hollow(path):
    """Its metadata and tensors, as `gguf_bytes.write` takes them."""
    model = model_of(path)

    def typed(value):
        if value.item_type:
            return raw.ARR, (_TYPES.index(value.item_type), value.plain(len(value.content)))
        return _TYPES.index(value.type), value.content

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
