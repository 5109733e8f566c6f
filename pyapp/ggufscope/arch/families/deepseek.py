"""DeepSeek, and the other models with latent attention."""

from collections.abc import Iterator
from dataclasses import replace

from ggufscope.arch import constraints, conversion
from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.constraints import equal, limitation
from ggufscope.arch.conversion import PERMUTE_QK
from ggufscope.arch.hparams import HParams
from ggufscope.arch.parts import each, either, optional, stack, when
from ggufscope.arch.record import Architecture, Cache

_EXPERT_KEYS = [k.RMS_EPSILON, k.N_FF_EXP, k.N_EXPERT_SHARED]
_FFN = p.after_dense(p.FUSABLE_EXPERTS, p.ANY_ROUTER_BIAS, p.COUNTED_SHARED)
_QUERY, _KEYS_AND_VALUES = (
    either("n_lora_q", p.LOW_RANK_QUERY, p.LATENT_QUERY),
    either("is_mla", p.ABSORBED, p.UNABSORBED),
)
_ALL_HEADS = equal(k.N_HEAD_KV, k.N_HEAD)


def _low_rank_query(hparams: HParams) -> list[str]:
    """llama.cpp tells the Lite models, which have none, by their sizes."""
    is_lite = hparams.n_layer in (0, 26, 27) or (hparams.n_layer, hparams.n_vocab) == (48, 128256)
    return [] if is_lite else [k.N_LORA_Q]


DEEPSEEK = Architecture(
    "deepseek",
    stack(p.OUTPUT, p.NORMS, p.NARROW, p.after_dense(p.EXPERTS, p.COUNTED_SHARED)),
    keys=_EXPERT_KEYS,
    full_rope=True,
    conversion=[PERMUTE_QK],
)
MISTRAL4 = Architecture(
    "mistral4",
    stack(p.OUTPUT, p.NORMS, p.LATENT, _QUERY, _KEYS_AND_VALUES, _FFN),
    keys=[k.N_LORA_KV, *_EXPERT_KEYS],
    nextn="skipped",
    uneven_heads=True,
    gating="by default",
    constraints=[constraints.latent],
    rewrites=[k.N_HEAD_KV, k.N_EMBD_HEAD_K],
)
DEEPSEEK2 = replace(
    MISTRAL4,
    name="deepseek2",
    more_keys=_low_rank_query,
    model_types=["deepseek_v2", "deepseek_v3", "kimi_k2"],
    checkpoint="plain",
    conversion=[conversion.TRANSPOSE_K_B],
    rewrites=[k.N_HEAD_KV, k.N_EMBD_HEAD_K, k.N_ROT],
)
DEEPSEEK2_OCR = Architecture(
    "deepseek2-ocr",
    stack(p.OUTPUT, p.NORMS, p.attention("n_embd", "n_embd", "n_embd", "n_embd"), _FFN),
    keys=_EXPERT_KEYS,
    gating="by default",
    constraints=[_ALL_HEADS],
)
MINICPM3 = Architecture(
    "minicpm3",
    stack(f"{p.OUTPUT}, {p.LONG_ROPE}", p.NORMS, p.LATENT, p.LOW_RANK_QUERY, p.UNABSORBED, p.DENSE),
    keys=[k.N_LORA_KV, k.RMS_EPSILON, k.N_LORA_Q],
    uneven_heads=True,
    constraints=[_ALL_HEADS],
)
PLM = Architecture(
    "plm",
    stack(p.TIED, p.NORMS, p.LATENT, "attn_q n_embd n_embd_q", p.UNABSORBED, p.UNGATED),
    keys=[k.N_LORA_KV, k.RMS_EPSILON],
    uneven_heads=True,
    constraints=[_ALL_HEADS],
    limitation=lambda _: limitation("a plm model with flash attention", "Run it with -fa off."),
)


def _latent_if_absorbed(hparams: HParams) -> Iterator[constraints.Violation]:
    if any(name.endswith(".attn_k_b.weight") for name in hparams.model.tensors):
        yield from constraints.latent(hparams, counts_heads=False)  # which it gives by layer


_KDA = "n_head*n_embd_head_kda"
KIMI_LINEAR = Architecture(
    "kimi-linear",
    stack(
        p.UNTIED,
        p.NORMS,
        when("n_head_kv", p.LATENT, p.LATENT_QUERY, either("@attn_kv_b", p.UNABSORBED, p.ABSORBED)),
        when(
            "!n_head_kv",
            p.attention(_KDA, _KDA, _KDA, _KDA),
            each("q k v", f"d_conv 1 {_KDA}", "ssm_conv1d_"),
            each("ssm_f_a ssm_g_a", "n_embd n_embd_head_kda"),
            each("ssm_f_b ssm_g_b", f"n_embd_head_kda {_KDA}"),
            f"ssm_beta n_embd n_head, ssm_a. 1 n_head, ssm_dt.bias {_KDA}, ssm_norm n_embd_head_kda",
        ),
        p.after_dense(
            p.EXPERTS, p.ROUTER_BIAS, either("n_expert_shared", optional(p.COUNTED_SHARED), optional(p.ONE_SHARED))
        ),
    ),
    keys=[*k.MLA_HEAD_SIZES, "kda.head_dim", k.N_LORA_KV, *_EXPERT_KEYS, k.GATING, k.D_CONV],
    cache=Cache("without KV heads", from_config=False),
    uneven_heads=True,
    gating="by key",
    constraints=[_latent_if_absorbed],
    rewrites=[k.N_HEAD_KV, k.N_EMBD_HEAD_K],
)
