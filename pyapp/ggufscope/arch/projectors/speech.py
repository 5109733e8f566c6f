"""Projectors of models that speak or make music: generators, and the encoders of a reference voice.

These declare what llama.cpp's loader asks for, and only the shapes that it looks at.
"""

from dataclasses import replace
from functools import partial

from ggufscope.arch.parts import each
from ggufscope.arch.projectors import notation as n
from ggufscope.arch.projectors.notation import AS_STORED, Group, biased, either, layers, under, unsized, when
from ggufscope.arch.projectors.notation import with_biases as both
from ggufscope.arch.projectors.record import Projector

_encoder = partial(Projector, modality="audio", is_recent=True, names_only=True)
_generator = partial(_encoder, modality="gen.audio")
_ENCODER_LAYERS, _CODE_LAYERS = n.names_of_layers("a"), n.names_of_layers("a.gen.code")
_ATTENTION, _GATED = "attn_q attn_k attn_v attn_out", "ffn_gate ffn_up ffn_down"
_CODES = "a.gen.code.out_embd n_out _"


def _snakes(names: str) -> str:
    return unsized(" ".join(f"{name}.alpha. {name}.beta." for name in names.split()))


def _residuals(snakes: str = "snake1 snake2") -> Group:
    return layers("res.", "3", _snakes(snakes), both("conv1 conv2"))


def _seanet(prefix: str, stages: str) -> Group:
    blocks = layers("blk.", stages, both("res_conv1 res_conv2 scale_conv"))
    return under(f"{prefix}.seanet", both("conv_in conv_out"), blocks)


def _mimi(prefix: str, count: str) -> Group:
    return layers(f"{prefix}.tfm.blk.", count, both("ln1 ln2"), unsized(f"{_ATTENTION} ls1 ls2 ffn_up ffn_down"))


def _text_layer(width: str = "n_embd", q: str = "n_embd_q", kv: str = "n_embd_kv", ff: str = "n_ff") -> str:
    """Of a stack that mtmd hands to libllama, as a model of its own."""
    attention = f"attn_q {width} {q}, attn_k {width} {kv}, attn_v {width} {kv}, attn_output {q} {width}"
    return f"{each('attn_norm ffn_norm', width)}, {attention}, {n.mlp('ffn_up', 'ffn_down', width, width, ff)}"


_CONVNEXT = f"{both('dwconv norm pw1 pw2')}, gamma."
_DAC_BLOCKS = layers("blk.", "4", _snakes("snake"), both("conv"), _residuals("act1 act2"))
_DAC = both("entry post_conv"), _snakes("post_snake"), _DAC_BLOCKS
_CODEC = under(
    "a.gen.wav",
    unsized("quant.first.codebook quant.rest.codebook tfm.output_norm"),
    layers("tfm.blk.", "8", unsized(f"{_ATTENTION} ln1 ln2 ls1 ls2 {_GATED}")),
    layers("up.blk.", "2", both("conv"), _CONVNEXT),
    under("dac", *_DAC),
)
_VAE_BLOCK = _snakes("snake"), both("up"), _residuals()
_VAE = under("a.gen.vae", both("conv_in"), layers("blk.", AS_STORED, *_VAE_BLOCK), _snakes("post_snake"), "conv_out")

# Qwen3-TTS
_ECAPA_BLOCK = both("conv_pw1 conv_pw2 se_conv1 se_conv2"), layers("res2.", "7", "weight., bias.")
QWEN3TTS_SPKENC = _encoder(
    "qwen3tts_spkenc",
    tensors=[
        under("a", both("conv1d.0 conv_out asp_attn asp_tdnn"), layers("blk.", "n_layer", *_ECAPA_BLOCK, first=1)),
        "mm.a.fc _ _ n_out, mm.a.fc.bias",
    ],
)
_REFERENCE_ENCODER = (
    under("a.gen.enc.quant", unsized("first.in_proj first.codebook rest.in_proj rest.codebook")),
    n.joined(_seanet("a", "4"), "a.downsample.conv", _mimi("a.gen.enc", AS_STORED)),
)
QWEN3TTS_GEN = _generator(
    "qwen3tts_gen",
    tensors=[
        n.joined(_CODE_LAYERS, _CODES, under("a.gen.code", unsized("embd head output_norm")), _CODEC),
        under("a.gen.wav.quant", unsized("first.in_proj first.out_proj rest.in_proj rest.out_proj")),
        under("a.gen.wav", both("pre_conv tfm.in_proj tfm.out_proj")),
        when("@a.gen.enc.quant.rest.codebook", *_REFERENCE_ENCODER),
    ],
)

