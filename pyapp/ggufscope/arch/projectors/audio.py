"""Projectors for sound that the model listens to."""

from dataclasses import replace
from functools import partial

from ggufscope.arch.parts import each
from ggufscope.arch.projectors import notation as n
from ggufscope.arch.projectors.notation import biasable, biased, either, layers, mlp, under
from ggufscope.arch.projectors.record import Projector

_audio = partial(Projector, modality="audio")
_recent = partial(_audio, is_recent=True)
_ENCODER, _STACK, _STACKED = n.transformer("a"), "projector.stack_factor", "n_embd*n_stack"


def _mlp(inputs: str, first: int = 1, last: int = 2) -> str:
    return mlp(f"mm.a.mlp.{first}", f"mm.a.mlp.{last}", inputs)


# Whisper and its kin. llama.cpp asserts that the first layer has the usual biases.
_STEM = under("a.conv1d", "1 3 n_mel n_embd, 2 3 n_embd n_embd", each("1.bias 2.bias", "1 n_embd"))
_Q_AND_V_BIASES = "attn_q.bias n_embd_q, attn_v.bias n_embd_kv"
_WHISPER_BIASES = either(
    "index=0",
    n.joined(biased(each("ln1 ln2")), _Q_AND_V_BIASES),
    "attn_q.bias! n_embd_q, attn_v.bias! n_embd_kv, ln1.bias! n_embd, ln2.bias! n_embd",
)
_WHISPER = n.joined(_STEM, "a.position_embd n_embd _", n.transformer("a", n.QKV, n.FFN, _WHISPER_BIASES))
_ULTRAVOX_MLP = f"mlp.2 n_hidden n_out, mlp.1 {_STACKED} 2*n_hidden, norm_pre {_STACKED}, norm_mid n_hidden"
ULTRAVOX = _audio("ultravox", tensors=[_WHISPER, under("mm.a", _ULTRAVOX_MLP)], keys=_STACK)
VOXTRAL = _audio("voxtral", tensors=[_WHISPER, _mlp(_STACKED)], keys=_STACK)
QWEN2A = _audio("qwen2a", tensors=[_WHISPER, biased("mm.a.fc n_embd n_out")], keys=f"{_STACK}?")
MUSIC_FLAMINGO = replace(QWEN2A, name="musicflamingo", tensors=[_WHISPER, biased(_mlp("n_embd"))])
_HIGGS_MLP = biased(f"a.downsample.conv 3 1 n_embd, {_mlp('n_embd')}")
HIGGS_AUDIO = replace(QWEN2A, name="higgs_audio", tensors=[_WHISPER, _HIGGS_MLP], is_recent=True)
_MERALION_MLP = f"norm_pre {_STACKED}, mlp.0 {_STACKED} n_linear, {mlp('mlp.1', 'mlp.3', 'n_linear')}"
_MERALION_MLP += ", mlp.2 n_linear n_hidden"
MERALION = _audio("meralion", tensors=[_WHISPER, under("mm.a", biased(_MERALION_MLP))], keys=_STACK)
_GLM_MLP = biased(f"mm.a.norm_pre n_embd, {_mlp(_STACKED)}")
GLMA = _audio("glma", tensors=[_WHISPER, _GLM_MLP, "v.boi. n_out, v.eoi. n_out"], keys=_STACK)
VOXTRAL_RT = _recent(
    "voxtral_rt",
    tensors=[_STEM, n.transformer("a", n.QKV, n.GATED, _Q_AND_V_BIASES), _mlp(_STACKED)],
    keys=f"{_STACK} window_size",
)
_LOCAL_LAYER = biased(n.QKV), n.ATTN_OUT, n.UNGATED, "ffn_gate n_embd n_inner", each("ln1 ln2")
MIMO_AUDIO = _recent(
    "mimo_audio",
    tensors=[
        n.joined(_STEM, _ENCODER, "a.downsample.conv _ n_embd n_embd", biased("a.downsample.norm n_embd")),
        each("a.rvq.codebook mm.a.code_embd", "n_embd _ n_quantizers"),
        layers("mm.a.local_blk.", "n_local_layer", *_LOCAL_LAYER),
        n.joined("mm.a.local_norm n_embd", _mlp("n_embd*group_size")),
    ],
    keys="rvq.num_quantizers rvq.codebook_size window_size wa_pattern_mode local_block_count local_group_size",
    limits="0<n_quantizers n_codebooks=n_quantizers n_window_modes=n_layer 0<group_size",
)

