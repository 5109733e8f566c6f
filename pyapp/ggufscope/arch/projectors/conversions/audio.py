"""Conversions of the encoders for sound that the model listens to."""

import re
from dataclasses import replace
from functools import partial

from ggufscope.arch.projectors.conversions import names as n
from ggufscope.arch.projectors.conversions import steps as t
from ggufscope.arch.projectors.conversions.qwen import SPEECH
from ggufscope.arch.projectors.conversions.record import (
    EPSILON,
    GROUPED_HEADS,
    THETA,
    Conversion,
    Drop,
    Either,
    Formula,
    usual,
)
from ggufscope.arch.projectors.conversions.settings import Settings
from ggufscope.arch.projectors.conversions.siglip import EMBEDDER, NO_LAYERS

_audio = partial(Conversion, modality="audio", reads_activation=False)
_STACK = "projector.stack_factor"

# Whisper and its kin
_WHISPER = [
    n.audio_layers(
        f"{n.ATTENTION}, {n.GATED}, fc1 ffn_up, fc2 ffn_down, self_attn_layer_norm ln1, final_layer_norm ln2"
    ),
    n.under("multi_modal_projector", "mm.a", "linear_# mlp.#, linear fc, ln_pre norm_pre, ln_mid norm_mid"),
    "conv# a.conv1d.#, conv2d# a.conv2d.#, conv_out a.conv_out, embed_positions a.position_embd",
    "layer_norm|audio_tower.norm|ln_post a.post_ln, audio_tower.proj mm.a.fc, audio_tower.proj# mm.a.mlp.#",
]
_SPECTROGRAM = {"@sampling_rate": 16_000, "@n_fft": 400, "@hop_length": 160}
_WHISPER_DEFAULTS = {"d_model": 1280, "encoder_ffn_dim": 5120, "encoder_layers": 32, "encoder_attention_heads": 20}
QWEN2A = _audio(
    "qwen2a",
    towers=r"(^|\.)(audio_tower|multi_modal_projector)\.",
    names=_WHISPER,
    defaults=_WHISPER_DEFAULTS | {"num_mel_bins": 128, "layer_norm_eps": 1e-5},
    assumes=_SPECTROGRAM,
)
MUSIC_FLAMINGO = replace(QWEN2A, name="musicflamingo")
ULTRAVOX = replace(QWEN2A, name="ultravox", keys={_STACK: "/stack_factor"})
VOXTRAL = replace(QWEN2A, name="voxtral", keys={_STACK: 4})
HIGGS_AUDIO = replace(
    QWEN2A,
    name="higgs_audio",
    towers=r"^(audio_tower|audio_encoder_proj)\.",
    names=["audio_encoder_proj.temporal a.downsample.conv, audio_encoder_proj.linear# mm.a.mlp.#", *_WHISPER],
    drops=[Drop(r"^audio_(codebook|decoder_proj)", "not used to listen")],
    sections="audio_encoder_config",
)
MERALION = replace(
    QWEN2A,
    name="meralion",
    towers=r"^(speech_encoder|speech_audio_adapter|ln_speech)\.",
    names=[
        n.under("speech_audio_adapter", "mm.a.mlp", "mlp_adapter.0 0, gate_proj 1, pool_proj 2, out_proj 3"),
        "ln_speech mm.a.norm_pre",
        *_WHISPER,
    ],
    sections="speech_config",
    keys={_STACK: lambda s: s.count("/speech_mlp_scale_factor", 15)},
)
GLMA = replace(
    QWEN2A,
    name="glma",
    towers=r"^audio_encoder\.",
    names=[
        n.under("audio_encoder", "mm.a", "adapting.0 mlp.1, adapting.2 mlp.2, layer_norm norm_pre"),
        "audio_bos_eos_token v.boi. v.eoi.",
        *_WHISPER,
    ],
    steps=t.split("bos_eos", "boi", "eoi"),
    drops=[Drop(r"^audio_encoder\.proj\.", "a projection that the model does not use")],
    sections="whisper_config audio_config",
    keys={_STACK: "/merge_factor"},
)
VOXTRAL_RT = replace(
    QWEN2A,
    name="voxtral_rt",
    steps=[t.PERMUTE_QK],
    defaults=usual(1280, 5120, 32, 32, num_mel_bins=128, rms_norm_eps=1e-5, head_dim=64, sliding_window=750)
    | {"/downsample_factor": 4},
    keys={"attention.head_dim": "head_dim", "window_size": "sliding_window", _STACK: "/downsample_factor"},
    activation="silu",
    activation_from="hidden_act",
)
QWEN25O = replace(
    QWEN2A,
    name="qwen2.5o",
    drops=[SPEECH, Drop(r"\.audio_bos_eos_token\.", "embeddings that the model does not use")],
    made={"a.position_embd.weight": t.audio_positions},
    keys={"embedding_length": "d_model", "block_count": "num_hidden_layers encoder_layers"},
)
QWEN3A = replace(QWEN25O, name="qwen3a")
DOTS3NOTE_A = _audio(
    "dots3note_a",
    towers=r"^audio_encoder\.",
    names=[
        n.audio_layers("fc1 ffn_gate ffn_up"),
        "audio_adapter.proj.0 mm.a.norm_pre, audio_adapter.proj.# mm.a.mlp.#",
        *_WHISPER,
    ],
    steps=t.split(r"\.fc1\.", "ffn_gate", "ffn_up"),
    sections="audio_config.whisper_config",
    keys={EPSILON: 1e-6, "block_count": "encoder_layers"},
    activation="silu",
)

