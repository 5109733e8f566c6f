"""A small file made from a projector's record, for llama.cpp to load."""

from ggufscope.arch.projectors.expected import is_met, size_of
from ggufscope.arch.projectors.notation import AS_STORED, WHERE_STORED, entries
from ggufscope.arch.projectors.record import KEYS
from ggufscope.arch.projectors.registry import FLAGS
from tests.support.changes import zeros
from tests.support.gguf_bytes import ARR, BOOL, F32, I32, STR, U32
from tests.support.tiny_models import WIDTH

_VALUES = {
    "embedding_length": 64, "feed_forward_length": 96, "block_count": 3, "projection_dim": WIDTH,
    "attention.head_count": 2, "attention.head_count_kv": 1, "attention.layer_norm_epsilon": 1e-6,
    "image_size": 96, "patch_size": 4, "image_mean": [0.5] * 3, "image_std": [0.5] * 3, "image_resize_algo": "bicubic",
    "image_min_pixels": 64**2, "image_max_pixels": 256**2, "projector.scale_factor": 2, "spatial_merge_size": 2,
    "preproc_max_tiles": 4, "n_wa_pattern": 2, "window_size": 8, "wa_pattern_mode": [0, -1, 0], "wa_layer_indexes": [1],
    "swiglu_clamp": 7.0, "expert_used_count": 2, "sam.block_count": 3, "sam.embedding_length": 32, "sam.head_count": 2,
    "feature_layer": [1, 2], "projector.spatial_offsets": [-1, 0], "projector.query_side": 4,
    "projector.window_side": 8,
    "num_mel_bins": 16, "projector.stack_factor": 4, "conv_kernel_size": 9, "subsampling_factor": 8,
    "patch_sizes": [1, 4], "depths": [1, 2], "hidden_sizes": [40, 40], "rvq.num_quantizers": 2,
    "rvq.codebook_size": [16, 16], "local_block_count": 2, "local_group_size": 4, "spk.block_count": 2,
    "spk.head_count": 2, "rope_dims": 16, "chunk_size": 200, "max_pos_emb": 7, "projector.window_size": 15,
    "projector.downsample_rate": 5, "projector.head_count": 2,
}  # fmt: skip
_CHOSEN, _ANY = 40, 16  # a size that the file chooses, and `_`
_WORDS = {"n_out": WIDTH, "n_inner": 96, "n_hidden": 72, "n_linear": 56, "n_conv": 24, "n_expert": 4, "n_rest": 3}

