"""Tiny checkpoints of the models that transformers cannot make as the converter wants them.

Each is a configuration and a list of tensors with their shapes. The names are those that the converter accepts, and the
shapes only as true as it needs. So these show that we follow the converter, but not that the list is the real model's.
"""

from tests.support.projector_parts import (
    CLIP_SIZES,
    DEEPSEEK,
    DOTS,
    DOTS_FFN,
    KERNEL,
    KIMI,
    NEMO,
    PARAKEET,
    QKV,
    QWEN,
    RADIO,
    SAM,
    SAM_SIZES,
    SORTFORMER,
    SPEAKERS,
    TEXT,
    VIT,
    WHISPER,
    biased,
    layer,
    model,
    moon_vit,
    nemo_conformer,
    nemo_transformer,
    norms,
    siglip,
    square,
    under,
    whisper,
)

LISTED = {
    "InternVL": model(
        "InternVLChatModel",
        under(
            "vision_model",
            f"embeddings.class_embedding 1 1 64, embeddings.position_embedding 1 17 64, "
            f"{biased(f'embeddings.patch_embedding {KERNEL}')}, encoder.layers.#.ls1 64, encoder.layers.#.ls2 64, "
            + layer("encoder.layers", "norm1 norm2", "attn.proj", "mlp.fc1", "mlp.fc2", "attn.qkv"),
        ),
        biased("mlp1.0 256, mlp1.1 32 256, mlp1.3 32 32"),
        under("language_model", TEXT),
        vision_config=VIT | {"architectures": ["InternVisionModel"], "hidden_act": "gelu"},
        llm_config={"hidden_size": 48},
        downsample_ratio=0.5,
        max_dynamic_patch=6,
    ),
    "CogVLM": model(
        "CogVLMForCausalLM",
        under(
            "model.vision",
            f"boi 1 1 32, eoi 1 1 32, patch_embedding.cls_embedding 1 64, {biased(f'patch_embedding.proj {KERNEL}')}, "
            "patch_embedding.position_embedding.weight 17 64, "
            + under("linear_proj", f"{square('linear_proj gate_proj dense_h_to_4h dense_4h_to_h')}, {norms('norm1')}"),
        ),
        layer(
            "model.vision.transformer.layers",
            "input_layernorm post_attention_layernorm",
            "attention.dense",
            *("mlp.fc1", "mlp.fc2", "attention.query_key_value"),
        ),
        TEXT,
        vision_config=VIT | {"hidden_act": "gelu"},
    ),
    "KimiVL": model(
        "KimiVLForConditionalGeneration",
        moon_vit(),
        under("multi_modal_projector", f"{norms('pre_norm')}, {square('linear_1 linear_2')}"),
        vision_config=VIT,
    ),
    "KimiK25": model(
        "KimiK25ForConditionalGeneration",
        moon_vit(),
        under("mm_projector", f"{norms('pre_norm')}, {square('proj.0 proj.2')}"),
        vision_config=KIMI,
    ),
    "KimiK31": model(
        "KimiK31ForConditionalGeneration",
        moon_vit(),
        under("mm_projector", f"{norms('post_norm')}, {square('proj.0 proj.2')}"),
        vision_config=KIMI | {"norm_type": "rmsnorm", "mm_projector_type": "patchmergerv2", "qkv_hidden_size": 64},
    ),
    "PaddleOCR": model(
        "PaddleOCRVLForConditionalGeneration",
        siglip("visual.vision_model"),
        "visual.vision_model.embeddings.packing_position_embedding.weight 4 64, visual.vision_model.head.probe 1 1 64",
        under("mlp_AR", f"{norms('pre_norm')}, {square('linear_1 linear_2')}"),
        TEXT,
        vision_config=VIT | {"architectures": ["PaddleOCRVisionModel"]},
    ),
    "Phi4": model(
        "Phi4ForCausalLMV",
        siglip("model.vision_tower.vision_tower.vision_model", "64 48"),
        square("model.mm_projector.0 model.mm_projector.2"),
        TEXT,
        vision_config=VIT,
        min_num_patches=4,
        max_num_patches=16,
    ),
    "YoutuVL": model(
        "YoutuVLForConditionalGeneration",
        siglip("siglip2.vision_model", "64 48").replace(
            ", siglip2.vision_model.embeddings.position_embedding.weight 16 64", ""
        ),
        f"merger.ln_q.weight 64, {square('merger.mlp.0 merger.mlp.2')}",
        TEXT,
        vision_config=VIT | {"window_size": 64, "fullatt_block_indexes": [1]},
    ),
    "MageVL": model(
        "LlavaOnevision2ForConditionalGeneration",
        layer(
            "visual.encoder.layers", "layer_norm1 layer_norm2", "self_attn.proj", "mlp.fc1", "mlp.fc2", "self_attn.qkv"
        ),
        under("visual", f"embeddings.patch_embedding.weight {KERNEL}, {norms('layernorm_pre merger.ln_q')}"),
        square("visual.merger.mlp.0 visual.merger.mlp.2"),
        TEXT,
        vision_config=QWEN | {"rope_theta": 5000},
    ),
    "Ling3VL": model(
        "BailingMoeV3VLForConditionalGeneration",
        layer("model.visual.blocks", "norm1 norm2", "attn.proj", "mlp.linear_fc1", "mlp.linear_fc2", "attn.qkv"),
        under(
            "model.visual", f"{biased('patch_embed.proj 64 3 2 4 4')}, pos_embed.weight 16 64, {norms('merger.norm')}"
        ),
        square("linear_proj.0 linear_proj.2"),
        vision_config=QWEN | {"disable_merger_proj": True, "out_hidden_size": 32},
    ),
    "Glm5Next": model(
        "Glm5NextForConditionalGeneration",
        layer("model.visual.blocks", "norm1 norm2", "attn.proj", "mlp.up_proj", "mlp.down_proj", "attn.qkv"),
        under("model.visual", biased("patch_embed.proj 64 3 2 4 4, downsample 32 64 2 2, post_layernorm 64")),
        under("model.visual.merger", f"{square('proj gate_proj up_proj down_proj')}, {norms('post_projection_norm')}"),
        vision_config=QWEN | {"hidden_act": "silu", "swiglu_limit": 7.0},
    ),
    "MiniMaxM3": model(
        "MiniMaxM3SparseForConditionalGeneration",
        under("vision_tower.vision_model", "embeddings.patch_embedding.weight 160 3 2 4 4, pre_layrnorm.weight 160"),
        under("vision_tower.vision_model.encoder.layers.#", biased(QKV.replace(" ", " 160 160, ") + " 160 160")),
        square("multi_modal_projector.linear_1 patch_merge_mlp.linear_1 patch_merge_mlp.linear_2"),
        vision_config=VIT | {"hidden_size": 160},
    ),
    "Step3": model(
        "StepVLForConditionalGeneration",
        under("vision_model", f"conv1.weight {KERNEL}, positional_embedding 16 64, {norms('ln_pre')}"),
        layer("vision_model.transformer.resblocks", "ln_1 ln_2", "attn.out_proj", "mlp.c_fc", "mlp.c_proj"),
        under(
            "vision_model.transformer.resblocks.#", "attn.in_proj_weight 192 64, attn.in_proj_bias 192, ls_1.gamma 64"
        ),
        biased("vision_model.vit_downsampler1 8 64 3 3, vision_model.vit_downsampler2 8 8 3 3"),
        "vit_large_projector.weight 32 8",
        TEXT,
        vision_config={"width": 1536, "layers": 47, "heads": 2, "image_size": 728, "patch_size": 4},
        understand_projector_stride=2,
    ),
    "SenseNova": model(
        "NEOChatModel",
        under("vision_model.embeddings", biased(f"patch_embedding {KERNEL}, dense_embedding 32 64 2 2")),
        under("language_model", TEXT),
        vision_config={"architectures": ["NEOVisionModel"], "hidden_size": 64, "patch_size": 4}
        | {"vision_config": {"hidden_size": 64}},  # the converter looks for the section again inside itself
    ),
    "DotsOCR": model(
        "DotsOCRForCausalLM",
        under("vision_tower.blocks.#", f"{DOTS}, {DOTS_FFN}, {norms('norm1 norm2')}"),
        under("vision_tower.patch_embed.patchifier", f"{biased(f'proj {KERNEL}')}, norm.weight 64"),
        under("vision_tower", f"{norms('post_trunk_norm merger.ln_q')}, {square('merger.mlp.0 merger.mlp.2')}"),
        TEXT,
        vision_config=QWEN | {"rms_norm_eps": 1e-6},
    ),
    "Dots3Note": model(
        "Dots3NoteForCausalLM",
        under("vision_encoder.blocks.#", f"{DOTS}, {norms('norm_1 norm_2')}, attn.q_norm.weight 32"),
        under("vision_encoder.blocks.0", DOTS_FFN),
        under("vision_encoder.blocks.1", DOTS_FFN.replace("mlp.", "mlp.experts.#.")),
        under("vision_encoder.blocks.1.mlp", "gate_weight 4 64, router_bias 4"),
        under("vision_encoder", f"{biased(f'patch_embed.proj {KERNEL}')}, {norms('patch_embed.norm adapter.ln_q')}"),
        under("audio_encoder.dots_encoder.speech_encoder", f"{biased('conv2d1 8 1 3 3')}, conv_out.weight 64 8"),
        layer("audio_encoder.dots_encoder.speech_encoder.layers", "self_attn_layer_norm", QKV, "fc1", "fc2"),
        under("audio_encoder.audio_adapter", f"{norms('proj.0')}, {square('proj.1 proj.3')}"),
        TEXT,
        vision_config=QWEN
        | {
            "embed_dim": 64,
            "pyramid_num_routed": [-1, 4, 0, 0],
            "adapter_type": "patch_merger",
            "pre_pixel_shuffle": True,
        }
        | {"use_qk_norm": True, "rms_norm_eps": 1e-6, "capacity_factor": 2.0},
        audio_config=dict.fromkeys(("use_conv2d_stem", "use_rope", "use_rms_norm"), True)
        | {"whisper_config": WHISPER | {"activation_function": "swiglu"}, "chunk_seconds": 60}
        | {"rope_parameters": {"partial_rotary_factor": 0.5, "rope_theta": 10000.0}},
    ),
    "DeepseekOCR": model(
        "UnlimitedOCRForCausalLM",
        SAM,
        under("model.vision_model", f"embeddings.class_embedding 64, {norms('pre_layrnorm')}"),
        layer(
            "model.vision_model.transformer.layers",
            "layer_norm1 layer_norm2",
            *("self_attn.out_proj", "mlp.fc1", "mlp.fc2", "self_attn.qkv_proj"),
        ),
        f"model.image_newline 32, {TEXT}",
        vision_config={"image_size": 1024, "width": SAM_SIZES | CLIP_SIZES},
    ),
    "DeepseekOCR2": model(
        "DeepseekOCR2ForCausalLM",
        SAM,
        under("model.qwen2_model", "query_768.weight 4 64, query_1024.weight 8 64, model.model.norm.weight 64"),
        layer(
            "model.qwen2_model.model.model.layers",
            "input_layernorm post_attention_layernorm",
            *(QKV.replace("out_proj", "o_proj"), "mlp.up_proj", "mlp.down_proj"),
        ),
        TEXT,
        vision_config={"image_size": 1024, "width": SAM_SIZES | {"qwen2-0-5b": {"dim": 64}}},
    ),
    "DeepseekV4": model(
        "DeepseekV4ForCausalLM",
        f"{DEEPSEEK}, image_pad 32",
        **{"vision_n_layers": 4, "vision_dim": 64, "vision_n_heads": 2, "vision_inter_dim": 80, "vision_patch_size": 4},
        **{"vision_downsample_ratio": 3, "vision_min_pixels": 99, "vision_max_n_token": 384, "vision_max_wh_ratio": 8},
    ),
    "DeepseekV41": model(
        "DeepseekV41ForCausalLM",
        DEEPSEEK,
        vision_config=VIT | {"downsample_ratio": 3, "min_pixels": 99, "max_image_tokens": 1024},
    ),
    "NemotronNano": model(
        "NemotronH_Nano_VL_V2",
        RADIO,
        PARAKEET,
        vision_config={"patch_size": 4},
        force_image_size=32,
        sound_config=VIT | {"num_mel_bins": 8, "subsampling_factor": 8, "conv_kernel_size": 9},
    ),
    "NemotronOmni": model(
        "NemotronH_Omni_Reasoning_V3",
        RADIO,
        PARAKEET,
        norms("vision_projector.vision_final_layernorm"),
        vision_config=VIT | {"hidden_size": 1280, "mlp_ratio": 4.0},
        video_temporal_patch_size=2,
    ),
    "NemotronOmni-renamed": model(
        "NemotronH_Omni_Reasoning_V3",
        under(
            "vision_model.embeddings",
            "cls_register_token 8 64, position_embedding 1 16 64, patch_projection.weight 64 48, "
            "video_patch_projection.weight 64 96",
        ),
        layer(
            "vision_model.encoder.layer",
            "norm1 norm2",
            "attention.attention.query attention.attention.key attention.attention.value attention.output.dense",
            *("mlp.fc1", "mlp.fc2"),
        ),
        "vision_model.encoder.layer.#.layer_scale1.lambda1 64, vision_model.summary_idxs 2",
        under("vision_projector.mlp1", "norm.weight 64, linear1.weight 32 64, linear2.weight 32 32"),
        vision_config=VIT | {"mlp_ratio": 4.0},
    ),
    "MiMo": model(
        "MiMoV2ForCausalLM",
        layer("visual.blocks", "norm1 norm2", "attn.proj", "mlp.up_proj", "mlp.down_proj", "attn.qkv"),
        under("visual", f"patch_embed.proj.weight 64 3 2 4 4, blocks.#.attn.sinks 2, {square('merger.mlp.0')}"),
        "speech_embeddings.#.weight 8 64, audio_encoder.projection.mlp.0.weight 32 64",
        "audio_tokenizer/encoder.conv1.weight 64 8 3",
        "audio_tokenizer/encoder.quantizer.vq.layers.#._codebook.embed 8 64",
        TEXT,
        vision_config=QWEN | {"visual_token_window_size": 8, "vit_window_attn_types": [0, 1, 0, -1]},
        audio_config={"audio_channels": 4, "input_local_layers": 1, "group_size": 4},
    ),
    "Gemma3n": model(
        "Gemma3nForConditionalGeneration",
        under("model.vision_tower.timm_model", f"{biased('conv_stem.conv 8 3 3 3')}, msfa.norm.weight 8"),
        under("model.vision_tower.timm_model.blocks.#.1", "layer_scale.gamma 8, attn.query.proj.weight 8 8 1 1"),
        *(
            under(f"model.embed_{each}", "embedding.weight 4 64, embedding_projection.weight 32 64")
            + f", model.embed_{each}.hard_embedding_norm.weight 64, model.embed_{each}.soft_embedding_norm.weight 64"
            for each in ("vision", "audio")
        ),
        under(
            "model.audio_tower.subsample_conv_projection", "conv_0.conv.weight 8 1 3 3, input_proj_linear.weight 64 8"
        ),
        under(
            "model.audio_tower.conformer.#",
            "attention.attn.q_proj.weight 64 64, attention.attn.per_dim_scale 32, attention.post.weight 64 64, "
            "attention.attn.relative_position_embedding.pos_proj.weight 64 64, norm.weight 64, "
            "attention.pre_attn_norm.weight 64, attention.post_norm.weight 64, lconv1d.depthwise_conv1d.weight 64 1 5, "
            "ffw_layer_start.ffw_layer_1.weight 80 64, ffw_layer_end.post_layer_norm.weight 64",
        ),
        vision_config={"hidden_size": 64},
        audio_config={
            "hidden_size": 64,
            "conf_num_hidden_layers": 4,
            "conf_num_attention_heads": 2,
            "input_feat_size": 8,
        },
    ),
    "Ultravox": model(
        "UltravoxModel",
        whisper("audio_tower"),
        under("multi_modal_projector", f"{norms('ln_pre ln_mid')}, {square('linear_1 linear_2')}"),
        audio_config=WHISPER,
        stack_factor=8,
    ),
    "MERaLiON": model(
        "MERaLiON2ForConditionalGeneration",
        whisper("speech_encoder"),
        norms("ln_speech"),
        under("speech_audio_adapter", square("mlp_adapter.0 gate_proj pool_proj out_proj")),
        under("text_decoder", TEXT),
        speech_config=WHISPER,
    ),
    "GlmAsr": model(
        "GlmasrModel",
        whisper("audio_encoder.whisper").replace("whisper.layer_norm", "layer_norm"),
        under("audio_encoder", f"{square('adapting.0 adapting.2')}, audio_bos_eos_token.weight 2 32"),
        TEXT,
        whisper_config=WHISPER,
        merge_factor=4,
    ),
    "HiggsAudio": model(
        "HiggsAudio3Model",
        whisper("audio_tower"),
        under("audio_encoder_proj", f"{square('linear1 linear2')}, {biased('temporal 64 1 3')}"),
        TEXT,
        audio_encoder_config=WHISPER,
        **{"projector_type": "mlp", "projector_temporal_downsample": 2, "audio_adapter_type": "stack"},
    ),
    "Lfm2Audio": model(
        "Lfm2AudioForConditionalGeneration",
        nemo_conformer("conformer"),
        under("audio_adapter.model", f"{norms('0')}, {square('1 3')}"),
        under("audio_embedding", "embedding.weight 8 32, embedding_norm.weight 32, to_logits.weight 8 32"),
        "depth_linear.weight 8 8, codebook_offsets 8, lfm.embed_tokens.weight 16 32",
        encoder=NEMO,
    ),
    "D1Omni": model(
        "D1OmniModel",
        siglip("vision.tower.vision_model", "64 768"),
        square("vision.projector.linear_1 vision.projector.linear_2"),
        nemo_conformer("audio.encoder"),
        under("audio", f"{norms('adapter.norm residual.ln')}, {square('adapter.linear_1 residual.down residual.up')}"),
        "encoder.embed_tokens.weight 16 32",
        vision_config=VIT | {"patch_size": 16},
        audio_config=NEMO,
    ),
    "Lfm3Audio": model(
        "Lfm3AudioForConditionalGeneration",
        layer("encoder.lfm.lfm.layers", "operator_norm ffn_norm", QKV, "feed_forward.w3", "feed_forward.w2"),
        under("encoder.lfm.lfm.layers.#.conv", "conv.weight 64 1 3, in_proj.weight 192 64, out_proj.weight 64 64"),
        under("encoder.downsample", biased("conv_in 8 1 3 3, lin_mid 8 8 1 1, lin_out 64 8 1")),
        f"encoder.lfm.lfm.embedding_norm.weight 64, {square('mlp.model.1')}, depth_linear.weight 8 8, mask_embedding 8",
        encoder={
            "lfm": VIT
            | {"num_key_value_heads": 1, "norm_eps": 1e-6, "rope_parameters": {"rope_theta": 1e6}}
            | {"block_auto_adjust_ff_dim": True, "block_ffn_dim_multiplier": 1.5, "block_multiple_of": 16},
            **{"dim_in": 128, "sliding_window": 9},
        },
        **dict.fromkeys(("codebooks", "maskgit_steps", "audio_vocab_size", "interleaved_n_text"), 4),
        interleaved_n_audio=4,
    ),
    "NemotronTranscribe": model(
        "Nemotron3_5TranscribeForConditionalGeneration",
        nemo_transformer("perception.encoder.asr_encoder"),
        nemo_transformer("perception.encoder.diarization_model.encoder"),
        under(
            "perception.encoder.diarization_model.sortformer_modules",
            square("encoder_proj first_hidden_to_hidden single_hidden_to_spks hidden_to_spks")
            + ", learnable_sil_emb 64",
        ),
        under("perception", f"{norms('encoder.asr_norm encoder.diar_norm')}, {square('proj')}"),
        under("perception.preprocessor.featurizer", "fb 1 8 9, window 400"),
        pe_encoder_config={
            **{"asr_encoder_type": "transformer", "asr_normalize_type": "per_feature", "spk_kernel_scale": 0.5},
            "asr_encoder_cfg": SPEAKERS | {"rotary_fraction": 0.5},
            "diarization_model_cfg": {"encoder": SPEAKERS, "sortformer_modules": SORTFORMER, "high_resolution": True},
        },
    ),
}
LFM3_FEATURES = {"feature_extractor_type": "Lfm3AudioFeatureExtractor", "sampling_rate": 16000, "feature_size": 128}
LFM3_FEATURES |= {"n_fft": 400, "win_length": 400, "hop_length": 160, "log_floor": -12.0, "encoder_stride": 8}
LFM3_FEATURES |= {"normalization_offset": 4.0, "normalization_divisor": 4.0}
# What the converter needs of their processors, by the model's name before any dash.
PROCESSORS = {
    "Phi4": {"patch_size": 4},
    "Glm5Next": {"min_image_tokens": 4, "max_image_tokens": 64},
    "NemotronOmni": {"norm_mean": [0.1] * 3, "norm_std": [0.2] * 3, "min_num_patches": 4, "max_num_patches": 64},
    "Gemma3n": {"size": {"height": 512, "width": 512}},
    "Lfm3Audio": {"feature_extractor": LFM3_FEATURES},
}
AUDIO_TOKENIZER = WHISPER | {"n_mels": 8, "encoder_attn_window_size": [8, 0]}  # MiMo's, in a folder of its own
