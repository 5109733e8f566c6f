"""Plain, gated and routed feed-forward."""

from ggufscope.arch import keys as k
from ggufscope.arch.settings.record import SIGMOID, SOFTMAX, SQRT_SOFTPLUS, TANH_GELU
from ggufscope.forward.blocks.net import Net
from ggufscope.forward.ops.pointwise import Activation, ClampedSwiglu, Gate, Scale, Sum
from ggufscope.forward.ops.products import ExpertLinear
from ggufscope.forward.ops.routing import AFTER_TOP_K, ExpertWeights, Mixture, TopK, Weighted
from ggufscope.forward.plan import Step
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
_GATINGS = {SOFTMAX: "softmax", SIGMOID: "sigmoid", 3: AFTER_TOP_K, SQRT_SOFTPLUS: "the root of softplus"}


def activation_of(net: Net) -> str:
    name = net.decoder.activation or str(net.settings.value(k.ACTIVATION))
    if name not in _ACTIVATIONS:
        raise net.settings.refuse(f"the activation {quoted(name)} is not implemented")
    return _ACTIVATIONS[name]


def _activate(net: Net, prefix: str, *inputs: Step) -> Step:
    is_gated = len(inputs) > 1
    usual = _ACTIVATIONS.get(net.decoder.activation or net.settings.record.settings.activation or "", "SiLU")
    role = f"{prefix}_{ACTIVATION_STEPS[usual][is_gated]}"
    if clamped := net.settings.choice(net.decoder.swiglu_oai):
        return net.add(f"{role}_oai", ClampedSwiglu(*clamped), *inputs)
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
    return net.linear(role, f"ffn_down{suffix}", _activate(net, prefix, *inputs), x.width)


def _route(net: Net, x: Step) -> tuple[Step, Step]:
    """The chosen experts, and their weights."""
    s, n_expert, n_used = net.settings, net.settings.count(k.N_EXPERT), net.settings.count(k.N_EXPERT_USED)
    gating = AFTER_TOP_K if net.decoder.softmax_after_top_k else _GATINGS.get(s.number(k.GATING))
    n_groups = int(s.number(k.N_EXPERT_GROUPS))
    n_groups_used = s.count(k.N_GROUPS_USED) if n_groups > 1 else 1
    if not gating:
        raise s.refuse(f"{s.named(k.GATING)} names a gating that is not implemented")
    if n_groups < 1 or n_expert % n_groups or n_used > n_expert // n_groups * min(n_groups_used, n_groups):
        raise s.refuse(f"{n_used} of {n_expert} experts cannot be chosen from {n_groups_used} of {n_groups} groups")
    logits = net.linear("ffn_moe_logits", "ffn_gate_inp", x, n_expert)
    bias = net.optional("exp_probs_b.bias", n_expert)
    top_k = TopK(n_used, gating, bias, n_groups, n_groups_used, s.choice(net.decoder.group_rank))
    chosen = net.add("ffn_moe_topk", top_k, logits, width=n_used)
    each_scale = net.optional("ffn_down_exps.scale", n_expert)
    weighting = ExpertWeights(gating, bool(s.value(k.WEIGHTS_NORM)), s.number(k.WEIGHTS_SCALE), each_scale)
    return chosen, net.add("ffn_moe_weights", weighting, logits, chosen, width=n_used)


def routed(net: Net, x: Step, router_input: Step) -> Step:
    (chosen, weights), n_embd, width = _route(net, router_input), x.width, _part(net, "_exps")
    n_expert = net.settings.count(k.N_EXPERT)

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


def feed_forward(net: Net, x: Step, stream: Step) -> Step:
    """`stream` is `x` before its norm."""
    if not net.has("ffn_gate_inp"):
        return dense(net, x)
    if net.has("post_ffw_norm_1"):
        return _dense_beside_routed(net, x, stream)
    y = routed(net, x, x)
    if not net.has("ffn_down_shexp"):
        return y
    shared = dense(net, x, "ffn_shexp", "ffn_shexp", "_shexp")
    if net.has("ffn_gate_inp_shexp"):
        shared = net.add(
            "ffn_shexp_gated", Gate(), shared, net.linear("ffn_shexp_gate_inp", "ffn_gate_inp_shexp", x, 1)
        )
    return net.add("ffn_out", Sum(), shared, y)
