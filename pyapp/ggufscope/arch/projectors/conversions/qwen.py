"""Conversions of Qwen-VL's encoders and their kin."""

import re
from dataclasses import replace
from functools import partial
from math import sqrt

from ggufscope.arch.projectors.conversions import names as n
from ggufscope.arch.projectors.conversions import steps as t
from ggufscope.arch.projectors.conversions.record import (
    EPSILON,
    GROUPED_HEADS,
    MAX_PIXELS,
    MERGE,
    MIN_PIXELS,
    PIXELS,
    SCALE,
    THETA,
    Conversion,
    Drop,
    Either,
    Formula,
    normalized,
    usual,
)
from ggufscope.arch.projectors.conversions.settings import Settings
from ggufscope.arch.projectors.conversions.siglip import resize_algorithm

_vision = partial(Conversion, modality="vision", assumes={THETA: 10_000})
_VISUAL = r"(^|\.)visual\."
_QWEN = [n.TWO_FRAMES, n.MERGER, "merger.ln_q v.post_ln", n.VIT]
_SPLIT = n.vision_layers(f"attn.qkv {n.QKV}")
_PATCHES = {"patch_size": 14, "spatial_merge_size": 2, "image_size": 560}
_KEYS: dict[str, Formula] = {
    "block_count": "depth",
    "attention.head_count": "num_heads",
    MERGE: "spatial_merge_size",
    EPSILON: lambda s: Either(1e-6, s.number("/text_config.rms_norm_eps /rms_norm_eps", 1e-6)),
    f"{MIN_PIXELS}?": "@min_pixels @size.shortest_edge",
    f"{MAX_PIXELS}?": "@max_pixels @size.longest_edge",
}
SPEECH = Drop(r"^(talker|token2wav|code2wav)\.", "makes speech, which the converter leaves out")

QWEN2VL = _vision(
    "qwen2vl_merger",
    towers=_VISUAL,
    names=[_SPLIT, *_QWEN],
    steps=[*t.TWO_FRAMES, *t.SPLIT_QKV],
    defaults={"depth": 32, "embed_dim": 1280, "num_heads": 16, **_PATCHES},
    keys={**_KEYS, "embedding_length": "embed_dim", "feed_forward_length": "hidden_size"},
    activation="quick_gelu",
)
_WINDOWED: dict[str, Formula] = {**_KEYS, "n_wa_pattern": lambda s: s.integers("fullatt_block_indexes")[0] + 1}
QWEN25VL = replace(
    QWEN2VL,
    name="qwen2.5vl_merger",
    defaults={"depth": 32, "hidden_size": 3584, "intermediate_size": 3420, "num_heads": 16, **_PATCHES}
    | {"fullatt_block_indexes": [7, 15, 23, 31]},
    keys=_WINDOWED,
    assumes={THETA: 10_000, "window_size": 112},
    activation="silu",
)
QWEN25O = replace(QWEN25VL, name="qwen2.5o", drops=[SPEECH])
EXAONE4_5 = replace(
    QWEN25VL,
    name="exaone4_5",
    names=_QWEN,
    keys={**_WINDOWED, **GROUPED_HEADS, "window_size?": "window_size"}
    | {EPSILON: lambda s: s.number("rms_norm_eps /rms_norm_eps", 1e-6)},
)
MIMOVL = replace(
    QWEN25VL,
    name="mimovl",
    names=[n.vision_layers("attn.sinks attn_sinks."), *_QWEN],
    defaults={"num_key_value_heads": 8, "rms_norm_eps": 1e-6, **_PATCHES},
    keys={**_KEYS, **GROUPED_HEADS, EPSILON: "rms_norm_eps"}
    | {"window_size": "visual_token_window_size", "wa_pattern_mode": "vit_window_attn_types"},
    assumes={},
)


def _deepstack_number(name: str, s: Settings) -> str:
    def in_layer(match: re.Match[str]) -> str:
        layers = s.integers("deepstack_visual_indexes")[int(match[1]) :]
        return f".deepstack.{layers[0]}." if layers else match[0]

    return re.sub(r"\.(?:deepstack_)?merger_list\.([0-9]{1,9})\.", in_layer, name)