# Where the usual numbers will not do: keys, words, and whole shapes by the end of a tensor's name.
_CONFORMER = {"pre_encode.out.weight": (2 * 24, 64)}
_LFM2 = _CONFORMER | {"linear_pos.weight": (512, 64), "a.position_embd.weight": (WIDTH, 1500)}
_CONV2D = {"conv2d.3.weight": (3, 3, 40, 8), "a.conv_out.weight": (2 * 8, 64), "conv2d.3.bias": (8,)}
_CONV2D |= {"conv2d.1.bias": (24,), "conv2d.2.bias": (40,)}
_SAM = {"v.sam.patch_embd.weight": (16, 16, 3, 32), "v.position_embd.weight": (64, 257)}
_DEPTHWISE = dict.fromkeys(["block.0.0.weight", "peg.0.weight"], (3, 3, 1, WIDTH))
_WHISPER = {"a.position_embd.weight": (64, 1500)}
_NO_LAYERS = {"block_count": 0}
_OWN = {
    **dict.fromkeys(["ldp", "ldpv2"], _DEPTHWISE),
    **dict.fromkeys(["ultravox", "voxtral", "qwen2a", "musicflamingo", "higgs_audio", "meralion", "glma"], _WHISPER),
    **dict.fromkeys(["qwen3a", "dots3note_a"], _CONV2D),
    **dict.fromkeys(["lfm2a", "d1omni_a"], _LFM2),
    **dict.fromkeys(["deepseekocr", "deepseekocr2"], _SAM),
    **dict.fromkeys(["gemma4uv", "gemma4ua", "sensenova_u1"], _NO_LAYERS),
    "resampler": {"resampler.query": (WIDTH, 96)},
    "qwen3vl_merger": {"n_out": WIDTH // 2},
    "mimovl": {"n_qkv": 4 * 32, "attn_out.weight": (64, 64)},
    "granite4_vision": {"projection_dim": WIDTH // 2, "img_pos": (64, 64), "query": (64, 16)},
    "gemma3nv": {"embedding_length": WIDTH, "mm.input_projection.weight": (WIDTH, WIDTH)}
    | {"conv_stem.conv.weight": (3, 3, 3, WIDTH)}
    | dict.fromkeys([".conv.weight", ".proj.weight"], (1, 1, WIDTH, WIDTH)),
    "step3vl": {"mm.0.weight": (3, 3, 64, 24), "mm.1.weight": (3, 3, 24, 72)},
    "yasa2": _NO_LAYERS | {"v.patch_embd.weight": (4, 4, 3, 24), "v.patch_embd.bias": (24,), "mm.0.weight": (24, 72)},
    "mimo_audio": {"downsample.conv.weight": (2, 64, 64)},
    "lfm3a": _CONFORMER,
    "parakeet": _CONFORMER | {"linear_pos.weight": (64, 64), "a.mel_filters": (257, 16), "a.window": (400,)},
    "granite_speech": {"a.proj_query": (64, 3)},
    "gemma4a": {"conv1d.1.weight": (3, 3, 24, 4)},
    "nemotron_transcribe": {"a.mel_filters": (257, 16)},
    "muse-spark-audio": {"num_mel_bins": 1, "patch.0.weight": (1, 40), "patch.1.weight": (4 * 40, 40)},
    "vibevoice_asr": {"num_mel_bins": 1, "n_stage": _ANY}
    | {"conv.0.weight": (9, 1, 16), "conv.1.weight": (8, 16, 16), "conv.2.weight": (9, 16, 16)},
    "fish_s2_spkenc": {"block_count": 12},
    "zonos3_gen": {"out_embd.weight": (WIDTH, 20), "code.head.weight": (WIDTH, 20), "resample.weight": (736, 735)},
    "voxcpm2_spkenc": {"blk.0.down.weight": (4, 1), "blk.1.down.weight": (640, 1)},
    "voxcpm2_gen": {"vae.blk.0.up.weight": (4, 1), "vae.blk.1.up.weight": (1920, 1), "n_q": 256, "n_kv": 128},
    "yue2_gen": {"embedding_length": WIDTH, "blk.0.up.weight": (4, 1), "blk.1.up.weight": (1920, 1)}
    | {"vae.conv_in.weight": (1, 64)},
    "minimax_music3_gen": {"embedding_length": WIDTH, "blk.0.up.weight": (4, 1), "blk.1.up.weight": (512, 1)}
    | {"vae.conv_in.weight": (1, 64), "n_inputs": 2 * 128 + _CHOSEN, "n_flow": 64, "time_freq": (_ANY // 2,)},
}


def _typed(key, value):
    kind = {"uint32": U32, "int32": I32, "float32": F32, "string": STR}[KEYS[key].type.removesuffix("[]")]
    return (ARR, (kind, value)) if isinstance(value, list) else (kind, value)


class _Words(dict):
    def __missing__(self, word):
        return _ANY if word == "_" else _CHOSEN


def _words(record, values, own):
    words = {KEYS[key].word: len(value) if isinstance(value, list) else value for key, value in values.items()}
    words = {"n_merge": record.n_merge, "n_features": 0, "n_head_kv": words["n_head"]} | _WORDS | words
    head = words["n_embd"] // words["n_head"]
    words |= {"n_embd_q": words["n_embd"], "n_embd_kv": head * words["n_head_kv"], "n_embd_features": words["n_embd"]}
    words |= {"n_patches": (_VALUES["image_size"] // _VALUES["patch_size"]) ** 2, "n_feature_layers": words["n_layer"]}
    return words | {word: size for word, size in own.items() if word.startswith("n_")}


def _shapes(items, prefix, words, is_full):
    for item in items:
        if isinstance(item, str):
            for name, need, sizes in entries(item):
                if need != "optional" or (is_full and sizes):
                    yield prefix + name, tuple(size_of(size, _Words(words)) for size in sizes)
        elif item.count:
            count = {AS_STORED: 2, WHERE_STORED: 1}.get(item.count) or size_of(item.count, words)
            for index in range(item.first, item.first + count):
                own = {"index": index, "swapped": not is_full, "windowed": index != 1}
                yield from _shapes(item.items, f"{prefix}{item.prefix}{index}.", words | own, is_full)
        elif all(is_full != ("!" in term) if "@" in term else is_met(term, words) for term in item.condition.split()):
            yield from _shapes(item.items, prefix + item.prefix, words, is_full)


def builds_graph(record):
    """Those for speech have too few shapes in their records, so only llama.cpp's loader sees them."""
    return record.modality == "vision" or not record.names_only


def tiny_projector(record, is_full):
    """A full one has the optional tensors too, and takes the other side of each choice."""
    own = _OWN.get(record.name, {})
    values = {key: own.get(key, _VALUES.get(key)) for key, is_required in record.all_keys.items() if is_required}
    if is_full and "minicpm" not in record.name:
        values |= {key: 2 for key in record.all_keys if KEYS[key].word == "n_merge"}
    metadata = {"general.architecture": (STR, "clip"), FLAGS[record.modality]: (BOOL, True)}
    metadata |= {"clip.projector_type": (STR, record.name), "clip.use_silu": (BOOL, True)}
    metadata |= {f"clip.{record.modality}.{key}": _typed(key, value) for key, value in values.items()}
    shapes = {}
    for name, ne in _shapes(record.tensors, "", _words(record, values, own), is_full):
        stated = (size for end, size in own.items() if isinstance(size, tuple) and name.endswith(end))
        shapes[name] = next(stated, ne or shapes.get(name) or (1,))
    return metadata, [zeros(name, ne) for name, ne in shapes.items()]