# Fish Audio
FISH_S2_SPKENC = _encoder(
    "fish_s2_spkenc",
    tensors=[
        under(
            "a.codec",
            under("enc", *_DAC),
            layers("down.blk.", "2", both("conv"), _CONVNEXT),
            f"{unsized('pre_norm vq.first.codebook vq.rest.codebook')}, {both('vq.first.in_proj vq.rest.in_proj')}",
        ),
        n.joined(
            _ENCODER_LAYERS,
            _CODES,
            under("a.gen", unsized("wav.quant.first.codebook wav.quant.rest.codebook code.embd")),
        ),
    ],
    limits="n_layer=12",
    reads_samples=True,
)
FISH_S2_GEN = _generator(
    "fish_s2_gen",
    tensors=[_CODE_LAYERS, _CODES, under("a.gen.code", unsized("tok_embd embd head output_norm")), _CODEC],
    limits="0<n_layer",
)
_DRAMA_LAYERS = n.names_of_layers("a.gen.code", unsized("attn_gate enorm hnorm eh_proj embd out_norm"))
DRAMA3_GEN = _generator("drama3_gen", tensors=[_DRAMA_LAYERS, _CODES, "a.gen.code.embd, a.gen.code.head", _CODEC])

# Kyutai
POCKETTTS_SPKENC = _encoder(
    "pockettts_spkenc",
    tensors=[_ENCODER_LAYERS, _seanet("a", "3"), "a.downsample.conv, a.speaker_proj _ n_out"],
    reads_samples=True,
)
_FLOW = under(
    "flow",
    both("input_proj cond_embd final.ada final.proj"),
    layers("time.", "2", "freqs., norm.", both("up down")),
    layers("blk.", AS_STORED, both("norm! up down ada")),
)
POCKETTTS_GEN = _generator(
    "pockettts_gen",
    tensors=[
        under(
            "a.gen", _FLOW, both("out_eos"), "input_linear _ n_out, emb_mean., emb_std., wav.quant_out, wav.upsample"
        ),
        n.joined(_seanet("a.gen.wav", "3"), _mimi("a.gen.wav", "n_layer")),
    ],
)
MOSHI = _encoder(
    "moshi",
    tensors=[
        n.joined(_ENCODER_LAYERS, _seanet("a", "4"), "a.downsample.conv"),
        under("a.codec.vq", unsized("first.in_proj first.codebook rest.in_proj"), "rest.codebook _ _ n_rest"),
        "mm.a.code_embd n_out _ n_rest+1",
    ],
    reads_samples=True,
)
MOSHI_GEN = _generator(
    "moshi_gen",
    tensors=[
        under("a.gen.code", "embd _ _ n_rest, head _ _ n_rest+1, out_embd n_out _ n_rest+1, proj_in, tok_embd"),
        under("a.gen.wav.quant", unsized("first.out_proj first.codebook rest.out_proj rest.codebook")),
        n.joined(_CODE_LAYERS, "a.gen.wav.upsample", _seanet("a.gen.wav", "4"), _mimi("a.gen.wav", "8")),
    ],
)

# Zonos
ZONOS3_SPKENC = _encoder(
    "zonos3_spkenc",
    tensors=[under("a.spk", "proj _ n_out, proj.bias!, linear", unsized("fe.head.conv! pool.l1! pool.l2!"))],
)
_ZONOS_LAYER = both("norm1 norm2"), unsized("qkv! wo attn_scale. ffn1 ffn2 ffn_scale.")
_ZONOS_CODEC = under(
    "a.gen.wav",
    unsized("sem.table. sem.bias res.table. res.bias"),
    *(layers(f"{part}.", AS_STORED, both("dw! norm pw1 pw2")) for part in ("sem", "head")),
    layers("stage.", "5", "in", layers("blk.", n.WHERE_STORED, *_ZONOS_LAYER)),
    both("sem.out head.norm"),
    "head.out _ 2948, head.out.bias, mixer _ 2, resample _ 735",
)
ZONOS3_GEN = _generator("zonos3_gen", tensors=[_CODE_LAYERS, _CODES, "a.gen.code.head", _ZONOS_CODEC])

