"""A second embedding, with a part for each layer."""

from ggufscope.arch import keys as k
from ggufscope.forward.blocks.feed_forward import activation_of
from ggufscope.forward.blocks.net import Net
from ggufscope.forward.ops.pointwise import Activation, Columns, Scale, Sum
from ggufscope.forward.plan import Step


def embedding(net: Net, x: Step, n_layer: int) -> Step:
    size = net.settings.count(k.N_EMBD_PER_LAYER)
    own = net.embed("inp_per_layer_selected", "per_layer_token_embd", n_layer * size)
    projected = net.linear("per_layer_model_proj", "per_layer_model_proj", x, own.width)
    projected = net.add("per_layer_scaled", Scale(x.width**-0.5), projected)
    projected = net.norm("per_layer_normed", "per_layer_proj_norm", projected, size)
    return net.add("inp_per_layer", Scale(0.5**0.5), net.add("per_layer_sum", Sum(size**0.5), own, projected))


def gated_input(net: Net, x: Step, role: str) -> Step:
    """This layer's part, gated by `x` and made as wide."""
    size, layer = net.settings.count(k.N_EMBD_PER_LAYER), net.settings.layer
    own = net.add("per_layer_inp", Columns(layer * size, (layer + 1) * size), "inp_per_layer", width=size)
    gate = net.linear("per_layer_gate", "inp_gate", x, size)
    y = net.add("per_layer_gated", Activation(activation_of(net), gated=True), gate, own)
    return net.norm(role, "post_norm", net.linear("per_layer_out", "proj", y, x.width))
