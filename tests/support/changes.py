"""Small models that llama.cpp runs, the single changes that can be made to them, and both verdicts on a file."""

import os
import subprocess
from dataclasses import replace
from functools import partial
from math import prod

import ggufscope
from tests.support import ggml, sparse_designs, tiny_models
from tests.support import sparse_models as s
from tests.support.gguf_bytes import ARR, BOOL, F32, F64, I32, STR, U8, U32, U64, Tensor

_W, _SIZES = 64, (2, 64, 96, 4, 2, tiny_models.VOCAB)
_ITEM_BYTES = {0: 4, 1: 2, 26: 4, 27: 8, 30: 2}  # F32, F16, I32, I64, BF16


def findings(path, base=None):
    with ggufscope.open(path) as model:
        return model.check(base=base)


def alarms(path, base=None):
    return [finding for finding in findings(path, base) if finding.severity != "info"]


def complete(path, *flags):
    """Have llama.cpp load the file and make two tokens."""
    command = [ggml.prefix() / "bin" / "llama-completion", "-m", path, "-p", "hi é", "-n", "2", "-t", "1", "-c", "64"]
    command += ["-no-cnv", "--no-warmup", "-fit", "off", "--temp", "0", *flags]
    quiet = os.environ | {"GGML_NO_BACKTRACE": "1", "OPENBLAS_NUM_THREADS": "1"}
    return subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", timeout=60, env=quiet
    )


def refusal(path, *flags):
    """What llama.cpp says when it fails; None if it does not."""
    done = complete(path, *flags)
    asserted = [line for line in done.stderr.splitlines() if "GGML_ASSERT" in line]  # its log may go on after these
    return f"{done.returncode}: {done.stderr[-700:]}{''.join(asserted)}" if done.returncode else None


def zeros(name, ne, type_id=0):
    return Tensor(name, ne, type_id, prod(ne) * _ITEM_BYTES[type_id])


def _plain(make):
    """Without the template, since rendering one starts a process."""
    metadata, tensors = make()
    del metadata["tokenizer.chat_template"]
    return metadata, tensors


def _small(make):
    model = make()
    tokenizer = {key: value for key, value in _plain(tiny_models.tiny_llama)[0].items() if "ggml" in key}
    own = model.keys | {"context_length": 4096, "rope.freq_base": 1e6}
    keys = {f"{model.architecture}.{key}": s.typed(value) for key, value in own.items()}
    metadata = {"general.architecture": (STR, model.architecture)} | keys | tokenizer
    return metadata, [zeros(name, ne) for name, ne in model.tensors.items()]


def _mamba():
    model = s.start("mamba", 2, _W, 0, 0, 0, tiny_models.VOCAB, sparse_designs.ssm_keys(2 * _W, 16, 8), tied=True)
    return sparse_designs.stack(model, lambda _: sparse_designs.mamba_block(_W, 16, 8))


def _latent():
    keys = s.latent_keys(split=True) | s.expert_keys(4, 2, 32)
    keys |= {"expert_shared_count": 2, "leading_dense_block_count": 1, "attention.q_lora_rank": 0}
    model = s.start("deepseek2", 2, _W, 96, 2, 1, tiny_models.VOCAB, keys)
    ffn = [s.dense(_W, 96), s.experts(_W, 32, 4) | s.dense(_W, 64, "_shexp")]
    return sparse_designs.stack(model, lambda i: {"ffn_norm": _W} | s.latent(_W, 2, split=True) | ffn[i])


_transformer = partial(s.transformer, sizes=_SIZES, head=16)
_SMALL = {
    "mixtral": partial(
        _transformer, "llama", keys={"expert_count": 4, "expert_used_count": 2}, ffn=s.experts(_W, 96, 4)
    ),
    "qwen2": partial(_transformer, "qwen2"),
    "qwen3moe": partial(
        _transformer, "qwen3moe", keys=s.expert_keys(4, 2, 32), more=s.qk_norms(16), ffn=s.experts(_W, 32, 4)
    ),
    "gemma3": partial(
        _transformer,
        "gemma3",
        sizes=(6, *_SIZES[1:]),
        keys=s.window(32),
        more=s.qk_norms(16),
        **s.GEMMA,
    ),
    "phi3": partial(_transformer, "phi3", ffn=s.fused_ffn(_W, 96)),
    "deepseek2": _latent,
    "mamba": _mamba,
}
MODELS = {"llama": partial(_plain, tiny_models.tiny_llama), "bpe": partial(_plain, tiny_models.tiny_bpe_llama)}
MODELS |= {name: partial(_small, make) for name, make in _SMALL.items()}

