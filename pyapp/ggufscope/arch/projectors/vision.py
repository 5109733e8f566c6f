"""Projectors for images."""

from dataclasses import replace
from functools import partial

from ggufscope.arch.parts import each
from ggufscope.arch.projectors import notation as n
from ggufscope.arch.projectors.notation import AS_STORED, biasable, biased, either, layers, mlp, under, when
from ggufscope.arch.projectors.record import Projector

_vision = partial(Projector, modality="vision")
_recent = partial(_vision, is_recent=True)
_vit = partial(n.transformer, "v")

_SCALE, _MERGE, _PIXELS = "projector.scale_factor", "spatial_merge_size", "image_min_pixels image_max_pixels"
_TILES, _ORDERED = "preproc_min_tiles? preproc_max_tiles?", "min_pixels<max_pixels+1"
_MERGES = "1<n_merge"
_MERGED = "n_embd*n_merge*n_merge"
_KERNEL = "patch_size patch_size 3 n_embd"
_PATCHES, _FLAT_PATCHES = biasable(f"v.patch_embd {_KERNEL}"), biasable("v.patch_embd 3*patch_size*patch_size n_embd")
_TWO_FRAMES = f"v.patch_embd {_KERNEL}, v.patch_embd.weight.1. {_KERNEL}"
_PATCH_BIAS, _CLASS, _POST_NORM = "v.patch_embd.bias n_embd", "v.class_embd. n_embd", "v.post_ln! n_embd"
_POSITIONS, _CLASS_AND_POSITIONS = "v.position_embd n_embd _", f"{_CLASS}, v.position_embd n_embd n_patches+1"
_INPUT_NORM = biased("mm.input_norm n_embd")
_MLP_0_2, _MLP_1_2 = mlp("mm.0", "mm.2", _MERGED), mlp("mm.1", "mm.2", _MERGED)
_VIT, _GATED_VIT = _vit(), _vit(n.ANY_QKV, n.GATED)

# Early conversions gave the two matrices each other's name, which llama.cpp undoes for their types.
_SWAPPED = biasable(mlp("ffn_down", "ffn_up", "n_embd", "n_embd", "n_inner"))
_OLD_FFN, _OLD_GATED = either("swapped", _SWAPPED, n.FFN), either("swapped", _SWAPPED, n.GATED)
_SIGLIP = n.joined(_PATCHES, "v.position_embd! n_embd n_patches")

# LLaVA and its kin, which take their features from before the last layer
_CLIP = _vit(when("index<n_feature_layers", biasable(n.QKV)), _OLD_FFN)
_LLAVA = n.joined(_PATCHES, "v.class_embd.? n_embd", _POSITIONS, _CLIP)
_NORMED_MLP = biased(f"{mlp('mm.0', 'mm.3', 'n_embd_features')}, mm.1 n_hidden, mm.4 n_out")
MLP = _vision("mlp", tensors=[_LLAVA, either("@mm.3", _NORMED_MLP, biased(mlp("mm.0", "mm.2", "n_embd_features")))])
_MOBILE_BLOCK = under(
    "block",
    "0.0 _ _ 1 n_out, 2.0 n_out n_out",
    biased(f"0.1 n_out, 2.1 n_out, {mlp('1.fc1', '1.fc2', 'n_out', hidden='n_squeezed')}"),
)
_LDP = biased(mlp("mlp.1", "mlp.3", "n_embd_features")), layers("mb_block.", "2", _MOBILE_BLOCK, first=1)
LDP = _vision("ldp", tensors=[_LLAVA, under("mm.model", *_LDP)])
_LDPV2 = biased(f"{mlp('mlp.0', 'mlp.2', 'n_embd_features')}, peg.0 _ _ 1 n_out")
LDPV2 = _vision("ldpv2", tensors=[_LLAVA, under("mm.model", _LDPV2)])
_GLM_ADAPTER = under(
    "adapter",
    biased("conv 2 2 n_embd n_conv"),
    under("linear", "linear n_conv n_linear", biased("norm1 n_linear"), "gate n_linear n_hidden"),
    under("linear", mlp("dense_h_to_4h", "dense_4h_to_h", "n_linear")),
    "boi. n_out, eoi. n_out",
)
GLM_EDGE = _vision("adapter", tensors=[_PATCHES, _POSITIONS, _vit(biasable(n.QKV), _OLD_FFN), _GLM_ADAPTER])

