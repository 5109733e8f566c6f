"""transformers' defaults for the fields that a derivation reads, by model type.

Left out are those that shape a tensor, which `ModelType` has, and those that the usual table takes anyway. A name that
starts with a dot lies in rope_parameters.
"""

import json
from functools import cache
from typing import Any

_DEFAULTS = """
    afmoe: max_position_embeddings=16384 rms_norm_eps=1e-5 num_experts_per_tok=6 route_scale=1
        global_attn_every_n_layers=4 sliding_window=1024 mup_enabled=false;
    apertus: hidden_act=xielu max_position_embeddings=65536 rms_norm_eps=1e-5 .rope_type=llama3 rope_theta=12000000
        .factor=8 .original_max_position_embeddings=8192 .low_freq_factor=1 .high_freq_factor=4;
    arcee: hidden_act=relu2 max_position_embeddings=4096 rms_norm_eps=1e-5;
    bamba: rms_norm_eps=1e-5 max_position_embeddings=262144 mamba_d_head=auto partial_rotary_factor=0.5;
    beam: max_position_embeddings=8192 rms_norm_eps=1e-6 sliding_window=512 num_experts_per_tok=8 norm_topk_prob=true
        n_group=8 topk_group=4 routed_scaling_factor=2.5 final_logit_softcapping=30;
    bert: hidden_act=gelu layer_norm_eps=1e-12;
    bitnet: hidden_act=relu2 max_position_embeddings=2048 rms_norm_eps=1e-5 rope_theta=500000;
    bloom: layer_norm_epsilon=1e-5 apply_residual_connection_post_layernorm=false;
    camembert: hidden_act=gelu layer_norm_eps=1e-12;
    chameleon: max_position_embeddings=4096 rms_norm_eps=1e-5 swin_norm=false;
    cohere: logit_scale=0.0625 max_position_embeddings=8192 layer_norm_eps=1e-5 rope_theta=500000;
    cohere2: logit_scale=0.0625 max_position_embeddings=8192 layer_norm_eps=1e-5 sliding_window=4096;
    cohere2_moe: logit_scale=0.0625 max_position_embeddings=8192 layer_norm_eps=1e-5 sliding_window=4096
        num_experts_per_tok=2 expert_selection_fn=softmax norm_topk_prob=true sliding_window_pattern=4;
    dbrx: max_seq_len=2048 ffn_config.ffn_act_fn.name=silu ffn_config.moe_top_k=1
        ffn_config.moe_normalize_expert_weights=1;
    deepseek_v2: max_position_embeddings=2048 rms_norm_eps=1e-6 topk_method=greedy norm_topk_prob=false;
    deepseek_v3: routed_scaling_factor=2.5 n_group=8 topk_group=4 num_experts_per_tok=8 norm_topk_prob=true
        max_position_embeddings=4096 rms_norm_eps=1e-6 num_mtp_layers=1;
    deepseek_v32: routed_scaling_factor=2.5 n_group=8 topk_group=4 num_experts_per_tok=8 norm_topk_prob=true
        max_position_embeddings=163840 rms_norm_eps=1e-6 index_topk=2048;
    deepseek_v4: vocab_size=129280 hidden_size=4096 moe_intermediate_size=2048 num_hidden_layers=43
        num_attention_heads=64 num_key_value_heads=1 head_dim=512 q_lora_rank=1024 num_experts_per_tok=6
        n_routed_experts=256 n_shared_experts=1 scoring_func=sqrtsoftplus norm_topk_prob=true routed_scaling_factor=1.5
        max_position_embeddings=1048576 compress_rope_theta=160000 hc_mult=4 hc_sinkhorn_iters=20 hc_eps=1e-6
        swiglu_limit=10 sliding_window=128 o_groups=8 o_lora_rank=1024 index_n_heads=64 index_head_dim=128
        index_topk=512 num_nextn_predict_layers=1 rms_norm_eps=1e-6 compress_rates.compressed_sparse_attention=4
        compress_rates.heavily_compressed_attention=128;
    distilbert: activation=gelu;
    dots1: norm_topk_prob=false max_position_embeddings=2048 rms_norm_eps=1e-6 sliding_window=4096 max_window_layers=62;
    dots3_note_text: vocab_size=152064 hidden_size=5120 intermediate_size=13824 moe_intermediate_size=1536
        num_hidden_layers=46 num_attention_heads=128 num_key_value_heads=128 n_shared_experts=1 n_routed_experts=256
        kv_lora_rank=512 q_lora_rank=1024 qk_rope_head_dim=64 v_head_dim=128 qk_nope_head_dim=128 num_experts_per_tok=8
        norm_topk_prob=true max_position_embeddings=524288 rms_norm_eps=1e-5 index_topk=2048 index_head_dim=128
        index_n_heads=64 shared_experts_intermediate_size=1536 rope_local_base_freq=50000 rope_theta=80000000;
    embedding_gemma2_text: vocab_size=262144 hidden_size=512 intermediate_size=2048 num_hidden_layers=24
        num_attention_heads=4 num_key_value_heads=2 head_dim=256 hidden_activation=gelu_pytorch_tanh
        max_position_embeddings=262144 rms_norm_eps=1e-6 sliding_window=512 hidden_size_per_layer_input=512
        embedding_dim=768 rope_local_base_freq=10000 rope_theta=1000000;
    ernie4_5: max_position_embeddings=131072 rms_norm_eps=1e-5 rope_theta=500000;
    ernie4_5_moe: max_position_embeddings=131072 rms_norm_eps=1e-5 moe_k=6 rope_theta=500000;
    eurobert: max_position_embeddings=8192 rms_norm_eps=1e-5 classifier_pooling=late;
    exaone: max_position_embeddings=4096 rms_norm_eps=1e-5 rope_theta=500000;
    exaone4: max_position_embeddings=2048 rms_norm_eps=1e-5 sliding_window=4096 sliding_window_pattern=4;
    exaone_moe: max_position_embeddings=2048 rms_norm_eps=1e-5 sliding_window=4096 sliding_window_pattern=4
        num_experts_per_tok=8 norm_topk_prob=true routed_scaling_factor=2.5;
    falcon: layer_norm_epsilon=1e-5 alibi=false max_position_embeddings=2048 activation=gelu;
    falcon_h1: rms_norm_eps=1e-5 max_position_embeddings=8192 mamba_d_head=auto mamba_norm_before_gate=true
        lm_head_multiplier=1;
    falcon_mamba: layer_norm_epsilon=1e-5 mixer_rms_eps=1e-6;
    flint: max_position_embeddings=262144 rms_norm_eps=1e-6 sliding_window=513 num_experts_per_tok=6
        norm_topk_prob=true;
    gemma: hidden_act=gelu_pytorch_tanh max_position_embeddings=8192 rms_norm_eps=1e-6;
    gemma2: hidden_activation=gelu_pytorch_tanh max_position_embeddings=8192 rms_norm_eps=1e-6 query_pre_attn_scalar=256
        sliding_window=4096 final_logit_softcapping=30 attn_logit_softcapping=50;
    gemma3_text: hidden_activation=gelu_pytorch_tanh max_position_embeddings=131072 rms_norm_eps=1e-6
        query_pre_attn_scalar=256 sliding_window=4096 rope_local_base_freq=10000 rope_theta=1000000;
    gemma3n_text: hidden_activation=gelu_pytorch_tanh max_position_embeddings=32768 rms_norm_eps=1e-6 sliding_window=512
        final_logit_softcapping=30 altup_active_idx=0 altup_correct_scale=true rope_local_base_freq=10000
        rope_theta=1000000;
    gemma4_text: hidden_activation=gelu_pytorch_tanh max_position_embeddings=131072 rms_norm_eps=1e-6 sliding_window=512
        rope_local_base_freq=10000 .full_attention.rope_type=proportional .full_attention.partial_rotary_factor=0.25
        rope_theta=1000000;
    gemma4_unified_assistant: backbone_hidden_size=3840;
    gemma4_unified_text: hidden_activation=gelu_pytorch_tanh max_position_embeddings=262144 rms_norm_eps=1e-6
        sliding_window=1024 use_bidirectional_attention=vision rope_local_base_freq=10000
        .full_attention.rope_type=proportional .full_attention.partial_rotary_factor=0.25 rope_theta=1000000;
    glm: max_position_embeddings=131072 rms_norm_eps=1.5625e-7 partial_rotary_factor=0.5;
    glm4: max_position_embeddings=131072 rms_norm_eps=1.5625e-7 partial_rotary_factor=0.5;
    glm4_moe: max_position_embeddings=131072 rms_norm_eps=1e-5 num_experts_per_tok=8 norm_topk_prob=true
        num_mtp_layers=1 partial_rotary_factor=0.5;
    glm4_moe_lite: routed_scaling_factor=1.8 num_experts_per_tok=4 norm_topk_prob=true max_position_embeddings=202752
        rms_norm_eps=1e-5;
    glm4v_moe_text: max_position_embeddings=65536 rms_norm_eps=1e-5 num_experts_per_tok=8 norm_topk_prob=true
        partial_rotary_factor=0.5;
    glm4v_text: max_position_embeddings=32768 rms_norm_eps=1e-5;
    glm5_next_text: routed_scaling_factor=2.5 num_experts_per_tok=8 norm_topk_prob=true max_position_embeddings=1048576
        rms_norm_eps=1e-5 index_topk=2048 swiglu_limit=10 linear_lower_bound=-5 hc_eps=1e-6 hc_sinkhorn_iters=20
        index_kpool_always_select_tail=true;
    glm_moe_dsa: routed_scaling_factor=2.5 num_experts_per_tok=8 norm_topk_prob=true max_position_embeddings=202752
        rms_norm_eps=1e-5 index_topk=2048;
    glm_ocr_text: max_position_embeddings=131072 rms_norm_eps=1e-5;
    gpt2: activation_function=gelu_new layer_norm_epsilon=1e-5 scale_attn_weights=true
        scale_attn_by_inverse_layer_idx=false;
    gpt_bigcode: activation_function=gelu_pytorch_tanh layer_norm_epsilon=1e-5 scale_attn_weights=true;
    gpt_neox: hidden_act=gelu max_position_embeddings=2048 layer_norm_eps=1e-5 use_parallel_residual=true
        partial_rotary_factor=0.25;
    gpt_oss: sliding_window=128 max_position_embeddings=131072 rms_norm_eps=1e-5 num_experts_per_tok=4
        swiglu_alpha=1.702 swiglu_limit=7 .rope_type=yarn .factor=32 .truncate=false
        .original_max_position_embeddings=4096 rope_theta=150000;
    granite: max_position_embeddings=2048 rms_norm_eps=1e-6 attention_multiplier=1;
    granite4_vision_text: vocab_size=32000 hidden_size=4096 intermediate_size=11008 num_hidden_layers=32
        num_attention_heads=32 max_position_embeddings=2048 rms_norm_eps=1e-6 attention_multiplier=1;
    granite_swa: max_position_embeddings=8192 rms_norm_eps=1e-5 attention_multiplier=1 sliding_window=128;
    granitemoe: max_position_embeddings=2048 rms_norm_eps=1e-6 attention_multiplier=1 num_experts_per_tok=2;
    granitemoe_swa: max_position_embeddings=2048 rms_norm_eps=1e-6 attention_multiplier=1 num_experts_per_tok=2
        sliding_window=128;
    granitemoehybrid: max_position_embeddings=2048 rms_norm_eps=1e-6 attention_multiplier=1 num_experts_per_tok=2
        mamba_d_head=auto;
    granitemoeshared: max_position_embeddings=2048 rms_norm_eps=1e-6 attention_multiplier=1 num_experts_per_tok=2;
    hrm_text: vocab_size=151808 hidden_size=1536 intermediate_size=4096 num_hidden_layers=16 num_attention_heads=12
        max_position_embeddings=2048 rms_norm_eps=1e-6 head_dim=128 H_cycles=2 L_cycles=3 prefix_lm=true;
    hunyuan_v1_dense: max_position_embeddings=2048 rms_norm_eps=1e-5;
    hunyuan_v1_moe: max_position_embeddings=2048 rms_norm_eps=1e-5 moe_topk=1;
    hunyuan_vl_text: max_position_embeddings=2048 rms_norm_eps=1e-5;
    hy_v3: max_position_embeddings=131072 rms_norm_eps=1e-5 num_experts_per_tok=8 router_scaling_factor=2.826
        rope_theta=11158840;
    hy_v4: max_position_embeddings=262144 rms_norm_eps=1e-5 num_experts_per_tok=8 routed_scaling_factor=2.827
        norm_topk_prob=true index_topk=2048 hc_magnitude=2 hc_eps=1e-6 swiglu_limit=10;
    inkling2_loop_text: vocab_size=201024 unpadded_vocab_size=200058 hidden_size=2304 num_hidden_layers=24
        num_attention_heads=24 num_key_value_heads=8 head_dim=128 swa_num_attention_heads=24 swa_num_key_value_heads=8
        swa_head_dim=128 sliding_window_size=1024 d_rel=16 rel_extent=1024 log_scaling_n_floor=8192
        log_scaling_alpha=0.1 max_position_embeddings=1048576 rms_norm_eps=1e-6 conv_kernel_size=4
        moe_intermediate_size=1152 n_routed_experts=128 num_experts_per_tok=8 route_scale=8
        qk_l2_clip_threshold=22.627416997969522 rel_l2_clip_threshold=8 n_layers_per_attn_res_block=6 mlp_gate_softcap=4
        mlp_up_softcap=25 final_logit_softcapping=30 scoring_func=sigmoid loop_layer_index_start=6
        loop_layer_index_end=18 loop_num_passes=3 loop_gate_rank=64;
    inkling2_text: vocab_size=201024 unpadded_vocab_size=200058 hidden_size=4608 num_hidden_layers=48
        num_attention_heads=48 num_key_value_heads=8 head_dim=128 swa_num_attention_heads=48 swa_num_key_value_heads=8
        swa_head_dim=128 sliding_window_size=1024 d_rel=16 rel_extent=1024 log_scaling_n_floor=128000
        log_scaling_alpha=0.1 max_position_embeddings=1048576 rms_norm_eps=1e-6 conv_kernel_size=4
        moe_intermediate_size=2304 n_routed_experts=384 num_experts_per_tok=8 route_scale=8
        qk_l2_clip_threshold=22.627416997969522 rel_l2_clip_threshold=8 n_layers_per_attn_res_block=6 mlp_gate_softcap=4
        mlp_up_softcap=25 final_logit_softcapping=30 scoring_func=sigmoid;
    internlm3: max_position_embeddings=32768 rms_norm_eps=1e-5;
    iquestcoder: max_position_embeddings=131072 rms_norm_eps=1e-5;
    jais2: hidden_act=relu2 max_position_embeddings=8192 layer_norm_eps=1e-5;
    jamba: rms_norm_eps=1e-6 max_position_embeddings=262144 num_experts_per_tok=2;
    jina_embeddings_v3: hidden_act=gelu layer_norm_eps=1e-5 rope_theta=20000;
    kimi_linear: n_shared_experts=1 routed_scaling_factor=2.446 num_experts_per_tok=8 norm_topk_prob=true
        max_position_embeddings=1048576 rms_norm_eps=1e-5 num_local_experts=256;
    kolibri1: max_position_embeddings=262144 rms_norm_eps=1e-6 sliding_window=513 num_experts_per_tok=6 num_experts=384
        norm_topk_prob=false;
    laguna: max_position_embeddings=131072 rms_norm_eps=1e-6 sliding_window=512 num_experts_per_tok=8
        moe_routed_scaling_factor=1 moe_apply_router_weight_on_input=false moe_router_logit_softcapping=0
        rope_theta=500000 .full_attention.partial_rotary_factor=0.5 rope_local_base_freq=10000;
    lfm2: max_position_embeddings=128000 norm_eps=1e-5 rope_theta=1000000;
    lfm2_moe: max_position_embeddings=128000 norm_eps=1e-5 num_experts_per_tok=4 norm_topk_prob=true rope_theta=1000000;
    lfm3: max_position_embeddings=128000 norm_eps=1e-5 sliding_window=256 rope_local_base_freq=10000
        .full_attention.rope_type=proportional rope_theta=1000000 .full_attention.partial_rotary_factor=0.5;
    llama: max_position_embeddings=2048 rms_norm_eps=1e-6;
    llama4_text: max_position_embeddings=131072 rms_norm_eps=1e-5 num_experts_per_tok=1 use_qk_norm=true
        no_rope_layer_interval=4 attention_chunk_size=8192 floor_scale=8192 attn_scale=0.1 rope_theta=500000;
    mamba: layer_norm_epsilon=1e-5;
    mamba2: head_dim=64 layer_norm_epsilon=1e-5 time_step_rank=auto;
    mellum: max_position_embeddings=131072 rms_norm_eps=1e-6 sliding_window=1024 num_experts_per_tok=8 num_experts=64
        norm_topk_prob=true rope_theta=500000 rope_local_base_freq=10000;
    mimo_v2_flash: max_position_embeddings=131072 rms_norm_eps=1e-5 num_experts_per_tok=8 norm_topk_prob=true
        sliding_window=129 attention_value_scale=0.707 rope_theta=5000000 .full_attention.partial_rotary_factor=0.334
        rope_local_base_freq=10000 .sliding_attention.partial_rotary_factor=0.334;
    minicpm3: max_position_embeddings=32768 rms_norm_eps=1e-5 scale_emb=12 scale_depth=1.4 dim_model_base=256;
    minimax: max_position_embeddings=131072 rms_norm_eps=1e-5 num_experts_per_tok=2 full_attn_alpha_factor=1
        rope_theta=1000000;
    minimax_m2: max_position_embeddings=196608 rms_norm_eps=1e-6 num_experts_per_tok=8 rope_theta=5000000;
    minimax_m3_vl_text: max_position_embeddings=524288 rms_norm_eps=1e-6 num_experts_per_tok=4 routed_scaling_factor=2
        rotary_dim=64 swiglu_alpha=1.702 swiglu_limit=7 index_block_size=128 index_topk_blocks=16 index_local_blocks=1
        rope_theta=5000000;
    ministral: max_position_embeddings=131072 rms_norm_eps=1e-6 sliding_window=4096;
    ministral3: max_position_embeddings=262144 rms_norm_eps=1e-5 rope_theta=1000000 .factor=16
        .original_max_position_embeddings=16384 .mscale_all_dim=1 .mscale=1 .llama_4_scaling_beta=0.1 .rope_type=yarn;
    mistral: max_position_embeddings=131072 rms_norm_eps=1e-6 sliding_window=4096;
    mistral4: num_experts_per_tok=4 norm_topk_prob=true max_position_embeddings=1048576 rms_norm_eps=1e-6 .factor=128
        .original_max_position_embeddings=8192 .mscale_all_dim=1 .mscale=1 .llama_4_scaling_beta=0.1
        partial_rotary_factor=0.5 .rope_type=yarn;
    mistral_large4_text: vocab_size=204800 hidden_size=6144 intermediate_size=24576 moe_intermediate_size=6144
        num_hidden_layers=72 num_attention_heads=64 num_key_value_heads=64 n_shared_experts=1 n_routed_experts=128
        kv_lora_rank=512 qk_rope_head_dim=64 v_head_dim=128 qk_nope_head_dim=64 num_experts_per_tok=4
        max_position_embeddings=1048576 rms_norm_eps=1e-5 index_topk=2048 index_head_dim=128 index_n_heads=32
        head_dim=64 first_k_dense_replace=1 final_logit_softcapping=30 .rope_type=yarn .factor=2048
        .original_max_position_embeddings=512 .attention_factor=1;
    mixtral: max_position_embeddings=131072 rms_norm_eps=1e-5 num_experts_per_tok=2 rope_theta=1000000;
    modernbert: hidden_activation=gelu max_position_embeddings=8192 norm_eps=1e-5 local_attention=128
        classifier_pooling=cls classifier_activation=gelu rope_local_base_freq=10000 rope_theta=160000;
    moshi: vocab_size=32000 hidden_size=4096 num_hidden_layers=32 num_attention_heads=32 max_position_embeddings=3000
        sliding_window=3000 rms_norm_eps=1e-8;
    mpt: expansion_ratio=4 max_seq_len=2048 layer_norm_epsilon=1e-5 attn_config.alibi=true attn_config.alibi_bias_max=8;
    mt5: relative_attention_max_distance=128 layer_norm_epsilon=1e-6 decoder_start_token_id=0;
    muse_glimmer_assistant: hidden_size=6656 intermediate_size=19968 num_hidden_layers=5 num_attention_heads=32
        num_key_value_heads=8 head_dim=128 rms_norm_eps=1e-5 max_position_embeddings=131072 sliding_window=2048
        block_size=16 rope_theta=500000;
    muse_glimmer_text: hidden_activation=silu max_position_embeddings=131072 rms_norm_eps=1e-5 sliding_window=2048
        final_logit_softcapping=20 output_multiplier=0.19611613513818404 post_norm_eps=1e-8;
    muse_spark_text: max_position_embeddings=1048576 rms_norm_eps=1e-5 sliding_window=2048 final_logit_softcapping=20
        output_multiplier=0.1767766952966369 post_norm_eps=1e-8 num_experts_per_tok=8 rope_theta=500000;
    nemotron: hidden_act=relu2 max_position_embeddings=4096 norm_eps=1e-5 partial_rotary_factor=0.5;
    nemotron_h: max_position_embeddings=4096 mlp_hidden_act=relu2 expand=2 n_shared_experts=1 num_experts_per_tok=2
        norm_topk_prob=true num_nextn_predict_layers=0 layer_norm_epsilon=1e-5;
    nomic_bert: layer_norm_eps=1e-12 rope_theta=1000;
    olmo: max_position_embeddings=2048;
    olmo2: max_position_embeddings=2048 rms_norm_eps=1e-5;
    olmo3: max_position_embeddings=2048 rms_norm_eps=1e-5 sliding_window=4096 rope_theta=500000;
    olmoe: max_position_embeddings=4096 rms_norm_eps=1e-5 num_experts_per_tok=8 norm_topk_prob=false;
    paddleocr_vl_text: max_position_embeddings=131072 rms_norm_eps=1e-5 rope_theta=500000;
    param2moe: max_position_embeddings=32768 rms_norm_eps=1e-6 num_experts_per_tok=6 routed_scaling_factor=2.5
        norm_topk_prob=true num_mtp_layers=0 rope_theta=500000;
    phi: hidden_act=gelu_new max_position_embeddings=2048 layer_norm_eps=1e-5 partial_rotary_factor=0.5;
    phi3: max_position_embeddings=4096 original_max_position_embeddings=4096 rms_norm_eps=1e-5;
    phimoe: max_position_embeddings=131072 rms_norm_eps=1e-5 num_experts_per_tok=2 rope_theta=1000000;
    pocket_tts: vocab_size=4004 hidden_size=1024 num_hidden_layers=6 num_attention_heads=16 intermediate_size=4096
        hidden_act=gelu_pytorch_tanh layer_norm_eps=1e-5 max_position_embeddings=8192 latent_dim=32;
    qwen2: max_position_embeddings=32768 rms_norm_eps=1e-6 use_sliding_window=false sliding_window=4096
        max_window_layers=28;
    qwen2_5_vl_text: max_position_embeddings=32768 rms_norm_eps=1e-5 use_sliding_window=false sliding_window=4096
        max_window_layers=80 rope_theta=1000000;
    qwen2_moe: max_position_embeddings=32768 rms_norm_eps=1e-6 use_sliding_window=false sliding_window=4096
        max_window_layers=28 num_experts_per_tok=4 norm_topk_prob=false;
    qwen2_vl_text: max_position_embeddings=32768 rms_norm_eps=1e-5 use_sliding_window=false sliding_window=4096
        max_window_layers=80 rope_theta=1000000;
    qwen3: max_position_embeddings=32768 rms_norm_eps=1e-6 use_sliding_window=false sliding_window=4096
        max_window_layers=28;
    qwen3_5_moe_text: max_position_embeddings=32768 rms_norm_eps=1e-6 num_experts_per_tok=8 partial_rotary_factor=0.25;
    qwen3_5_text: max_position_embeddings=32768 rms_norm_eps=1e-6 partial_rotary_factor=0.25;
    qwen3_moe: max_position_embeddings=32768 rms_norm_eps=1e-6 use_sliding_window=false sliding_window=4096
        num_experts_per_tok=8 norm_topk_prob=false;
    qwen3_next: max_position_embeddings=32768 rms_norm_eps=1e-6 num_experts_per_tok=10 norm_topk_prob=true
        partial_rotary_factor=0.25;
    qwen3_omni_moe_text: vocab_size=3584 hidden_size=2048 intermediate_size=18944 num_hidden_layers=28
        num_attention_heads=28 num_key_value_heads=4 max_position_embeddings=32768 rms_norm_eps=1e-6
        moe_intermediate_size=768 num_experts_per_tok=8 num_experts=128 norm_topk_prob=true rope_theta=1000000;
    qwen3_vl_moe_text: max_position_embeddings=128000 rms_norm_eps=1e-6 num_experts_per_tok=4 rope_theta=500000;
    qwen3_vl_text: max_position_embeddings=128000 rms_norm_eps=1e-6 rope_theta=500000;
    qwen4_exp_text: vocab_size=248320 hidden_size=2048 num_hidden_layers=40 num_attention_heads=16 num_key_value_heads=2
        max_position_embeddings=32768 rms_norm_eps=1e-6 head_dim=256 linear_conv_kernel_dim=4 linear_key_head_dim=128
        linear_value_head_dim=128 linear_num_key_heads=16 linear_num_value_heads=32 moe_intermediate_size=512
        shared_expert_intermediate_size=512 num_experts_per_tok=10 num_experts=512 hc_count=4 hc_lowrank=320
        ple_conv_kernel_size=4 ngram_size=3 heads_per_ngram=8 norm_topk_prob=true;
    roberta: hidden_act=gelu layer_norm_eps=1e-12 pad_token_id=1;
    sarvam_mla: routed_scaling_factor=2.5 num_experts_per_tok=8 norm_topk_prob=true max_position_embeddings=4096
        rms_norm_eps=1e-6 num_mtp_layers=0;
    sarvam_moe: max_position_embeddings=131072 rms_norm_eps=1e-6 num_experts_per_tok=6 routed_scaling_factor=2.5
        norm_topk_prob=true num_mtp_layers=0 rope_theta=8000000;
    seed_oss: max_position_embeddings=524288 rms_norm_eps=1e-6;
    smollm3: max_position_embeddings=32768 rms_norm_eps=1e-6 use_sliding_window=false no_rope_layer_interval=4
        rope_theta=2000000;
    solar_open: max_position_embeddings=131072 rms_norm_eps=1e-5 num_experts_per_tok=8 norm_topk_prob=true
        rope_theta=1000000;
    stablelm: max_position_embeddings=4096 layer_norm_eps=1e-5 partial_rotary_factor=0.25;
    starcoder2: hidden_act=gelu_pytorch_tanh max_position_embeddings=4096 norm_epsilon=1e-5;
    step3p5: max_position_embeddings=128000 rms_norm_eps=1e-5 num_experts_per_tok=8 num_local_experts=128
        moe_router_scaling_factor=1;
    t5: relative_attention_max_distance=128 layer_norm_epsilon=1e-6;
    umt5: relative_attention_max_distance=128 layer_norm_epsilon=1e-6 decoder_start_token_id=0;
    voxtral_realtime_text: vocab_size=32000 hidden_size=4096 intermediate_size=14336 num_hidden_layers=32
        num_attention_heads=32 num_key_value_heads=8 max_position_embeddings=131072 rms_norm_eps=1e-6
        sliding_window=4096;
    xlm-roberta: hidden_act=gelu layer_norm_eps=1e-12 pad_token_id=1;
    youtu: max_position_embeddings=131072 rms_norm_eps=1e-6;
    zaya: max_position_embeddings=131072 rms_norm_eps=1e-5 num_experts_per_tok=1 rope_theta=5000000
        .hybrid.partial_rotary_factor=0.5;
"""
# What the model's code does without a field that its configuration class lacks, but that published files have.
_BY_SIGMOID = {"scoring_func": "sigmoid"}
_IMPLIED: dict[str, dict[str, Any]] = {
    **dict.fromkeys(("deepseek_v3", "glm4_moe_lite", "kimi_k2"), _BY_SIGMOID),
    **{name: {"partial_rotary_factor": 1, "mrope_section": [8, 12, 12]} for name in ("glm4v_text", "glm_ocr_text")},
    "glm4v_moe_text": {"mrope_section": [8, 12, 12]},
    "solar_open": {"partial_rotary_factor": 1, "first_k_dense_replace": 0},
    **{name: {"partial_rotary_factor": 1} for name in ("qwen4_exp_text", "sarvam_moe", "param2moe")},
}


def _value(text: str) -> Any:
    return text if text[0].isalpha() and text not in ("true", "false") else json.loads(text)


@cache
def stated_defaults() -> dict[str, dict[str, Any]]:
    found = {}
    for row in _DEFAULTS.split(";")[:-1]:
        name, _, fields = row.partition(":")
        pairs = (field.split("=") for field in fields.split())
        found[name.strip()] = {"rope_parameters" * key.startswith(".") + key: _value(text) for key, text in pairs}
    return found


def defaults_of(model_type: str) -> dict[str, Any]:
    return _IMPLIED.get(model_type, {}) | stated_defaults().get(model_type, {})


def text_type_of(model_type: str) -> str:
    """Of a wrapper that does not name its text model's."""
    return f"{model_type}_text" if f"{model_type}_text" in stated_defaults() else model_type
