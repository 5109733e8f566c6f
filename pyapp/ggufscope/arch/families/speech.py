"""Models that make speech, and the parts of such systems."""

from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.caches import NO_CACHE, Cache
from ggufscope.arch.conversion import FOR_PROJECTOR, Drop, Names, Rename, Unchecked
from ggufscope.arch.parts import Tensors, biased, each, joined, stack, when, with_biases
from ggufscope.arch.record import NEW, Architecture
from ggufscope.arch.settings.record import TANH_GELU, Derivations, Settings

_LAYER_NORMS = [k.NORM_EPSILON]
_BIASED_TIED = biased("output_norm")

_MIXED_EMBEDDING = Unchecked(r"^token_embd\.", "The converter computes it from several tensors.")
POCKETTTS = Architecture(
    "pockettts",
    stack(_BIASED_TIED, p.BIASED_NORMS, p.NARROW, p.UNGATED),
    _LAYER_NORMS,
    task="speak",
    full_rope=True,
    recent=NEW,
    classes="PocketTTSModel",
    conversion=[
        Rename(r"^flow_lm\.transformer\.", ""),
        Names(
            "output_norm flow_lm.out_norm, attn_norm norm1, ffn_norm norm2, ffn_up linear1, ffn_down linear2",
            "attn_qkv self_attn.in_proj, attn_output self_attn.out_proj",
        ),
        Drop(r"^(?!flow_lm\.(transformer\.layers|out_norm)\.)", FOR_PROJECTOR),
        _MIXED_EMBEDDING,
    ],
    settings=Settings(activation=TANH_GELU),
)
MOSHI = Architecture(
    "moshi",
    stack(f"{p.TIED}, output n_embd n_vocab_out", p.NORMS, p.NARROW, p.DENSE),
    keys=[k.RMS_EPSILON, k.N_SWA],
    task="speak",
    full_rope=True,
    recent=NEW,
    classes="MoshiModel",
    conversion=[
        Names(
            "output text_linear, output_norm out_norm.alpha., attn_norm norm1.alpha., ffn_norm norm2.alpha.",
            "attn_qkv self_attn.in_proj_weight., attn_output self_attn.out_proj",
            "ffn_gate_up gating.linear_in, ffn_down gating.linear_out",
        ),
        Drop(r"^(?!transformer\.layers\.|text_linear\.|out_norm\.)", FOR_PROJECTOR),
        _MIXED_EMBEDDING,
    ],
)
ZONOS3 = Architecture(
    "zonos3",
    stack(
        f"{p.TIED}, output_res_score n_embd",
        each("attn_norm ffn_norm attn_res_score ffn_res_score"),
        when(
            "recurrent",
            "attn_qkv n_embd 3*d_inner, attn_gate n_embd d_inner, ssm_conv1d d_conv 3*d_inner, ssm_out d_inner n_embd",
            each("ssm_alpha ssm_beta", "n_embd dt_rank"),
            "ssm_dt.bias dt_rank, ssm_a. dt_rank, ssm_norm d_state",
        ),
        when("!recurrent", p.ATTENTION, p.HEAD_GATE, "attn_q_norm n_embd_head_k n_head"),
        p.after_dense(p.LATENT_EXPERTS, p.ROUTER_BIAS),
    ),
    keys=[*k.MAMBA2, k.N_LAYER_DENSE, k.N_FF_EXP, k.MOE_LATENT],
    more_keys=lambda hparams: [] if hparams.has(k.RECURRENT_LAYERS) else [k.INTERVAL],
    task="speak",
    cache=Cache("interval", interval=None, from_config=False),
    recent=NEW,
    classes="Zonos3Model",
    settings=Settings(reads=[k.INTERVAL, k.RECURRENT_LAYERS]),
)
TINY_VOCA = Architecture(
    "tiny-voca",
    stack(_BIASED_TIED, p.BIASED_NORMS, p.NARROW, p.OUTPUT_BIAS, with_biases("ssm_conv1d 7 n_embd"), p.BIASED_FFN),
    _LAYER_NORMS,
    task="speak",
    cache=NO_CACHE,
    recent=NEW,
    classes="TinyVocaModel",
    settings=Settings(meant={k.CAUSAL: False}, activation="gelu"),
)
KOKORO = Architecture(
    "kokoro",
    stack(
        joined(
            "position_embd _ n_ctx_train",
            with_biases("token_embd_norm position_embd:0, token_embd_proj position_embd:0 n_embd"),
        ),
        joined(p.NARROW, p.OUTPUT_BIAS, biased("attn_output_norm layer_output_norm"), p.BIASED_FFN),
        depth="1",  # which runs block_count times
    ),
    _LAYER_NORMS,
    task="speak",
    cache=NO_CACHE,
    recent=NEW,
    classes="KokoroModel",
    settings=Settings(meant={k.CAUSAL: False}, activation=TANH_GELU, rope=False),
)


def _posnet(names: str, sizes: str) -> str:
    return f"{each(names, sizes)}, {each(' '.join(f'{name}.bias' for name in names.split()), '1 n_embd_posnet')}"


_WAVTOKENIZER_MEANT: Derivations = {
    k.CAUSAL: False,
    "features_length": "n_embd_features",
    "attention.group_norm_epsilon": "group_norm_epsilon",
    "attention.group_norm_groups": "group_norm_groups",
    **{f"{name}.embedding_length": f"{name}.n_embd" for name in ("posnet", "convnext")},
    **{f"{name}.block_count": f"{name}.n_layer" for name in ("posnet", "convnext")},
}

WAVTOKENIZER = Architecture(
    "wavtokenizer-dec",
    Tensors(
        joined(
            "token_embd n_features n_vocab",
            _posnet("conv1d", "7 n_features n_embd_posnet"),
            with_biases("token_embd_norm n_embd_posnet, output_norm n_embd_convnext, output n_embd_convnext n_embd"),
        ),
        {
            "posnet": joined(
                when("!attends !last", _posnet("norm1 norm2", "1 n_embd_posnet")),
                when("!attends !last", _posnet("conv1 conv2", "3 n_embd_posnet n_embd_posnet")),
                when("attends", _posnet("attn_q attn_k attn_v attn_output", "1 n_embd_posnet n_embd_posnet")),
                when("attends+last", _posnet("attn_norm", "1 n_embd_posnet")),
            ),
            "convnext": joined(
                "dw 7 1 n_embd_convnext, dw.bias 1 n_embd_convnext, gamma n_embd_convnext",
                with_biases("norm n_embd_convnext, pw1 n_embd_convnext n_ff, pw2 n_ff n_embd_convnext"),
            ),
        },
        depths={"posnet": "n_layer_posnet", "convnext": "n_layer_convnext"},
        words={"attends": lambda w: w.layer == 2, "last": lambda w: w.layer == 5},
    ),
    keys=[
        *("attention.group_norm_epsilon", "attention.group_norm_groups", k.NORM_EPSILON, "features_length"),
        *(f"{name}.{key}" for name in ("posnet", "convnext") for key in (k.N_EMBD, k.N_LAYER)),
    ],
    cache=None,
    heads="unused",
    classes="WavTokenizerDec",
    conversion=[Drop(r"codebook\.(cluster_size|embed_avg|inited)$", "serves only training")],
    settings=Settings(meant=_WAVTOKENIZER_MEANT, activation=None, rope=False),
)
