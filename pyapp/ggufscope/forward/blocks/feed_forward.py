"""Plain, gated and routed feed-forward."""

import numpy as np

from ggufscope.arch import keys as k
from ggufscope.arch.settings.record import SIGMOID, SOFTMAX, SQRT_SOFTPLUS, TANH_GELU
from ggufscope.forward.blocks.net import Net
from ggufscope.forward.ops.pointwise import Activation, ClampedSwiglu, Gate, LimitedGlu, Scale, Sparsity, Sum, Xielu
from ggufscope.forward.ops.products import ExpertLinear
from ggufscope.forward.ops.routing import AFTER_TOP_K, BY_LOGITS, ExpertWeights, Mixture, SparseMixer, TopK, Weighted
from ggufscope.forward.plan import Step
from ggufscope.forward.weights import Weight, in_memory
from ggufscope.text import quoted

_ACTIVATIONS = {
    **dict.fromkeys(("silu", "swish"), "SiLU"),
    **dict.fromkeys((TANH_GELU, "gelu_new", "gelu_fast", "gelu_accurate", "gelu_python_tanh"), "GELU (tanh)"),
    **dict.fromkeys(("gelu", "gelu_python"), "GELU (erf)"),
    "quick_gelu": "quick GELU",
    "relu": "ReLU",
    "relu2": "ReLU²",
    "sigmoid": "sigmoid",
}
# By the architecture's activation: llama.cpp's name for the step, without a gate and with one.
ACTIVATION_STEPS = {
    "SiLU": ("silu", "swiglu"),
    "GELU (tanh)": ("gelu", "geglu"),
    "GELU (erf)": ("gelu_erf", "geglu_erf"),
    "ReLU": ("relu", "reglu"),
    "ReLU²": ("sqr(relu)", "gate_par"),
}
_SPARSITY = "activation_sparsity_scale"
_GATINGS = {SOFTMAX: "softmax", SIGMOID: "sigmoid", 3: AFTER_TOP_K, SQRT_SOFTPLUS: "the root of softplus"}


def activation_of(net: Net) -> str:
    name = net.decoder.activation or str(net.settings.value(k.ACTIVATION))
    if name not in _ACTIVATIONS:
        raise net.settings.refuse(f"the activation {quoted(name)} is not implemented")
    return _ACTIVATIONS[name]


def _learned(net: Net, key: str) -> Weight:
    """A number that a checkpoint has as a tensor, and a GGUF among its keys."""
    return in_memory(key, np.array([net.settings.number(key)])) if net.settings.is_gguf else net.weight(key, 1)


def _activate(net: Net, prefix: str, *inputs: Step) -> Step:
    s, is_gated = net.settings, len(inputs) > 1
    if s.record.settings.activation == "xielu" == s.value(k.ACTIVATION):
        return net.add(f"{prefix}_xielu", Xielu(*(_learned(net, key) for key in k.XIELU)), *inputs)
    if (deviations := s.number(_SPARSITY) if _SPARSITY in s.record.settings.meant else -np.inf) > -np.inf:
        inputs = net.add(f"{prefix}_gate_sparse", Sparsity(deviations, ddof=int(s.is_gguf)), inputs[0]), *inputs[1:]
    usual = _ACTIVATIONS.get(net.decoder.activation or net.settings.record.settings.activation or "", "SiLU")
    role = f"{prefix}_{ACTIVATION_STEPS[usual][is_gated]}"
    if clamped := net.settings.choice(net.decoder.swiglu_oai):
        return net.add(f"{role}_oai", ClampedSwiglu(*clamped), *inputs)
    if is_gated and (limit := s.number(k.SWIGLU_CLAMP if prefix == "ffn_moe" else k.SHARED_CLAMP)) > 1e-6:
        return net.add(f"{role}_limited", LimitedGlu(activation_of(net), limit, net.decoder.clamps_before), *inputs)
    return net.add(role, Activation(activation_of(net), is_gated), *inputs)


def _part(net: Net, suffix: str) -> int:
    """Takes a fused gate and up apart, and gives the width of each."""
    width, gate, up = net.shape(f"ffn_down{suffix}")[-1], f"ffn_gate{suffix}", f"ffn_up{suffix}"
    is_in_up = net.has(up) and net.shape(up)[-2] == 2 * width
    net.split(up if is_in_up else f"ffn_gate_up{suffix}", f"ffn_gate_up{suffix}", **{gate: width, up: width})
    return width


def dense(net: Net, x: Step, role: str = "ffn_out", prefix: str = "ffn", suffix: str = "") -> Step:
    width = _part(net, suffix)
    halves = ("gate", "up") if net.has(f"ffn_gate{suffix}") else ("up",)
    inputs = [net.linear(f"{prefix}_{half}", f"ffn_{half}{suffix}", x, width) for half in halves]
    y = _activate(net, prefix, *inputs)
    y = net.norm("ffn_sub_norm", "ffn_sub_norm", y) if net.has("ffn_sub_norm") else y
    return net.linear(role, f"ffn_down{suffix}", y, x.width)