_NEW_KEYS = {
    "expert_count": (U32, 4),
    "expert_used_count": (U32, 2),
    "expert_group_count": (U32, 3),
    "rope.scaling.type": (STR, "YaRN"),
    "rope.scaling.factor": (U32, 2),
    "rope.dimension_count": (U32, 8),
    "attention.key_length": (U32, 48),
    "attention.value_length": (U32, 48),
    "attention.causal": (U8, 1),
    "something_new": (U64, 1),
}


def _other_values(kind, value):
    if kind == ARR:
        item, items = value
        yield from ((ARR, (item, items[:-1])), (ARR, (item, [])), (U32, 1))
        yield ARR, (item, [*items, "zz" if item == STR else items[-1]])
        yield ARR, (F64, [1.0] * len(items))
    elif kind == STR:
        yield from ((STR, ""), (STR, value + "x"), (U32, 1))
    elif kind == BOOL:
        yield from ((BOOL, not value), (U8, int(value)))
    elif kind == F32:
        yield from ((F64, value), (U32, int(value)), (F32, 0.0), (F32, -value))
    else:
        yield from ((other, value) for other in (I32, U64, F32))
        yield from ((U32, other) for other in (0, value + 1, 2 * value, value // 2))
        yield from ((STR, str(value)), (ARR, (U32, [value] * 2)), (ARR, (I32, [value] * 3)))


def _other_tensors(tensor):
    name, ne = tensor.name, tensor.ne
    yield replace(tensor, name=name.replace("_", "-", 1) + "s")
    yield from (zeros(name, other) for other in (ne[::-1], (*ne[:-1], ne[-1] + 1), (2 * ne[0], *ne[1:]), (*ne, 1)))
    # A state-space layer would take integers for floats without a word, which is wrong but no refusal.
    yield from (zeros(name, ne, type_id) for type_id in ((1, 30) if "ssm" in name else (1, 26, 30)))


def changes(metadata, tensors):
    """Each as (what was changed, metadata, tensors)."""
    architecture = metadata["general.architecture"][1]
    for key, (kind, value) in metadata.items():
        yield f"drop {key}", {k: v for k, v in metadata.items() if k != key}, tensors
        for other in _other_values(kind, value):
            yield f"set {key} to {str(other)[:40]}", metadata | {key: other}, tensors
    for key, value in _NEW_KEYS.items():
        yield f"set {key} to {value}", metadata | {f"{architecture}.{key}": value}, tensors
    for at, tensor in enumerate(tensors):
        if tensor.name.startswith("blk.1.") or not tensor.name.startswith("blk."):
            yield f"drop {tensor.name}", metadata, tensors[:at] + tensors[at + 1 :]
            for other in _other_tensors(tensor):
                said = f"make {tensor.name} {other.name} {other.ne} of type {other.type_id}"
                yield said, metadata, [*tensors[:at], other, *tensors[at + 1 :]]
    width = tensors[0].ne[0]
    for name in ("blk.1.attn_output.bias", "blk.1.post_norm.weight", "blk.6.attn_norm.weight", "v.post_ln.weight"):
        yield f"add {name}", metadata, [*tensors, zeros(name, (width,))]
    for layer in "01":
        yield f"drop layer {layer}", metadata, [t for t in tensors if not t.name.startswith(f"blk.{layer}.")]


def disagreement(path):
    """How our findings contradict what llama.cpp does with the file, or None."""
    found, refused = findings(path), refusal(path)
    serious = [each for each in found if each.severity != "info" or each.code == "unknown-architecture"]
    if refused and not serious:
        return f"no finding, but llama.cpp says {refused}"
    if not refused and (errors := [each.message for each in found if each.severity == "error"]):
        return f"llama.cpp runs it, but we say {errors}"
    flags = [word for each in found if each.fix for word in each.fix.split()]
    if flags and (still := refusal(path, *flags)):
        return f"{flags} does not mend it: {still}"
    return None