# MiniCPM-V
_RESAMPLER = under(
    "resampler",
    "proj n_out n_out, kv n_embd n_out, query. n_out _, pos_embed_k.",
    biased(each("attn.q attn.k attn.v attn.out", "n_out n_out")),
    biased(each("ln_q ln_kv ln_post", "n_out")),
)
MINICPMV = _vision("resampler", tensors=[_PATCHES, _POSITIONS, _vit(n.ANY_QKV, _OLD_FFN), _RESAMPLER])
_WINDOW_MERGER = under(
    "v.vit_merger",
    biased("ln1 n_embd, ds_ln 4*n_embd"),
    biasable(f"{n.QKV}, {n.ATTN_OUT}, {mlp('ds_ffn_up', 'ds_ffn_down', '4*n_embd', 'n_embd', 'n_merger')}"),
)
_MINICPM_MLP = biasable(f"mm.input_norm 4*n_embd, {mlp('mm.up', 'mm.down', '4*n_embd')}")
MINICPMV4_6 = _vision(
    "minicpmv4_6",
    tensors=[_PATCHES, _POSITIONS, _vit(biasable(n.QKV), _OLD_FFN), when("n_merge=4", _WINDOW_MERGER), _MINICPM_MLP],
    keys=f"{_SCALE}? wa_layer_indexes?",
    limits="1<n_merge<5 !n_merge=3",
    n_merge=4,
)
MINICPM_OCR = replace(MINICPMV4_6, name="minicpm_ocr_1_0", is_recent=True)
MINICPMV4_7 = replace(MINICPM_OCR, name="minicpmv4_7", tensors=[*MINICPMV4_6.tensors, "v.tok_embd_sep. n_out _"])

# Qwen-VL and its kin
_qwen = partial(_vision, keys=f"{_MERGE}? n_wa_pattern? image_min_pixels? image_max_pixels?", n_merge=2)
_QWEN_MLP = biased(mlp("mm.0", "mm.2", "4*n_embd"))
QWEN2VL = _qwen("qwen2vl_merger", tensors=[_TWO_FRAMES, _vit(biased(n.QKV), _OLD_FFN), _QWEN_MLP], limits="n_merge=2")
QWEN25VL = replace(
    QWEN2VL,
    name="qwen2.5vl_merger",
    tensors=[_TWO_FRAMES, _vit(biased(n.QKV), _OLD_GATED), _POST_NORM, _QWEN_MLP, "mm.2.bias projection_dim"],
    keys=f"{QWEN2VL.keys} n_wa_pattern",
)
_DEEPSTACK = biasable(f"norm! 4*n_embd, {mlp('fc1', 'fc2', '4*n_embd', hidden='n_inner')}")
QWEN3VL = replace(
    QWEN2VL,
    name="qwen3vl_merger",
    tensors=[
        n.joined(_TWO_FRAMES, _PATCH_BIAS, _POSITIONS, _vit(biased(n.FUSED_QKV)), _QWEN_MLP),
        layers("v.deepstack.", n.WHERE_STORED, _DEEPSTACK),
    ],
    width="n_out+n_out*n_deepstack",
)
LING3VL = replace(
    QWEN2VL, name="ling3vl", tensors=[_TWO_FRAMES, _POSITIONS, _VIT, _INPUT_NORM, _QWEN_MLP], is_recent=True
)
EXAONE4_5 = _qwen(
    "exaone4_5",
    tensors=[_TWO_FRAMES, _vit(biasable(n.FUSED_QKV), _OLD_FFN), _QWEN_MLP],
    keys=f"{_MERGE}? n_wa_pattern? {_PIXELS} attention.head_count_kv",
    limits=_ORDERED,
    is_recent=True,
)
_MIMO_ATTENTION = biased("attn_qkv n_embd n_qkv"), biasable("attn_out _ n_embd"), when("windowed", "attn_sinks. n_head")
MIMOVL = _qwen(
    "mimovl",
    tensors=[_TWO_FRAMES, layers("v.blk.", "n_layer", n.NORMS, *_MIMO_ATTENTION, n.FFN), biasable(_MLP_0_2)],
    keys=f"{_MERGE}? attention.head_count_kv window_size wa_pattern_mode {_PIXELS}",
    limits=f"n_window_modes=n_layer {_ORDERED}",
)
YOUTUVL = _qwen(
    "youtuvl",
    tensors=[_FLAT_PATCHES, _vit(biased(n.QKV)), "mm.input_norm n_embd", _QWEN_MLP],
    keys=f"{_MERGE}? window_size wa_layer_indexes",
)
MAGEVL = _recent(
    "magevl",
    tensors=[f"v.patch_embd {_KERNEL}, v.rope_freqs n_embd/n_head", _VIT, _QWEN_MLP],
    keys=f"{_MERGE} {_PIXELS}",
    limits=f"n_merge=2 {_ORDERED}",
)
_MINIMAX_MLPS = mlp("mm.1", "mm.2", "n_embd", "n_patch_out", "n_patch_hidden")
_MINIMAX_MLPS += f", {mlp('mm.merger.fc1', 'mm.merger.fc2', 'n_patch_out*n_merge*n_merge')}"
MINIMAX_M3 = _recent("minimax_m3", tensors=[_TWO_FRAMES, _VIT, biased(_MINIMAX_MLPS)], keys=f"{_MERGE}?", n_merge=2)
_GLM_MERGER = under(
    "mm",
    biased("patch_merger n_merge n_merge n_embd n_conv"),
    "model.fc n_conv n_linear",
    biasable(f"post_norm n_linear, {mlp('up', 'down', 'n_linear')}, gate n_linear n_hidden"),
)
_GLM = (_TWO_FRAMES, _PATCH_BIAS, "v.position_embd? n_embd _", _GATED_VIT, _GLM_MERGER)
GLM4V = _vision("glm4v", tensors=_GLM, keys=f"{_MERGE}?", n_merge=2)
GLM5V = _recent("glm5v", tensors=_GLM, keys=f"{_MERGE}? swiglu_clamp {_PIXELS}", n_merge=2)

