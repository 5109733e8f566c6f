"""One layer: its blocks, the norms around them, and the residual stream that joins them."""

from itertools import islice

from ggufscope import jobs
from ggufscope.arch import keys as k
from ggufscope.arch.layers import Stack
from ggufscope.arch.registry import POST_NORM, architecture_name, hparams_of
from ggufscope.arch.tensor_names import component_of, module_of
from ggufscope.graph import feed_forward, mixers, widths
from ggufscope.graph.flow import Flow, Node
from ggufscope.graph.modules import Member, Pool
from ggufscope.model import Model

_POST_NORM_NAMES = {"attn_norm": "attn_output_norm", "ffn_norm": "layer_output_norm"}
_STREAM_NORMS = ("attn_norm", "ffn_norm", "post_attention_norm", "attn_output_norm", "layer_output_norm")
_NAMES_LOOKED_AT = 1000


async def pool_of(stack: Stack, numbers: list[int]) -> Pool:
    """The layers must have the same roles."""
    pool = Pool()
    for role in stack.layers[numbers[0]]:
        member = Member(role, [stack.layers[number][role] for number in numbers])
        pool.add(stack.gguf_names[role], module_of(role), member)
        await jobs.progress("Gathering a layer's tensors")
    return pool


def stream_width(pool: Pool) -> int | None:
    return next((widths.of_table(norm) for norm in map(pool.peek, _STREAM_NORMS) if norm), None)


def length_in(stack: Stack) -> str:
    return "n" if stack.tower in ("text", "decoder") else "m"


def _heads(model: Model, stack: Stack, numbers: list[int]) -> mixers.Heads:
    def count(key: str) -> int | None:
        value = hparams_of(model).count(key) if stack.tower in ("text", "decoder") else None
        if not isinstance(value, list):
            return value
        values = {value[number] if number < len(value) else None for number in numbers}
        return values.pop() if len(values) == 1 else None

    keys = [role for role, gguf_name in stack.gguf_names.items() if gguf_name == "attn_k"]
    earlier = (layer for number, layer in stack.layers.items() if number < numbers[0])
    borrowed = model.is_whole and any(role in layer for layer in earlier for role in keys)
    return mixers.Heads(count(k.N_HEAD), count(k.N_HEAD_KV), borrowed)


def _normalises_last(model: Model) -> bool:
    stated = model.get("config.do_layer_norm_before") is False or model.get("config.do_stable_layer_norm") is False
    return stated or architecture_name(model) in POST_NORM


def _settle_norms(model: Model, pool: Pool) -> None:
    """Architectures disagree on what the names of norms mean; the set that a layer has tells which is meant."""
    if _normalises_last(model):
        for old, new in {**_POST_NORM_NAMES, "cross_attn_norm": "cross_attn_output_norm"}.items():
            pool.rename(old, new)
    elif pool.has("attn_norm") and pool.has("ffn_norm"):
        if pool.has("attn_output_norm"):  # Grok
            pool.rename("attn_output_norm", "post_attention_norm")
            pool.rename("layer_output_norm", "post_ffw_norm")
    elif pool.has("attn_norm") and not pool.has("post_ffw_norm"):
        pool.rename("post_attention_norm", "ffn_norm")  # gpt-oss, Qwen3-Next
        pool.rename("attn_output_norm", "ffn_norm")  # DBRX
        if pool.has("channel_mix_key"):
            pool.rename("attn_norm_2", "ffn_norm")


def _is_parallel(model: Model, pool: Pool) -> bool:
    """Whether attention and feed-forward both read the layer's input."""
    if not (pool.has(*mixers.GGUF_NAMES) and pool.has(*feed_forward.GGUF_NAMES) and pool.has("attn_norm")):
        return False
    if k.PARALLEL_RESIDUAL in (hparams := hparams_of(model)).required:
        return hparams.get(k.PARALLEL_RESIDUAL) is not False
    other_norms = any(component_of(name) == "norm" for name in islice(pool.unnamed(), _NAMES_LOOKED_AT))
    return model.is_whole and not (pool.claimants("ffn_norm") or pool.has("post_ffw_norm") or other_norms)


