"""The values of hyperparameters that llama.cpp stops at."""

from collections.abc import Iterator

from ggufscope.arch import keys as k
from ggufscope.arch.hparams import MOST_EXPERTS, MOST_LAYERS, HParams, as_count
from ggufscope.checks.rule import error, warning
from ggufscope.model import Finding
from ggufscope.text import listed, quoted

_ROPE_SCALINGS = ("none", "linear", "yarn", "longrope")
_GATINGS = (1, 2, 3, 4)
_MEND = "Correct the configuration and convert the model again."


def value_faults(hparams: HParams) -> Iterator[Finding]:
    for check in (_sizes, _experts, _gating, _heads, _head_sizes, _rope):
        yield from check(hparams)
    for constraint in hparams.record.constraints:
        yield from (_aborts(hparams, each.key, each.why, each.right) for each in constraint(hparams))


def _aborts(hparams: HParams, key: str, why: str, right: int | str | None = None) -> Finding:
    value = hparams.get(key)
    shown = "missing" if value is None else quoted(value) if isinstance(value, str) else str(value)[:80]
    message = f"{hparams.full(key)} is {shown}, {why}, so llama.cpp stops while loading the file. {_MEND}"
    fix = None if right is None else hparams.fix(key, right)
    is_misspelt = isinstance(value, str) and value.lower() == right
    return error(
        message, key=hparams.full(key), fix=fix, changes=fix.candidate.changes if fix and is_misspelt else None
    )


def _sizes(hparams: HParams) -> Iterator[Finding]:
    if hparams.get("embedding_length") == 0:
        yield _aborts(hparams, "embedding_length", "which leaves the model no width")
    if hparams.number(k.N_NEXTN) > hparams.n_layer > 0:
        yield _aborts(hparams, k.N_NEXTN, f"more than the {hparams.n_layer} of {hparams.full(k.N_LAYER)}")
    if hparams.get("context_length") == 0:
        key = hparams.full("context_length")
        yield warning(f"{key} is 0, so llama.cpp has no context size unless -c gives one. {_MEND}", key=key)
    for key in (k.RMS_EPSILON, k.NORM_EPSILON):
        value = hparams.get(key)
        if key in hparams.required and isinstance(value, float) and not value >= 0:
            message = f"{hparams.full(key)} is {value:g}, so llama.cpp aborts or computes NaN in each norm. {_MEND}"
            yield error(message, key=hparams.full(key))


def _experts(hparams: HParams) -> Iterator[Finding]:
    names = ("count", "used_count", "group_count", "group_used_count")
    count, used, groups, groups_used = (hparams.number(f"expert_{name}") for name in names)
    if isinstance(by_layer := hparams.count(k.N_EXPERT_USED), list):
        used = max(by_layer)
    if count <= 1 and hparams.record.one_expert_is_dense:
        return
    if count > MOST_EXPERTS:
        yield _aborts(hparams, k.N_EXPERT, f"more than the limit of {MOST_EXPERTS:,}")
    elif used > count:
        yield _aborts(hparams, "expert_used_count", f"more than the {count} of {hparams.full('expert_count')}")
    elif count and not used:
        yield _aborts(hparams, "expert_used_count", f"although there are {count} experts")
    elif groups and (groups >= count or count % groups):
        yield _aborts(hparams, "expert_group_count", f"which does not split {count} experts into equal groups")
    elif groups > 1 and not 0 < groups_used < groups:
        yield _aborts(hparams, "expert_group_used_count", f"but must be from 1 to {groups - 1}")


def _gating(hparams: HParams) -> Iterator[Finding]:
    key, has_default = "expert_gating_func", hparams.record.gating == "by default"
    routes = hparams.number("expert_count") and hparams.number("leading_dense_block_count") < hparams.n_main_layer
    if not routes or not hparams.record.gating:
        return
    function = as_count(hparams.get(key)) if hparams.has(key) else 0
    if function is not None and function not in _GATINGS and (function or not has_default):
        named = "1 (softmax), 2 (sigmoid), 3 (softmax of the chosen experts) or 4 (root of softplus)"
        yield _aborts(hparams, key, f"but must be {named}")


def _heads(hparams: HParams) -> Iterator[Finding]:
    if hparams.record.heads == "unused" or hparams.number(k.MLA_HEAD_SIZES[0]):
        return
    for layer in range(min(hparams.n_layer, MOST_LAYERS)):
        heads, shared = hparams.number("attention.head_count", layer), hparams.number("attention.head_count_kv", layer)
        if shared and heads % shared:
            yield _aborts(hparams, "attention.head_count_kv", f"which does not divide the {heads} attention heads")
            return


def _head_sizes(hparams: HParams) -> Iterator[Finding]:
    count, length = "attention.head_count", "attention.value_length"
    heads = [hparams.number(count, layer) for layer in range(min(hparams.n_layer, MOST_LAYERS))]
    if heads and not any(heads) and hparams.record.heads == "required":
        yield _aborts(hparams, count, "which leaves the model no attention")
    elif hparams.n_embd_head and hparams.record.heads != "unused" and not hparams.record.uneven_heads:
        usual = hparams.number("embedding_length") // hparams.number(count)
        if hparams.number(length, default=usual) != hparams.n_embd_head:
            yield _aborts(
                hparams, length, f"but must equal the size of a key, {hparams.n_embd_head}", hparams.n_embd_head
            )


def _rope(hparams: HParams) -> Iterator[Finding]:
    scaling, size, base = hparams.get("rope.scaling.type"), hparams.n_embd_head, hparams.get("rope.freq_base")
    if isinstance(scaling, str) and scaling not in _ROPE_SCALINGS:
        right = scaling.lower() if scaling.lower() in _ROPE_SCALINGS else None
        yield _aborts(hparams, "rope.scaling.type", f"not {listed(_ROPE_SCALINGS, 'or')}", right)
    rotated, is_full = hparams.number("rope.dimension_count", default=size), hparams.record.full_rope
    if size and is_full and rotated != size:
        yield _aborts(hparams, "rope.dimension_count", f"but must equal the size of a head, {size}", size)
    elif size and hparams.has("rope.dimension_count") and (rotated > size or rotated % 2):
        key = hparams.full("rope.dimension_count")
        wrong = f"{key} is {rotated}, not an even number up to the size of a head, {size}"
        yield warning(f"{wrong}. llama.cpp aborts if a layer rotates by it. {_MEND}", key=key)
    if is_full and isinstance(base, float) and not base > 0:
        key = hparams.full("rope.freq_base")
        yield warning(f"{key} is {base:g}, so llama.cpp computes NaN for the positions. {_MEND}", key=key)
