"""The architectures that llama.cpp has, and the keys that it reads for them. As of build 9222."""

from ggufscope.architecture.summary import architecture
from ggufscope.model import Model

MOST_LAYERS, MOST_EXPERTS = 512, 512
COMMON_KEYS = ("context_length", "embedding_length", "block_count")
# Stored without the architecture's name. Each of xIELU's is one float, or one for each layer.
TOKEN_TYPES_KEY = "tokenizer.ggml.token_type_count"
XIELU_KEYS = ("xielu.alpha_n", "xielu.alpha_p", "xielu.beta", "xielu.eps")
# Keys: the architectures that do not load without them.
_REQUIRED = {
    "attention.clamp_kqv": "dbrx",
    "attention.decay_lora_rank attention.iclr_lora_rank attention.value_residual_mix_lora_rank": "arwkv7 rwkv7",
    "attention.group_norm_epsilon attention.group_norm_groups": "wavtokenizer-dec",
    "attention.indexer.head_count attention.indexer.key_length attention.indexer.top_k": "glm-dsa",
    "attention.key_length_mla attention.value_length_mla kda.head_dim": "kimi-linear",
    "attention.kv_lora_rank": "deepseek2 glm-dsa kimi-linear minicpm3 mistral4 plm",
    "attention.layer_norm_epsilon": """
        bert bloom codeshell cohere2 command-r dbrx falcon gpt2 gptneox jais jais2 jina-bert-v2 jina-bert-v3
        modern-bert mpt nemotron nomic-bert nomic-bert-moe olmo orion phi2 stablelm starcoder starcoder2
        wavtokenizer-dec
    """,
    "attention.layer_norm_rms_epsilon": """
        afmoe apertus arcee arctic baichuan bailingmoe bailingmoe2 bitnet chameleon chatglm cogvlm deci deepseek
        deepseek2 deepseek2-ocr dots1 dream ernie4_5 ernie4_5-moe eurobert exaone exaone-moe exaone4 falcon-h1 gemma
        gemma-embedding gemma2 gemma3 gemma3n gemma4 glm-dsa glm4 glm4moe gpt-oss granite granitehybrid granitemoe
        grok grovemoe hunyuan-dense hunyuan-moe hunyuan_vl internlm2 jamba kimi-linear lfm2 lfm2moe llada llada-moe
        llama llama-embed llama4 maincoder mamba mamba2 mimo2 minicpm minicpm3 minimax-m2 mistral3 mistral4 nemotron_h
        nemotron_h_moe neo-bert olmo2 olmoe openelm paddleocr pangu-embedded phi3 phimoe plamo plamo2 plamo3 plm qwen
        qwen2 qwen2moe qwen3 qwen35 qwen35moe qwen3moe qwen3next qwen3vl qwen3vlmoe refact rnd1 seed_oss smallthinker
        smollm3 step35 t5 t5encoder xverse
    """,
    "attention.q_lora_rank": "glm-dsa minicpm3",
    "attention.relative_buckets_count": "t5 t5encoder",
    "attention.sliding_window": "afmoe cohere2 exaone-moe gemma-embedding gemma3n gemma4 gpt-oss mimo2 step35",
    "attention.sliding_window_pattern": "gemma4 mimo2 step35",
    "embedding_length_per_layer_input attention.key_length_swa attention.value_length_swa": "gemma4",
    "expert_count expert_used_count": "glm-dsa glm4moe",
    "expert_feed_forward_length": """
        afmoe bailingmoe bailingmoe2 deepseek deepseek2 deepseek2-ocr dots1 ernie4_5-moe exaone-moe glm-dsa glm4moe
        gpt-oss grovemoe hunyuan-moe kimi-linear lfm2moe llama4 mimo2 minimax-m2 mistral4 step35
    """,
    "expert_gating_func": "bailingmoe2 exaone-moe kimi-linear lfm2moe",
    "expert_group_scale experts_per_group": "grovemoe",
    "expert_shared_count": """
        afmoe bailingmoe bailingmoe2 deepseek deepseek2 deepseek2-ocr dots1 glm-dsa glm4moe kimi-linear mistral4
    """,
    "interleave_moe_layer_step": "ernie4_5-moe llama4",
    "logit_scale": "cohere2 granite granitemoe",
    "rope.dimension_sections": "qwen2vl qwen35 qwen35moe qwen3vl qwen3vlmoe",
    "shortconv.l_cache": "lfm2 lfm2moe",
    "ssm.conv_kernel": """
        falcon-h1 granitehybrid jamba kimi-linear mamba mamba2 nemotron_h nemotron_h_moe plamo2 qwen35 qwen35moe
        qwen3next
    """,
    "ssm.group_count": "falcon-h1 granitehybrid mamba2 nemotron_h nemotron_h_moe plamo2 qwen35 qwen35moe qwen3next",
    "ssm.inner_size ssm.state_size ssm.time_step_rank": """
        falcon-h1 granitehybrid jamba mamba mamba2 nemotron_h nemotron_h_moe plamo2 qwen35 qwen35moe qwen3next
    """,
    "time_mix_extra_dim time_decay_extra_dim": "rwkv6 rwkv6qwen2",
    "token_shift_count": "arwkv7 rwkv6qwen2",
    "use_parallel_residual": "gptneox",
    "wkv.head_size": "arwkv7 rwkv6 rwkv6qwen2 rwkv7",
    TOKEN_TYPES_KEY: "bert jina-bert-v2 jina-bert-v3 nomic-bert nomic-bert-moe",
    " ".join(XIELU_KEYS): "apertus",
}
_NEWER = """
    bailingmoe3 beam clef clover_moe cohere2moe deepseek32 deepseek4 deepseek41 dflash domynedge dots3note eagle3
    flint gemma-embedding2 gemma4-assistant glm5-next granite_swa graniteswitch hrm_text hy_v3 hy_v4 inkling2
    inkling2_loop k2-horizon kimi-k3 kimi-k31 kokoro kolibri1 laguna lfm3 limite maion-coder maple mellum metis16
    minimax-01 minimax-m3 mistral-large4 moshi muse-glimmer muse-spark nanbeige pockettts qwen3tts qwen4exp ricursive
    sensenova_u1 spark2_5 talkie tiny-voca vllm-decision2 xing4_0 zaya1 zonos3
"""
# These rotate the whole of each head, and stop if rope.dimension_count says otherwise.
_FULL_ROPE = """
    apertus arcee arctic baichuan chameleon codeshell cogvlm dbrx deci deepseek dots1 dream ernie4_5 exaone exaone-moe
    exaone4 falcon granite grok grovemoe hunyuan-moe hunyuan_vl internlm2 jais2 llada llada-moe llama llama-embed
    llama4 maincoder mistral3 olmo olmo2 olmoe orion pangu-embedded plamo qwen2 qwen2moe qwen2vl qwen3 qwen3moe
    qwen3vl qwen3vlmoe rnd1 seed_oss smallthinker smollm3 starcoder2 xverse
"""
# Tensors and keys that only later builds read, in architectures that are older.
_LATER_PARTS = {
    "gemma4": ["blk.0.attn_qkv.weight"],
    "gpt2": ["output.bias"],
    "lfm2": ["lfm2.decision.block_count"],
    "mistral3": ["blk.0.ffn_norm_ada_down.weight"],
    "modern-bert": ["modern-bert.decision.block_count"],
    "qwen3": ["dense_2.weight"],
    "qwen35": ["blk.0.attn_qkv_gate.weight", "blk.0.ssm_beta_alpha.weight", "cls.output.weight"],
}
# These set the last nextn_predict_layers aside, in build 9222 or later. No other has a place for such layers.
_PREDICTING = """
    bailingmoe2 deepseek2 exaone-moe exaone4 glm-dsa glm4 glm4moe mimo2 mistral4 nemotron_h nemotron_h_moe qwen35
    qwen35moe qwen3next step35
"""
# These route by expert_gating_func. The first have a function to fall back on where it is 0 or missing.
_GATED_BY_DEFAULT = "afmoe deepseek2 deepseek2-ocr glm-dsa glm4moe mistral4 step35"
_GATED_BY_KEY = "bailingmoe2 dots1 exaone-moe kimi-linear lfm2moe minimax-m2 smallthinker"
_WITHOUT_ATTENTION = "arwkv7 mamba mamba2 rwkv6 rwkv6qwen2 rwkv7 wavtokenizer-dec"
# These load without any attention head, and these with values of another size than their keys. No other does.
_HEADLESS = f"{_WITHOUT_ATTENTION} deci granitehybrid jamba lfm2 lfm2moe nemotron_h nemotron_h_moe"
_UNEVEN_HEADS = f"{_WITHOUT_ATTENTION} deepseek2 glm-dsa kimi-linear mimo2 minicpm3 mistral4 plamo2 plm step35"
HEADLESS, UNEVEN_HEADS = frozenset(_HEADLESS.split()), frozenset(_UNEVEN_HEADS.split())
PREDICTING = frozenset(_PREDICTING.split())
GATED_BY_DEFAULT, GATED_BY_KEY = frozenset(_GATED_BY_DEFAULT.split()), frozenset(_GATED_BY_KEY.split())
NEWER, FULL_ROPE = frozenset(_NEWER.split()), frozenset(_FULL_ROPE.split())
KNOWN = frozenset(name for names in _REQUIRED.values() for name in names.split())

