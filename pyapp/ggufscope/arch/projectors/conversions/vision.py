"""Conversions of the other encoders for images."""

from dataclasses import replace
from functools import partial

import numpy as np

from ggufscope.arch.projectors.conversions import audio
from ggufscope.arch.projectors.conversions import names as n
from ggufscope.arch.projectors.conversions import steps as t
from ggufscope.arch.projectors.conversions.record import (
    EPSILON,
    HEADS,
    MAX_PIXELS,
    MERGE,
    MIN_PIXELS,
    SCALE,
    THETA,
    Conversion,
    Drop,
    Formula,
    normalized,
    usual,
)
from ggufscope.arch.projectors.conversions.settings import Settings
from ggufscope.arch.projectors.conversions.siglip import pixels_of, widened

_vision = partial(Conversion, modality="vision")
_ROPE = {THETA: 10_000}
_HALVES = normalized([0.5] * 3)


def _inverse(path: str) -> Formula:
    return lambda s: int(1 / s.number(path, 0.5))


PIXTRAL = _vision(
    "pixtral",
    towers=r"(^|\.)(vision_(tower|encoder|projection|language_adapter)|multi_modal_projector|patch_merger|pre_mm_\w+)\.",
    names=[
        n.LINEARS,
        n.under("vision_projection", "mm", "linear_# #, norm input_norm"),
        "merging_layer mm.patch_merger, w_in mm.1, w_out mm.2, pre_mm_projector_norm mm.input_norm",
        n.VIT,
    ],
    steps=[t.PERMUTE_QK],
    token_rows={"v.token_embd.img_break": ["[IMG_BREAK]"]},
    defaults=usual(1024, 4096, 24, 16, image_size=1024, patch_size=16, layer_norm_eps=1e-5),
    keys={
        MERGE: lambda s: s.count("/spatial_merge_size", 1),
        "preproc_image_size?": "@size.longest_edge",
    },
    assumes={**_ROPE, "/projector_hidden_act": "gelu", "/vision_feature_layer": -1},
)
LIGHTONOCR = replace(PIXTRAL, name="lightonocr", token_rows={})
LLAMA4 = _vision(
    "llama4",
    towers=r"(^|\.)(vision_model|multi_modal_projector)\.",
    names=["multi_modal_projector.linear_1 mm.model.fc, vision_adapter.mlp.fc# mm.model.mlp.#", n.VIT],
    defaults=usual(768, 5632, 34, 16, image_size=448, patch_size=14, norm_eps=1e-5),
    keys={SCALE: _inverse("pixel_shuffle_ratio")},
    assumes=_ROPE,
)
INTERNVL = _vision(
    "internvl",
    towers=r"(^|\.)(vision_model|vision_tower|multi_modal_projector|mlp1)\.",
    names=[
        n.vision_layers(f"attn.qkv {n.QKV}"),
        "mlp1.# mm.model.mlp.#",
        n.under("multi_modal_projector", "mm.model.mlp", "layer_norm 0, linear_1 1, linear_2 3"),
        n.VIT,
    ],
    steps=t.SPLIT_QKV,
    keys={
        SCALE: _inverse("/downsample_ratio"),
        "preproc_min_tiles": lambda s: s.count("/min_dynamic_patch", 0) or 1,
        "preproc_max_tiles": lambda s: s.count("/max_dynamic_patch", 0) or 12,
    },
    absent={"preproc_min_tiles": 1, "preproc_max_tiles": 12},
)
COGVLM = _vision(
    "cogvlm",
    towers=r"^model\.vision\.",
    names=[
        n.under("linear_proj", "mm", "linear_proj model.fc, norm1 post_fc_norm, gate_proj gate"),
        n.under("linear_proj", "mm", "dense_h_to_4h up, dense_4h_to_h down"),
        "boi v.boi., eoi v.eoi.",
        n.VIT,
    ],
    defaults={"layer_norm_eps": 1e-6},
    activation="quick_gelu",  # the converter names none, so llama.cpp takes this for the model's GELU
    activation_from="",
)

# Kimi
_MOON_VIT = [
    n.vision_layers("norm0 ln1, norm1 ln2, mlp.fc0 ffn_up, mlp.fc1 ffn_down"),
    n.LINEARS,
    n.under("mm_projector", "mm", "proj.0|(proj.)?linear_1 1, proj.2|(proj.)?linear_2 2, pre_norm input_norm"),
    "mm_projector.post_norm mm.post_norm",
    n.VIT,
]
KIMIVL = _vision(
    "kimivl",
    towers=r"(^|\.)(vision_tower|multi_modal_projector|mm_projector)\.",
    names=[n.vision_layers(f"wqkv {n.QKV}"), *_MOON_VIT],
    steps=t.SPLIT_QKV,
    defaults={"layer_norm_eps": 1e-5},
    keys={"image_size": 64 * 14, SCALE: lambda s: s.count("merge_kernel_size", 2)},
)


