"""Conversions of SigLIP encoders, and of Gemma's later ones."""

from dataclasses import replace
from functools import partial
from math import isqrt
from typing import Any

from ggufscope.arch.projectors.conversions import names as n
from ggufscope.arch.projectors.conversions import steps as t
from ggufscope.arch.projectors.conversions.record import (
    EPSILON,
    LAYERS,
    MAX_PIXELS,
    MIN_PIXELS,
    PIXELS,
    SCALE,
    THETA,
    Conversion,
    Drop,
    Either,
    Formula,
    Step,
    usual,
)
from ggufscope.arch.projectors.conversions.settings import Settings
from ggufscope.arch.transforms import ADD_ONE

_vision = partial(Conversion, modality="vision")
_TOWERS = r"(^|\.)(vision_tower|vision_model|multi_?modal_projector)\."
_SIGLIP = usual(768, 3072, 12, 12, image_size=224, patch_size=16, layer_norm_eps=1e-6)


def resize_algorithm(s: Settings) -> str:
    return {1: "lanczos", 2: "bilinear", 3: "bicubic"}[s.count("@resample", 2)]


def _pooling(s: Settings) -> Either:
    side = s.count("image_size") // s.count("patch_size")
    return Either(*(side // isqrt(s.count(each, 256)) or 4 for each in ("/mm_tokens_per_image", "@image_seq_length")))


GEMMA3 = _vision(
    "gemma3",
    towers=_TOWERS,
    names=["mm_input_projection mm.input_projection, mm_soft_emb_norm mm.soft_emb_norm", n.VIT],
    steps=[Step(r"^mm\.soft_emb_norm\.", ADD_ONE)],
    defaults=_SIGLIP,
    keys={SCALE: _pooling},
)
EMBEDDER = "embedding_projection input_projection, embedding embedding, "
EMBEDDER += "hard_embedding_norm hard_emb_norm, soft_embedding_norm soft_emb_norm"
_GEMMA_TOWERS = r"(^|\.)(vision_tower|embed_vision|vision_embedder)\."
GEMMA3NV = _vision(
    "gemma3nv",
    towers=_GEMMA_TOWERS,
    names=[
        n.under("embed_vision", "mm", EMBEDDER),
        n.under("timm_model.blocks.#.#", "v.blk.#.#", "layer_scale.gamma layer_scale.gamma., * *"),
        "timm_model.* v.*",
    ],
    defaults={"hidden_size": 2048, "intermediate_size": 2048, "num_attention_heads": 8, "@size.height": 768},
    keys={  # llama.cpp takes MobileNet's sizes from its tensors, so most of these only fill a required key
        "image_size": "@size.height",
        "patch_size": lambda s: s.count("@size.height") // s.count("@image_seq_length", 256),
        "block_count": 128,
        "feed_forward_length": lambda s: 4 * s.count("intermediate_size"),
        EPSILON: 1e-6,
        "image_mean": lambda _: [0.0] * 3,
        "image_std": lambda _: [1.0] * 3,
    },
    reads_activation=False,
)
_GEMMA4_KEYS: dict[str, Formula] = {
    "image_size": 224,
    SCALE: "pooling_kernel_size",
    EPSILON: lambda s: Either(s.number("rms_norm_eps", 1e-6), 1e-6),
}
GEMMA4V = _vision(
    "gemma4v",
    towers=_GEMMA_TOWERS,
    names=[
        n.under("embed_vision", "mm", EMBEDDER),
        n.vision_layers(
            "post_attention_layernorm attn_post_norm, pre_feedforward_layernorm ln2, "
            "post_feedforward_layernorm ffn_post_norm, layer_scalar out_scale"
        ),
        "input_proj v.patch_embd, position_embedding_table v.position_embd, std_bias v.std_bias., "
        "std_scale v.std_scale.",
        n.VIT,
    ],
    steps=[t.CHANNELS_FIRST],
    defaults=usual(768, 3072, 16, 12, patch_size=16, pooling_kernel_size=3),
    keys=_GEMMA4_KEYS,
    assumes={THETA: 100},
    reads_activation=False,
)
NO_LAYERS: dict[str, Formula] = dict.fromkeys(("feed_forward_length", "block_count", "attention.head_count"), 0)
GEMMA4UV = replace(
    GEMMA4V,
    name="gemma4uv",
    names=[
        "embedding_projection mm.input_projection, patch_dense v.patch_embd, patch_ln# v.patch_norm.#, "
        "pos_norm v.patch_norm.3, pos_embedding v.position_embd"
    ],
    steps=[t.CHANNELS_FIRST, t.AXES_FIRST],
    keys={**_GEMMA4_KEYS, **NO_LAYERS, "embedding_length": "mm_embed_dim"},
    assumes={},
)

IDEFICS3 = _vision(
    "idefics3",
    towers=rf"{_TOWERS}|(^|\.)connector\.",
    names=["modality_projection.proj mm.model.fc", n.VIT],
    defaults=usual(1152, 3072, 12, 16, image_size=224, patch_size=32, layer_norm_eps=1e-6) | {"/scale_factor": 2},
    keys={SCALE: "/scale_factor", "preproc_image_size": "@size.longest_edge image_size"},
)
COHERE2V = _vision(
    "cohere2v",
    towers=_TOWERS,
    names=[n.LINEARS, n.VIT],
    defaults=_SIGLIP | {"/downsample_factor": 2},
    keys={SCALE: "/downsample_factor", "preproc_max_tiles": "@max_patches"},
)
JANUS_PRO = _vision(
    "janus_pro",
    towers=r"^(model\.)?(vision_model|aligner)\.",
    names=["aligner.fc1 mm.0, aligner.hidden_layers.0 mm.1", n.VIT],
    drops=[Drop(r"^(model\.)?(vqmodel|generation_\w+)\.", "makes images, which llama.cpp does not")],
    defaults={"hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 16, "layer_norm_eps": 1e-6}
    | {"image_size": 384, "patch_size": 16},
    keys={"feed_forward_length": lambda s: s.get("intermediate_size") or widened(s, 4)},
)


def widened(s: Settings, ratio: float | None = None) -> int:
    return round(s.count("hidden_size width") * s.number("mlp_ratio", ratio))


def pixels_of(patches: str, side: str = "patch_size") -> Formula:
    return lambda s: s.count(patches) * s.count(side) ** 2


def _side_of_positions(s: Settings) -> int:
    tables = [each for name, each in s.checkpoint.tensors.items() if name.endswith("position_embedding.weight")]
    return isqrt(tables[0].rows) * s.count("@patch_size")


PHI4 = _vision(
    "phi4",
    towers=rf"{_TOWERS}|(^|\.)mm_projector\.",
    names=["mm_projector.# mm.#", n.VIT],
    steps=[t.CHANNELS_FIRST],
    drops=[
        Drop(lambda s: rf"\.post_layernorm\.|\.layers\.{s.count(LAYERS) - 1}\.", "follows the features that are used")
    ],
    defaults={"layer_norm_eps": 1e-6},
    keys={
        "block_count": lambda s: s.count(LAYERS) - 1,
        "patch_size": "@patch_size",
        "image_size": _side_of_positions,
        MIN_PIXELS: pixels_of("@min_num_patches /min_num_patches", "@patch_size"),
        MAX_PIXELS: pixels_of("@max_num_patches /max_num_patches", "@patch_size"),
    },
)
_LFM2_TILING: dict[str, Any] = {"min_tiles": 2, "max_tiles": 10, "tile_size": 512, "max_pixels_tolerance": 2.0}


def _tiling(name: str, s: Settings) -> float:
    is_whole = name.endswith("tiles") and not s.get("@do_image_splitting", True)
    return 1 if is_whole else s.number(f"@{name}", _LFM2_TILING[name])


LFM2 = _vision(
    "lfm2",
    towers=_TOWERS,
    names=[n.LINEARS, n.VIT],
    steps=[t.CHANNELS_FIRST],
    defaults=_SIGLIP | {"/downsample_factor": 2},
    keys={
        "image_size": 256,
        "block_count": lambda s: s.count(LAYERS) + 1 + s.count("/vision_feature_layer", -1),
        SCALE: "/downsample_factor",
        "image_resize_algo": resize_algorithm,
        **{f"preproc_{name}": partial(_tiling, name) for name in _LFM2_TILING},
    },
    absent={"image_resize_algo": "bilinear", **{f"preproc_{name}": value for name, value in _LFM2_TILING.items()}},
    assumes={"/projector_hidden_act": "gelu"},
)


def _halves(_: Settings) -> list[float]:
    return [0.5] * 3


D1OMNI_V = replace(
    LFM2,
    name="d1omni_v",
    towers=r"^vision\.",
    names=[n.under("vision.projector", "mm", "linear_# #, layer_norm input_norm"), n.VIT],
    keys={"image_size": 256, SCALE: "/downsample_factor", "image_mean": _halves, "image_std": _halves},
)
PADDLEOCR = _vision(
    "paddleocr",
    towers=r"(^|\.)(vision_model|mlp_AR)\.",
    names=[n.LINEARS, n.VIT],
    drops=[Drop(r"\.packing_position_embedding\.", "positions that the model does not use")],
    defaults=usual(1152, 4304, 27, 16, patch_size=14, layer_norm_eps=1e-6),
    keys={"image_size": lambda s: isqrt(s.count("@max_pixels")), **PIXELS},
    assumes={"spatial_merge_size": 2},
)


def _granite_projectors(s: Settings) -> list[tuple[str, int, int]]:
    """In the order of the layers that they feed: the module, the encoder's layer, and the offset or -1."""
    n_layer, n_text_layer = s.count(LAYERS), s.count("/text_config.num_hidden_layers")
    found = [
        (target % n_text_layer, f"layerwise_projectors.{at}", layer % n_layer, -1)
        for at, (layer, target) in enumerate(sorted(s.get("/deepstack_layer_map", [])))
    ]
    found += [
        (target, f"spatial_projectors.{at}", s.count("/spatial_vision_layer") % n_layer, at)
        for at, target in enumerate(s.integers("/spatial_target_layers"))
    ]
    return [each[1:] for each in sorted(found, key=lambda each: each[0])]


def _granite_number(name: str, s: Settings) -> str:
    for at, (module, _, _) in enumerate(_granite_projectors(s) if "_projectors." in name else ()):
        name = name.replace(f"{module}.", f"proj_blk.{at}.")
    return name


GRANITE4_VISION = _vision(
    "granite4_vision",
    towers=rf"{_TOWERS}|_projectors\.|image_newline$",
    names=[
        n.under("proj_blk.#.qformer.encoder.layer.0", "v.proj_blk.#", n.QUERY_FORMER),
        n.under(
            "proj_blk.#",
            "v.proj_blk.#",
            "image_positions img_pos., query query., out_linear linear, norm norm, qformer.layernorm post_norm",
        ),
        "image_newline v.image_newline.",
        n.VIT,
    ],
    renumber=_granite_number,
    defaults=_SIGLIP | {"/spatial_vision_layer": -1, "/spatial_target_layers": [12, 15, 18, 21]},
    keys={
        "preproc_image_size?": "image_size",
        "projector.query_side": lambda s: int(s.value("/downsample_rate").split("/")[0]),
        "projector.window_side": lambda s: int(s.value("/downsample_rate").split("/")[1]),
        "feature_layer": lambda s: [layer for _, layer, _ in _granite_projectors(s)],
        "projector.spatial_offsets": lambda s: [offset for _, _, offset in _granite_projectors(s)],
        "image_grid_pinpoints": lambda s: [size for h, w in s.value("/image_grid_pinpoints") for size in (w, h)],
    },
)


def _keeps_detail(s: Settings) -> bool:
    return bool(s.get("@downsample_mode /downsample_mode") == "4x")


MINICPMV4_6 = _vision(
    "minicpmv4_6",
    towers=rf"{_TOWERS}|(^|\.)(vpm|merger)\.",
    names=[
        n.under(
            "vit_merger",
            "v.vit_merger",
            f"{n.ATTENTION}, layer_norm1 ln1, pre_norm ds_ln, linear_1 ds_ffn_up, linear_2 ds_ffn_down",
        ),
        n.under("merger.mlp.0", "mm", "pre_norm input_norm, linear_1 up, linear_2 down"),
        n.VIT,
    ],
    drops=[Drop(lambda s: r"\.vit_merger\." if _keeps_detail(s) else None, "not used with a downsample_mode of 4x")],
    defaults=_SIGLIP | {"@downsample_mode": "16x", "insert_layer_id": 6},
    keys={
        "image_size": "@scale_resolution image_size",
        SCALE: lambda s: 2 if _keeps_detail(s) else 4,
        "max_slice_nums?": "@max_slice_nums",
        "wa_layer_indexes": lambda s: [s.count("/insert_layer_id insert_layer_id")],
    },
)
MINICPM_OCR = replace(MINICPMV4_6, name="minicpm_ocr_1_0")
MINICPMV4_7 = replace(
    MINICPMV4_6,
    name="minicpmv4_7",
    token_rows={"v.tok_embd_sep": ["</image>", "<slice>", "</slice>", "\n"]},
    defaults=_SIGLIP | {"@scale_resolution": 448, "insert_layer_id": 6},
)
