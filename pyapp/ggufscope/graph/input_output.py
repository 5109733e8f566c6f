"""What comes before a stack of layers, and after it."""

from ggufscope.graph import widths
from ggufscope.graph.flow import Flow, Node
from ggufscope.graph.modules import Module, Pool

# A GGUF name: what it reads, and its title.
_FRONTS = {"patch_embd": ("image", "Patches"), "conv1d": ("audio", "Convolutions")}


def _tied(flow: Flow, title: str, component: str, embedding: Node, source: Node) -> Node:
    node = flow.holder(title, component, [], source)
    node.note = "tied to the embedding"
    flow.link(embedding, node, "tie")
    return node


def embedded(flow: Flow, title: str, length: str, shared: Node | None) -> Node | None:
    """A decoder may have no embedding but the one `shared` with its encoder."""
    if not flow.pool.has("token_embd") and shared is None:
        return None
    ids = flow.port(title, length)
    if flow.pool.has("token_embd") or shared is None:
        return flow.chain(ids, "token_embd")
    embedding = _tied(flow, "Embedding", "embedding", shared, ids)
    embedding.width = shared.width
    return embedding


def may_read_signal(pool: Pool) -> bool:
    return any(map(pool.claimants, _FRONTS)) or any(pool.unnamed())


def signal(flow: Flow) -> Node | None:
    """The front of a tower that reads an image or sound."""
    for gguf_name, (port, title) in _FRONTS.items():
        if modules := flow.pool.take(gguf_name):
            front = flow.holder(title, "embedding", modules, flow.port(port, "m"))
            first = flow.step("class_embd", None)
            front.width = flow.hidden
            return flow.combine("join", front, first)
    return None


def positioned(flow: Flow, x: Node) -> Node:
    added = [flow.step(gguf_name, None) for gguf_name in ("position_embd", "token_types")]
    for table in filter(None, added):
        table.length = x.length
    return flow.chain(flow.combine("+", x, *added), "token_embd_norm")


def per_layer_inputs(flow: Flow, x: Node) -> Node | None:
    if not flow.pool.has("per_layer_token_embd"):
        return None
    table = flow.chain(flow.port("tokens"), "per_layer_token_embd")
    return flow.combine("+", table, flow.branch(x, "per_layer_model_proj", "per_layer_proj_norm"))


def _is_matrix(module: Module) -> bool:
    return any(len(member.tensor.shape) > 1 and not member.name.endswith("bias") for member in module.members)


def _logits(flow: Flow, x: Node, embedding: Node | None, tied: bool) -> Node | None:
    modules = flow.pool.claimants("output")
    matrices = list(filter(_is_matrix, modules))
    if len(matrices) == 1:
        output = flow.holder("Output", "output", [], flow.chain(x, "cls.transform", "cls.transform_norm"))
        output.width = widths.of_matrix(matrices[0], flow.format, x.width, None)[1]
    elif embedding and not matrices and (tied or modules):
        x = flow.chain(x, "cls.transform", "cls.transform_norm")
        output = _tied(flow, "Output", "output", embedding, x)
        table = embedding.modules[0].weight
        output.width = table.tensor.rows if table else None
    else:
        return None
    output.modules = flow.pool.take("output")
    return flow.node("port", "logits", output)


def heads(flow: Flow, x: Node, embedding: Node | None, tied: bool) -> None:
    logits = _logits(flow, x, embedding, tied)
    pooled = flow.chain(x, "dense_2", "dense_3")
    first = len(flow.nodes)
    scores = flow.chain(pooled, "cls", "cls.norm", "cls.output")
    for node in flow.nodes[first:]:
        node.width = None  # the tokens are usually pooled first, which no tensor shows
    if scores is not x or not logits:
        flow.node("port", "hidden states" if scores is x else "result", scores)