# Encoders behind three 2D convolutions
_CONV2D = under("a.conv2d", "1 3 3 1 n_conv, 2 3 3 n_conv n_conv2, 3 3 3 n_conv2 _", n.unsized("1.bias 2.bias 3.bias"))
_DOWNSAMPLED = n.joined(_CONV2D, "a.conv_out _ n_embd", _ENCODER)
QWEN3A = replace(QWEN2A, name="qwen3a", tensors=[_DOWNSAMPLED, "a.position_embd n_embd _", biased(_mlp("n_embd"))])
DOTS3NOTE_A = _recent("dots3note_a", tensors=[_DOWNSAMPLED, biased(f"mm.a.norm_pre n_embd, {_mlp('n_embd', 1, 3)}")])

# Conformers
_SUBSAMPLING = under(
    "a",
    each("0 2 5", "3 3 1 n_conv", "conv1d."),
    each("3 6", "1 1 n_conv n_conv", "conv1d."),
    each("0.bias 2.bias 3.bias 5.bias 6.bias", "1 1 n_conv", "conv1d."),
    biased("pre_encode.out _ n_embd"),
)
_SECOND_FFN = mlp("ffn_up_1", "ffn_down_1", "n_embd", "n_embd", "n_inner_1")
_TWO_FFNS = f"{n.UNGATED}, {_SECOND_FFN}"
_CONVOLUTION = "conv_pw1 n_embd 2*n_conv_inner, conv_pw2 n_conv_inner n_embd"
_DEPTHWISE = "conv_dw d_conv n_conv_inner"
_CONFORMER_NORMS = biased(f"{each('ffn_norm ffn_norm_1 norm_conv')}, conv_norm n_conv_inner")
_RELATIVE = "linear_pos _ n_embd_q, pos_bias_u. n_embd_q/n_head n_head, pos_bias_v. n_embd_q/n_head n_head"
_LFM_MLP = biased(f"mm.a.mlp.0 n_embd, {_mlp('n_embd', 1, 3)}")
_BIASED_CONFORMER = n.joined(biased(f"{_CONVOLUTION}, {n.ATTN_OUT}, {_SECOND_FFN}"), biasable(n.UNGATED), n.NORMS)
_LFM2_LAYER = biased(f"conv_dw 9 n_conv_inner, {n.QKV}"), _BIASED_CONFORMER, _CONFORMER_NORMS, _RELATIVE
_LFM2 = n.joined(_SUBSAMPLING, layers("a.blk.", "n_layer", *_LFM2_LAYER), _LFM_MLP)
LFM2A = _audio("lfm2a", tensors=[_LFM2, "a.position_embd n_out _"])
_REFINER = biased(f"4 n_out, {mlp('5', '6', 'n_out', hidden='n_refiner')}")
D1OMNI_A = _recent("d1omni_a", tensors=[_LFM2, under("mm.a.mlp", _REFINER)])
_LFM3_MIXER = either(
    "@conv_dw",
    "conv_dw _ n_embd, conv_pw1 n_embd 3*n_embd, conv_pw2 n_embd n_embd",
    f"{n.QKV}, {n.ATTN_OUT}, {each('attn_q_norm attn_k_norm', 'n_embd_q/n_head')}",
)
LFM3A = _recent(
    "lfm3a",
    tensors=[_SUBSAMPLING, layers("a.blk.", "n_layer", n.NORMS, _LFM3_MIXER, n.GATED), "a.post_ln n_embd", _LFM_MLP],
    keys="window_size",
    limits="0<window_size",
)
_PARAKEET_LAYER = _DEPTHWISE, _CONVOLUTION, n.QKV, n.ATTN_OUT, _TWO_FFNS, biased(each("ln1 ln2")), _CONFORMER_NORMS
PARAKEET = _recent(
    "parakeet",
    tensors=[
        _SUBSAMPLING,
        layers("a.blk.", "n_layer", *_PARAKEET_LAYER, _RELATIVE, each("mean. var.", "n_conv_inner", "conv_norm_")),
        f"mm.a.norm_pre n_embd, {_mlp('n_embd')}",
        n.unsized("a.mel_filters. a.window. mm.model.mlp.0 mm.model.mlp.1 mm.model.mlp.3"),  # its image projector's
    ],
    keys="subsampling_factor conv_kernel_size",
    limits="subsampling=8",
)
_GRANITE_LAYER = _DEPTHWISE, n.QKV, _BIASED_CONFORMER, _CONFORMER_NORMS, "attn_rel_pos_emb. n_embd_q/n_head _"
GRANITE_SPEECH = _audio(
    "granite_speech",
    tensors=[
        under(
            "a",
            biased(f"input_projection n_mel n_embd, {mlp('enc_ctc_out', 'enc_ctc_out_mid', 'n_embd', 'n_embd')}"),
            layers("blk.", "n_layer", *_GRANITE_LAYER),
            biased("proj_norm n_embd, proj_linear n_embd n_out"),
            "proj_query. n_embd _",
            layers("proj_blk.", "2", n.query_former("n_embd+n_embd*n_features")),
        )
    ],
    keys="chunk_size conv_kernel_size max_pos_emb projector.window_size projector.downsample_rate projector.head_count",
)
# Gemma 4's graph leaves out any step whose tensors are absent.
_GEMMA4_LAYER = (
    f"{_DEPTHWISE}, {_CONVOLUTION}, {n.ATTN_OUT}, {_TWO_FFNS}, {each('ffn_norm ffn_norm_1 conv_norm!')}",
    "attn_q! n_embd n_embd_q, attn_k! n_embd n_embd_q, attn_v! n_embd n_embd_q",
    n.unsized("attn_pre_norm? ln1? ln2? attn_post_norm? ffn_post_norm? ffn_post_norm_1? norm_conv?"),
    n.unsized("attn_k_rel? per_dim_scale?"),
)
GEMMA4A = _audio(
    "gemma4a",
    tensors=[
        under("a", "conv1d.0 3 3 1 n_conv, conv1d.1 3 3 n_conv _", biasable("input_projection _ n_embd")),
        layers("a.blk.", "n_layer", *_GEMMA4_LAYER),
        either(
            "@a.pre_encode.out",
            biasable(mlp("a.pre_encode.out", "mm.a.input_projection", "n_embd")),
            "mm.a.input_projection n_embd n_out",
        ),
    ],
)

