"""The blocks that mix tokens: attention, and the recurrent and convolutional blocks that stand in for it."""

from dataclasses import dataclass

from ggufscope.arch.tensor_names import DELTA_RATES
from ggufscope.graph.flow import Flow, Node

_IN_ATTENTION = ("attn_sinks", "attn_rel_b", "attn_rot_embd", "attn_mask")
_TOKEN_SHIFT = [f"time_mix_lerp_{part}" for part in ("x", "w", "k", "v", "r", "g", "fused")]
_IN_WKV = [
    f"time_mix_{part}"
    for part in ("first", "decay", "decay_w1", "decay_w2", "w0", "w1", "w2", "a0", "a1", "a2", "v0", "v1", "v2")
] + ["time_mix_k_k", "time_mix_k_a", "time_mix_r_k"]


@dataclass(frozen=True)
class Heads:
    query: int | None
    shared: int | None  # heads of K and V
    borrowed: bool  # whether an earlier layer has the K and V that this one may lack


def _heads_note(heads: Heads, query: Node | None, key: Node | None) -> str:
    if not heads.query:
        return ""
    shared = heads.shared or heads.query
    agrees = not (query and key and query.width and key.width) or query.width * shared == key.width * heads.query
    return f"{heads.query} heads" + (f", {shared} of K and V" if agrees and shared != heads.query else "")


def attention(flow: Flow, x: Node, heads: Heads) -> Node | None:
    if flow.pool.has("attn_kv_a_mqa"):
        return _latent_attention(flow, x)
    if flow.pool.has("attn_kv"):
        return _one_head_attention(flow, x)
    if not flow.pool.has("attn_q", "attn_qkv"):
        return None
    value: Node | None
    if fused := flow.step("attn_qkv", x):
        query, key, value = flow.step("attn_q_norm", fused), flow.step("attn_k_norm", fused), fused
        for part in filter(None, (query, key)):
            part.width = None  # each takes only its share
    else:
        query, key = flow.branch(x, "attn_q", "attn_q_norm"), flow.branch(x, "attn_k", "attn_k_norm")
        value = flow.step("attn_v", x)
        if heads.borrowed and not key and not value:
            value = flow.port("K, V of an earlier layer")
    narrower = query and key and query.width and key.width and key.width < query.width
    grouped = narrower or (heads.query and heads.shared and heads.shared < heads.query)
    title = "Grouped attention" if grouped else "Attention"
    core = flow.holder(title, "attention", flow.pool.take(*_IN_ATTENTION), query, key, value)
    core.note = _heads_note(heads, query, key)
    return flow.chain(flow.combine("×", core, flow.step("attn_gate", x)), "attn_sub_norm", "attn_output")


def _latent_attention(flow: Flow, x: Node) -> Node:
    query = flow.chain(x, "attn_q", "attn_q_a", "attn_q_a_norm", "attn_q_b")
    compressed = flow.chain(x, "attn_kv_a_mqa")
    latent = flow.chain(compressed, "attn_kv_a_norm", "attn_kv_b")
    # With separate halves, the heads attend in the latent space: K's half is applied to Q, and V's to the result.
    core = flow.holder("Latent attention", "attention", [], flow.chain(query, "attn_k_b"), latent)
    core.modules = flow.pool.take(*_IN_ATTENTION)
    if latent is not compressed:
        flow.link(compressed, core, "side")  # the rotary part of K
    return flow.chain(flow.combine("×", flow.chain(core, "attn_v_b"), flow.step("attn_gate", x)), "attn_output")


def _one_head_attention(flow: Flow, x: Node) -> Node:
    """As in DeepSeek V4, where one head holds both keys and values."""
    inputs = flow.chain(x, "attn_q_a", "attn_q_a_norm", "attn_q_b"), flow.chain(x, "attn_kv", "attn_kv_a_norm")
    core = flow.holder("Attention", "attention", flow.pool.take(*_IN_ATTENTION), *inputs)
    return flow.chain(core, "attn_output_a", "attn_output_b")


