"""Every sparse model by name, with the makers of the recurrent and hybrid ones."""

from functools import partial

from tests.support import sparse_models as s
from tests.support.sparse_models import attention, dense, each, experts, qk_norms, start, transformer, window


def ssm_keys(inner, state, rank, groups=None):
    sizes = {"conv_kernel": 4, "inner_size": inner, "state_size": state, "time_step_rank": rank}
    return {f"ssm.{key}": size for key, size in (sizes | ({"group_count": groups} if groups else {})).items()}


def mamba_block(w, state, rank):
    inner = 2 * w
    return each("ssm_conv1d.bias ssm_dt.bias ssm_d.", inner) | {
        "ssm_in": (w, 2 * inner), "ssm_conv1d": (4, inner), "ssm_x": (inner, rank + 2 * state),
        "ssm_dt": (rank, inner), "ssm_a.": (state, inner), "ssm_out": (inner, w),
    }  # fmt: skip


def mamba2_block(w, inner, state, heads, groups):
    mixed = inner + 2 * groups * state
    return each("ssm_a. ssm_d.", (1, heads)) | {
        "ssm_in": (w, inner + mixed + heads), "ssm_conv1d": (4, mixed), "ssm_conv1d.bias": mixed,
        "ssm_dt.bias": heads, "ssm_norm": (inner // groups, groups), "ssm_out": (inner, w),
    }  # fmt: skip


def stack(model, layer):
    for i in range(model.keys["block_count"]):
        model.add(i, {"attn_norm": model.width} | layer(i))
    return model


def mamba():
    model = start("mamba", 64, 2560, 0, 0, 0, 50280, ssm_keys(5120, 16, 160), tied=True)
    return stack(model, lambda _: mamba_block(2560, 16, 160))


def mamba2():
    model = start("mamba2", 64, 4096, 0, 128, 0, 32768, ssm_keys(8192, 128, 128, 8))
    return stack(model, lambda _: mamba2_block(4096, 8192, 128, 128, 8))


def rwkv7():
    w = 2560
    ranks = {f"attention.{name}_lora_rank": 96 for name in ("decay", "iclr", "value_residual_mix", "gate")}
    model = start("rwkv7", 32, w, 4 * w, 0, 0, 65536, ranks | {"wkv.head_size": 64})
    model.add(None, each("token_embd_norm token_embd_norm.bias output_norm.bias", w))
    mix = each("w0 a0 v0 k_k k_a r_k ln ln.bias", w) | each("w1 a1 v1 g1", (w, 96)) | each("w2 a2 v2 g2", (96, w))
    mix |= each("key value receptance output", (w, w)) | {"lerp_fused": (w, 1, 1, 6)}
    layer = {f"time_mix_{name}": ne for name, ne in mix.items()}
    layer |= each("attn_norm.bias attn_norm_2 attn_norm_2.bias channel_mix_lerp_k", w)
    return stack(model, lambda _: layer | {"channel_mix_key": (w, 4 * w), "channel_mix_value": (4 * w, w)})


def jamba():
    w, kv = 4096, [8 * (i % 8 == 4) for i in range(32)]
    model = start("jamba", 32, w, 14336, 32, kv, 65536, ssm_keys(2 * w, 16, 256) | s.expert_keys(16, 2, 14336))
    ssm = mamba_block(w, 16, 256) | {"ssm_dt_norm": 256} | each("ssm_b_norm ssm_c_norm", 16)
    ffn = [dense(w, 14336) | {"ffn_norm": w}, experts(w, 14336, 16) | {"ffn_norm": w}]
    return stack(model, lambda i: (attention(w, 32, 8, 128) if kv[i] else ssm) | ffn[i % 2])


def granite_hybrid():
    w, kv = 2048, [8 * (i % 10 == 5) for i in range(40)]
    model = start("granitehybrid", 40, w, 8192, 32, kv, 100352, ssm_keys(2 * w, 128, 64, 1), tied=True)
    ssm, ffn = mamba2_block(w, 2 * w, 128, 64, 1), dense(w, 8192) | {"ffn_norm": w}
    return stack(model, lambda i: (attention(w, 32, 8, 64) if kv[i] else ssm) | ffn)


def falcon_h1():
    w = 3072
    both = mamba2_block(w, w, 256, 24, 1)
    keys = ssm_keys(w, 256, 24, 1)
    return transformer("falcon-h1", (44, w, 12288, 12, 2, 130048), 128, keys, norms="attn_norm ffn_norm.", more=both)


def nemotron_h():
    w, pattern = 4480, "M-M-M-MM-M-M-M*-M-M-M*-M-M-M-M*-M-M-M-M*-M-MM-M-M-M-M-M-"
    ffn, kv = [15680 * (kind == "-") for kind in pattern], [8 * (kind == "*") for kind in pattern]
    model = start("nemotron_h", 56, w, ffn, 40, kv, 131072, ssm_keys(10240, 128, 128, 8) | s.head_size(128))
    layers = {"M": mamba2_block(w, 10240, 128, 128, 8), "*": attention(w, 40, 8, 128)}
    return stack(model, lambda i: layers.get(pattern[i], {"ffn_up": (w, 15680), "ffn_down": (15680, w)}))


def _delta_net(architecture, layers, keys, gates, ffn):
    w = 2048
    keys |= ssm_keys(4096, 128, 32, 16) | s.head_size(256) | {"rope.dimension_count": 64}
    model = start(architecture, layers, w, 6144, 16, 2, 151936, keys)
    full = attention(w, 16, 2, 256) | qk_norms(256) | {"attn_q": (w, 8192)}
    linear = gates | each("ssm_dt.bias ssm_a.", 32) | {"ssm_conv1d": (4, 8192), "ssm_norm": 128}
    linear |= {"attn_qkv": (w, 8192), "attn_gate": (w, 4096), "ssm_out": (4096, w)}
    return stack(model, lambda i: (full if i % 4 == 3 or i == 48 else linear) | ffn | {"post_attention_norm": w})


def qwen3next():
    keys = s.expert_keys(512, 10, 512) | {"expert_shared_feed_forward_length": 512}
    ffn = experts(2048, 512, 512) | dense(2048, 512, "_shexp") | {"ffn_gate_inp_shexp": 2048}
    return _delta_net("qwen3next", 48, keys, {"ssm_ba": (2048, 64)}, ffn)


def qwen35():
    keys = {"rope.dimension_sections": [11, 11, 10, 0], "nextn_predict_layers": 1}
    model = _delta_net("qwen35", 49, keys, each("ssm_alpha ssm_beta", (2048, 32)), dense(2048, 6144))
    model.add(48, s.nextn(2048))
    return model


def lfm2():
    w, kv = 2048, [8 * (i % 3 == 2) for i in range(16)]
    model = start("lfm2", 16, w, 8192, 32, kv, 65536, {"shortconv.l_cache": 3}, tied=True)
    model.tensors["token_embd_norm.weight"] = model.tensors.pop("output_norm.weight")
    shapes = {"conv": (3, w), "in_proj": (w, 3 * w), "out_proj": (w, w)}
    conv, ffn = {f"shortconv.{name}.weight": ne for name, ne in shapes.items()}, dense(w, 8192) | {"ffn_norm": w}
    return stack(model, lambda i: (attention(w, 32, 8, 64) | qk_norms(64) if kv[i] else conv) | ffn)


def kimi_linear():
    w, kv = 2304, [int(i % 4 == 3) for i in range(27)]
    keys = s.latent_keys(split=True) | s.expert_keys(256, 8, 1024)
    keys |= {"ssm.conv_kernel": 4, "kda.head_dim": 128, "expert_shared_count": 1, "expert_gating_func": 2}
    model = start("kimi-linear", 27, w, 9216, 32, kv, 163840, keys)
    delta = attention(w, 32, 32, 128) | each("ssm_conv1d_q ssm_conv1d_k ssm_conv1d_v", (4, 1, 4096))
    delta |= each("ssm_f_a ssm_g_a", (w, 128)) | each("ssm_f_b ssm_g_b", (128, 4096))
    delta |= {"ssm_beta": (w, 32), "ssm_a.": (1, 32), "ssm_dt.bias": 4096, "ssm_norm": 128}
    ffn = experts(w, 1024, 256) | {"exp_probs_b.bias": 256, "ffn_norm": w}
    return stack(model, lambda i: (s.latent(w, 32, split=True) if kv[i] else delta) | ffn)


_LLAMA_8B = (32, 4096, 14336, 32, 8, 128256)
_POST = {"norms": s.POST_NORMS}
DESIGNS = {
    "grouped-query": partial(transformer, "llama", _LLAMA_8B, 128),
    "multi-head": partial(transformer, "llama", (32, 4096, 11008, 32, 32, 32000), 128),
    "tied": s.qwen3,
    "experts": partial(
        transformer, "qwen3moe", (48, 2048, 6144, 32, 4, 151936), 128, s.expert_keys(128, 8, 768),
        more=qk_norms(128), ffn=experts(2048, 768, 128),
    ),
    "gemma2": partial(transformer, "gemma2", (42, 3584, 14336, 16, 8, 256000), 256, **s.GEMMA),
    "gemma3": partial(
        transformer, "gemma3", (34, 2560, 10240, 8, 4, 262144), 256, window(1024), more=qk_norms(256), **s.GEMMA
    ),
    "cohere2": partial(
        transformer, "cohere2", _LLAMA_8B, 128, window(4096) | {"logit_scale": 0.25}, norms="attn_norm", tied=True
    ),
    "olmo2": partial(
        transformer, "olmo2", (32, 4096, 11008, 32, 32, 100278), 128, window(4096), more=qk_norms(4096), **_POST
    ),
    "exaone4": partial(transformer, "exaone4", (64, 5120, 27392, 40, 8, 102400), 128, more=qk_norms(128), **_POST),
    "exaone4-small": partial(
        transformer, "exaone4", (30, 2048, 4096, 32, 8, 102400), 64, window(4096), more=qk_norms(64), **_POST
    ),
    "phi3": partial(
        transformer, "phi3", (32, 3072, 8192, 32, 32, 32064), 96, window(2047), ffn=s.fused_ffn(3072, 8192)
    ),
    "smallthinker": partial(
        transformer, "smallthinker", (52, 2560, 768, 28, 4, 151936), 128,
        window(1024) | s.expert_keys(64, 6, 768) | {"expert_gating_func": 2},        ffn=experts(2560, 768, 64),
    ),
    "gpt-oss": s.gpt_oss, "llama4": s.llama4, "gemma3n": s.gemma3n, "gemma4": s.gemma4,
    "latent": partial(s.deepseek2, split=True), "latent-old": partial(s.deepseek2, split=False),
    "nextn": s.glm4, "per-layer": s.openelm,
    "encoder": s.bert, "windowed-encoder": s.modern_bert, "reranker": s.qwen3_reranker,
    "last-pooled": partial(s.qwen3, {"pooling_type": 3}), "mean-pooled": partial(s.qwen3, {"pooling_type": 1}),
    "gemma-embedding": partial(
        transformer, "gemma-embedding", (24, 768, 1152, 3, 1, 262144), 256, window(512) | {"pooling_type": 1},
        more=qk_norms(256), **s.GEMMA,
    ),
    "mamba": mamba, "mamba2": mamba2, "rwkv7": rwkv7,
    "jamba": jamba, "granite-hybrid": granite_hybrid, "falcon-h1": falcon_h1, "nemotron-h": nemotron_h,
    "qwen3next": qwen3next, "qwen35": qwen35, "lfm2": lfm2, "kimi-linear": kimi_linear,
}  # fmt: skip