# Gemma
GEMMA3 = _vision(
    "gemma3",
    tensors=[
        _SIGLIP,
        _vit(n.ANY_QKV, _OLD_FFN),
        _POST_NORM,
        "mm.input_projection n_out n_embd, mm.soft_emb_norm n_embd",
    ],
    keys=f"{_SCALE}?",
    n_merge=4,
)
_MOBILENET_BLOCK = either(
    "@attn",
    under("attn", n.unsized("query.proj! key.proj value.proj output.proj")),
    either("@conv_exp", n.unsized("conv_exp conv_pwl bn1! bn2!"), n.unsized("pw_exp.conv! pw_proj.conv!")),
)
GEMMA3NV = _vision(
    "gemma3nv",
    tensors=[
        under("v", n.unsized("conv_stem.conv conv_stem.bn! msfa.ffn.pw_exp.conv! msfa.ffn.pw_proj.conv! msfa.norm!")),
        layers("v.blk.", AS_STORED, layers("", AS_STORED, _MOBILENET_BLOCK)),
        "mm.input_projection n_embd _, mm.soft_emb_norm n_embd",
    ],
    keys=f"{_SCALE}?",
    width="n_embd",  # llama.cpp takes the projection's input for its output
    names_only=True,
    skips_audio=True,
)
_GEMMA4 = "v.position_embd n_embd _ 2, mm.input_projection n_embd n_out"
GEMMA4V = _vision("gemma4v", tensors=[_PATCHES, _GEMMA4, _GATED_VIT], keys=f"{_SCALE}?", n_merge=3)
_PIXELS_OF_A_TOKEN = "3*patch_size*patch_size*n_merge*n_merge"
_UNIFIED = (
    f"patch_embd {_PIXELS_OF_A_TOKEN} n_embd, patch_norm.1 {_PIXELS_OF_A_TOKEN}, {each('2 3', prefix='patch_norm.')}"
)
GEMMA4UV = replace(
    GEMMA4V, name="gemma4uv", tensors=[under("v", biased(_UNIFIED)), _GEMMA4, n.names_of_layers("v")], is_recent=True
)

