"""Blocks that carry a state in place of K and V."""

import numpy as np

from ggufscope.arch import keys as k
from ggufscope.arch.transforms import parts_of
from ggufscope.forward.blocks.net import Net
from ggufscope.forward.ops.pointwise import Columns, Gate
from ggufscope.forward.ops.states import Convolution, DeltaRule, SelectiveScan
from ggufscope.forward.plan import Step

_L2_EPSILON = 1e-6  # transformers'; llama.cpp takes that of the norms
_TIMES = Gate("no activation")


def _convolution(net: Net, role: str, x: Step) -> Step:
    kernel = net.weight("ssm_conv1d", x.width, net.settings.count(k.D_CONV))
    return net.add(role, Convolution(kernel, net.optional("ssm_conv1d.bias", x.width)), x)


def _require_silu(net: Net) -> None:
    if not net.settings.is_gguf and (name := net.settings.field("mamba_hidden_act hidden_act", "silu")) not in (
        "silu",
        "swish",
    ):
        raise net.settings.refuse(f"the activation {name!r} is not implemented in a layer with a state")


def mamba(net: Net, x: Step) -> Step:
    s = net.settings
    _require_silu(net)
    inner, state = s.count(k.D_INNER), s.count(k.D_STATE)
    u, gate = net.linears("ssm_in", x, ssm_in=inner, ssm_z=inner)
    u = _convolution(net, "ssm_conv", u)
    parts = net.linears("ssm_x", u, ssm_dt_in=s.count(k.DT_RANK), ssm_b=state, ssm_c=state)
    if net.has("ssm_dt_norm"):
        tensors = ("ssm_dt_norm", "ssm_b_norm", "ssm_c_norm")
        parts = [net.norm(f"{part.role}_normed", tensor, part) for part, tensor in zip(parts, tensors, strict=True)]
    elif s.reading.reads("ssm.dt_b_c_rms") and s.value("ssm.dt_b_c_rms"):
        parts = [net.norm(f"{part.role}_normed", None, part, epsilon=s.field("mixer_rms_eps")) for part in parts]
    scan = SelectiveScan(1, net.weight("ssm_a.", inner, state), net.weight("ssm_d.", inner))
    y = net.add("ssm_scan", scan, u, net.linear("ssm_dt", "ssm_dt", parts[0], inner), *parts[1:])
    return net.linear("attn_out", "ssm_out", net.add("ssm_gated", Gate("SiLU"), y, gate), x.width)


def mamba2(net: Net, x: Step, role: str = "attn_out") -> Step:
    s = net.settings
    _require_silu(net)
    inner, n_head, n_group = s.count(k.D_INNER), s.count(k.DT_RANK), s.count(k.N_GROUP)
    if inner % n_head or n_head % n_group:
        raise s.refuse(f"its {inner} channels do not divide into {n_head} heads in {n_group} groups")
    states = n_group * s.count(k.D_STATE)
    gate, mixed, dt = net.linears("ssm_in", x, ssm_z=inner, ssm_in=inner + 2 * states, ssm_dt=n_head)
    mixed = _convolution(net, "ssm_conv", mixed)
    ends = {"ssm_x": (0, inner), "ssm_b": (inner, inner + states), "ssm_c": (inner + states, mixed.width)}
    u, b, c = (net.add(role, Columns(start, stop), mixed, width=stop - start) for role, (start, stop) in ends.items())
    low, high = s.field("time_step_limit mamba_dt_limit", (0, np.inf))
    a, d, dt_bias = (net.weight(name, n_head) for name in ("ssm_a.", "ssm_d.", "ssm_dt.bias"))
    y = net.add("ssm_scan", SelectiveScan(n_group, a, d, dt_bias, (low, high)), u, dt, b, c)
    y = net.add("ssm_gated", Gate("SiLU"), y, gate)
    if net.has("ssm_norm"):
        y = net.norm("ssm_norm", "ssm_norm", y, inner // n_group)
    return net.linear(role, "ssm_out", y, x.width)


def delta_net(net: Net, x: Step) -> Step:
    s = net.settings
    _require_silu(net)
    inner, n_head, n_key_head, key_size = map(s.count, (k.D_INNER, k.DT_RANK, k.N_GROUP, k.D_STATE))
    if inner % n_head or n_head % n_key_head:
        raise s.refuse(f"its {inner} channels do not divide into {n_head} value heads on {n_key_head} key heads")
    widths = {"attn_qkv": 2 * n_key_head * key_size + inner, "attn_gate": inner}
    net.split("ssm_in" if net.has("ssm_in") else "attn_qkvz", "attn_qkvz", **widths)
    net.split("attn_qkv_gate", "", **widths)
    mixed = net.linear("linear_attn_qkv_mixed", "attn_qkv", x, widths["attn_qkv"])
    gate = net.linear("z", "attn_gate", x, inner)
    if net.has("ssm_ba"):  # by key head
        rows = zip(("beta", "alpha"), parts_of(2 * n_head, [n_head, n_head], n_key_head), strict=True)
        beta, alpha = (net.linear(role, "ssm_ba", x, 2 * n_head, keep) for role, keep in rows)
    else:
        net.split("ssm_beta_alpha", ssm_beta=n_head, ssm_alpha=n_head)
        beta, alpha = (net.linear(role, f"ssm_{role}", x, n_head) for role in ("beta", "alpha"))
    epsilon = s.number(k.RMS_EPSILON) if s.is_gguf else _L2_EPSILON
    each_head = (net.weight(name, n_head) for name in ("ssm_a.", "ssm_dt.bias"))
    rule = DeltaRule(n_key_head, key_size, net.decoder.tiled_value_heads, epsilon, *each_head)
    y = net.add("delta_rule", rule, _convolution(net, "conv_output_silu", mixed), alpha, beta, width=inner)
    y = net.add("final_output", Gate("SiLU"), net.norm("ssm_norm", "ssm_norm", y, inner // n_head), gate)
    return net.linear("attn_out", "ssm_out", y, x.width)


def short_convolution(net: Net, x: Step) -> Step:
    b, c, u = net.linears("shortconv.in_proj.weight", x, conv_b=x.width, conv_c=x.width, conv_x=x.width)
    kernel = net.weight("shortconv.conv.weight", x.width, net.settings.count(k.L_CACHE))
    convolution = Convolution(kernel, net.optional("shortconv.conv.bias", x.width), with_silu=False)
    y = net.add("conv", convolution, net.add("conv_bx", _TIMES, u, b))
    return net.linear("attn_out", "shortconv.out_proj.weight", net.add("conv_gated", _TIMES, y, c), x.width)
