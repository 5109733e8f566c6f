"""GLM."""

from ggufscope.arch import constraints
from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.caches import Cache, Indexer
from ggufscope.arch.constraints import one_of
from ggufscope.arch.hparams import HParams
from ggufscope.arch.parts import either, joined, optional, stack, when
from ggufscope.arch.record import NEW, Architecture, Rope

CHATGLM = Architecture(
    "chatglm", stack(p.OUTPUT, p.NORMS, p.NARROW, p.FUSED_FFN), rope=Rope(partial=True), untied_from=4096
)
GLM4 = Architecture(
    "glm4",
    stack(p.OUTPUT, p.NORMS, p.POST_NORMS, p.ATTENTION, p.FUSED_FFN, p.NEXTN),
    nextn="required",
    rope=Rope(partial=True),
    untied_from=4096,
    model_types=["glm4v", "glm_ocr"],
    checkpoint="plain",
)
_FFN = p.after_dense(p.EXPERTS, p.ROUTER_BIAS, when("n_expert_shared", p.COUNTED_SHARED))
GLM4MOE = Architecture(
    "glm4moe",
    stack(p.OUTPUT, p.ATTENTION_NORMS, p.ATTENTION, optional(p.QK_NORMS), _FFN, p.NEXTN),
    keys=k.EXPERTS,
    nextn="optional",
    gating="by default",
    checkpoint="plain",
    conversion=[],
    rope=Rope(1_000_000, partial=True),
    untied_from=4096,
    model_types=["glm4v_moe", "solar_open"],
)


def _usually_indexed(hparams: HParams, layer: int) -> bool:
    """GLM 5.2, the first with a context of 1M, shares each indexer among four layers."""
    return hparams.number(k.N_CTX_TRAIN) < 2**20 or layer < 2 or (layer % 4 == 2 and layer < 78)


GLM_DSA = Architecture(
    "glm-dsa",
    stack(
        p.OUTPUT,
        joined(p.NORMS, p.LATENT, p.LOW_RANK_QUERY, p.ABSORBED),
        either("indexed-nextn", p.INDEXER, optional(p.INDEXER)),
        p.after_dense(p.EXPERTS, p.ANY_ROUTER_BIAS, p.COUNTED_SHARED),
        p.NEXTN,
    ),
    keys=[*k.INDEXER, *k.MLA, k.N_LORA_Q, *k.EXPERTS],
    cache=Cache(indexer=Indexer(_usually_indexed, rotated=True)),
    nextn="optional",
    uneven_heads=True,
    gating="by default",
    constraints=[constraints.latent],
    rewrites=[k.N_HEAD_KV, k.N_EMBD_HEAD_K],
    rope=Rope(1_000_000),
    untied_from=4096,
    model_types=["glm_moe_dsa"],
)
_POOLING_INDEXER = (
    f"{p.INDEXER}, indexer_compressor_gate n_embd indexer_head_size, "
    "indexer_compressor_ape indexer_head_size indexer_kpool"
)
GLM5_NEXT = Architecture(
    "glm5-next",
    stack(
        p.UNTIED,
        joined(p.NORMS, when("!nextn", p.STREAMS)),
        when("n_head_kv", p.LATENT, p.LOW_RANK_QUERY, p.ABSORBED),
        when("n_head_kv", either("indexed", _POOLING_INDEXER, optional(_POOLING_INDEXER))),
        when("!n_head_kv", p.KDA, p.KDA_FORGET, p.KDA_GATE, "ssm_a. n_head_kda"),
        p.after_dense(p.EXPERTS, p.ROUTER_BIAS, p.COUNTED_SHARED),
        p.NEXTN,
    ),
    keys=[*k.KDA, k.N_LORA_Q, *k.EXPERTS, *k.INDEXER, "attention.indexer.kpool", *k.STREAMS],
    cache=Cache("without KV heads", indexer=Indexer(pooled_rows=3), from_config=False),
    nextn="optional",
    uneven_heads=True,
    gating="by default",
    constraints=[one_of(k.N_STREAM, 4), one_of(k.N_ROT, 0)],
    recent=NEW,
)
