"""Pairing a dump's arrays with the steps of a pass, by their names and shapes. It reads no values."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from math import prod

from ggufscope import jobs
from ggufscope.errors import Error
from ggufscope.forward.against import names
from ggufscope.forward.against.names import Claim
from ggufscope.forward.dumps.dump import ID_NAMES, Dump, Entry
from ggufscope.forward.logits import is_same_vocabulary
from ggufscope.forward.ops.routing import Mixture, TopK
from ggufscope.forward.plan import LOGITS, Plan
from ggufscope.text import plural, shape_text, some

_WIDEST = 2**24


@dataclass(frozen=True)
class Paired:
    claim: Claim
    entry: Entry
    rows: int  # it is for so many of the last tokens
    name: str  # the same for all the forms of one result
    is_last_chance: bool


def _require_same_ids(dump: Dump, ids: list[int]) -> None:
    if dump.ids is None or dump.ids == ids:
        return
    at = next((at for at, (a, b) in enumerate(zip(dump.ids, ids, strict=False)) if a != b), None)
    where = "" if at is None else f", and token {at:,} is {dump.ids[at]} there and {ids[at]} here"
    raise Error(
        f"{dump.name} is of another prompt: it has {plural(len(dump.ids), 'token')} and this one {len(ids):,}{where}. "
        "Give no prompt, and its own is taken."
    )


class _Pairing:
    def __init__(self, plan: Plan, dump: Dump) -> None:
        self._plan, self._dump, self._tokens = plan, dump, len(plan.ids)
        self._order = {name: at for at, name in enumerate(plan.steps)}
        self._entries: dict[str, Entry] = {}
        self._misfits: dict[str, Claim] = {}
        self.by_step: defaultdict[str, list[Paired]] = defaultdict(list)
        self.notes: list[str] = []

    async def _entry(self, name: str) -> Entry:
        if name not in self._entries:
            self._entries[name] = await self._dump.entries[name]()
            await jobs.progress("Pairing the dump's arrays", len(self._entries), len(self._dump.entries))
        return self._entries[name]

    def _rows(self, claim: Claim) -> int:
        """0 if the array's shape is not the step's. Its first axis is the tokens or the heads, or it is flat."""
        shape = [size for size in self._entries[claim.entry].shape if size != 1]
        rows, rest = divmod(prod(shape), claim.width)
        is_by_head = len(shape) == 3 and shape[1] == rows
        by_token = rows <= 1 or shape[0] == rows or (not self._dump.is_log and (is_by_head or len(shape) == 1))
        fits = not rest and by_token and (claim.columns is None or len(claim.columns) == claim.step.width)
        return rows if fits else 0

    def _may_have(self, rows: int) -> bool:
        """Engines leave out the rows that no logits are asked of, and llama.cpp takes a long prompt in parts."""
        is_last_part = self._dump.is_log and self._dump.ids is not None and 0 < rows < self._tokens
        return rows in (1, self._tokens) or is_last_part

    async def _take(self, claims: list[Claim]) -> None:
        """They are the steps that one result may be. A step keeps the first result that can be nothing later."""
        if not claims or any(each.is_last_chance for each in self.by_step.get(claims[0].step.name, ())):
            return
        fitting = []
        for claim in claims:
            shape = (await self._entry(claim.entry)).shape
            if claim.step.name == LOGITS and shape and is_same_vocabulary(shape[-1], claim.width):
                claim = replace(claim, width=shape[-1])
            if self._may_have(self._rows(claim)):
                fitting.append(claim)
            else:
                self._misfits.setdefault(claim.entry, claim)
        fitting.sort(key=lambda claim: self._order[claim.step.name])
        for claim in fitting:
            self._misfits.pop(claim.entry, None)
            facts = self._entries[claim.entry], self._rows(claim), fitting[0].entry, claim.step is fitting[-1].step
            self.by_step[claim.step.name].append(Paired(claim, *facts))

    async def by_steps_names(self) -> None:
        for claims in names.claims_by_name(self._plan, self._dump.entries):
            await self._take(claims)

    async def by_modules_names(self) -> None:
        modules = names.Modules(self._plan)
        is_of_steps = any("-" in name for name in self._entries)  # llama.cpp has a "norm" too
        rest = [name for name in self._dump.entries if name not in self._entries and ("." in name or not is_of_steps)]
        for module, tensor in modules.tensors_of(rest).items():
            shape = (await self._entry(module)).shape
            claims = await modules.claims(module, tensor, shape[-1]) if shape and 0 < shape[-1] < _WIDEST else []
            for each in [[claim] for claim in claims if claim.columns is not None] or [claims]:
                await self._take(each)
        for claims in names.claims_of_blocks(self._plan, rest):
            await self._take([claim for claim in claims if not claim.lacks_up or claim.step.inputs[1] in self.by_step])

    def drop_unroutable(self) -> None:
        """What each chosen expert gives can be compared only with the whole list of those experts, in its order."""
        unknown: set[str] = set()
        for step in self._plan.steps.values():
            is_whole = [each.rows for each in self.by_step.get(step.name, ())] == [self._tokens]
            is_unlisted = isinstance(step.op, TopK) and (self._dump.is_log or not is_whole)
            if is_unlisted or (unknown.intersection(step.inputs) and not isinstance(step.op, Mixture)):
                unknown.add(step.name)
                self.by_step.pop(step.name, None)

    def require_same_length(self) -> None:
        found = {each.rows for paired in self.by_step.values() for each in paired}
        others = Counter(filter(None, map(self._rows, self._misfits.values())))
        if others and self._tokens not in found:
            own = plural(others.most_common(1)[0][0], "token")
            raise Error(f"{self._dump.name} is of another prompt: it has {own} and this one {self._tokens:,}.")

    def tell_of_the_rest(self) -> None:
        dump = self._dump
        shapes = [
            f"{name} has the shape {shape_text(self._entries[name].shape) or '()'}, and this model's {claim.step.name} "
            f"{shape_text((self._tokens, claim.step.width))}"
            for name, claim in self._misfits.items()
        ]
        if not self.by_step:
            held = f"It holds {some(list(dump.entries))}" if dump.entries else "It is empty"
            why = shapes[0] if shapes else f"{held}. Names must be like attn_norm-0 or model.layers.0.input_layernorm"
            raise Error(f"Nothing in {dump.name} pairs with a step of {self._plan.model.name}. {why}.")
        if shapes:
            self.notes.append(f"Not compared, for their shapes: {plural(len(shapes), 'array')}. {shapes[0]}.")
        # Logs and hooks always give much that is no step.
        unnamed = [name for name in dump.entries if name not in self._entries and name not in ID_NAMES]
        if unnamed and not dump.is_log and not any("." in name for name in self._entries):
            self.notes.append(f"Not compared, since no step is left for their names: {some(unnamed)}.")


async def pair(plan: Plan, dump: Dump) -> tuple[dict[str, list[Paired]], list[str]]:
    """By step; and notes. A dump of another prompt is refused, and so is one of which nothing pairs."""
    _require_same_ids(dump, plan.ids)
    pairing = _Pairing(plan, dump)
    await pairing.by_steps_names()
    await pairing.by_modules_names()
    pairing.drop_unroutable()
    pairing.require_same_length()
    pairing.tell_of_the_rest()
    return dict(pairing.by_step), pairing.notes