# Conformers
_conformer = partial(_audio, activation="silu")
_CONFORMER = n.audio_layers(
    f"{n.ATTENTION}, norm_self_att ln1, norm_out ln2, norm_conv norm_conv, "
    "norm_feed_forward1 ffn_norm, feed_forward1.linear1 ffn_up, feed_forward1.linear2 ffn_down, "
    "norm_feed_forward2 ffn_norm_1, feed_forward2.linear1 ffn_up_1, feed_forward2.linear2 ffn_down_1, "
    "self_attn.(linear_pos|relative_k_proj) linear_pos, self_attn.(pos_)?bias_* pos_bias_*., "
    "conv.depthwise_conv conv_dw, conv.pointwise_conv# conv_pw#, conv.(batch_)?norm conv_norm, "
    "conv.norm.running_* conv_norm_*."
)
_PRE_ENCODE = "pre_encode.conv.# a.conv1d.#, pre_encode.out a.pre_encode.out"
_NEMO_KEYS: dict[str, Formula] = {"num_mel_bins": "feat_in", EPSILON: 1e-5}
LFM2A = _conformer(
    "lfm2a",
    towers=r"^(conformer|audio_adapter|audio_embedding)\.",
    names=[
        _CONFORMER,
        _PRE_ENCODE,
        "audio_adapter.model.# mm.a.mlp.#",
        n.under("audio_embedding", "a", "embedding position_embd, embedding_norm position_embd_norm"),
        "audio_embedding.to_logits a.embd_to_logits",
    ],
    drops=[Drop(r"audio_loss_weight|codebook_offsets|depth(_embeddings|_linear|former)", SPEECH.why)],
    folds_batch_norm=True,
    sections="encoder",
    keys={**_NEMO_KEYS, "feed_forward_length": "d_model"},
)
D1OMNI_A = _conformer(
    "d1omni_a",
    towers=r"^audio\.",
    names=[
        _CONFORMER,
        _PRE_ENCODE,
        n.under("adapter", "mm.a.mlp", "norm 0, linear_1 1, linear_2 3"),
        n.under("residual", "mm.a.mlp", "ln 4, down 5, up 6"),
    ],
    folds_batch_norm=True,
    keys={**_NEMO_KEYS, "feed_forward_length": lambda s: s.count("d_model") * s.number("ff_expansion_factor")},
)
PARAKEET = _conformer(
    "parakeet",
    towers=r"^sound_(encoder|projection)\.",
    names=[
        _CONFORMER,
        "featurizer.fb a.mel_filters., featurizer.window a.window.",
        "subsampling.layers.# a.conv1d.#, subsampling.linear a.pre_encode.out",
        n.under("sound_projection", "mm.a", "linear# mlp.#, norm norm_pre"),
    ],
    sections="sound_config",
    keys={EPSILON: 1e-5, "subsampling_factor": "subsampling_factor", "conv_kernel_size": "conv_kernel_size"},
)
GRANITE_SPEECH = _conformer(
    "granite_speech",
    towers=r"^(model\.)?(encoder|projector)\.",
    names=[
        n.under("qformer.encoder.layer.#", "a.proj_blk.#", n.QUERY_FORMER),
        n.under("projector", "a", "query proj_query., qformer.layernorm proj_norm, linear proj_linear"),
        n.under("encoder", "a", "input_linear input_projection, out enc_ctc_out, out_mid enc_ctc_out_mid"),
        n.audio_layers(
            f"attn.to_kv attn_k attn_v, {n.ATTENTION}, attn.pre_norm ln1, post_norm ln2, "
            "attn.rel_pos_emb attn_rel_pos_emb., ff1.pre_norm ffn_norm, ff1.*_proj ffn_*, ff2.pre_norm ffn_norm_1, "
            "ff2.*_proj ffn_*_1, conv.norm norm_conv, conv.batch_norm conv_norm, conv.depth_conv.conv conv_dw, "
            "conv.up_conv conv_pw1, conv.down_conv conv_pw2"
        ),
    ],
    steps=t.split("to_kv", "attn_k", "attn_v"),
    drops=[Drop(r"\.attention_dists$", "a buffer that is not trained")],
    folds_batch_norm=True,
    sections="encoder_config",
    defaults={"hidden_dim": 1024, "feedforward_mult": 4, "num_layers": 10, "num_heads": 8, "input_dim": 160}
    | {"context_size": 200, "max_pos_emb": 512, "conv_kernel_size": 15, "/window_size": 15, "/downsample_rate": 5},
    keys={
        "embedding_length": "hidden_dim",
        "feed_forward_length": lambda s: s.count("hidden_dim") * s.count("feedforward_mult"),
        "num_mel_bins": "input_dim",
        EPSILON: 1e-5,
        "chunk_size": "context_size",
        "conv_kernel_size": "conv_kernel_size",
        "max_pos_emb": "max_pos_emb",
        "projector.window_size": "/window_size",
        "projector.downsample_rate": "/downsample_rate",
        "projector.head_count": "/projector_config.num_attention_heads",
        "feature_layer": lambda s: s.get("cat_hidden_layers", []),
    },
    absent={"feature_layer": []},
)
_GEMMA_TOWERS = r"(^|\.)(audio_tower|embed_audio)\."
_GEMMA_CONFORMER = [
    n.under("embed_audio", "mm.a", EMBEDDER),
    n.audio_layers(
        "lconv1d.conv_norm norm_conv, lconv1d.pre_layer_norm conv_norm, lconv1d.depthwise_conv1d conv_dw, "
        "lconv1d.linear_start conv_pw1, lconv1d.linear_end conv_pw2"
    ),
    *(
        n.audio_layers(
            f"{module}.pre_layer_norm ffn_norm{end}, {module}.post_layer_norm ffn_post_norm{end}, "
            f"{module}.ffw_layer_1 ffn_up{end}, {module}.ffw_layer_2 ffn_down{end}, "
            f"{module}.post_layer_scale ffn_scale{end}."
        )
        for module, end in (("(feed_forward1|ffw_layer_start)", ""), ("(feed_forward2|ffw_layer_end)", "_1"))
    ),
]
GEMMA3NA = _conformer(
    "gemma3na",
    towers=_GEMMA_TOWERS,
    names=[
        *_GEMMA_CONFORMER,
        n.audio_layers(
            "attention.attn.relative_position_embedding.pos_proj linear_pos, "
            "attention.attn.*_proj attn_*, attention.post attn_out, attention.pre_attn_norm ln1, "
            "attention.post_norm ln2, attention.attn.per_dim_scale per_dim_scale., norm layer_pre_norm"
        ),
        "conv_#.conv a.conv1d.#, conv_#.norm a.conv1d.#.norm, input_proj_linear a.pre_encode.out",
    ],
    defaults={"hidden_size": 1536, "intermediate_size": 6144, "conf_num_hidden_layers": 12}
    | {"conf_num_attention_heads": 8, "input_feat_size": 128},
    keys={
        "block_count": "conf_num_hidden_layers",
        "attention.head_count": "conf_num_attention_heads",
        "num_mel_bins": "input_feat_size",
        EPSILON: 1e-5,
    },
)
GEMMA4A = _conformer(
    "gemma4a",
    towers=_GEMMA_TOWERS,
    names=[
        *_GEMMA_CONFORMER,
        n.audio_layers(
            f"{n.ATTENTION}, norm_pre_attn attn_pre_norm, norm_post_attn attn_post_norm, norm_out ln2, "
            "self_attn.relative_k_proj attn_k_rel, self_attn.per_dim_scale per_dim_scale"
        ),
        "layer#.conv a.conv1d.#, layer#.norm a.conv1d.#.norm, input_proj_linear a.input_projection",
        "output_proj a.pre_encode.out",
    ],
    steps=[t.SOFTPLUS],
    defaults={"hidden_size": 1024, "num_hidden_layers": 12, "num_attention_heads": 8, "input_feat_size": 128},
    keys={
        "feed_forward_length": lambda s: 4 * s.count("hidden_size"),
        "num_mel_bins": "input_feat_size",
        EPSILON: lambda _: Either(1e-6, 1e-5),  # the second is in early files, and llama.cpp overrules it
    },
    assumes={"rms_norm_eps": 1e-6, "attention_chunk_size": 12, "attention_context_left": 13}
    | {"attention_context_right": 0, "attention_logit_cap": 50, "residual_weight": 0.5},
)