def _deepstack_layers(s: Settings) -> list[bool]:
    return [at in s.get("deepstack_visual_indexes", []) for at in range(s.count("depth", most=1024))]


def _side_of_positions(s: Settings) -> int:
    return s.get("image_size") or int(sqrt(s.count("num_position_embeddings")) * s.count("patch_size"))


_QWEN3_DEFAULTS = {"depth": 27, "hidden_size": 1152, "intermediate_size": 4304, "num_heads": 16, "patch_size": 16}
QWEN3VL = _vision(
    "qwen3vl_merger",
    towers=_VISUAL,
    names=[
        n.under("deepstack.#", "v.deepstack.#", "norm|ln_q norm, linear_fc1|mlp.0 fc1, linear_fc2|mlp.2 fc2"),
        "merger.linear_fc1 mm.0, merger.linear_fc2 mm.2, merger.norm v.post_ln",
        *_QWEN,
    ],
    steps=t.TWO_FRAMES,
    drops=[SPEECH],
    renumber=_deepstack_number,
    defaults=_QWEN3_DEFAULTS | {"spatial_merge_size": 2, "num_position_embeddings": 2304},
    keys={**_KEYS, "image_size": _side_of_positions, "is_deepstack_layers?": _deepstack_layers},
)
LING3VL = replace(
    QWEN3VL,
    name="ling3vl",
    towers=rf"{_VISUAL}|^linear_proj\.",
    names=["linear_proj.# mm.#, merger.norm mm.input_norm", *_QWEN],
)

GLM4V = _vision(
    "glm4v",
    towers=_VISUAL,
    names=[
        n.under("merger", "mm", "proj model.fc, post_projection_norm post_norm"),
        n.under("merger", "mm", "gate_proj gate, up_proj up, down_proj down"),
        "downsample mm.patch_merger, post_conv_layernorm v.norm_embd",
        *_QWEN,
    ],
    steps=t.TWO_FRAMES,
    defaults={**_PATCHES, "image_size": 336, "depth": 24, "rms_norm_eps": 1e-5},
    keys={**_KEYS, EPSILON: "rms_norm_eps"},
    activation="silu",
)


def _pixels_of_tokens(path: str) -> Formula:
    return lambda s: s.count(path) * (s.count("@patch_size", 14) * s.count("@merge_size", 2)) ** 2