# Others
GEMMA4UA = _recent("gemma4ua", tensors=["mm.a.input_projection 640 n_out", n.names_of_layers("a")], reads_samples=True)
_HEAD_NORMS = each("q_norm! k_norm! q_norm.bias k_norm.bias", "n_embd/n_head", "attn_")
_SPEAKERS = under(
    "a.spk",
    "input_projection n_mel*subsampling n_speech, head.sil_emb. n_speech",
    biased("pre_ln n_speech, post_ln n_speech, head.proj n_speech n_head_in, head.upsample 3 n_head_in 8*n_head_in"),
    under("head", biased(mlp("fc1", "fc2", "n_head_in", "n_speakers"))),
    layers(
        "blk.",
        "spk_n_layer",
        "attn_qkv n_speech 3*n_speech",
        biased(f"{each('ln1 ln2', 'n_speech')}, attn_out n_speech n_speech"),
        biased(mlp("ffn_up", "ffn_down", "n_speech", "n_speech", "n_inner")),
    ),
)
NEMOTRON_TRANSCRIBE = _recent(
    "nemotron_transcribe",
    tensors=[
        "a.mel_filters., a.window. 400, a.input_projection n_mel*subsampling n_embd",
        n.transformer("a", biasable(n.FUSED_QKV), n.FFN, _HEAD_NORMS),
        _SPEAKERS,
        under("a.fusion", biased("asr_norm n_embd, spk_norm n_speakers"), "spk_kernel. n_speakers n_embd"),
        biased("mm.a.fc n_embd n_out"),
    ],
    keys="subsampling_factor rope_dims spk.block_count spk.head_count",
    limits="subsampling=8 0<spk_n_layer",
)
MUSE_SPARK_AUDIO = _recent(
    "muse-spark-audio",
    tensors=[
        layers("a.patch.", "n_stages", "weight. _ n_stage, bias. n_stage, norm n_stage"),
        layers("a.conv1d.", "n_layer", "weight. d_conv 1 n_stage, bias. n_stage, norm n_stage"),
        layers("a.blk.", "n_layer", biased(mlp("ffn_up", "ffn_down", "n_stage", "n_stage", "n_inner"))),
        f"a.pre_ln n_last, {biased('mm.a.fc n_last n_out')}, a.post_ln n_out",
    ],
    keys="conv_kernel_size hidden_sizes patch_sizes depths",
    limits="n_mel=1 0<n_stages n_widths=n_stages n_depths=n_stages 0<d_conv",
    reads_samples=True,
)
_CONVNEXT = biased(f"dw d_conv n_stage, {mlp('ffn_up', 'ffn_down', 'n_stage', 'n_stage', 'n_inner')}")
VIBEVOICE_ASR = _recent(
    "vibevoice_asr",
    tensors=[
        layers(
            "a.cnx.",
            "2",
            layers("conv.", "n_stages+1", "weight. _ _ n_stage, bias. n_stage"),
            layers("blk.", "n_layer", _CONVNEXT, each("norm ffn_norm ls1 ls2", "n_stage")),
        ),
        under("mm.a.mlp", biased(f"{mlp('0', '1', '_')}, {mlp('2', '3', '_', hidden='n_semantic')}")),
        "mm.a.mlp_norm.0 n_hidden, mm.a.mlp_norm.2 n_semantic",
    ],
    keys="conv_kernel_size patch_sizes depths",
    limits="n_mel=1 0<n_stages<17 n_depths=n_stages 0<d_conv<65",
    reads_samples=True,
)