def _route(net: Net, x: Step) -> tuple[Step, Step]:
    """The chosen experts, and their weights."""
    s, n_expert, n_used = net.settings, net.shape("ffn_gate_inp")[0], net.settings.count(k.N_EXPERT_USED)
    gating = AFTER_TOP_K if net.decoder.softmax_after_top_k else _GATINGS.get(s.number(k.GATING))
    n_groups = int(s.number(k.N_EXPERT_GROUPS))
    # transformers chooses among the groups even if there is only one.
    n_groups_used = s.count(k.N_GROUPS_USED) if n_groups > 1 or not s.is_gguf else 1
    if not gating:
        raise s.refuse(f"{s.named(k.GATING)} names a gating that is not implemented")
    if n_groups < 1 or n_expert % n_groups or n_used > n_expert // n_groups * min(n_groups_used, n_groups):
        raise s.refuse(f"{n_used} of {n_expert} experts cannot be chosen from {n_groups_used} of {n_groups} groups")
    logits = net.linear("ffn_moe_logits", "ffn_gate_inp", x, n_expert)
    bias = net.optional("exp_probs_b.bias", n_expert) or net.optional("exp_probs_b.", n_expert)
    top_k = TopK(
        n_used,
        BY_LOGITS if net.decoder.biases_logits else gating,
        bias,
        n_groups,
        n_groups_used,
        s.choice(net.decoder.group_rank),
    )
    chosen = net.add("ffn_moe_topk", top_k, logits, width=n_used)
    if (jitter := s.choice(net.decoder.sparse_mixer)) is not None:
        return chosen, net.add("ffn_moe_weights", SparseMixer(jitter), logits, chosen, width=n_used)
    each_scale = net.optional("ffn_down_exps.scale", n_expert)
    weighting = ExpertWeights(gating, bool(s.value(k.WEIGHTS_NORM)), s.number(k.WEIGHTS_SCALE), each_scale)
    return chosen, net.add("ffn_moe_weights", weighting, logits, chosen, width=n_used)


def routed(net: Net, x: Step, router_input: Step) -> Step:
    (chosen, weights), n_embd, width = _route(net, router_input), x.width, _part(net, "_exps")
    n_expert = net.shape("ffn_gate_inp")[0]

    def through(name: str, x: Step, outputs: int, inputs: int) -> Step:
        weight = net.weight(f"ffn_{name}_exps", n_expert, outputs, inputs)
        op = ExpertLinear(weight, net.optional(f"ffn_{name}_exps.bias", n_expert, outputs))
        return net.add(f"ffn_moe_{name}", op, x, chosen, width=chosen.width * outputs)

    if is_before := net.decoder.weights_before_experts:
        x = net.add("ffn_moe_weighted", Weighted(), x, weights, width=chosen.width * n_embd)
    halves = [through(half, x, width, n_embd) for half in (("gate", "up") if net.has("ffn_gate_exps") else ("up",))]
    each = through("down", _activate(net, "ffn_moe", *halves), n_embd, width)
    return net.add("ffn_moe_out", Mixture(chosen.width), each, *[weights] * (not is_before), width=n_embd)


def _dense_beside_routed(net: Net, x: Step, stream: Step) -> Step:
    """Each of the two has its own norms, and so has the router."""
    first = net.norm("ffn_mlp", "post_ffw_norm_1", dense(net, x, "ffn_down"))
    scale = Scale(stream.width**-0.5, net.weight("ffn_gate_inp.scale", stream.width))
    router_input = net.add("ffn_moe_inp", scale, net.norm("ffn_moe_norm", None, stream))
    second = routed(net, net.norm("ffn_norm_2", "pre_ffw_norm_2", stream), router_input)
    return net.add("ffn_out", Sum(), first, net.norm("ffn_moe", "post_ffw_norm_2", second))


def _shared(net: Net, x: Step) -> Step:
    y = dense(net, x, "ffn_shexp", "ffn_shexp", "_shexp")
    if not net.has("ffn_gate_inp_shexp"):
        return y
    return net.add("ffn_shexp_gated", Gate(), y, net.linear("ffn_shexp_gate_inp", "ffn_gate_inp_shexp", x, 1))


def feed_forward(net: Net, x: Step, stream: Step, layer_input: Step) -> Step:
    """`stream` is `x` before its norm."""
    if not net.has("ffn_gate_inp"):
        return dense(net, x)
    if net.has("post_ffw_norm_1"):
        return _dense_beside_routed(net, x, stream)
    if net.has("ffn_norm_exps"):
        first, own = dense(net, x, "ffn_down"), net.norm("ffn_norm_exps", "ffn_norm_exps", layer_input)
        return net.add("ffn_out", Sum(), first, routed(net, own, own))
    if net.has("ffn_down"):
        both = net.add("ffn_sum", Sum(), dense(net, x, "ffn_down"), routed(net, x, x))
        return net.add("ffn_out", Scale(net.decoder.beside_dense), both)
    router_input = layer_input if net.decoder.routes_by_layer_input else x
    if net.has("ffn_latent_down"):
        y = routed(net, net.linear("ffn_latent_down", "ffn_latent_down", x), router_input)
        y = net.linear("ffn_latent_up", "ffn_latent_up", y, x.width)
    else:
        y = routed(net, x, router_input)
    if not net.has("ffn_down_shexp"):
        return y
    if net.settings.choice(net.decoder.averages_shared):
        return net.add("ffn_out", Scale(0.5), net.add("ffn_sum", Sum(), _shared(net, x), y))
    return net.add("ffn_out", Sum(), _shared(net, x), y)