# VoxCPM
_VOX_BLOCK = _snakes("snake"), both("down"), _residuals()
VOXCPM2_SPKENC = _encoder(
    "voxcpm2_spkenc",
    tensors=[
        _ENCODER_LAYERS,
        under("a.vae.enc", both("conv_in"), layers("blk.", AS_STORED, *_VOX_BLOCK), "fc_mu _ _ 64, fc_mu.bias"),
    ],
    width="projection_dim",
    reads_samples=True,
)
VOXCPM2_GEN = _generator(
    "voxcpm2_gen",
    tensors=[
        n.names_of_layers("a.gen.code", when("index=0", "attn_q _ 128*n_head")),
        under(
            "a.gen",
            "rope_factors. 64, enc.special_token., enc.post_ln, stop_head",
            biased("enc_to_lm _ n_out, dit.in_proj 64 _"),
            both("enc.in_proj dit.cond_proj dit.out_proj dit.time_mlp.0 dit.time_mlp.1 lm_to_dit res_to_dit"),
            both("fsq.in fsq.out fusion stop_proj"),
            layers("enc.blk.", "n_layer", unsized(f"ln1 ln2 {_ATTENTION} {_GATED}")),
            under("vae", "conv_in_dw _ _ 64, conv_in_dw.bias", both("conv_in conv_out"), _snakes("post_snake")),
            layers("vae.blk.", AS_STORED, *_VAE_BLOCK, "sr_scale., sr_bias."),
            "res.output_norm n_res",
            layers("res.blk.", AS_STORED, _text_layer("n_res", "n_q", "n_kv", "n_inner"), "ffn_gate n_res n_inner"),
        ),
    ],
    limits="0<n_layer",
)

# Chatterbox
_CONFORMER = (
    both("norm_mha! norm_ff feed_forward.w_1 feed_forward.w_2"),
    under("self_attn", both("linear_q linear_k linear_v linear_out"), unsized("linear_pos pos_bias_u. pos_bias_v.")),
)
_ESTIMATOR_STAGE = (
    under("0", both("block1.block.0 block1.block.2 block2.block.0 block2.block.2 mlp.1 res_conv")),
    layers(
        "1.",
        AS_STORED,
        both("norm1! norm3 attn1.to_out.0 ff.net.0.proj ff.net.2"),
        unsized("attn1.to_q attn1.to_k attn1.to_v"),
    ),
)
_SNAKE_CONVOLUTIONS = (
    layers("convs1.", AS_STORED, "weight.!, bias."),
    layers("convs2.", AS_STORED, "weight., bias."),
    *(layers(f"activations{i}.", AS_STORED, "alpha.") for i in (1, 2)),
)
_TOKENIZER_LAYER = both("attn_ln! attn.query attn.value attn.out mlp_ln mlp.0 mlp.2"), "attn.key, attn.fsmn_block"
CHATTERBOX = _generator(
    "chatterbox",
    tensors=[
        _CODES,
        under("a.gen.flow", "input_embedding", both("spk_embed_affine_layer encoder_proj")),
        under(
            "a.gen.fenc",
            both("embed.out.0 embed.out.1 up_embed.out.0 up_embed.out.1 up_layer.conv after_norm"),
            under("pre_lookahead_layer", both("conv1 conv2")),
            *(layers(f"{part}.", AS_STORED, *_CONFORMER) for part in ("encoders", "up_encoders")),
        ),
        under(
            "a.gen.est",
            both("time_mlp.linear_1 time_mlp.linear_2 final_block.block.0 final_block.block.2 final_proj"),
            *(under(f"{part}_blocks.0", *_ESTIMATOR_STAGE, both("2")) for part in ("down", "up")),
            layers("mid_blocks.", AS_STORED, *_ESTIMATOR_STAGE),
        ),
        under(
            "a.gen.hift",
            both("conv_pre conv_post f0_predictor.classifier"),
            layers("f0_predictor.condnet.", n.WHERE_STORED, "weight.!, bias."),
            layers("ups.", AS_STORED, "weight.!, bias."),
            layers("source_downs.", AS_STORED, "weight., bias."),
            *(layers(f"{part}.", AS_STORED, *_SNAKE_CONVOLUTIONS) for part in ("source_resblocks", "resblocks")),
        ),
        under("a.s3tok.encoder", both("conv1 conv2"), layers("blocks.", AS_STORED, *_TOKENIZER_LAYER)),
        both("a.s3tok.quantizer._codebook.project_down"),
    ],
)


def _batch_norms(names: str) -> str:
    return unsized(" ".join(f"{name}.running_mean. {name}.running_var." for name in names.split()))


_RESIDUAL_2D = "conv1, conv2", _batch_norms("bn1 bn2"), when("@shortcut", "shortcut.0!", _batch_norms("shortcut.1"))
_CAM_LAYER = (
    f"linear1!, cam_layer.linear_local, {both('cam_layer.linear1 cam_layer.linear2')}",
    _batch_norms("nonlinear1.batchnorm nonlinear2.batchnorm"),
)
_NORMED_LINEAR = "linear", _batch_norms("nonlinear.batchnorm")
CHATTERBOX_SPKENC = _encoder(
    "chatterbox_spkenc",
    tensors=[
        under("a.spk.head", "conv1, conv2", _batch_norms("bn1 bn2")),
        layers("a.spk.head.layer", "2", layers("", "2", *_RESIDUAL_2D), first=1),
        under(
            "a.spk.xvector",
            *(under(part, *_NORMED_LINEAR) for part in ("tdnn", "dense")),
            layers("block", "3", layers("tdnnd", AS_STORED, *_CAM_LAYER, first=1), first=1),
            layers("transit", "3", *_NORMED_LINEAR, first=1),
            _batch_norms("out_nonlinear.batchnorm"),
        ),
        "a.cenc.spkr_enc _ n_out",
    ],
)