# Other SigLIP encoders
IDEFICS3 = _vision(
    "idefics3",
    tensors=[_SIGLIP, _vit(n.ANY_QKV, _OLD_FFN), _POST_NORM, f"mm.model.fc {_MERGED} n_out"],
    keys=f"{_SCALE} preproc_image_size?",
    limits=_MERGES,
)
COHERE2V = _recent(
    "cohere2v",
    tensors=[_SIGLIP, _VIT, biased(f"mm.2 n_hidden n_out, mm.1 {_MERGED} 2*n_hidden")],
    keys=f"{_SCALE} preproc_max_tiles",
    limits=f"{_MERGES} 0<max_tiles<257",
)
JANUS_PRO = _vision("janus_pro", tensors=[_SIGLIP, _VIT, biased(mlp("mm.0", "mm.1", "n_embd"))])
PHI4 = _vision("phi4", tensors=[_PATCHES, _POSITIONS, _VIT, biased(_MLP_0_2)], keys=_PIXELS, limits=_ORDERED)
LFM2 = _vision(
    "lfm2",
    tensors=[_PATCHES, _POSITIONS, _VIT, biasable(f"mm.input_norm? {_MERGED}"), biased(_MLP_1_2)],
    keys=f"{_SCALE} image_resize_algo? {_TILES} preproc_tile_size? preproc_max_pixels_tolerance?",
    limits=_MERGES,
)
D1OMNI_V = replace(LFM2, name="d1omni_v", is_recent=True)
_KIMI = (_PATCHES, _POSITIONS, _VIT, _INPUT_NORM, biased(_MLP_1_2))
PADDLEOCR = _vision("paddleocr", tensors=_KIMI, keys=_PIXELS, limits=_ORDERED, n_merge=2)
_GRANITE_PROJECTOR = (
    biased("norm n_embd, post_norm n_embd, linear n_embd projection_dim"),
    "img_pos. n_embd _, query. n_embd _",
    n.query_former("n_embd"),
)
GRANITE4_VISION = _recent(
    "granite4_vision",
    tensors=[
        n.joined(_PATCHES, "v.position_embd n_embd n_patches, v.image_newline. projection_dim", _vit(biasable(n.QKV))),
        layers("v.proj_blk.", "n_features", *_GRANITE_PROJECTOR),
    ],
    keys="feature_layer projector.spatial_offsets projector.query_side projector.window_side",
    limits="n_offsets=n_features",
    width="n_features*projection_dim",
)

# Kimi
KIMIVL = _vision("kimivl", tensors=_KIMI, keys=_SCALE, limits=_MERGES)
_GRID = "v.position_embd n_embd _ _"
KIMIK25 = _vision(
    "kimik25",
    tensors=[_PATCHES, _GRID, _VIT, _INPUT_NORM, biased(_MLP_1_2)],
    keys=f"{_SCALE} image_min_pixels? image_max_pixels?",
    limits=_MERGES,
)
KIMIK31 = replace(
    KIMIK25, name="kimik31", tensors=[_PATCHES, _GRID, _VIT, _MLP_1_2, "mm.post_norm n_out"], is_recent=True
)

# Pixtral
_PATCH_MERGER = f"mm.patch_merger {_MERGED} n_merged, mm.input_norm n_embd", biasable(mlp("mm.1", "mm.2", "n_merged"))
_PIXTRAL_MLP = either("@mm.patch_merger", n.joined(*_PATCH_MERGER), biasable(mlp("mm.1", "mm.2", "n_embd")))
LIGHTONOCR = _vision(
    "lightonocr",
    tensors=[_PATCHES, _GATED_VIT, _PIXTRAL_MLP, when(_MERGES, "mm.patch_merger")],
    keys=f"{_MERGE}? preproc_image_size?",
)
PIXTRAL = replace(LIGHTONOCR, name="pixtral", tensors=[*LIGHTONOCR.tensors, "v.token_embd.img_break. n_out"])

