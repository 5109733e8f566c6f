"""GLM."""

from ggufscope.arch import constraints
from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.parts import either, joined, optional, stack, when
from ggufscope.arch.record import Architecture

_EXPERT_KEYS = [k.RMS_EPSILON, k.N_EXPERT, k.N_EXPERT_USED, k.N_FF_EXP, k.N_EXPERT_SHARED]
_INDEXER = (
    "indexer.k_norm.weight indexer_head_size, indexer.k_norm.bias indexer_head_size, "
    "indexer.proj.weight n_embd indexer_n_head, indexer.attn_k.weight n_embd indexer_head_size, "
    "indexer.attn_q_b.weight n_lora_q indexer_n_head*indexer_head_size"
)
_INDEXER_KEYS = [f"attention.indexer.{key}" for key in ("head_count", "key_length", "top_k")]

CHATGLM = Architecture("chatglm", stack(p.OUTPUT, p.NORMS, p.NARROW, p.FUSED_FFN))
GLM4 = Architecture(
    "glm4", stack(p.OUTPUT, p.NORMS, p.POST_NORMS, p.ATTENTION, p.FUSED_FFN), nextn="skipped", checkpoint="plain"
)
_FFN = p.after_dense(p.EXPERTS, p.ROUTER_BIAS, when("n_expert_shared", p.COUNTED_SHARED))
GLM4MOE = Architecture(
    "glm4moe",
    stack(p.OUTPUT, p.ATTENTION_NORMS, p.ATTENTION, optional(p.QK_NORMS), _FFN),
    keys=_EXPERT_KEYS,
    nextn="skipped",
    gating="by default",
    checkpoint="plain",
    conversion=[],
)
GLM_DSA = Architecture(
    "glm-dsa",
    stack(
        p.OUTPUT,
        joined(p.NORMS, p.LATENT, p.LOW_RANK_QUERY, p.ABSORBED),
        either("@indexer.proj", _INDEXER, optional(_INDEXER)),  # in later builds, a layer may use an earlier one's
        p.after_dense(p.EXPERTS, p.ANY_ROUTER_BIAS, p.COUNTED_SHARED),
    ),
    keys=[*_INDEXER_KEYS, k.N_LORA_KV, k.N_LORA_Q, *_EXPERT_KEYS],
    nextn="skipped",
    uneven_heads=True,
    gating="by default",
    constraints=[constraints.latent],
    rewrites=[k.N_HEAD_KV, k.N_EMBD_HEAD_K],
)