def _kimi_epsilon(s: Settings) -> float:
    return float(np.finfo(np.float32).eps) if s.get("norm_type") == "rmsnorm" else s.number("projector_ln_eps", 1e-5)


KIMIK25 = replace(
    KIMIVL,
    name="kimik25",
    names=_MOON_VIT,
    steps=[t.QK_BY_AXIS],
    defaults={"patch_size": 14, "@in_patch_limit": 16384},
    keys={
        **KIMIVL.keys,
        "image_size": lambda s: s.count("init_pos_emb_height", 64) * s.count("patch_size"),
        EPSILON: _kimi_epsilon,
        MIN_PIXELS: lambda s: 8 * s.count("patch_size") ** 2,
        MAX_PIXELS: pixels_of("@in_patch_limit"),
    },
    activation_from="projector_hidden_act",
)
KIMIK31 = replace(
    KIMIK25,
    name="kimik31",
    keys={**KIMIK25.keys, "attention.head_dim": lambda s: s.count("qkv_hidden_size") // s.count(HEADS)},
)

# DeepSeek
_SAM = (
    n.under(
        "sam_model.blocks.#",
        "v.sam.blk.#",
        "norm1 pre_ln, norm2 post_ln, attn.rel_pos_* attn.pos_*, attn.qkv attn.qkv, attn.proj attn.out, mlp.* mlp.*",
    ),
    n.under("sam_model", "v.sam", "pos_embed pos_embd, patch_embed.proj patch_embd, neck.# neck.#, net_# net_#"),
)
_OCR_KEYS: dict[str, Formula] = {
    "sam.block_count": "width.sam_vit_b.layers",
    "sam.embedding_length": "width.sam_vit_b.width",
    "sam.head_count": "width.sam_vit_b.heads",
    "window_size": "window_size",
    "preproc_min_tiles?": 2,
}
DEEPSEEKOCR = _vision(
    "deepseekocr",
    towers=r"^model\.(sam_model|vision_model|qwen2_model|projector|image_newline|view_seperator)\b",
    names=[
        *_SAM,
        "projector.layers mm.model.fc, image_newline v.image_newline., view_seperator v.view_seperator.",
        "qwen2_model.query_# v.resample_query_#, qwen2_model.model.model.norm v.post_ln",
        n.VIT,
    ],
    sections="vision_config.width.clip-l-14-224 vision_config",
    defaults={"layer_norm_eps": 1e-6, "window_size": 14},
    keys={
        **_OCR_KEYS,
        "feed_forward_length": lambda s: 4 * s.count("heads"),
        "preproc_max_tiles": lambda s: 32 if "UnlimitedOCRForCausalLM" in s.get("/architectures", []) else 9,
    },
    absent={"preproc_max_tiles": 9},
)
DEEPSEEKOCR2 = replace(
    DEEPSEEKOCR,
    name="deepseekocr2",
    defaults={**DEEPSEEKOCR.defaults, "patch_size": 16, "intermediate_size": 4864, "num_attention_heads": 14}
    | {"layers": 24},
    keys={
        **_OCR_KEYS,
        "embedding_length": "width.qwen2-0-5b.dim",
        "attention.head_count_kv": 2,
        "preproc_max_tiles?": 6,
    },
)
DEEPSEEK41V = _vision(
    "deepseek41v",
    towers=r"^(vision\.|aligner\.|image_)",
    names=[
        n.vision_layers("mlp.w1 ffn_gate ffn_up"),
        "aligner.w# mm.#, vision.norm v.post_ln, image_newline v.image_newline., image_* v.token_embd.img_*.",
        n.VIT,
    ],
    steps=[t.AS_KERNEL, *t.split(r"\.w1\.", "ffn_gate", "ffn_up")],
    defaults=_HALVES,
    keys={
        "image_size": lambda s: 16 * s.count("patch_size") * s.count("downsample_ratio"),
        EPSILON: 1e-6,
        SCALE: "downsample_ratio",
        MIN_PIXELS: "min_pixels",
    },
    assumes=_ROPE,
    activation="silu",
)
DEEPSEEK4V = replace(
    DEEPSEEK41V,
    name="deepseek4v",
    keys={
        "embedding_length": "/vision_dim",
        "feed_forward_length": "/vision_inter_dim",
        "block_count": "/vision_n_layers",
        "attention.head_count": "/vision_n_heads",
        "patch_size": "/vision_patch_size",
        "image_size": lambda s: 16 * s.count("/vision_patch_size") * s.count("/vision_downsample_ratio"),
        EPSILON: 1e-6,
        SCALE: "/vision_downsample_ratio",
        MIN_PIXELS: "/vision_min_pixels",
    },
    assumes={"/vision_rope_theta": 10_000},
)

# Nemotron
_RADIO = [
    n.vision_layers("attention.attention.query attn_q, attention.attention.key attn_k"),
    n.vision_layers("attention.attention.value attn_v, attention.output.dense attn_out"),
    "mlp1.# mm.model.mlp.#",
    n.under("mlp1", "mm.model.mlp", "norm 0, linear1 1, linear2 3"),
    "patch_generator.embedder|patch_projection v.patch_embd, cls_token.token|cls_register_token v.class_embd.",
    "video_embedder|video_patch_projection v.patch_embd.weight.1., vision_final_layernorm v.post_ln",
    n.VIT,
]
_RADIO_BUFFERS = Drop(r"\.(input_conditioner\.|summary_idxs$)", "a buffer that is not trained")
NEMOTRON_V2_VL = _vision(
    "nemotron_v2_vl",
    towers=r"^(vision_model|vision_projector|mlp1)\.",
    names=_RADIO,
    steps=[t.AS_KERNEL, t.RESAMPLE_POSITIONS],
    drops=[_RADIO_BUFFERS, Drop(r"\.video_embedder\.", "for video, which llama.cpp does not run with this type")],
    defaults=normalized([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]) | {"/force_image_size": 512},
    keys={
        "embedding_length": 1280,  # its configuration only names the encoder, a ViT-H
        "feed_forward_length": 5120,
        "block_count": 32,
        "attention.head_count": 16,
        "image_size": "/force_image_size",
        EPSILON: 1e-6,
        SCALE: _inverse("/downsample_ratio"),
    },
)
NEMOTRON_OMNI = _vision(
    "nemotron_omni",
    towers=NEMOTRON_V2_VL.towers,
    names=_RADIO,
    carries=[audio.PARAKEET],
    steps=[t.AS_KERNEL],
    drops=[_RADIO_BUFFERS, Drop(r"^(audio_tower|embed_audio)\.", "for sound, which the converter leaves out")],
    defaults={"hidden_size": 1280, "num_hidden_layers": 32, "num_attention_heads": 16, "patch_size": 16},
    keys={
        "feed_forward_length": lambda s: widened(s, 4),
        "image_size": 512,
        "image_mean": "@norm_mean",
        "image_std": "@norm_std",
        EPSILON: 1e-6,
        SCALE: _inverse("/downsample_ratio"),
        MIN_PIXELS: pixels_of("@min_num_patches"),
        MAX_PIXELS: pixels_of("@max_num_patches"),
    },
    reads_activation=False,
)

# Others
_INKLING_PATCH = "native_patch_size patch_size"
INKLING2V = _vision(
    "inkling2v",
    towers=r"^model\.(visual|vision_tower)\.",
    names=[
        "proj_in|merger.linear_1 mm.1, proj_out|merger.linear_2 mm.2, cls_position_embedding v.class_position_embd",
        n.VIT,
    ],
    steps=[t.CHANNELS_FIRST],
    defaults={"hidden_size": 1024, "num_hidden_layers": 23, "num_attention_heads": 16, "patch_size": 20, **_HALVES}
    | {"layer_norm_eps": 1e-5, "spatial_merge_size": 2, "posemb_grid_size": 32},
    keys={
        "patch_size": _INKLING_PATCH,
        "image_size": lambda s: s.count("posemb_grid_size") * s.count(_INKLING_PATCH),
        "feed_forward_length": lambda s: s.get("intermediate_size") or widened(s, 4),
        MERGE: "adapter_merge_size spatial_merge_size",
    },
    assumes=_ROPE,
    reads_activation=False,
)
MUSE_GLIMMER = _vision(
    "muse-glimmer",
    towers=r"^model\.vision_(tower|adapter|projection)\.",
    names=[
        "vision_adapter.fc1 mm.0, vision_adapter.fc2 mm.1, vision_projection mm.2",
        "position_embedding_table v.position_embd",
        n.VIT,
    ],
    steps=[t.PERMUTE_QK, t.SUM_FRAMES],
    defaults=usual(1536, 8960, 50, 16, patch_size=14, pos_emb_height=32, merge_size=2, layer_norm_eps=1e-5),
    keys={
        "image_size": lambda s: s.count("pos_emb_height") * s.count("patch_size") * s.count("merge_size"),
        MERGE: "merge_size",
    },
    assumes={**_ROPE, "/projector_hidden_act": "gelu"},
    reads_activation=False,
)
STEP3VL = _vision(
    "step3vl",
    towers=r"^(vision_model|vit_large_projector)\.",
    names=["vit_downsampler1 mm.0, vit_downsampler2 mm.1, vit_large_projector mm.model.fc, conv1 v.patch_embd", n.VIT],
    defaults=normalized([0.48145466, 0.4578275, 0.40821073], [0.26862954, 0.26130258, 0.27577711])
    | {"layer_norm_eps": 1e-5},
    keys={
        "feed_forward_length": lambda s: s.get("intermediate_size") or widened(s, 8960 / 1536),
        SCALE: lambda s: s.count("/understand_projector_stride") ** 2,
        "preproc_image_size?": 3024,
    },
    assumes=_ROPE,
    activation="quick_gelu",
)
