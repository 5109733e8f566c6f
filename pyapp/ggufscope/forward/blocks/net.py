"""What every block is built with."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ggufscope.arch import keys as k
from ggufscope.forward.loading import Loaded
from ggufscope.forward.ops.pointwise import Norm
from ggufscope.forward.ops.products import Embed, Linear
from ggufscope.forward.plan import IDS, Op, Step
from ggufscope.forward.weights import Split, Weight, Weights, fits
from ggufscope.quants.block import Array
from ggufscope.text import shape_text
from ggufscope.weights.views import Computed

_NORM_GROUPS = "attention.group_norm_groups"


class Net:
    """The steps so far. Roles are GGUF's names within the current layer, or outside the layers."""

    def __init__(self, loaded: Loaded, n_tokens: int, n_ctx: int | None, changes: Sequence[Weights]) -> None:
        """`n_ctx` is llama.cpp's context size; None for its default. `changes` are added to the weights."""
        self.settings, self.decoder = loaded.settings, loaded.settings.decoder
        self.weights, self.changes = loaded.weights, changes
        self.n_tokens, self.n_ctx = n_tokens, n_ctx
        self.layer: int | None = None
        self.steps: dict[str, Step] = {}
        self.splits: list[Split] = []
        self.used: set[str] = set()

    def enter(self, layer: int | None) -> None:
        self.layer, self.settings.layer = layer, layer or 0

    def add(self, role: str, op: Op, *inputs: Step | str, width: int = 0) -> Step:
        """It is as wide as its first input, unless `width` says."""
        names = tuple(each if isinstance(each, str) else each.name for each in inputs)
        step = Step(role, self.layer, op, names, width or self.steps[names[0]].width)
        assert step.name not in self.steps
        self.steps[step.name] = step
        return step

    def rename(self, step: Step, role: str) -> Step:
        """Of the latest step."""
        del self.steps[step.name]
        return self.add(role, step.op, *step.inputs, width=step.width)

    # Weights

    def _placed(self, role: str) -> str:
        return role[1:] if role.startswith("/") else role if self.layer is None else f"blk.{self.layer}.{role}"

    def _name(self, role: str) -> str:
        """In the notation of `arch.parts`. One that starts with `/` lies outside the layers."""
        return self._placed(role.rstrip(".") if "." in role else f"{role}.weight")

    def has(self, role: str) -> bool:
        return self._name(role) in self.weights.by_name

    def shape(self, role: str) -> tuple[int, ...]:
        if not self.has(role):
            raise self.settings.refuse(f"it has no tensor for {self._name(role)}")
        return self.weights.by_name[self._name(role)].matrix.shape

    def weight(self, role: str, *shape: int) -> Weight:
        """Without a shape, any will do."""
        name, shape = self._name(role), shape or self.shape(role)
        self.shape(role)
        self.used.add(name)
        found = [self.weights.by_name[name], *(each.by_name[name] for each in self.changes if name in each.by_name)]
        if wrong := next((each for each in found if not fits(each, shape)), None):
            sizes = f"{shape_text(wrong.matrix.shape)}, where {shape_text(shape)} is needed"
            raise self.settings.refuse(f"{wrong.stored.key} is {sizes}")
        weight, *changes = (each.shaped(*shape) for each in found)
        for change in changes:
            weight = replace(weight, matrix=Computed(np.add, weight.matrix, change.matrix))
        return weight

    def optional(self, role: str, *shape: int) -> Weight | None:
        return self.weight(role, *shape) if self.has(role) else None

    def split(self, whole: str, like: str = "", **parts: int) -> None:
        """Gives each part its own name, if they are stored as one tensor."""
        split = Split(self._placed(whole), {self._placed(name): rows for name, rows in parts.items()}, like or whole)
        self.splits.append(split)
        for weights in (self.weights, *self.changes):
            weights.split(split)

    # The usual steps

    def embed(self, role: str, tensor: str, width: int, *, by_position: bool = False) -> Step:
        table = self.weight(tensor, self.shape(tensor)[0], width)
        if by_position and self.n_tokens > (rows := table.matrix.rows):
            raise self.settings.refuse(f"it has {rows:,} positions, and the prompt {self.n_tokens:,} tokens")
        return self.add(role, Embed(table, by_position), IDS, width=width)

    def linear(self, role: str, tensor: str, x: Step, outputs: int = 0, keep: Array | None = None) -> Step:
        """`keep` picks some of the outputs."""
        outputs = outputs or (self.shape(tensor)[-2:-1] or (1,))[0]
        weight, bias = (
            self.weight(tensor, outputs, x.width),
            self.optional(f"{tensor.removesuffix('.weight')}.bias", outputs),
        )
        if keep is not None:
            weight, bias = weight.outputs(keep), bias and bias.outputs(keep)
        return self.add(role, Linear(weight, bias), x, width=weight.matrix.rows)

    def linears(self, tensor: str, x: Step, **widths: int) -> list[Step]:
        """A step for each run of the outputs."""
        ends = np.cumsum(list(widths.values())).tolist()
        runs = zip(widths.items(), ends, strict=True)
        return [self.linear(role, tensor, x, ends[-1], np.arange(end - width, end)) for (role, width), end in runs]

    def norm_op(self, size: int, weight: Weight | None = None, bias: Weight | None = None) -> Norm:
        s = self.settings
        kind = s.choice(self.decoder.norm) or ("LayerNorm" if k.NORM_EPSILON in s.record.keys else "RMSNorm")
        return Norm(kind, s.number(k.NORM_EPSILON if kind == "LayerNorm" else k.RMS_EPSILON), size, weight, bias)

    def _group_size(self, width: int) -> int:
        s = self.settings
        groups = (s.number(_NORM_GROUPS) or 1) if s.reading.reads(_NORM_GROUPS) else 1
        if width % groups:
            raise s.refuse(f"{s.named(_NORM_GROUPS)} does not divide the {width} values of a norm")
        return int(width // groups)

    def norm(self, role: str, tensor: str | None, x: Step, size: int = 0, epsilon: float | None = None) -> Step:
        """Over each run of `size` values, whose weights may be the same for all."""
        size, weight, bias = size or self._group_size(x.width), None, None
        if tensor and not self.decoder.weightless_norms:
            tensor = f"{tensor}." if self.has(f"{tensor}.") else tensor  # some converters write no .weight
            count = size if np.prod(self.shape(tensor)) == size else x.width
            weight, bias = self.weight(tensor, count), self.optional(f"{tensor.rstrip('.')}.bias", count)
        op = self.norm_op(size, weight, bias)
        return self.add(role, op if epsilon is None else replace(op, epsilon=epsilon), x)
