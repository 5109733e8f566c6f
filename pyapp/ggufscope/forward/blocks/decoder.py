"""A whole decoder: the embedding, each layer around its blocks, and the head."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from ggufscope.arch import keys as k
from ggufscope.forward.blocks import altup, attention, per_layer, states
from ggufscope.forward.blocks.feed_forward import feed_forward
from ggufscope.forward.blocks.net import Net
from ggufscope.forward.ops.pointwise import Scale, Sum
from ggufscope.forward.ops.products import Linear
from ggufscope.forward.plan import LOGITS, Step
from ggufscope.forward.weights import Weight


def _attention_beside_mamba(net: Net, x: Step) -> Step:
    return net.add("mixer_out", Sum(), attention.attention(net, x), states.mamba2(net, x, "ssm_out"))


# By the tensors that only it has. They have been held against the keys or config.json before.
_MIXERS: dict[str, Callable[[Net, Step], Step]] = {
    "attn_output ssm_out": _attention_beside_mamba,
    "attn_kv_a_mqa": attention.latent_attention,
    "attn_output": attention.attention,
    "shortconv.conv.weight": states.short_convolution,
    "ssm_x": states.mamba,
    "ssm_d.": states.mamba2,
    "ssm_out": states.delta_net,
}
_FFN_NORMS = ("ffn_norm", "ffn_norm.", "attn_output_norm", "post_attention_norm")
_POST_NORMS = {"attn": ("post_attention_norm", "attn_output_norm"), "ffn": ("post_ffw_norm", "layer_output_norm")}


def _input(net: Net) -> Step:
    n_embd = net.settings.count(k.N_EMBD)
    x = net.embed("embd", "token_embd", n_embd)
    if (scale := n_embd**0.5 if net.decoder.scales_embedding else net.settings.number(k.EMBEDDING_SCALE)) != 1:
        x = net.add("inp_scaled", Scale(scale), x)
    if net.has("position_embd"):
        x = net.add("inpL", Sum(), net.embed("pos_embd", "position_embd", n_embd, by_position=True), x)
    if net.decoder.norms_embedding:
        return net.norm("inp_norm", None, x)
    is_normed = net.has("token_embd_norm") and net.settings.record.output_norm != "token_embd_norm"
    return net.norm("inp_norm", "token_embd_norm", x) if is_normed else x


def _feeds_forward(net: Net) -> bool:
    return net.has("ffn_down") or net.has("ffn_gate_inp")


def _side_by_side(net: Net, x: Step, mixer: Callable[[Net, Step], Step]) -> Step:
    normed = net.norm("attn_norm", "attn_norm", x)
    mixed = mixer(net, net.norm("attn_norm_2", "attn_norm_2", x) if net.has("attn_norm_2") else normed)
    fed = feed_forward(net, net.norm("ffn_norm", "ffn_norm", x) if net.has("ffn_norm") else normed, x, x)
    return net.add("ffn_residual", _residual(net, 0), mixed, fed, x)


def _post_norm(net: Net, block: str, y: Step) -> Step:
    usual, other = _POST_NORMS[block]
    epsilon = net.settings.choice(net.decoder.post_norm_epsilon)
    return net.norm(f"{block}_post_norm", other if net.has(other) else usual, y, epsilon=epsilon)


def _residual(net: Net, block: int) -> Sum:
    """For the layer's first or second block."""
    if not net.decoder.scales_by_depth:
        return Sum(net.settings.number(k.RESIDUAL_SCALE))
    terms = 2 * net.settings.layer + block + 2
    return Sum(terms**-0.5, kept=(1 - 1 / terms) ** 0.5)


def _in_turn(net: Net, x: Step, mixer: Callable[[Net, Step], Step] | None, norms: str) -> Step:
    is_before, is_after, layer_input = norms in ("pre", "sandwich"), norms in ("post", "sandwich"), x
    if mixer:
        y = mixer(net, net.norm("attn_norm", "attn_norm", x) if is_before else x)
        x = net.add("ffn_inp", _residual(net, 0), _post_norm(net, "attn", y) if is_after else y, x)
    if mixer and not _feeds_forward(net):
        return x
    tensor = next(filter(net.has, _FFN_NORMS if mixer else ("ffn_norm", "attn_norm")), "ffn_norm")
    y = feed_forward(net, net.norm("ffn_norm", tensor, x) if is_before else x, x, layer_input)
    return net.add("ffn_residual", _residual(net, 1), _post_norm(net, "ffn", y) if is_after else y, x)


def _layer(net: Net, x: Step, direction: Weight | None) -> Step:
    mixer = next((block for tensors, block in _MIXERS.items() if all(map(net.has, tensors.split()))), None)
    if net.settings.record.empty_layers and not net.has("ffn_down"):
        return net.add("l_out", Sum(), x)
    norms = net.settings.choice(net.decoder.norms)
    x = _side_by_side(net, x, mixer) if mixer and norms == "parallel" else _in_turn(net, x, mixer, norms)
    if net.has("inp_gate"):
        x = net.rename(x, "pe_in")
        x = net.add("pe_out", Sum(), per_layer.gated_input(net, x, "per_layer_embd_out"), x)
    if net.decoder.adds_embedding:
        skip = net.add("embd_skip", Scale(weight=net.weight("layer_output_scale", 1)), "inp_norm")
        x = net.add("l_out", Sum(), skip, x)
    elif net.has("layer_output_scale"):
        x = net.add("out_scaled", Scale(weight=net.weight("layer_output_scale", 1)), x)
    direction = None if mixer and not (net.decoder.steers_mixers or _feeds_forward(net)) else direction
    if direction and isinstance(x.op, Sum):
        x = replace(x, op=replace(x.op, direction=direction))
    elif direction:
        x = net.add("l_out", Sum(direction=direction), x)
    return net.rename(x, "l_out")


def _head(net: Net, x: Step) -> list[Step]:
    s, first = net.settings, len(net.steps)
    if net.has("altup_unembd_proj"):
        x = altup.merged(net, x)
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
        per_layer.embedding(net, x, len(layers))
    if has_streams := net.has("altup_proj"):
        x = altup.spread(net, x)
    for layer in layers:
        net.enter(layer)
        x = (altup.layer if has_streams else _layer)(net, x, directions.get(layer))
    net.enter(None)
    return _head(net, x)
