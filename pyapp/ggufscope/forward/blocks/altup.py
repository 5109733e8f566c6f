"""A layer among AltUp's several residual streams, with LAuReL's low-rank path beside its attention."""

from ggufscope.forward.blocks.attention import attention
from ggufscope.forward.blocks.feed_forward import dense
from ggufscope.forward.blocks.net import Net
from ggufscope.forward.blocks.per_layer import gated_input
from ggufscope.forward.ops.pointwise import Columns, Scale, Sum
from ggufscope.forward.ops.streams import AddedToOthers, Corrected, Predicted, Projected
from ggufscope.forward.plan import Step
from ggufscope.forward.weights import Weight

_STREAMS, _ACTIVE = "altup.num_inputs", "altup.active_idx"
_FLOOR = 1e-5  # transformers'; llama.cpp has none


def _projected(net: Net, tensor: str, n_embd: int, *, merges: bool) -> Projected:
    s = net.settings
    if s.number(_ACTIVE):
        raise s.refuse(f"{s.named(_ACTIVE)} is not 0, which is not implemented")
    return Projected(net.weight(tensor, s.count(_STREAMS) - 1, n_embd, n_embd), 0 if s.is_gguf else _FLOOR, merges)


def spread(net: Net, x: Step) -> Step:
    op = _projected(net, "altup_proj", x.width, merges=False)
    return net.add("inp_stacked", op, x, width=net.settings.count(_STREAMS) * x.width)


def merged(net: Net, streams: Step) -> Step:
    n_embd = streams.width // net.settings.count(_STREAMS)
    return net.add("unembd_merged", _projected(net, "altup_unembd_proj", n_embd, merges=True), streams, width=n_embd)


def _first(net: Net, role: str, streams: Step) -> Step:
    n_embd = streams.width // net.settings.count(_STREAMS)
    return net.add(role, Columns(0, n_embd), streams, width=n_embd)


def _coefficients(net: Net, use: str, x: Step, count: int) -> Step:
    y = net.linear(f"{use}_router", "altup_router", net.norm(f"{use}_norm", "altup_router_norm", x))
    y = net.add(f"{use}_modalities", Scale(1 / x.width, cap=1), y)
    return net.linear(f"{use}_coefs", f"altup_{use}_coef", y, count)


def _blocks(net: Net, x: Step) -> Step:
    normed = net.norm("attn_norm", "attn_norm", x)
    low_rank = net.linear("laurel_r", "laurel_r", net.linear("laurel_l", "laurel_l", normed), x.width)
    laurel = net.add("laurel_out", Sum(), net.norm("laurel_post_norm", "laurel_post_norm", low_rank), normed)
    attended = net.norm("attn_post_norm", "post_attention_norm", attention(net, normed))
    x = net.add("attn_laurel", Scale(0.5**0.5), net.add("attn_laurel_sum", Sum(), attended, laurel, x))
    fed = net.norm("ffn_post_norm", "post_ffw_norm", dense(net, net.norm("ffn_norm", "ffn_norm", x)))
    return net.add("attn_ffw_laurel_gated", Sum(), fed, x)


def layer(net: Net, streams: Step, direction: Weight | None) -> Step:
    n_stream = net.settings.count(_STREAMS)
    mixing = _coefficients(net, "predict", _first(net, "activated", streams), n_stream**2)
    predicted = net.add("predictions", Predicted(n_stream), streams, mixing)
    y = _blocks(net, _first(net, "active_prediction", predicted))
    corrected = net.add("corrected", Corrected(), predicted, y, _coefficients(net, "correct", y, n_stream))
    scale = Scale(weight=net.weight("altup_correct_scale", y.width))
    first = net.add("first_prediction", scale, _first(net, "first_corrected", corrected))
    return net.add("l_out", AddedToOthers(direction), corrected, gated_input(net, first, "first_prediction_out"))