# Music
_QWEN3_EXTRAS = f"ffn_gate n_embd n_ff, {each('attn_q_norm attn_k_norm', 'n_embd/n_head')}"
YUE2_GEN = _generator(
    "yue2_gen",
    tensors=[
        under("a.gen.nar", biased("inp 64 n_embd, out n_embd 64, time.0 256 n_embd, time.2 n_embd n_embd")),
        layers("a.gen.nar.blk.", "n_layer", _text_layer(), _QWEN3_EXTRAS),
        n.joined("a.gen.nar.output_norm n_embd", _VAE, "a.gen.vae.conv_out _ _ 2"),
    ],
    width="n_embd",
)
_MUSIC_FLOW = under(
    "a.gen.flow",
    biased("time_in _ n_time, time_out n_time n_flow"),
    "time_freq., pre n_inputs n_inputs, proj_in n_inputs n_flow, proj_out n_flow 128, post 128 128",
    layers("blk.", AS_STORED, both(f"ln1 ln2 {_GATED}"), unsized("attn_q! attn_k attn_v attn_out")),
)
MINIMAX_MUSIC3_GEN = _generator(
    "minimax_music3_gen",
    tensors=[
        under("a.gen.code", "post_ln, proj_in n_embd n_embd", each("position_embd out_embd", "n_embd _")),
        under("a.gen.code", each("embd head", "n_embd n_codes n_rest")),
        under("a.gen.cond", "layer_w. n_rest+1", biased("proj 3 n_embd n_condition")),
        n.joined(_CODE_LAYERS, _MUSIC_FLOW, _VAE),
    ],
    limits="projection_dim=n_embd",
    width="n_embd",
)

# Others
_LFM3_MIXER = either(
    "@conv_dw", unsized("conv_pw1 conv_dw conv_pw2"), unsized(f"{_ATTENTION} attn_q_norm attn_k_norm attn_gate")
)
LFM3A_GEN = _generator(
    "lfm3a_gen",
    tensors=[
        n.joined(n.names_of_layers("a.gen.code", "attn_gate"), _CODES),
        under("a.gen.code", both("proj_in"), unsized("embd output_norm head_norm mask_embd.")),
        under(
            "a.gen.wav", "quant.first.codebook, tfm.output_norm", both("quant.first.out_proj tfm.in_proj tfm.out_proj")
        ),
        layers("a.gen.wav.tfm.blk.", "8", unsized(f"ln1 attn_post_norm ln2 ffn_post_norm {_GATED}"), _LFM3_MIXER),
    ],
)
SOPRANO = _generator(
    "soprano",
    tensors=[under("a.gen.wav", both("input norm output_norm output"), layers("up.blk.", "n_layer", _CONVNEXT))],
    width="projection_dim",
)
# Its loader takes whatever there is. These are the tensors outside its blocks that making speech reads.
_KOKORO = (
    unsized("bert_enc! pred.duration_proj.linear_layer! dec.generator.m_source.l_linear!"),
    unsized("text.embedding! pred.F0_proj! pred.N_proj! dec.asr_res.0! dec.generator.conv_post!"),
)
KOKORO = replace(SOPRANO, name="kokoro", tensors=[under("a.gen", *_KOKORO)])
_VOCA_LAYER = biased(f"{_text_layer()}, ssm_conv1d 7 n_embd")
TINY_VOCA = _generator(
    "tiny_voca",
    tensors=[
        under(
            "a.gen",
            under("dur", both("conv1 norm1 conv2 norm2"), "out _ 2, out.bias"),
            "voc.harmonic n_embd 98, voc.harmonic.bias, voc.noise n_embd 36, voc.noise.bias",
            "tok_embd _ n_tokens, token_class. n_tokens, stress_embd",
            biased(each("prosody.output_norm acoustic.output_norm")),
            biased("frame_pos 3 n_embd, prosody_head n_embd 3, prosody_proj 3 n_embd"),
            layers("prosody.blk.", "2", _VOCA_LAYER),
            layers("acoustic.blk.", "5", _VOCA_LAYER),
        )
    ],
    width="projection_dim",
)
