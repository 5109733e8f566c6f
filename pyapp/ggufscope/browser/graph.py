"""The inferred graph, as text and colours for the page to lay out."""

from collections import Counter
from dataclasses import dataclass
from typing import TypedDict

from ggufscope import jobs
from ggufscope.browser import colours, overview
from ggufscope.browser.engine import Engine
from ggufscope.graph.flow import EdgeKind, Flow, Node, NodeKind
from ggufscope.graph.layer import layer_flow
from ggufscope.graph.layer_groups import LayerGroup
from ggufscope.graph.modules import Member
from ggufscope.graph.network import Network, network_of
from ggufscope.model import Model, is_left_packed
from ggufscope.text import plural, printable, shape_text, shorten, spans_text

MOST_ROWS = 24  # of one node
MOST_CHOICES = 1000  # layers that a layer group offers one by one
_MOST_TYPES = 3
_NAME_WIDTH = 44
_HEAD_WIDTH = 26


class LayerGroupChoice(TypedDict):
    node: int
    layer: int  # negative for all of them


@dataclass(frozen=True)
class GraphType:
    name: str
    colour: str


@dataclass(frozen=True)
class GraphRow:
    label: str
    shape: str
    types: list[GraphType]
    tensor: str  # the first of those that it stands for
    count: int


@dataclass(frozen=True)
class GraphNode:
    id: int
    kind: NodeKind
    title: str
    name: str
    colour: str
    notes: list[str]
    rows: list[GraphRow]


@dataclass(frozen=True)
class GraphEdge:
    source: int
    target: int
    kind: EdgeKind
    label: str


@dataclass(frozen=True)
class Diagram:
    nodes: list[GraphNode]
    edges: list[GraphEdge]


@dataclass(frozen=True)
class OpenLayerGroup:
    node: int
    layer: int
    layers: list[int]
    diagram: Diagram


@dataclass(frozen=True)
class ModelGraph:
    caption: str
    top: Diagram
    opened: list[OpenLayerGroup]


def _name(name: str) -> str:
    """The end of a long name says most."""
    name = printable(name[-2 * _NAME_WIDTH :])
    return name if len(name) <= _NAME_WIDTH else "…" + name[1 - _NAME_WIDTH :]


async def _row(label: str, members: list[Member]) -> GraphRow:
    types: Counter[str] = Counter()
    shapes = set()
    for member in members:
        for slot in member.slots:
            types.update(tensor.type for tensor in slot.tensors)
            shapes |= {tensor.shape for tensor in slot.tensors}
            await jobs.progress("MatrixInfo the graph")
    first = members[0].slots[0]
    shape = shorten(shape_text(shapes.pop()), _NAME_WIDTH) if len(shapes) == 1 else "shapes differ"
    if is_left_packed(first.tensors[0]):
        shape = f"stored as {shape}"
    if len(members) == 1 and len(first.keys) > 1:
        shape = f"{len(first.keys):,} tensors, {shape}"
    shown = [GraphType(_name(name), colours.of_type(name)) for name, _ in types.most_common(_MOST_TYPES)]
    if len(types) > _MOST_TYPES:
        shown.append(GraphType(f"+{len(types) - _MOST_TYPES}", colours.STRUCTURE["unknown"]))
    return GraphRow(label, shape, shown, first.keys[0], types.total())


def _unwrapped(name: str) -> str:
    """Without the leading parts, such as `model.language_model`, that would make a node wide."""
    if len(name) <= _HEAD_WIDTH:
        return _name(name)
    start = name.find(".", len(name) - _HEAD_WIDTH - 1) + 1
    return _name(name[start:] if start else name.rpartition(".")[2])


def _layer_group_notes(layer_group: LayerGroup) -> list[str]:
    layers = ("layer " if len(layer_group.numbers) == 1 else "layers ") + spans_text(layer_group.numbers)
    return [
        note for note in (layer_group.blocks, printable(shorten(layer_group.difference, _NAME_WIDTH)), layers) if note
    ]


async def _node(node: Node, layer_group: LayerGroup | None) -> GraphNode:
    name = node.modules[0].name if len(node.modules) == 1 and node.kind == "tensors" else ""
    members = [member for module in node.modules for member in module.members]
    listed, rest = members[:MOST_ROWS], members[MOST_ROWS:]
    listed.sort(key=lambda member: (member.name.rpartition(".")[0], not member.name.endswith((".weight", ".gamma"))))
    rows = [await _row(_name(member.name.removeprefix(name).lstrip("._")), [member]) for member in listed]
    if rest:
        rows.append(await _row(f"and {len(rest):,} more", rest))
    notes = _layer_group_notes(layer_group) if layer_group else [_name(node.note)] if node.note else []
    return GraphNode(node.id, node.kind, node.title, _unwrapped(name), colours.COMPONENTS[node.component], notes, rows)


async def _diagram(flow: Flow, layer_groups: dict[int, LayerGroup]) -> Diagram:
    edges = [
        GraphEdge(edge.source.id, edge.target.id, edge.kind, edge.source.result if edge.kind == "flow" else "")
        for edge in flow.edges
    ]
    return Diagram([await _node(node, layer_groups.get(node.id)) for node in flow.nodes], edges)


async def describe(model: Model, network: Network, opened: list[LayerGroupChoice] | None) -> ModelGraph:
    if opened is None:
        opened = [{"node": node, "layer": -1} for node in network.layer_groups if len(network.layer_groups) == 1]
    insides = []
    for choice in opened:
        layer_group, layer = network.layer_groups[choice["node"]], choice["layer"]
        flow = await layer_flow(model, layer_group.stack, layer_group.numbers if layer < 0 else [layer])
        insides.append(
            OpenLayerGroup(choice["node"], layer, layer_group.numbers[:MOST_CHOICES], await _diagram(flow, {}))
        )
    caption = f"{_name(model.name)}: inferred from the names and shapes of {plural(len(model.tensors), 'tensor')}"
    return ModelGraph(caption, await _diagram(network.flow, network.layer_groups), insides)


async def model_graph(engine: Engine, model: int, opened: list[LayerGroupChoice] | None) -> ModelGraph:
    """Without `opened`, a model's only layer group is open."""

    async def make() -> Network:
        return await network_of(engine.model(model).unpacked, await overview.layout(engine, model))

    return await describe(engine.model(model).unpacked, await engine.once(model, "network", make), opened)
