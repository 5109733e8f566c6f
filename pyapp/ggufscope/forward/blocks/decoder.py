"""A whole decoder: the embedding, each layer around its blocks, and the head."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from ggufscope.arch import keys as k
from ggufscope.forward.blocks import attention, states
from ggufscope.forward.blocks.feed_forward import activation_of, feed_forward
from ggufscope.forward.blocks.net import Net
from ggufscope.forward.ops.pointwise import Activation, Columns, Scale, Sum
from ggufscope.forward.ops.products import Embed, Linear
from ggufscope.forward.plan import IDS, LOGITS, Step
from ggufscope.forward.weights import Weight

# By a tensor that only it has. The tensors have been held against the keys or config.json before.
_MIXERS: dict[str, Callable[[Net, Step], Step]] = {
    "attn_kv_a_mqa": attention.latent_attention,
    "attn_output": attention.attention,
    "shortconv.conv.weight": states.short_convolution,
    "ssm_x": states.mamba,
    "ssm_d.": states.mamba2,
    "ssm_out": states.delta_net,
}


def _embed(net: Net, role: str, tensor: str, width: int, *, by_position: bool = False) -> Step:
    table = net.weight(tensor, net.shape(tensor)[0], width)
    if by_position and net.n_tokens > table.matrix.rows:
        raise net.settings.refuse(f"it has {table.matrix.rows:,} positions, and the prompt {net.n_tokens:,} tokens")
    return net.add(role, Embed(table, by_position), IDS, width=width)


def _input(net: Net) -> Step:
    n_embd = net.settings.count(k.N_EMBD)
    x = _embed(net, "embd", "token_embd", n_embd)
    if (scale := n_embd**0.5 if net.decoder.scales_embedding else net.settings.number(k.EMBEDDING_SCALE)) != 1:
        x = net.add("inp_scaled", Scale(scale), x)
    if net.has("position_embd"):
        x = net.add("inpL", Sum(), _embed(net, "pos_embd", "position_embd", n_embd, by_position=True), x)
    is_normed = net.has("token_embd_norm") and net.settings.record.output_norm != "token_embd_norm"
    return net.norm("inp_norm", "token_embd_norm", x) if is_normed else x


def _per_layer_inputs(net: Net, x: Step, n_layer: int) -> Step:
    """A second embedding, with a part for each layer."""
    size = net.settings.count(k.N_EMBD_PER_LAYER)
    own = _embed(net, "inp_per_layer_selected", "per_layer_token_embd", n_layer * size)
    projected = net.linear("per_layer_model_proj", "per_layer_model_proj", x, own.width)
    projected = net.add("per_layer_scaled", Scale(x.width**-0.5), projected)
    projected = net.norm("per_layer_normed", "per_layer_proj_norm", projected, size)
    return net.add("inp_per_layer", Scale(0.5**0.5), net.add("per_layer_sum", Sum(size**0.5), own, projected))


def _with_per_layer_input(net: Net, x: Step) -> Step:
    size, layer = net.settings.count(k.N_EMBD_PER_LAYER), net.settings.layer
    own = net.add("per_layer_inp", Columns(layer * size, (layer + 1) * size), "inp_per_layer", width=size)
    y = net.add(
        "per_layer_gated", Activation(activation_of(net), True), net.linear("per_layer_gate", "inp_gate", x, size), own
    )
    y = net.norm("per_layer_embd_out", "post_norm", net.linear("per_layer_out", "proj", y, x.width))
    return net.add("pe_out", Sum(), y, x)


def _side_by_side(net: Net, x: Step, mixer: Callable[[Net, Step], Step], add: Sum) -> Step:
    normed = net.norm("attn_norm", "attn_norm", x)
    mixed = mixer(net, net.norm("attn_norm_2", "attn_norm_2", x) if net.has("attn_norm_2") else normed)
    fed = feed_forward(net, net.norm("ffn_norm", "ffn_norm", x) if net.has("ffn_norm") else normed, x)
    return net.add("ffn_residual", add, mixed, fed, x)


def _in_turn(net: Net, x: Step, mixer: Callable[[Net, Step], Step] | None, add: Sum, norms: str) -> Step:
    is_before, is_after = norms in ("pre", "sandwich"), norms in ("post", "sandwich")
    if mixer:
        y = mixer(net, net.norm("attn_norm", "attn_norm", x) if is_before else x)
        x = net.add("ffn_inp", add, net.norm("attn_post_norm", "post_attention_norm", y) if is_after else y, x)
    if mixer and not (net.has("ffn_down") or net.has("ffn_gate_inp")):
        return x
    tensor = next(filter(net.has, ("ffn_norm", "post_attention_norm" if mixer else "attn_norm")), "ffn_norm")
    y = feed_forward(net, net.norm("ffn_norm", tensor, x) if is_before else x, x)
    return net.add("ffn_residual", add, net.norm("ffn_post_norm", "post_ffw_norm", y) if is_after else y, x)


def _layer(net: Net, x: Step, direction: Weight | None) -> Step:
    mixer = next((block for tensor, block in _MIXERS.items() if net.has(tensor)), None)
    norms, add = net.settings.choice(net.decoder.norms), Sum(net.settings.number(k.RESIDUAL_SCALE))
    x = _side_by_side(net, x, mixer, add) if mixer and norms == "parallel" else _in_turn(net, x, mixer, add, norms)
    if net.has("inp_gate"):
        x = _with_per_layer_input(net, net.rename(x, "pe_in"))
    if net.has("layer_output_scale"):
        x = net.add("out_scaled", Scale(weight=net.weight("layer_output_scale", 1)), x)
    if direction and isinstance(x.op, Sum):
        x = replace(x, op=replace(x.op, direction=direction))
    elif direction:
        x = net.add("l_out", Sum(direction=direction), x)
    return net.rename(x, "l_out")


def _head(net: Net, x: Step) -> list[Step]:
    s, first = net.settings, len(net.steps)
    x = net.norm("result_norm", s.record.output_norm, x)
    if net.has("output"):
        x = net.linear("result_output_raw", "output", x)
    else:  # an adapter's change to the embedding leaves the output as it is
        tied = net.weights.by_name["token_embd.weight"]
        op = Linear(tied, net.optional("output.bias", tied.matrix.rows))
        x = net.add("result_output_raw", op, x, width=tied.matrix.rows)
    scale, cap = s.number(k.LOGIT_SCALE) ** (-1 if net.decoder.divides_logits else 1), s.number(k.FINAL_CAP)
    if scale != 1 or cap:
        net.add(LOGITS, Scale(scale, cap=cap), x)
    else:
        net.rename(x, LOGITS)
    return list(net.steps.values())[first:]


def decoder(net: Net, directions: Mapping[int, Weight]) -> list[Step]:
    """Gives the steps of the head. `directions` are those of a control vector, by layer."""
    layers, x = net.settings.reading.layers, _input(net)
    if net.has("per_layer_token_embd"):
        _per_layer_inputs(net, x, len(layers))
    for layer in layers:
        net.enter(layer)
        x = _layer(net, x, directions.get(layer))
    net.enter(None)
    return _head(net, x)
