"""The whole model: a branch for each tower, with its layers folded."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from ggufscope import jobs
from ggufscope.arch.layers import Layout, Slot, Stack
from ggufscope.arch.registry import architecture_of
from ggufscope.arch.summary import summarise
from ggufscope.arch.tensor_names import Tower, module_of
from ggufscope.graph import input_output
from ggufscope.graph.flow import Flow, Node
from ggufscope.graph.layer import length_in, pool_of, stream_width
from ggufscope.graph.layer_groups import LayerGroup, in_turns, layer_groups_of
from ggufscope.graph.modules import Member, Module, Pool
from ggufscope.model import Model
from ggufscope.text import plural, spans_text

MOST_STACKS = 12
MOST_LOOSE = 2000  # tensors outside any layer whose place is looked for

_SENSES: tuple[Tower, ...] = ("vision", "audio")
_OF_AUDIO = re.compile(r"audio|^mm\.a\.")
_SHARED = ("token_embd", "output", "cls.transform", "cls.transform_norm", "cls", "cls.norm", "cls.output")
_ROPE = ("rope_freqs", "rope_factors_long", "rope_factors_short")


@dataclass
class Network:
    flow: Flow
    layer_groups: dict[int, LayerGroup] = field(default_factory=dict)  # by node


async def _pools(layout: Layout, main: dict[Tower, Stack]) -> defaultdict[Tower, Pool]:
    pools: defaultdict[Tower, Pool] = defaultdict(Pool)
    for item in layout.loose[:MOST_LOOSE]:
        gguf_name = item.gguf_name if item.key == item.tensor.name else None  # a second use of a name has no place
        member = Member(item.key, [Slot([item.key], [item.tensor])])
        pools[item.tower].add(gguf_name, module_of(item.key), member)
        await jobs.progress("Placing the tensors outside layers")
    # Of several final norms, as where a draft head has its own, the one beside the layers is the tower's.
    for tower, stack in main.items():
        for gguf_name in ("token_embd", "output_norm"):
            claimants = pools[tower].claimants(gguf_name)
            far = [module for module in claimants if not stack.prefix.startswith(module.name.rpartition(".")[0])]
            pools[tower].disown(gguf_name, far if len(far) < len(claimants) else [])
    return pools


def _lend(source: Pool, target: Pool, wanted: tuple[str, ...]) -> None:
    """Names outside every tower belong to the one that uses them."""
    for gguf_name in wanted:
        for module in [] if target.claimants(gguf_name) else source.take(gguf_name):
            for member in module.members:
                target.add(gguf_name, module.name, member)


async def _summary(stack: Stack, numbers: list[int]) -> Module:
    slot = Slot()
    for number in numbers:
        for own in stack.layers[number].values():
            slot.keys += own.keys
            slot.tensors += own.tensors
        await jobs.progress("Counting the other layers")
    return Module(stack.prefix, [Member(f"{stack.prefix}.*", [slot])])


async def _layer_group(
    network: Network, layer_group: LayerGroup, x: Node | None, sides: dict[str, Node | None]
) -> Node:
    """`sides` are the other inputs, each under the GGUF name that marks a layer as using it."""
    stack = layer_group.stack
    label = "Layer" if stack.tower == "text" else f"{stack.tower.capitalize()} layer"
    node = network.flow.node("layer_group", f"{label} × {len(layer_group.numbers):,}", x)
    node.length, node.width = length_in(stack), stream_width(await pool_of(stack, layer_group.numbers))
    network.layer_groups[node.id] = layer_group
    for side in filter(
        None, dict.fromkeys(sides[gguf_name] for gguf_name in sides if gguf_name in layer_group.gguf_names)
    ):
        network.flow.link(side, node, "side")
    return node


async def _layers(network: Network, stack: Stack, x: Node | None, sides: dict[str, Node | None]) -> Node:
    flow = network.flow
    layer_groups, rest = await layer_groups_of(stack)
    # Layers that draft further tokens are numbered after the rest, but the logits do not pass through them.
    drafts = [layer_group for layer_group in layer_groups[1:] if "nextn.eh_proj" in layer_group.gguf_names]
    for stretch in in_turns([layer_group for layer_group in layer_groups if layer_group not in drafts]):
        nodes = [await _layer_group(network, layer_group, x, sides) for layer_group in stretch]
        x = nodes[0]
        if len(nodes) > 1:
            last = max(layer_group.numbers[-1] for layer_group in stretch)
            x = flow.node("operation", f"layers {stretch[0].numbers[0]}–{last} take turns", *nodes)
            x.width = nodes[0].width
    for layer_group in drafts:
        flow.node("port", "draft tokens", await _layer_group(network, layer_group, x, sides))
    if rest:
        flow.set_apart([await _summary(stack, rest)], f"{plural(len(rest), 'more layer')}: {spans_text(rest)}")
    assert x
    return x


async def _enter(network: Network, pool: Pool, stack: Stack | None) -> Flow:
    flow = network.flow
    flow.pool = pool
    flow.hidden = stream_width(await pool_of(stack, [next(iter(stack.layers))])) if stack else None
    return flow


async def _sense(network: Network, pool: Pool, stack: Stack) -> Node:
    flow = await _enter(network, pool, stack)
    front = input_output.signal(flow) or flow.port("image" if stack.tower == "vision" else "audio", "m")
    return flow.chain(await _layers(network, stack, input_output.positioned(flow, front), {}), "output_norm")


def _project(flow: Flow, pool: Pool, features: dict[Tower, Node]) -> list[Node]:
    by_sense: defaultdict[Tower, list[Module]] = defaultdict(list)
    for module in pool.take_rest():
        heard = _OF_AUDIO.search(module.name) or list(features) == ["audio"]
        by_sense["audio" if heard else "vision"].append(module)
    return [flow.holder("Projector", "output", own, features.pop(sense, None)) for sense, own in by_sense.items()]


async def _encoder(network: Network, pool: Pool, stack: Stack) -> tuple[Node, Node | None]:
    """(its output, its token embedding)"""
    flow = await _enter(network, pool, stack)
    embedding = input_output.embedded(flow, "source tokens", "m", None)
    front = embedding or input_output.signal(flow)
    x = await _layers(network, stack, front and input_output.positioned(flow, front), {})
    return flow.chain(x, "output_norm"), embedding


async def _language(
    network: Network, pool: Pool, stack: Stack | None, inserted: list[Node], encoder: tuple[Node | None, Node | None]
) -> tuple[Node | None, Node | None]:
    """(the last hidden states, the token embedding). It empties `inserted` if they have somewhere to go."""
    flow, (memory, shared) = await _enter(network, pool, stack), encoder
    x, sides = None, {"cross_attn_q": memory}
    if embedding := input_output.embedded(flow, "tokens", "n", shared):
        shared = embedding if embedding.modules else shared
        x = input_output.positioned(flow, flow.combine("insert", embedding, *inserted))
        inserted.clear()
        sides["inp_gate"] = input_output.per_layer_inputs(flow, x)
    if stack:
        if rope := pool.take(*_ROPE):
            sides |= dict.fromkeys(("attn_q", "attn_qkv", "attn_q_b"), flow.holder("RoPE", "attention", rope))
        x = await _layers(network, stack, x, sides)
    return x and flow.chain(x, "output_norm"), shared


async def network_of(model: Model, layout: Layout) -> Network:
    main: dict[Tower, Stack] = {}
    for stack in layout.stacks:
        if stack.tower != "projector":
            main.setdefault(stack.tower, stack)
    pools = await _pools(layout, main)
    if (architecture := architecture_of(model)) and architecture.output_norm != "output_norm":
        pools["text"].rename(architecture.output_norm, "output_norm")
    network = Network(flow := Flow(model.format, pools["text"]))

    features = {sense: await _sense(network, pools[sense], main[sense]) for sense in _SENSES if sense in main}
    projected = _project(flow, pools["projector"], features)
    encoder: tuple[Node | None, Node | None] = None, None
    tower: Tower = "text" if "text" in main or "decoder" not in main else "decoder"
    if tower == "decoder":
        _lend(pools["text"], pools["encoder"], ("token_embd",))
        if pools["encoder"].has("position_embd") and not input_output.may_read_signal(pools["encoder"]):
            _lend(pools["decoder"], pools["encoder"], ("token_embd",))  # BART saves the one embedding under either name
        _lend(pools["text"], pools["decoder"], _SHARED)
        encoder = await _encoder(network, pools["encoder"], main.pop("encoder"))
    x, embedding = await _language(network, pools[tower], main.get(tower), projected, encoder)
    if x is None and len(features) == 1:  # an image or sound classifier
        x = features.popitem()[1]
    if x:
        input_output.heads(flow, x, embedding, bool(summarise(model).tied_embeddings))
    for node in (*projected, *features.values()):
        flow.node("port", "features", node)

    drawn = {id(layer_group.stack) for layer_group in network.layer_groups.values()}
    others = [stack for stack in layout.stacks if id(stack) not in drawn]
    for stack in others[:MOST_STACKS]:
        head = flow.node("unknown", "Place unknown")
        head.note = stack.prefix
        await _layers(network, stack, head, {})
    if more := [await _summary(stack, list(stack.layers)) for stack in others[MOST_STACKS:]]:
        flow.set_apart(more, plural(len(more), "more stack"))
    flow.set_apart([module for pool in pools.values() for module in pool.take_rest()])
    if beyond := layout.loose[MOST_LOOSE:]:
        slot = Slot([item.key for item in beyond], [item.tensor for item in beyond])
        flow.set_apart([Module("*", [Member("*", [slot])])], f"past the first {MOST_LOOSE:,} outside layers")
    return network