# Others
GEMMA4UA = replace(
    GEMMA4A,
    name="gemma4ua",
    keys={**GEMMA4A.keys, **NO_LAYERS, "embedding_length": lambda s: s.count("audio_embed_dim", 640)},
)


def _lfm_width(s: Settings) -> int:
    width, step = s.count("block_ff_dim intermediate_size"), s.count("block_multiple_of", 1)
    if not s.get("block_auto_adjust_ff_dim"):
        return width
    return -(-int(s.number("block_ffn_dim_multiplier", 1) * (2 * width // 3)) // step) * step


LFM3A = _conformer(
    "lfm3a",
    towers=r"^(encoder|mlp|model\.audio_encoder|model\.audio_projector)\.",
    names=[
        n.audio_layers(
            f"{n.ATTENTION}, {n.GATED}, operator_norm ln1, ffn_norm ln2, "
            "conv.conv conv_dw, conv.in_proj conv_pw1, conv.out_proj conv_pw2"
        ),
        n.under("downsample", "a.conv1d", "conv_in 0, conv_mid 2, lin_mid 3, conv_end 5, lin_end 6"),
        "downsample.lin_out a.pre_encode.out, embedding_norm a.post_ln, mlp.model.# mm.a.mlp.#",
        n.under("audio_projector", "mm.a.mlp", "layer_norm 0, linear_1 1, linear_2 3"),
    ],
    drops=[Drop(r"^(model\.)?(depth(former|_\w+)\.|codebook_embedding\.|mask_embedding)", "makes speech")],
    sections="encoder.lfm audio_encoder_config.text_config",
    keys={
        **GROUPED_HEADS,
        "feed_forward_length": _lfm_width,
        "num_mel_bins": "/encoder.dim_in /audio_encoder_config.num_mel_bins",
        "window_size": "/encoder.sliding_window /audio_encoder_config.sliding_window",
    },
    assumes={THETA: 1_000_000},
)
_NEMO_LAYER = f"{n.ATTENTION}, norm1 ln1, norm2 ln2, ffn.net.0 ffn_up, ffn.net.3 ffn_down"
_NEMO_ENCODER = "pre_encode.proj input_projection, embed_norm pre_ln, final_norm post_ln"
_SPEAKERS = "/pe_encoder_config.diarization_model_cfg.encoder"
NEMOTRON_TRANSCRIBE = _audio(
    "nemotron_transcribe",
    towers=r"^perception\.",
    names=[
        n.under("asr_encoder.layers.#", "a.blk.#", _NEMO_LAYER),
        n.under("asr_encoder", "a", _NEMO_ENCODER),
        n.under("diarization_model.encoder.layers.#", "a.spk.blk.#", _NEMO_LAYER),
        n.under("diarization_model.encoder", "a.spk", _NEMO_ENCODER),
        n.under(
            "sortformer_modules",
            "a.spk.head",
            "encoder_proj proj, subpixel_upsample upsample, first_hidden_to_hidden fc1, single_hidden_to_spks fc2, "
            "learnable_sil_emb sil_emb.",
        ),
        n.under("perception.preprocessor.featurizer", "a", "fb mel_filters., window window."),
        "asr_norm a.fusion.asr_norm, diar_norm a.fusion.spk_norm, perception.proj mm.a.fc",
    ],
    drops=[Drop(r"_extra_state|\.hidden_to_spks\.|diarization_model\.preprocessor\.", "not used to transcribe")],
    made={"a.fusion.spk_kernel": t.speaker_positions},
    sections="pe_encoder_config.asr_encoder_cfg",
    keys={
        **_NEMO_KEYS,
        "feed_forward_length": lambda s: int(s.count("d_model") * s.number("ff_expansion", 4)),
        "subsampling_factor": "subsampling_factor",
        "rope_dims": lambda s: int(s.count("d_model") // s.count("n_heads") * s.number("rotary_fraction", 1)),
        "spk.block_count": f"{_SPEAKERS}.n_layers",
        "spk.head_count": f"{_SPEAKERS}.n_heads",
    },
    assumes={"rope_base": 10_000},
)


def _across_stages(pattern: str, first: int, name: str, s: Settings) -> str:
    """`pattern` finds a stage's number, which counts from `first`, and a block's within it."""

    def counted(match: re.Match[str]) -> str:
        return f".blk.{sum(s.integers('depths')[: first + int(match[1])]) + int(match[2])}."

    return re.sub(pattern, counted, name)


_STAGED: dict[str, Formula] = {
    "block_count": lambda s: sum(s.integers("depths")),
    "attention.head_count": 1,
    "num_mel_bins": 1,
    "depths": "depths",
}
MUSE_SPARK_AUDIO = _audio(
    "muse-spark-audio",
    towers=r"^model\.audio_tower\.",
    names=[
        "blk.#.conv a.conv1d.#, blk.#.norm a.conv1d.#.norm",
        "blk.#.mlp.fc1 a.blk.#.ffn_up, blk.#.mlp.fc2 a.blk.#.ffn_down",
        "#.patch_embedder.proj a.patch.#, #.patch_embedder.norm a.patch.#.norm",
        "audio_tower.norm a.pre_ln, audio_tower.proj mm.a.fc, post_proj_norm a.post_ln",
    ],
    renumber=partial(_across_stages, r"\.([0-9]{1,9})\.\w+\.([0-9]{1,9})\.", 0),
    keys={
        **_STAGED,
        "embedding_length": lambda s: s.integers("hidden_sizes")[-1],
        "feed_forward_length": lambda s: int(s.integers("hidden_sizes")[-1] * s.number("mlp_ratio")),
        **{key: key for key in ("conv_kernel_size", "hidden_sizes", "patch_sizes")},
    },
)


def _vibevoice_number(name: str, s: Settings) -> str:
    name = name.replace("acoustic_tokenizer_encoder.", "cnx.0.").replace("semantic_tokenizer_encoder.", "cnx.1.")
    name = _across_stages(r"\.conv_layers\.([0-9]{1,9})\.stage\.([0-9]{1,9})\.", 1, name, s)
    name = re.sub(r"\.conv_layers\.([0-9]{1,9})\.conv\.", lambda match: f".entry.{int(match[1]) + 1}.", name)
    name = name.replace(".stem.stage.", ".blk.").replace(".stem.conv.", ".entry.0.")
    return name.replace(".head.", f".entry.{len(s.integers('depths'))}.")


VIBEVOICE_ASR = _audio(
    "vibevoice_asr",
    towers=r"(^|\.)((acoustic|semantic)_tokenizer_encoder|multi_modal_projector)\.",
    names=[
        "cnx.#.entry.#.conv a.cnx.#.conv.#",
        n.under(
            "cnx.#.blk.#",
            "a.cnx.#.blk.#",
            "norm norm, mixer.conv dw, gamma ls1, ffn_norm ffn_norm, ffn.linear1 ffn_up, ffn.linear2 ffn_down, "
            "ffn_gamma ls2",
        ),
        "acoustic_linear_1 mm.a.mlp.0, acoustic_norm mm.a.mlp_norm.0, acoustic_linear_2 mm.a.mlp.1",
        "semantic_linear_1 mm.a.mlp.2, semantic_norm mm.a.mlp_norm.2, semantic_linear_2 mm.a.mlp.3",
    ],
    renumber=_vibevoice_number,
    sections="acoustic_tokenizer_encoder_config",
    keys={
        **_STAGED,
        "feed_forward_length": lambda s: s.count("ffn_expansion") * s.count("hidden_size"),
        "conv_kernel_size": "kernel_size",
        "patch_sizes": lambda s: [1, *s.integers("downsampling_ratios")],
    },
)