# Encoders with a class token
_INTERN_MLP = f"0 {_MERGED}, {mlp('1', '3', _MERGED)}"
INTERNVL = _vision(
    "internvl",
    tensors=[_PATCHES, _CLASS_AND_POSITIONS, _VIT, under("mm.model.mlp", biased(_INTERN_MLP))],
    keys=f"{_SCALE}? {_TILES}",
)
_NEMOTRON = (_PATCHES, "v.class_embd. n_embd _", _VIT, under("mm.model.mlp", _INTERN_MLP))
NEMOTRON_V2_VL = _vision(
    "nemotron_v2_vl", tensors=[*_NEMOTRON, "v.position_embd n_embd n_patches"], keys=_SCALE, limits=_MERGES
)
NEMOTRON_OMNI = _recent(
    "nemotron_omni", tensors=[*_NEMOTRON, _POSITIONS], keys=f"{_SCALE} {_PIXELS}", limits=f"{_MERGES} {_ORDERED}"
)
_LLAMA4_MLP = under("mm.model", mlp("mlp.1", "mlp.2", _MERGED, "n_linear"), "fc n_linear n_out")
LLAMA4 = _vision("llama4", tensors=[_FLAT_PATCHES, _CLASS_AND_POSITIONS, _VIT, _LLAMA4_MLP], keys=f"{_SCALE}?")
_COG_MLP = under("mm", "model.fc n_embd n_linear", biased("post_fc_norm n_linear"), mlp("up", "down", "n_linear"))
COGVLM = _vision(
    "cogvlm",
    tensors=[
        n.joined(_PATCHES, _CLASS_AND_POSITIONS, _vit(biased(n.FUSED_QKV)), _COG_MLP),
        "mm.gate n_linear n_hidden, v.boi. n_out, v.eoi. n_out",
    ],
)
_INKLING = f"{_CLASS}, v.class_position_embd n_embd, {biased('v.pre_ln n_embd')}"
INKLING2V = _recent(
    "inkling2v", tensors=[_PATCHES, _POSITIONS, _VIT, _INKLING, biasable(_MLP_1_2)], keys=_MERGE, limits=_MERGES
)

# DeepSeek
_SAM_LAYER = biased(
    "attn.qkv sam_n_embd 3*sam_n_embd, attn.out sam_n_embd sam_n_embd, pre_ln sam_n_embd, post_ln sam_n_embd, "
    + mlp("mlp.lin1", "mlp.lin2", "sam_n_embd", "sam_n_embd", "n_inner")
)
_SAM = under(
    "v.sam",
    biased("patch_embd _ _ 3 sam_n_embd"),
    layers("blk.", "sam_n_layer", _SAM_LAYER, each("attn.pos_h attn.pos_w", "sam_n_embd/sam_n_head _")),
    "pos_embd sam_n_embd _ _, neck.0 1 1 sam_n_embd n_neck, neck.2 3 3 n_neck n_neck",
    biased("neck.1 n_neck, neck.3 n_neck"),
    "net_2 3 3 n_neck n_conv, net_3 3 3 n_conv n_embd",
)
_OCR_END = "v.view_seperator. n_out"
DEEPSEEKOCR = _vision(
    "deepseekocr",
    tensors=[_SAM, _CLASS, _POSITIONS, _VIT, biased("mm.model.fc 2*n_embd n_out"), _OCR_END, "v.image_newline. n_out"],
    keys=f"sam.block_count sam.head_count sam.embedding_length window_size {_TILES}",
)
_QUERIES = "v.resample_query_768! n_embd 144, v.resample_query_1024 n_embd 256"
DEEPSEEKOCR2 = _recent(
    "deepseekocr2",
    tensors=[_SAM, _QUERIES, _vit(biasable(n.QKV), n.GATED), biased("mm.model.fc n_embd n_out"), _OCR_END],
    keys=f"{DEEPSEEKOCR.keys} attention.head_count_kv",
)
_SENTINELS = each("image_newline. token_embd.img_start. token_embd.img_end.", "n_out", "v.")
DEEPSEEK41V = _recent(
    "deepseek41v", tensors=[_PATCHES, _VIT, biased(_MLP_1_2), _SENTINELS], keys=f"{_SCALE} image_min_pixels"
)
DEEPSEEK4V = replace(DEEPSEEK41V, name="deepseek4v", tensors=[*DEEPSEEK41V.tensors, "v.token_embd.img_pad. n_out"])