def _parallel(flow: Flow, x: Node, heads: mixers.Heads) -> Node:
    normed = flow.chain(x, "attn_norm")
    mixed = mixers.mixers(flow, flow.step("attn_norm_2", x) or normed, heads)  # Falcon 40B's second is attention's
    fed = feed_forward.feed_forward(flow, flow.step("ffn_norm", x) or normed, x)
    return flow.residual(x, *mixed, *filter(None, [fed]))


def _mixing(flow: Flow, x: Node, heads: mixers.Heads) -> Node:
    if flow.pool.has(*mixers.GGUF_NAMES):
        mixed = flow.combine("+", *mixers.mixers(flow, flow.chain(x, "attn_norm"), heads))
        x = flow.chain(flow.residual(x, flow.chain(mixed, "post_attention_norm", "ls1")), "attn_output_norm")
    if flow.pool.has("cross_attn_q"):
        crossed = mixers.cross_attention(flow, flow.chain(x, "cross_attn_norm"))
        x = flow.chain(flow.residual(x, crossed), "cross_attn_output_norm")
    return x


def _feeding(flow: Flow, x: Node, layer_input: Node) -> Node:
    if not flow.pool.has(*feed_forward.GGUF_NAMES):
        return x
    # A layer that is only a feed-forward block, as in Nemotron-H, keeps its one norm under attention's name.
    normed = flow.step("ffn_norm", x) or flow.chain(x, "attn_norm")
    fed = feed_forward.feed_forward(flow, normed, layer_input if flow.pool.has("ffn_norm_exps") else x)
    return flow.residual(x, flow.chain(fed or normed, "post_ffw_norm", "ls2"))


def _conformer(flow: Flow, x: Node, heads: mixers.Heads) -> Node:
    """Attention and a convolution, between two feed-forward blocks."""
    if flow.pool.has("ffn_up"):
        normed = flow.chain(x, "ffn_norm")
        x = flow.residual(x, flow.chain(feed_forward.dense(flow, normed) or normed, "post_ffw_norm"))
    x = _mixing(flow, x, heads)
    if flow.pool.has("conv_dw"):
        x = flow.residual(x, flow.chain(x, "conv_pw1", "conv_dw", "conv_pw2"))
    normed = flow.chain(x, "ffn_norm_1")
    return flow.residual(x, flow.chain(feed_forward.dense(flow, normed, "_1") or normed, "ffn_post_norm_1"))


def _per_layer_input(flow: Flow, x: Node) -> Node:
    gate = flow.step("inp_gate", x)
    if gate is None:
        return x
    gated = flow.combine("×", gate, flow.port("per-layer input", x.length, gate.width))
    return flow.residual(x, flow.chain(gated, "proj", "post_norm"))


async def layer_flow(model: Model, stack: Stack, numbers: list[int]) -> Flow:
    """One diagram that stands for all of these layers."""
    pool = await pool_of(stack, numbers)
    flow = Flow(model.format, pool, stream_width(pool))
    if pool.has(*mixers.GGUF_NAMES, *feed_forward.GGUF_NAMES, "cross_attn_q"):
        _settle_norms(model, pool)
        heads, start = _heads(model, stack, numbers), flow.port("in", length_in(stack), flow.hidden)
        if pool.has("ffn_up_1"):
            x = _conformer(flow, start, heads)
        elif _is_parallel(model, pool):
            x = _parallel(flow, start, heads)
        else:
            x = _feeding(flow, _mixing(flow, start, heads), start)
        flow.node("port", "out", flow.chain(_per_layer_input(flow, x), "layer_output_norm", "layer_output_scale"))
    flow.set_apart(pool.take_rest())
    return flow