GLM5V = replace(
    GLM4V,
    name="glm5v",
    keys={
        **GLM4V.keys,
        "swiglu_clamp": "swiglu_limit",
        f"{MIN_PIXELS}?": _pixels_of_tokens("@min_image_tokens"),
        f"{MAX_PIXELS}?": _pixels_of_tokens("@max_image_tokens"),
    },
)
MAGEVL = _vision(
    "magevl",
    towers=_VISUAL,
    names=[n.MERGER, "merger.ln_q v.post_ln", n.VIT],
    steps=[t.QK_PAIRS_BY_AXIS],
    made={"v.rope_freqs.weight": t.three_axis_periods},
    keys={MERGE: "spatial_merge_size", **PIXELS},
    assumes={},
    reads_activation=False,
)
YOUTUVL = _vision(
    "youtuvl",
    towers=r"^(siglip2|merger)\.",
    names=[n.MERGER, "merger.ln_q mm.input_norm", n.VIT],
    defaults={"image_size": 560, "spatial_merge_size": 2, "layer_norm_eps": 1e-6},
    keys={MERGE: "spatial_merge_size", "window_size": "window_size", "wa_layer_indexes": "fullatt_block_indexes"},
)
MINIMAX_M3 = _vision(
    "minimax_m3",
    towers=r"(^|\.)(vision_tower|multi_modal_projector|patch_merge_mlp)\.",
    names=[n.TWO_FRAMES, n.LINEARS, "patch_merge_mlp.linear_# mm.merger.fc#", n.VIT],
    steps=[*t.TWO_FRAMES, t.QK_HALVES_BY_AXIS],
    defaults=usual(1280, 5120, 32, 16, image_size=2016, patch_size=14, layer_norm_eps=1e-5, spatial_merge_size=2),
    keys={MERGE: "img_token_compression_config.spatial_merge_size spatial_merge_size"},
    reads_activation=False,
)
_DOTS = [
    n.vision_layers("mlp.fc1 ffn_gate, mlp.fc3 ffn_up"),
    n.MERGER,
    "ln_q mm.input_norm, post_trunk_norm mm.post_norm, patchifier.proj v.patch_embd",
    "patch_embed.(patchifier.)?norm v.pre_ln",
    n.VIT,
]
DOTS_OCR = _vision(
    "dots_ocr",
    towers=r"^vision_tower\.",
    names=_DOTS,
    keys={"image_size": 0, SCALE: "spatial_merge_size", **PIXELS},
    activation="silu",
)
DOTS3NOTE_V = replace(
    DOTS_OCR,
    name="dots3note_v",
    towers=r"^vision_encoder\.",
    names=[
        n.vision_layers(
            "mlp.experts.#.fc1 ffn_gate_exps, mlp.experts.#.fc3 ffn_up_exps, mlp.experts.#.fc2 ffn_down_exps, "
            "mlp.gate_weight ffn_gate_inp, mlp.router_bias exp_probs_b"
        ),
        *_DOTS,
    ],
    keys={
        "image_size": 0,
        "embedding_length": "embed_dim",
        MERGE: "spatial_merge_size",
        "image_mean": "@vision_config.image_mean @image_mean",
        "image_std": "@vision_config.image_std @image_std",
        MIN_PIXELS: "@vision_config.min_pixels @min_pixels",
        MAX_PIXELS: "@vision_config.max_pixels @max_pixels",
        "expert_used_count": lambda s: int(s.number("capacity_factor")),
    },
)
HUNYUANVL = _vision(
    "hunyuanvl",
    towers=r"^vit\.",
    names=[
        n.under("perceive", "mm", "proj.# #, mlp model.fc, before_rms pre_norm, after_rms post_norm"),
        n.under("perceive", "mm", "image_begin image_begin., image_end image_end."),
        "image_newline v.image_newline., image_sep v.view_seperator.",
        n.VIT,
    ],
    steps=[t.DROP_FIRST_POSITION],
    defaults=usual(1152, 4304, 27, 16, patch_size=16, spatial_merge_size=2, rms_norm_eps=1e-5, max_image_size=2048),
    keys={"image_size": "image_size max_image_size", MERGE: "spatial_merge_size", **PIXELS},
    assumes={},
    reads_activation=False,
)
LFM3VL = _vision(
    "lfm3vl",
    towers=r"^model\.(vision_tower|multi_modal_projector)\.",
    names=[
        n.TWO_FRAMES,
        n.vision_layers("conv.in_proj conv2d_in_proj, conv.spatial_conv conv2d_spatial, conv.out_proj conv2d_out_proj"),
        n.under("multi_modal_projector", "mm", "layer_norm input_norm, linear_1 0, linear_2 2"),
        "embedding_norm v.embedding_norm",
        n.VIT,
    ],
    steps=t.TWO_FRAMES,
    drops=[Drop(lambda s: r"\.patchifier\." if s.get("temporal_patch_size") == 1 else None, "has only one frame")],
    keys={
        **GROUPED_HEADS,
        "image_size": 512,
        MERGE: "/downsample_factor spatial_merge_size",
        MIN_PIXELS: "@size.shortest_edge",
        MAX_PIXELS: "@size.longest_edge",
        "image_resize_algo": resize_algorithm,
    },
    assumes={THETA: 1_000_000, "/projector_hidden_act": "gelu"},
    activation="silu",
)
SENSENOVA_U1 = _vision(
    "sensenova_u1",
    towers=r"^vision_model\.",
    names=["patch_embedding v.patch_embd, dense_embedding mm.0"],
    drops=[Drop(r"^fm_modules\.", "makes images, which llama.cpp does not")],
    defaults={"image_size": 0, "intermediate_size": 0, "num_hidden_layers": 0, "num_attention_heads": 1}
    | {"norm_eps": 1e-6, "min_pixels": 2**16, "max_pixels": 2**24}
    | normalized([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    keys={
        "attention.head_dim": "hidden_size",
        MERGE: lambda s: round(1 / s.number("downsample_ratio", 0.5)),
        MIN_PIXELS: "min_pixels",
        MAX_PIXELS: "max_pixels",
    },
    reads_activation=False,
)
