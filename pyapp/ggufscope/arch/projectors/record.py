"""What is known of one projector type, and the one table of their keys. A key is named without `clip.MODALITY.`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ggufscope.arch.projectors.notation import Item, conditions

Modality = Literal["vision", "audio", "gen.audio"]  # the last makes speech or music from the model's output


class Key(NamedTuple):
    word: str = ""  # in shapes and conditions; of an array, it is the length
    type: str = "uint32"


_INTEGERS = "int32[]"
KEYS = {
    "embedding_length": Key("n_embd"),
    "feed_forward_length": Key("n_ff"),
    "block_count": Key("n_layer"),
    "projection_dim": Key("projection_dim"),
    "attention.head_count": Key("n_head"),
    "attention.head_count_kv": Key("n_head_kv"),
    "attention.head_dim": Key("head_dim"),
    "attention.layer_norm_epsilon": Key(type="float32"),
    "feature_layer": Key("n_features", _INTEGERS),
    "window_size": Key("window_size"),
    "wa_pattern_mode": Key("n_window_modes", _INTEGERS),
    # Images
    "image_size": Key("image_size"),
    "patch_size": Key("patch_size"),
    "image_mean": Key("n_means", "float32[]"),
    "image_std": Key("n_deviations", "float32[]"),
    "image_min_pixels": Key("min_pixels"),
    "image_max_pixels": Key("max_pixels"),
    "image_grid_pinpoints": Key(type=_INTEGERS),
    "image_resize_algo": Key(type="string"),
    "mm_patch_merge_type": Key(type="string"),
    "projector.scale_factor": Key("n_merge"),
    "spatial_merge_size": Key("n_merge"),
    "preproc_max_tiles": Key("max_tiles"),
    "preproc_max_pixels_tolerance": Key(type="float32"),
    "wa_layer_indexes": Key(type=_INTEGERS),
    "swiglu_clamp": Key(type="float32"),
    "sam.block_count": Key("sam_n_layer"),
    "sam.embedding_length": Key("sam_n_embd"),
    "sam.head_count": Key("sam_n_head"),
    "projector.spatial_offsets": Key("n_offsets", _INTEGERS),
    **dict.fromkeys(["projector.query_side", "projector.window_side", "n_wa_pattern", "expert_used_count"], Key()),
    **dict.fromkeys(["max_slice_nums", "preproc_image_size", "preproc_min_tiles", "preproc_tile_size"], Key()),
    # Sound
    "num_mel_bins": Key("n_mel"),
    "projector.stack_factor": Key("n_stack"),
    "conv_kernel_size": Key("d_conv"),
    "subsampling_factor": Key("subsampling"),
    "patch_sizes": Key("n_stages", _INTEGERS),
    "depths": Key("n_depths", _INTEGERS),
    "hidden_sizes": Key("n_widths", _INTEGERS),
    "rvq.num_quantizers": Key("n_quantizers"),
    "rvq.codebook_size": Key("n_codebooks", _INTEGERS),
    "local_block_count": Key("n_local_layer"),
    "local_group_size": Key("group_size"),
    "spk.block_count": Key("spk_n_layer"),
    **dict.fromkeys(["spk.head_count", "rope_dims", "chunk_size", "max_pos_emb"], Key()),
    **dict.fromkeys(["projector.window_size", "projector.downsample_rate", "projector.head_count"], Key()),
    **dict.fromkeys(["model_variant", "default_voice"], Key(type="string")),
}

_ALWAYS = (
    "embedding_length feed_forward_length block_count projection_dim attention.head_count attention.head_count_kv? "
    "attention.head_dim? attention.layer_norm_epsilon feature_layer?"
)
_COMMON_KEYS = {
    "vision": f"{_ALWAYS} image_size patch_size image_mean image_std image_grid_pinpoints? mm_patch_merge_type? "
    "max_slice_nums?",
    "audio": f"{_ALWAYS} num_mel_bins",
    "gen.audio": f"{_ALWAYS} model_variant? default_voice?",
}
_COMMON_LIMITS = {
    "vision": "0<n_embd 0<patch_size<65536 image_size<8193 2<n_means 2<n_deviations 0<n_merge<65536 window_size<4097",
    "audio": "0<n_embd window_size<4097",
    "gen.audio": "0<n_embd",
}


@dataclass(frozen=True)
class Projector:
    name: str  # in clip.projector_type
    modality: Modality
    tensors: Sequence[Item]
    keys: str = ""  # beside those of its modality; llama.cpp requires each that has no `?`
    limits: str = ""  # conditions on their values
    n_merge: int = 1  # patches on each side of one token, unless a key says otherwise
    width: str = "n_out"  # of what it exchanges with the language model, for each token
    is_recent: bool = False  # older builds of llama.cpp, which are still in use, lack it
    names_only: bool = False  # most of its shapes are not declared
    reads_samples: bool = False  # and not a spectrogram, so that the count of mel bins is free
    skips_audio: bool = False  # llama.cpp ignores an audio encoder in the same file

    @property
    def all_keys(self) -> dict[str, bool]:
        """Whether each is required."""
        return {key.rstrip("?"): key[-1] != "?" for key in f"{_COMMON_KEYS[self.modality]} {self.keys}".split()}

    @property
    def all_limits(self) -> list[str]:
        bins = "0<n_mel<257" if self.modality == "audio" and not self.reads_samples else ""
        return f"{_COMMON_LIMITS[self.modality]} {bins} {self.limits}".split()

    @property
    def takes_swapped_ffn(self) -> bool:
        """Whether llama.cpp knows ffn_up and ffn_down by their shapes, since early files have them swapped."""
        return "swapped" in conditions(self.tensors)
