"""Tiny multimodal models for transformers to make and the converter to convert."""

WIDTH = 256  # of each text model
TEXT = {"hidden_size": WIDTH, "intermediate_size": 32, "num_hidden_layers": 1, "vocab_size": 64, "pad_token_id": 0}
TEXT |= {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 128, "vocab_size_per_layer_input": 64}
SIZES = {"hidden_size": 64, "intermediate_size": 80, "num_hidden_layers": 4, "num_attention_heads": 2}
VIT = SIZES | {"image_size": 64, "patch_size": 4, "vision_use_head": False}
QWEN = {"hidden_size": 64, "intermediate_size": 80, "depth": 4, "num_heads": 2, "out_hidden_size": WIDTH}
WHISPER = {"d_model": 64, "encoder_ffn_dim": 80, "encoder_layers": 4, "encoder_attention_heads": 2}
CONFORMER = {"hidden_dim": 64, "num_layers": 2, "num_heads": 2, "dim_head": 32}
QUERY_FORMER = SIZES | {"num_hidden_layers": 2, "encoder_hidden_size": 64, "cross_attention_frequency": 1}

# Configurations by class, without its ForConditionalGeneration and with a variant's name after a dash. "stored" is the
# type of the weights, "files" what lies beside them, and "published" what the converter expects in config.json besides.
# Other tests give these to libmtmd.
LOADED = {
    "Gemma3": {"vision_config": VIT, "mm_tokens_per_image": 16},
    "Gemma4": {"vision_config": SIZES | {"num_key_value_heads": 2, "head_dim": 32}, "audio_config": SIZES},
    "Gemma4Unified": {"vision_config": {"mm_embed_dim": 64, "output_proj_dims": 64}, "audio_config": {}},
    "Idefics3": {"vision_config": VIT, "scale_factor": 2},
    "Qwen2VL": {"vision_config": {"embed_dim": 64, "hidden_size": WIDTH, "depth": 4, "num_heads": 2}},
    "Qwen2_5_VL": {"vision_config": QWEN | {"fullatt_block_indexes": [1, 3]}},
    "Qwen3VL": {"vision_config": QWEN | {"deepstack_visual_indexes": [1], "out_hidden_size": WIDTH // 2}},
    "Glm4v": {"vision_config": QWEN},
    "Mistral3": {"vision_config": VIT | {"model_type": "pixtral", "head_dim": 32, "hidden_act": "silu"}},
    "Lfm2Vl": {"vision_config": SIZES | {"vision_use_head": False}, "projector_hidden_size": 48},
    "Cohere2Vision": {"vision_config": VIT, "alignment_intermediate_size": 48},
    "MiniCPMV4_6": {"vision_config": VIT, "insert_layer_id": 0},
    "Qwen2Audio": {"audio_config": WHISPER},
    "Voxtral": {"audio_config": SIZES | {"intermediate_size": 256}},
    "VoxtralRealtime": {"audio_config": SIZES | {"head_dim": 16}},
    "AudioFlamingo3": {"audio_config": SIZES},
    "GraniteSpeech": {"encoder_config": CONFORMER, "projector_config": QUERY_FORMER, "has_lora_adapter": False},
}

PROCESSOR = {"image_mean": [0.5, 0.4, 0.3], "image_std": [0.2, 0.3, 0.4], "max_patches": 4}
PROCESSOR |= {"size": {"longest_edge": 64, "shortest_edge": 64}, "min_pixels": 64**2, "max_pixels": 256**2}
SIDE_FILES = {
    "preprocessor_config.json": PROCESSOR,
    "tokenizer_config.json": {"added_tokens_decoder": {"9": {"content": "[IMG_BREAK]"}}},
}


def processor(**settings):
    """As transformers 5 saves them, which overrules preprocessor_config.json."""
    return {"files": {"processor_config.json": {"image_processor": settings}}}


SEPARATORS = {"<unk>": 0, "</image>": 7, "<slice>": 3, "</slice>": 5, "\n": 2}
FLAGS = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
TOKENIZER = {
    "tokenizer.json": {
        "version": "1.0",
        "added_tokens": [{"id": at, "content": token} | FLAGS for token, at in SEPARATORS.items()],
        "model": {"type": "BPE", "vocab": SEPARATORS | {"a": 1, "b": 4, "c": 6}, "merges": []},
    },
    "tokenizer_config.json": {"tokenizer_class": "PreTrainedTokenizerFast"},
}
TEXT_MOE = TEXT | dict.fromkeys(("num_experts", "num_local_experts", "n_routed_experts"), 2)
TEXT_MOE |= {"num_experts_per_tok": 1, "moe_intermediate_size": 8, "moe_hidden_size": 8}
OMNI = {"enable_audio_output": False}
QWEN_AUDIO = WHISPER | {"output_dim": WIDTH}
PIXTRAL = LOADED["Mistral3"]["vision_config"]
MUSE = {"vision_config": SIZES | {"pos_emb_height": 4, "pos_emb_width": 4, "patch_size": 4}}
MUSE |= {"out_hidden_size": 256, "projector_hidden_size": 48}
VIBE = {"depths": [1, 2, 1], "downsampling_ratios": [2, 3], "hidden_size": 16}
OTHERS = {
    "Gemma3-f16": LOADED["Gemma3"] | {"stored": "float16"} | processor(image_seq_length=16),
    "Gemma4-f16": {
        "vision_config": LOADED["Gemma4"]["vision_config"] | {"use_clipped_linears": True, "standardize": True}
    }
    | {"audio_config": SIZES, "stored": "float16"},
    "Gemma4-vision": {"vision_config": LOADED["Gemma4"]["vision_config"]},
    "Lfm2Vl-early": LOADED["Lfm2Vl"] | {"vision_feature_layer": -2} | processor(resample=3, do_image_splitting=False),
    "GraniteSpeech-f16": LOADED["GraniteSpeech"] | {"stored": "float16"},
    "GraniteSpeechPlus": LOADED["GraniteSpeech"]
    | {"encoder_config": CONFORMER | {"cat_hidden_layers": [1]}, "stored": "float32"}
    | {"projector_config": QUERY_FORMER | {"encoder_hidden_size": 128}},
    "SmolVLM": {"vision_config": VIT, "scale_factor": 4},
    "Qwen3VL-deep": {"vision_config": QWEN | {"deepstack_visual_indexes": [1, 3]}},
    "Qwen2_5Omni": OMNI
    | {
        "published": {"architectures": ["Qwen2_5OmniModel"]},
        "thinker_config": {"text_config": TEXT, "audio_config": QWEN_AUDIO}
        | {"vision_config": LOADED["Qwen2_5_VL"]["vision_config"]},
    },
    "Qwen3OmniMoe": OMNI
    | {
        "thinker_config": {"text_config": TEXT_MOE, "audio_config": QWEN_AUDIO | {"downsample_hidden_size": 8}}
        | {"vision_config": QWEN | {"deepstack_visual_indexes": [0, 2]}}
    },
    "Exaone4_5_": {
        "text_config": TEXT | {"model_type": "exaone4", "sliding_window_pattern": 1},
        "vision_config": QWEN | {"fullatt_block_indexes": [1, 3], "num_key_value_heads": 1},
    },
    "GlmOcr": {"vision_config": QWEN},
    "Llava": {"vision_feature_layer": -1, "vision_config": PIXTRAL},
    "LightOnOcr": {"published": {"architectures": ["LightOnOCRForConditionalGeneration"]}, "vision_config": PIXTRAL},
    "Llama4": {
        "text_config": TEXT | {"intermediate_size_mlp": 32, "num_local_experts": 2},
        "vision_config": VIT | {"vision_output_dim": 48, "projector_input_dim": 48, "projector_output_dim": 48},
    },
    "Janus": {
        "vision_config": {key: VIT[key] for key in VIT if key != "intermediate_size"} | {"projection_dim": WIDTH},
        "vq_config": {"base_channels": 32, "channel_multiplier": [1], "latent_channels": 32, "num_embeddings": 8}
        | {"projection_dim": 8, "image_token_embed_dim": 8, "num_res_blocks": 1},
    },
    "Granite4Vision": {
        "text_config": TEXT | {"num_hidden_layers": 6, "hidden_size": 32},
        "vision_config": VIT | {"model_type": "siglip_vision_model", "num_hidden_layers": 6},
        "downsample_rate": "2/4",
        "deepstack_layer_map": [[-3, 5], [-1, 0]],
        "spatial_target_layers": [2, 1, 3, 4],
        "qformer_config": QUERY_FORMER | {"num_hidden_layers": 1},
    },
    "MiniCPMV4_6-4x": LOADED["MiniCPMV4_6"] | processor(downsample_mode="4x", scale_resolution=32, max_slice_nums=4),
    "MiniCPMV4_7": LOADED["MiniCPMV4_6"] | {"files": TOKENIZER},
    "MiniCPMOcr": LOADED["MiniCPMV4_6"] | processor(downsample_mode="4x"),
    "HunYuanVL": {"vision_config": SIZES | {"max_image_size": 64, "out_hidden_size": WIDTH, "text_hidden_size": WIDTH}},
    "Inkling2": {
        "text_config": TEXT_MOE | {"unpadded_vocab_size": 64},
        "vision_config": SIZES
        | {"patch_size": 4, "posemb_grid_size": 4, "projection_hidden_dim": 48, "text_hidden_size": WIDTH},
    },
    "Lfm3Vl": {
        "vision_config": SIZES | {"num_key_value_heads": 1, "layer_types": ["conv", "full_attention"] * 2},
        "projector_hidden_size": 48,
        "published": {"projector_layer_norm_eps": 1e-6, "downsample_factor": 2},
        **processor(resample=3),
    },
    "MuseGlimmer": MUSE,
    "MuseSpark": MUSE
    | {"text_config": TEXT_MOE}
    | {
        "audio_config": {
            "patch_sizes": [4, 2],
            "hidden_sizes": [8, 16],
            "depths": [2, 1],
            "num_hidden_layers": 2,
            "out_hidden_size": WIDTH,
        }
    },
    "VibeVoiceAsr": {"acoustic_tokenizer_encoder_config": VIBE, "semantic_tokenizer_encoder_config": VIBE},
}

# Where transformers 5 saves other names than the published checkpoints have, and the converter expects.
OLDER_SIGLIP = {r"(?<=vision_tower\.)(?!vision_model)": "vision_model."}
RENAMED = {
    **dict.fromkeys(("Gemma3", "Lfm2Vl", "Cohere2Vision", "Granite4Vision"), OLDER_SIGLIP),
    "Qwen3OmniMoe": {r"^thinker\.visual": "visual"},
}
