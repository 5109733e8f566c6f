"""A dump as the other side."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import hypot, prod

import numpy as np

from ggufscope import jobs
from ggufscope.errors import Error
from ggufscope.forward.against import names
from ggufscope.forward.against.names import Claim
from ggufscope.forward.against.noise import ROUNDING, Precision, quant_error
from ggufscope.forward.against.other import Other, Seen
from ggufscope.forward.dumps.dump import Dump, Entry
from ggufscope.forward.dumps.llama_cpp import DECIMALS
from ggufscope.forward.logits import PADDING
from ggufscope.forward.ops.products import Embed
from ggufscope.forward.ops.routing import Mixture, TopK
from ggufscope.forward.plan import LOGITS, Plan, Step
from ggufscope.quants.block import Array
from ggufscope.text import plural, shape_text, some

_FLOAT32, _HALF = 1e-5, 1e-3
_PROBES = 3


def require_same_prompt(dump: Dump, ids: list[int]) -> None:
    if dump.ids is None or dump.ids == ids:
        return
    at = next((at for at, (a, b) in enumerate(zip(dump.ids, ids, strict=False)) if a != b), None)
    where = "" if at is None else f", and token {at:,} is {dump.ids[at]} there and {ids[at]} here"
    raise Error(
        f"{dump.name} is of another prompt: it has {plural(len(dump.ids), 'token')} and this one {len(ids):,}{where}. "
        "Give no prompt, and its own is taken."
    )


def _rounding(values: Array) -> float:
    """A model that runs in half precision leaves such values, in whichever type they are saved."""
    values = values.astype(np.float32)[np.isfinite(values)]
    if not values.any():
        return 0
    if not (values.view(np.uint32) & 0xFFFF).any():
        return ROUNDING["BF16"]
    return ROUNDING["F16"] if (values.astype(np.float16) == values).all() else 0


@dataclass(frozen=True)
class _Paired:
    claim: Claim
    name: str  # the same for all the forms of one result
    is_last_chance: bool


class OtherDump(Other):
    def __init__(self, plan: Plan, dump: Dump, logit_rows: int) -> None:
        self.name, self.notes, self.knows_types = dump.name, list(dump.notes), bool(dump.weight_errors)
        self.may_be_of_another_prompt = dump.ids is None
        self._plan, self._dump, self._logit_rows = plan, dump, logit_rows
        self._entries: dict[str, Entry] = {}
        self._claims: defaultdict[str, list[_Paired]] = defaultdict(list)  # by step
        self._order = {name: at for at, name in enumerate(plan.steps)}
        self._misfits: dict[str, Claim] = {}
        self._up: Array | None = None  # the latest ffn_up

    @classmethod
    async def of(cls, plan: Plan, dump: Dump, logit_rows: int) -> "OtherDump":
        require_same_prompt(dump, plan.ids)
        other = cls(plan, dump, logit_rows)
        with np.errstate(all="ignore"):
            await other._pair()
            other._drop_unroutable()
            other._require_pairs()
            other.precision = await other._precision()
        return other

    # Pairing

    async def _entry(self, name: str) -> Entry:
        if name not in self._entries:
            self._entries[name] = await self._dump.entries[name]()
            await jobs.progress("Pairing the dump's arrays", len(self._entries), len(self._dump.entries))
        return self._entries[name]

    def _rows(self, claim: Claim) -> int:
        """For how many tokens the array is; 0 if its shape is not the step's."""
        shape = [size for size in self._entries[claim.entry].shape if size != 1]
        rows, rest = divmod(prod(shape), claim.width)
        by_token = rows <= 1 or shape[0] == rows or (len(shape) == 3 and shape[1] == rows and not self._dump.is_log)
        fits = not rest and by_token and (claim.columns is None or len(claim.columns) == claim.step.width)
        return rows if rows and fits else 0

    def _may_have(self, rows: int) -> bool:
        """Engines leave out the rows that no logits are asked of, and llama.cpp takes a long prompt in parts."""
        tokens = len(self._plan.ids)
        return rows in (1, tokens) or (self._dump.is_log and self._dump.ids is not None and 0 < rows < tokens)

    async def _take(self, claims: list[Claim]) -> None:
        """They are the steps that one array may be."""
        if any(
            claim.step.name in self._claims and self._claims[claim.step.name][-1].is_last_chance for claim in claims[:1]
        ):
            return
        fitting = []
        for claim in claims:
            entry = await self._entry(claim.entry)
            if claim.step.name == LOGITS and entry.shape and abs(entry.shape[-1] / claim.width - 1) < PADDING:
                claim = replace(claim, width=entry.shape[-1])  # one vocabulary may be padded
            if self._may_have(self._rows(claim)):
                fitting.append(claim)
            else:
                self._misfits.setdefault(claim.entry, claim)
        fitting.sort(key=lambda claim: self._order[claim.step.name])
        for claim in fitting:
            self._misfits.pop(claim.entry, None)
            self._claims[claim.step.name].append(_Paired(claim, fitting[0].entry, claim.step is fitting[-1].step))

    async def _pair(self) -> None:
        plan, entries = self._plan, self._dump.entries
        for claims in names.claims_by_name(plan, entries):
            await self._take(claims)
        modules = names.Modules(plan)
        # llama.cpp has a "norm" too.
        is_of_llama_cpp = any("-" in name for name in self._entries)
        rest = [name for name in entries if name not in self._entries and ("." in name or not is_of_llama_cpp)]
        for module, tensor in modules.tensors_of(rest).items():
            shape = (await self._entry(module)).shape
            claims = await modules.claims(module, tensor, shape[-1]) if shape and 0 < shape[-1] < 2**24 else []
            for each in [[claim] for claim in claims if claim.columns is not None] or [claims]:
                await self._take(each)
        for claims in names.claims_of_blocks(plan, entries):
            await self._take([claim for claim in claims if not claim.lacks_up or claim.step.inputs[1] in self._claims])

    def _drop_unroutable(self) -> None:
        """What each chosen expert gives can be compared only with the whole list of those experts, in its order."""
        unknown: set[str] = set()
        for step in self._plan.steps.values():
            is_whole = [self._rows(each.claim) == len(self._plan.ids) for each in self._claims.get(step.name, ())]
            is_unlisted = isinstance(step.op, TopK) and (self._dump.is_log or is_whole != [True])
            if is_unlisted or (unknown.intersection(step.inputs) and not isinstance(step.op, Mixture)):
                unknown.add(step.name)
                self._claims.pop(step.name, None)

    def _require_pairs(self) -> None:
        tokens, lengths = len(self._plan.ids), Counter(map(self._rows, self._misfits.values()))
        found = {self._rows(each.claim) for paired in self._claims.values() for each in paired}
        is_one_token = found == {1} and tokens > 1 and "embd" in self._claims and self._dump.ids is None
        if is_one_token or (tokens not in found and +Counter({rows: n for rows, n in lengths.items() if rows})):
            rows = 1 if is_one_token else next(rows for rows, _ in lengths.most_common() if rows)
            raise Error(f"{self.name} is of another prompt: it has {plural(rows, 'token')} and this one {tokens:,}.")
        shapes = [
            f"{name} is {shape_text(self._entries[name].shape)}, where {claim.step.name} is "
            f"{shape_text((tokens, claim.step.width))}"
            for name, claim in self._misfits.items()
        ]
        if not self._claims:
            held = f"It holds {some(list(self._dump.entries))}" if self._dump.entries else "It is empty"
            why = shapes[0] if shapes else f"{held}. Names must be like attn_norm-0 or model.layers.0.input_layernorm"
            raise Error(f"Nothing in {self.name} pairs with a step of {self._plan.model.name}. {why}.")
        self.shows_few_tokens = self._dump.is_log or tokens not in found
        if shapes:
            self.notes.append(f"Not compared, for their shapes: {plural(len(shapes), 'array')}. {shapes[0]}.")

    async def _precision(self) -> Precision:
        """An embedding's rows have the precision of its weights, which says nothing of the arithmetic."""
        claims = [each.claim for paired in self._claims.values() for each in paired]
        claims = [
            each for each in claims if not isinstance(each.step.op, Embed | TopK) and each.step.role != "inp_scaled"
        ]
        probes = [] if self._dump.is_log else claims[:: max(len(claims) // _PROBES, 1)]
        rounding = max([_rounding(await self._entries[claim.entry].read()) for claim in probes], default=0)
        return Precision(max(rounding, _FLOAT32), max(rounding, _HALF))

    # Reading

    def _printed(self, claim: Claim, entry: Entry, values: Array) -> Seen:
        places = np.ravel_multi_index(np.ix_(*entry.kept or ()), entry.shape).reshape(-1)
        printed = np.unique(places // claim.width), np.unique(places % claim.width)
        values = values.reshape(len(printed[0]), -1)
        return Seen(claim.entry, values, self._rows(claim), printed, entry.total, 10.0**-DECIMALS)

    def _layouts(self, claim: Claim, values: Array) -> Iterator[Array]:
        """By token, or by head and then by token."""
        rows, values = self._rows(claim), values.squeeze()
        is_by_head = values.ndim == 3 and values.shape[1] == rows
        for each in [values] * (rows == 1 or len(values) == rows) + ([values.swapaxes(0, 1)] if is_by_head else []):
            each = each.reshape(rows, -1)[-self._logit_rows if claim.step in self._plan.head[1:] else 0 :]
            yield each[:, : claim.step.width] if claim.columns is None else each[:, claim.columns]

    def _whole(self, claim: Claim, values: Array) -> Iterator[Seen]:
        for each in self._layouts(claim, values):
            if not claim.lacks_up or (self._up is not None and self._up.shape == each.shape):
                yield Seen(claim.entry, each * self._up if claim.lacks_up else each, len(each))

    async def readings(self, step: Step) -> list[Seen]:
        found = []
        for paired in self._claims.get(step.name, ()):
            claim, entry = paired.claim, self._entries[paired.claim.entry]
            values = (await entry.read()).astype(np.float32)
            seen = [self._printed(claim, entry, values)] if entry.kept else self._whole(claim, values)
            found += [replace(each, name=paired.name, is_last_chance=paired.is_last_chance) for each in seen]
        if step.role == "ffn_up":
            self._up = found[0].values if found else None
        return found

    def weight_error(self, step: Step) -> float:
        """The dump may come from these weights, or from those that they were quantized from."""
        return hypot(quant_error(step.op), self._dump.weight_errors.get(step.name, 0))