# Others
_DOTS = (_PATCHES, "mm.post_norm n_embd", _INPUT_NORM, biased(_MLP_0_2))
DOTS_OCR = _vision("dots_ocr", tensors=[_GATED_VIT, *_DOTS], keys=f"{_SCALE} {_PIXELS}", limits=f"{_MERGES} {_ORDERED}")
_EXPERTS = (
    f"ffn_gate_inp n_embd n_expert, {each('ffn_gate_exps ffn_up_exps', 'n_embd n_inner n_expert')}, "
    "ffn_down_exps n_inner n_embd n_expert, exp_probs_b? n_expert"
)
DOTS3NOTE_V = _recent(
    "dots3note_v",
    tensors=[_vit(n.ANY_QKV, either("@ffn_gate_exps", _EXPERTS, n.FFN)), *_DOTS],
    keys=f"{_MERGE} {_PIXELS} expert_used_count",
    limits=f"{_MERGES} {_ORDERED}",
)
_HUNYUAN_MERGER = under(
    "mm",
    biased("0 n_merge n_merge n_embd n_conv, 2 1 1 n_conv n_hidden, model.fc n_hidden n_out"),
    "pre_norm n_embd, post_norm n_out, image_begin. n_out, image_end. n_out",
)
HUNYUANVL = _vision(
    "hunyuanvl",
    tensors=[_PATCHES, _POSITIONS, _VIT, _HUNYUAN_MERGER, "v.image_newline. n_hidden"],
    keys=f"{_MERGE}? image_min_pixels? image_max_pixels?",
    n_merge=2,
)
_STEP_CONVOLUTIONS = biasable("mm.0 _ _ n_embd n_conv, mm.1 _ _ n_conv n_hidden")
STEP3VL = _vision(
    "step3vl",
    tensors=[_PATCHES, _POSITIONS, _VIT, _STEP_CONVOLUTIONS, "mm.model.fc n_hidden n_out"],
    keys=f"{_SCALE}? preproc_image_size?",
    n_merge=4,
)
_LFM3_MIXER = either(
    "@conv2d_in_proj",
    "conv2d_in_proj n_embd 3*n_embd, conv2d_spatial? 3 3 1 n_embd, conv2d_out_proj n_embd n_embd",
    f"{n.QKV}, {n.ATTN_OUT}",
)
LFM3VL = _recent(
    "lfm3vl",
    tensors=[
        n.joined(f"v.patch_embd {_KERNEL}, v.embedding_norm n_embd", _INPUT_NORM, _QWEN_MLP),
        layers("v.blk.", "n_layer", n.NORMS, _LFM3_MIXER, n.FFN),
    ],
    keys=f"image_resize_algo {_MERGE} attention.head_count_kv {_PIXELS}",
    limits=f"n_merge=2 0<min_pixels {_ORDERED}",
)
MUSE_GLIMMER = _recent(
    "muse-glimmer",
    tensors=[_PATCHES, _POSITIONS, _VIT, mlp("mm.0", "mm.1", _MERGED, "n_linear"), "mm.2 n_linear n_out"],
    keys=f"{_MERGE}?",
    n_merge=2,
)
SENSENOVA_U1 = _recent(
    "sensenova_u1",
    tensors=[biased(f"v.patch_embd {_KERNEL}, mm.0 2 2 n_embd projection_dim"), n.names_of_layers("v")],
    keys=f"{_MERGE}? {_PIXELS}",
    limits="n_merge=2",
    n_merge=2,
    width="projection_dim",
)
_CONVNEXT = biasable("dw! 7 7 1 n_conv, ln! n_conv, pw1 n_conv n_inner, grn! n_inner, pw2 n_inner n_conv")
YASA2 = _vision(
    "yasa2",
    tensors=[
        biasable(f"v.patch_embd patch_size patch_size 3 _, {mlp('mm.0', 'mm.2', '_')}"),
        layers("v.stage.", AS_STORED, layers("blk.", AS_STORED, _CONVNEXT)),
        n.names_of_layers("v"),
    ],
)
