"""The blocks that work on each token alone: dense, or a mixture of experts."""

from ggufscope.graph.flow import Flow, Node

GGUF_NAMES = ("ffn_up", "ffn_up_exps", "ffn_gate_up_exps", "channel_mix_key")


def dense(flow: Flow, x: Node, suffix: str = "") -> Node | None:
    if not flow.pool.has(f"ffn_up{suffix}", f"ffn_gate_up{suffix}"):
        return None
    gate = flow.step(f"ffn_gate{suffix}", x)
    up = flow.step(f"ffn_up{suffix}", x) or flow.chain(x, f"ffn_gate_up{suffix}")
    # Without a gate of its own, `up` may hold both halves, so the width is left for `down` to tell.
    active = flow.node("operation", "activation", gate or up)
    if gate:
        active.width = gate.width
        active = flow.combine("×", active, up)
    return flow.chain(active, "ffn_sub_norm", f"ffn_down{suffix}")


def _routed(flow: Flow, x: Node, stream: Node) -> Node | None:
    if not flow.pool.has("ffn_up_exps", "ffn_gate_up_exps"):
        return None
    # Arctic and Gemma 4 give the experts a norm of their own, beside the dense block's.
    own = flow.step("pre_ffw_norm_2", stream)
    routed_from = stream if own else None
    x = own or flow.step("ffn_norm_exps", stream) or x
    router = flow.step("ffn_gate_inp", routed_from or x)
    if router:
        router.modules += flow.pool.take("exp_probs_b")
    tokens = flow.chain(x, "ffn_latent_down")
    chosen = flow.node("operation", "choose k experts", tokens, router)
    chosen.length, chosen.width = f"{x.length} × k", tokens.width
    result = dense(flow, chosen, "_exps")
    mixed = flow.node("operation", "weighted sum", result)
    mixed.length, mixed.width = x.length, result.width if result else None
    return flow.chain(mixed, "ffn_latent_up", "post_ffw_norm_2")


def _channel_mix(flow: Flow, x: Node) -> Node:
    shifted = flow.holder("Token shift", "feed-forward", flow.pool.take("channel_mix_lerp_k", "channel_mix_lerp_r"), x)
    shifted.width = x.width
    active = flow.node("operation", "activation", flow.chain(shifted, "channel_mix_key"))
    return flow.combine("×", flow.chain(active, "channel_mix_value"), flow.step("channel_mix_receptance", shifted))


def feed_forward(flow: Flow, x: Node, stream: Node) -> Node | None:
    """`x` is the residual `stream` after the block's norm."""
    if flow.pool.has("channel_mix_key"):
        return _channel_mix(flow, x)
    routed, shared, plain = _routed(flow, x, stream), dense(flow, x, "_shexp"), dense(flow, x)
    results = [
        routed,
        shared and flow.combine("×", shared, flow.step("ffn_gate_inp_shexp", x)),
        plain and flow.chain(plain, "post_ffw_norm_1"),
    ]
    present = list(filter(None, results))
    return flow.combine("+", *present) if present else None