PER_LAYER_KEYS = ("feed_forward_length", "attention.head_count", "attention.head_count_kv")
# Read for every architecture. Any other key is known to be read only where it is required.
_OPTIONAL = {
    "uint32": """
        embedding_length_out pooling_type expert_count expert_used_count expert_group_count expert_group_used_count
        rope.scaling.original_context_length rope.dimension_count rope.dimension_count_swa attention.key_length
        attention.value_length attention.key_length_swa attention.value_length_swa feed_forward_length
        attention.head_count attention.head_count_kv
    """,
    "float32": "rope.freq_base rope.scaling.factor rope.scaling.attn_factor",
    "bool": "attention.causal rope.scaling.finetuned",
    "string": "rope.scaling.type",
}
# Read by most of the architectures whose converters write them.
_USUAL = {
    "uint32": """
        vocab_size attention.sliding_window attention.q_lora_rank attention.key_length_mla
        attention.value_length_mla expert_feed_forward_length expert_shared_feed_forward_length expert_shared_count
        expert_gating_func leading_dense_block_count nextn_predict_layers full_attention_interval
        attention.sliding_window_pattern attention.temperature_length attention.gate_lora_rank token_shift_count
        rope.dimension_sections dense_2_feat_in dense_2_feat_out dense_3_feat_in dense_3_feat_out
    """,
    "float32": """
        attention.layer_norm_rms_epsilon attention.layer_norm_epsilon attention.group_norm_epsilon attention.scale
        attention.clamp_kqv attention.max_alibi_bias attn_logit_softcapping final_logit_softcapping logit_scale
        embedding_scale residual_scale expert_weights_scale expert_group_scale rope.freq_base_swa
        rope.scale_linear rope.scaling.yarn_log_multiplier attention.temperature_scale
    """,
    "bool": "use_parallel_residual expert_weights_norm",
}
OPTIONAL_TYPES, USUAL_TYPES = (
    {key: kind for kind, keys in table.items() for key in keys.split()} for table in (_OPTIONAL, _USUAL)
)


def required_keys(name: str) -> list[str]:
    return [*COMMON_KEYS, *(key for keys, names in _REQUIRED.items() if name in names.split() for key in keys.split())]


def later_parts(model: Model) -> list[str]:
    parts = _LATER_PARTS.get(architecture(model) or "", [])
    return [part for part in parts if part in model.tensors or part in model.metadata]


def is_foreign(model: Model) -> bool:
    """Whether it names an architecture whose loader we have not read, so that we can be sure of little."""
    return bool(name := architecture(model)) and (name not in KNOWN or bool(later_parts(model)))
