"""A diagram under construction. Wiring names what may be there, and whatever the file lacks is passed over."""

from dataclasses import dataclass, field
from typing import Literal

from ggufscope.arch.tensor_names import component_of
from ggufscope.graph import widths
from ggufscope.graph.modules import Module, Pool
from ggufscope.graph.operations import operation_of
from ggufscope.model import Format

NodeKind = Literal["tensors", "operation", "port", "layer_group", "unknown"]
EdgeKind = Literal["flow", "residual", "side", "tie"]

_MOST_SORTED = 200  # modules of unknown place that are still grouped by what their names suggest


@dataclass(eq=False)
class Node:
    id: int
    kind: NodeKind
    title: str
    component: str = "other"
    note: str = ""
    modules: list[Module] = field(default_factory=list)
    length: str = "n"  # the leading axes of its result
    width: int | None = None

    @property
    def result(self) -> str:
        return f"{self.length} × {self.width}" if self.width else ""


@dataclass(frozen=True)
class Edge:
    source: Node
    target: Node
    kind: EdgeKind


@dataclass
class Flow:
    format: Format
    pool: Pool
    hidden: int | None = None
    nodes: list[Node] = field(default_factory=list)
    edges: list[Edge] = field(default_factory=list)

    def node(self, kind: NodeKind, title: str, *inputs: Node | None) -> Node:
        sources = list(dict.fromkeys(filter(None, inputs)))
        node = Node(len(self.nodes), kind, title, length=sources[0].length if sources else "n")
        self.nodes.append(node)
        self.edges += [Edge(source, node, "flow") for source in sources]
        return node

    def link(self, source: Node, target: Node, kind: EdgeKind) -> None:
        self.edges.append(Edge(source, target, kind))

    def port(self, title: str, length: str = "n", width: int | None = None) -> Node:
        node = self.node("port", title)
        node.length, node.width = length, width
        return node

    def holder(self, title: str, component: str, modules: list[Module], *inputs: Node | None) -> Node:
        """An operation with any number of modules, whose order among themselves is not claimed."""
        node = self.node("tensors", title, *inputs)
        node.component, node.modules = component, modules
        return node

    def step(self, gguf_name: str, source: Node | None) -> Node | None:
        module = self.pool.peek(gguf_name)
        if module is None:
            return None
        operation = operation_of(gguf_name)
        node = self.holder(operation.title, component_of(gguf_name, gguf_name), self.pool.take(gguf_name), source)
        given = source.width if source else None
        if operation.rule == "same":
            node.width = given
        elif operation.rule == "table":
            node.width = widths.of_table(module)
        elif operation.rule == "matrix":
            node.width = widths.of_matrix(module, self.format, given, None)[1]
        elif operation.rule == "exit":
            taken, node.width = widths.of_matrix(module, self.format, given, self.hidden)
            if source and not given:
                source.width = taken
        return node

    def chain(self, source: Node, *gguf_names: str) -> Node:
        for gguf_name in gguf_names:
            source = self.step(gguf_name, source) or source
        return source

    def branch(self, source: Node | None, first: str, *gguf_names: str) -> Node | None:
        """A chain that exists only if its first module does."""
        start = self.step(first, source)
        return start and self.chain(start, *gguf_names)

    def combine(self, sign: str, first: Node, *others: Node | None) -> Node:
        """Element by element. With nothing to combine it with, the first is the result."""
        if not any(others):
            return first
        node = self.node("operation", sign, first, *others)
        node.width = first.width
        return node

    def residual(self, stream: Node, *results: Node) -> Node:
        node = self.node("operation", "+", *results)
        node.length, node.width = stream.length, self.hidden
        self.link(stream, node, "residual")
        return node

    def set_apart(self, modules: list[Module], note: str = "") -> None:
        groups: dict[str, list[Module]] = {}
        for module in modules[:_MOST_SORTED]:
            groups.setdefault(component_of(module.name), []).append(module)
        for component, group in ({"other": modules} if len(modules) > _MOST_SORTED else groups).items():
            node = self.node("unknown", "Place unknown")
            node.modules, node.note = group, note or ("" if component == "other" else f"named like {component}")