def cross_attention(flow: Flow, x: Node) -> Node:
    memory = flow.port("encoder output", "m")
    inputs = [flow.step("cross_attn_q", x), flow.step("cross_attn_k", memory), flow.step("cross_attn_v", memory)]
    core = flow.holder("Cross-attention", "attention", flow.pool.take("cross_attn_rel_b"), *inputs)
    return flow.chain(core, "cross_attn_output")


def _linear_attention(flow: Flow, x: Node) -> Node:
    """The gated delta rule, as in Qwen3-Next and Kimi Linear."""
    inputs = [flow.branch(x, f"attn_{part}", f"ssm_conv1d_{part}") for part in "qkv"]
    fused = flow.step("attn_qkv", x) or flow.step("attn_qkv_gate", x) or flow.step("ssm_in", x)
    inputs.append(fused and flow.chain(fused, "ssm_conv1d"))
    inputs += [flow.branch(x, "ssm_f_a", "ssm_f_b"), *(flow.step(name, x) for name in DELTA_RATES)]
    core = flow.holder("Linear attention", "state space", flow.pool.take("ssm_a", "ssm_dt"), *inputs)
    normed = flow.chain(core, "ssm_norm")
    gate = flow.step("attn_gate", x) or flow.branch(x, "ssm_g_a", "ssm_g_b") or fused
    return flow.chain(flow.combine("×", normed, gate), "ssm_out", "attn_output")


def _mamba(flow: Flow, x: Node) -> Node:
    projected = flow.chain(x, "ssm_in")
    convolved = flow.chain(projected, "ssm_conv1d")
    inputs: list[Node | None] = [convolved]
    if selection := flow.step("ssm_x", convolved):  # Mamba 2 gets these from its first matrix instead
        norms = [flow.step(f"ssm_{part}_norm", selection) for part in ("dt", "b", "c")]
        for norm in filter(None, norms):
            norm.width = None  # each takes only its share
        inputs += [flow.step("ssm_dt", norms[0] or selection), norms[1] or selection, norms[2] or selection]
    core = flow.holder("Selective scan", "state space", flow.pool.take("ssm_a", "ssm_d", "ssm_dt"), *inputs)
    gated = flow.node("operation", "×", core)
    flow.link(projected, gated, "side")
    return flow.chain(gated, "ssm_norm", "ssm_out")


def _rwkv(flow: Flow, x: Node) -> Node:
    # Version 6 shifts tokens with the two matrices that version 7 uses for its decay.
    own = () if flow.pool.has("time_mix_w0") else ("time_mix_w1", "time_mix_w2")
    shifted = flow.holder("Token shift", "state space", flow.pool.take(*_TOKEN_SHIFT, *own), x)
    shifted.width = x.width
    inputs = [flow.step(f"time_mix_{part}", shifted) for part in ("receptance", "key", "value")]
    core = flow.holder("WKV recurrence", "state space", flow.pool.take(*_IN_WKV), *inputs, shifted)
    normed = flow.chain(core, "time_mix_ln")
    gate = flow.step("time_mix_gate", shifted) or flow.branch(shifted, "time_mix_g1", "time_mix_g2")
    return flow.chain(flow.combine("×", normed, gate), "time_mix_output")


def _short_convolution(flow: Flow, x: Node) -> Node:
    projected = flow.chain(x, "shortconv.in_proj")
    gated = flow.node("operation", "×", flow.chain(flow.node("operation", "split, ×", projected), "shortconv.conv"))
    flow.link(projected, gated, "side")
    return flow.chain(gated, "shortconv.out_proj")


# A block is recognised by any of these GGUF names. The first that matches decides.
_RECURRENT = [
    (DELTA_RATES, _linear_attention),
    (("ssm_in",), _mamba),
    (("time_mix_key",), _rwkv),
    (("shortconv.in_proj",), _short_convolution),
]
GGUF_NAMES = ("attn_q", "attn_qkv", "attn_kv", "attn_kv_a_mqa", *(sign for signs, _ in _RECURRENT for sign in signs))


def mixers(flow: Flow, x: Node, heads: Heads) -> list[Node]:
    """The result of each block. Falcon-H1 runs two side by side."""
    recurrent = next((wire(flow, x) for signs, wire in _RECURRENT if flow.pool.has(*signs)), None)
    return [result for result in (recurrent, attention(flow, x, heads)) if result]
