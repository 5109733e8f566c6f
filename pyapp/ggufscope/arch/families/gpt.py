"""GPT-2, and the decoders that keep its layer norms."""

from collections.abc import Iterator

from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.constraints import limitation
from ggufscope.arch.conversion import GATHER_QKV, transpose
from ggufscope.arch.hparams import HParams
from ggufscope.arch.parts import Tensors, biased, each, joined, optional, stack
from ggufscope.arch.record import Architecture, Rope
from ggufscope.model import Finding

_KEYS = [k.NORM_EPSILON]
_FUSED = f"attn_qkv n_embd n_embd_qkv, attn_output n_embd n_embd, {p.UNGATED}"
_BIASES = f"{each('attn_norm.bias ffn_norm.bias attn_output.bias')}, attn_qkv.bias n_embd_qkv, {p.FFN_BIASES}"
_GPT2 = joined(p.NORMS, _FUSED, _BIASES)
_POSITIONS = f"{p.BIASED_OUTPUT}, position_embd n_embd n_ctx_train"
_STARCODER2 = joined(p.BIASED_NORMS, p.NARROW, p.OUTPUT_BIAS, p.BIASED_FFN)

GPT2 = Architecture(
    "gpt2",
    stack(f"{_POSITIONS}, output.bias? n_vocab", _GPT2),
    keys=_KEYS,
    recent=["output.bias"],
    checkpoint="plain",
    conversion=[transpose(r"\.(attn_qkv|attn_output|ffn_up|ffn_down)\.weight$")],  # its Conv1D matrices
    rewrites=[k.N_FF],
)
GPTNEOX = Architecture(
    "gptneox",
    stack(p.BIASED_UNTIED, _GPT2),
    [*_KEYS, k.PARALLEL_RESIDUAL],
    checkpoint="plain",
    conversion=[GATHER_QKV],
    rope=Rope(partial=True),
)
BLOOM = Architecture(
    "bloom",
    stack(f"{p.BIASED_OUTPUT}, {biased('token_embd_norm')}", _GPT2),
    keys=_KEYS,
    conversion=[GATHER_QKV],
    rewrites=[k.N_CTX_TRAIN, k.N_FF],
)
FALCON = Architecture(
    "falcon",
    stack(p.BIASED_OUTPUT, biased("attn_norm"), optional(biased("attn_norm_2")), _FUSED),
    keys=_KEYS,
    full_rope=True,
    checkpoint="plain",
    conversion=[GATHER_QKV],
    rewrites=[k.N_CTX_TRAIN, k.N_FF],
)
STARCODER = Architecture("starcoder", stack(_POSITIONS, _GPT2), _KEYS)
STARCODER2 = Architecture(
    "starcoder2",
    stack(p.BIASED_OUTPUT, _STARCODER2),
    _KEYS,
    full_rope=True,
    checkpoint="plain",
    conversion=[],
    rope=Rope(100_000),
    untied_from=6144,
)
CODESHELL = Architecture(
    "codeshell",
    Tensors(joined("token_embd? n_embd n_vocab", p.BIASED_UNTIED), {"blk": _STARCODER2}),
    _KEYS,
    full_rope=True,
)
JAIS = Architecture("jais", stack(p.BIASED_UNTIED, _GPT2, "ffn_gate n_embd n_ff, ffn_gate.bias n_ff"), _KEYS)
JAIS2 = Architecture(
    "jais2",
    stack(p.BIASED_OUTPUT, p.BIASED_NORMS, p.ATTENTION, p.OUTPUT_BIAS, p.BIASED_FFN),
    _KEYS,
    full_rope=True,
)
ORION = Architecture("orion", stack(p.BIASED_UNTIED, p.BIASED_NORMS, p.NARROW, p.DENSE), _KEYS, full_rope=True)
STABLELM = Architecture(
    "stablelm",
    stack(p.BIASED_UNTIED, biased("attn_norm"), optional(f"{biased('ffn_norm')}, {p.HEAD_NORMS}"), p.NARROW, p.DENSE),
    keys=_KEYS,
    checkpoint="plain",
    rope=Rope(partial=True),
)


def _qk_norms(hparams: HParams) -> Iterator[Finding]:
    if (norm := "blk.0.attn_q_norm.weight") in hparams.model.tensors:
        yield from limitation("an mpt model that has norms for Q and K", tensor=norm)


MPT = Architecture(
    "mpt",
    stack(
        f"{p.OUTPUT}, output_norm.bias? n_embd, position_embd? n_embd n_ctx_train",
        joined(p.NORMS, _FUSED, optional(f"{_BIASES}, ffn.act.scales n_ff, {biased('attn_q_norm attn_k_norm')}")),
    ),
    keys=_KEYS,
    limitation=_qk_norms,
)
