"""How the layers of one stack differ, in words."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

from ggufscope.arch.layers import Form, Stack
from ggufscope.arch.tensor_names import module_of
from ggufscope.overview.shares import components_of
from ggufscope.text import listed, plural, printable, shape_text, shorten, spans_text

MOST_ROLES = 200
_MOST_FORMS, _MOST_SENTENCES, _MOST_GROUPS = 4, 12, 26
_TITLES = {"text": "Layers", "encoder": "Encoder", "decoder": "Decoder", "projector": "Projector"}
_BLOCKS = {
    "attention": "attention",
    "state space": "a state-space or recurrent block",
    "feed-forward": "a dense feed-forward block",
    "experts": "experts",
    "shared experts": "shared experts",
    "router": "a router",
}
# The order in which a token meets them, by the start of a role's GGUF name.
_FLOW = (
    *("attn_norm", "attn_q", "attn_k", "attn_v", "attn_", "ssm_in", "ssm_", "time_mix", "shortconv", "post_attention"),
    *("cross_attn_norm", "cross_attn_q", "cross_attn_k", "cross_attn_v", "cross_", "ffn_norm", "ffn_gate_inp"),
    *("ffn_gate", "ffn_up", "ffn_", "channel_mix", "post_ffw"),
)

Layers = tuple[int, ...]


@dataclass(frozen=True)
class Alike:
    layers: list[int]
    tensors: int  # in each


@dataclass(frozen=True)
class StackOverview:
    title: str
    prefix: str
    layers: int
    groups: list[Alike]  # layers with the same roles and shapes, the largest group first
    differences: list[str]  # sentences
    roles: dict[str, int]  # how many tensors have each
    more_roles: int


def roles_in_order(stack: Stack) -> list[str]:
    def place(role: str) -> tuple[int, str, str, bool]:
        gguf_name = stack.gguf_names[role] or ""
        step = next((i for i, start in enumerate(_FLOW) if gguf_name.startswith(start)), len(_FLOW))
        return step, gguf_name, module_of(role), not role.endswith(("weight", "gamma"))

    return sorted(list(stack.gguf_names)[:MOST_ROLES], key=place)


def forms_of(stack: Stack, role: str) -> dict[Form, list[int]]:
    """The layers in which a role has each shape, the most common first."""
    forms = defaultdict(list)
    for number, layer in stack.layers.items():
        if role in layer:
            forms[layer[role].form].append(number)
    return dict(sorted(forms.items(), key=lambda item: -len(item[1])))


def form_text(form: Form) -> str:
    shape, count = form
    return shape_text(shape) + (f", {count:,} times" if count > 1 else "")


def comparative(form: Form, usual: Form) -> str:
    size, usual_size = prod(form[0]) * form[1], prod(usual[0]) * usual[1]
    if size == usual_size or len(form[0]) != len(usual[0]):
        return "differently shaped"
    if form[0] == usual[0]:
        return "more numerous" if size > usual_size else "less numerous"
    return "wider" if size > usual_size else "narrower"


class _Wording:
    def __init__(self, stack: Stack, roles: list[str]) -> None:
        self._stack = stack
        self._modules = {role: module_of(role) for role in roles}
        self._endings = Counter(module.rpartition(".")[2] for module in set(self._modules.values()))
        self._components = components_of(stack, roles)
        has_cross = "cross_attn_q" in stack.gguf_names.values()
        self._blocks = _BLOCKS | ({"attention": "self-attention"} if has_cross else {})

    def names(self, roles: list[str]) -> list[str]:
        """Each module once, by the end of its name where that is enough. A bias on its own is named as one."""
        names: dict[str, None] = {}
        for role in roles:
            module = self._modules[role]
            ending = module.rpartition(".")[2]
            name = ending if self._endings[ending] == 1 and len(ending) > 2 else module
            if f"{module}.weight" in self._modules and f"{module}.weight" not in roles:
                name += role.removeprefix(module)
            names[printable(shorten(name, 60))] = None
        return list(names)

    def blocks(self, roles: list[str]) -> list[str]:
        """The same, but a part of the network that is there in full goes by its name, with its inner norms."""
        parts = {self._components[role] for role in roles} & _BLOCKS.keys()
        whole = [part for part in _BLOCKS if part in parts and self._covers(roles, part)]
        inner = tuple(start for part, start in (("attention", "attn_"), ("state space", "ssm_")) if part in whole)
        rest = [r for r in roles if self._components[r] not in whole and not self._gguf_name(r).startswith(inner)]
        return [self._blocks[part] for part in whole] + self.names(rest)

    def _covers(self, roles: list[str], part: str) -> bool:
        own = [role for role, component in self._components.items() if component == part]
        if part == "attention" and {"attn_q", "attn_k", "attn_v"} <= set(map(self._gguf_name, roles)):
            return True  # cross-attention may remain
        return set(own) <= set(roles) and (len(own) > 1 or part == "router")

    def _gguf_name(self, role: str) -> str:
        return self._stack.gguf_names[role] or ""


def _subject(layers: Layers) -> str:
    return f"Layers {spans_text(layers, 40)} have" if len(layers) > 1 else f"Layer {layers[0]} has"


def _borrowers(stack: Stack) -> Layers:
    """Layers with queries but neither keys nor values, after a layer that has them. To lack just one is a fault."""
    found, lender = [], False
    for number, layer in stack.layers.items():
        held = {stack.gguf_names[role] for role in layer}
        lender |= {"attn_k", "attn_v"} <= held
        if lender and "attn_q" in held and not held & {"attn_k", "attn_v", "attn_qkv", "attn_kv_a_mqa"}:
            found.append(number)
    return tuple(found)


def _sentences(stack: Stack, roles: list[str]) -> Iterator[str]:
    wording, borrowers = _Wording(stack, roles), _borrowers(stack)
    # By the layers concerned: the roles that only they have, that only they lack, and that are shaped otherwise.
    extra: defaultdict[Layers, list[str]] = defaultdict(list)
    absent: defaultdict[Layers, list[str]] = defaultdict(list)
    reshaped: defaultdict[tuple[Layers, str], list[tuple[str, Form, Form]]] = defaultdict(list)
    varied = []
    for role in roles:
        forms = forms_of(stack, role)
        having = tuple(number for number, layer in stack.layers.items() if role in layer)
        lacking = tuple(number for number, layer in stack.layers.items() if role not in layer)
        borrowed = (stack.gguf_names[role] or "").startswith(("attn_k", "attn_v")) and set(lacking) <= set(borrowers)
        if lacking and not borrowed:
            fewer = (len(having), having) < (len(lacking), lacking)
            (extra[having] if fewer else absent[lacking]).append(role)
        usual, *others = forms
        if len(forms) > _MOST_FORMS:
            varied.append(role)
        for form in others if len(forms) <= _MOST_FORMS else ():
            reshaped[tuple(forms[form]), comparative(form, usual)].append((role, form, usual))

    if borrowers:
        yield f"{_subject(borrowers)} no K or V of {'their' if len(borrowers) > 1 else 'its'} own."
    for layers in sorted(extra.keys() | absent.keys()):
        has = listed(wording.blocks(extra[layers]))
        lacks = listed([name.removeprefix("a ") for name in wording.blocks(absent[layers])], "or")
        if lacks:
            yield f"{_subject(layers)} {f'{has}, and ' if has else ''}no {lacks}."
        else:
            yield f"Only {_subject(layers).lower()} {has}."
    for (layers, how), changes in reshaped.items():
        (_, form, usual), names = changes[0], wording.names([role for role, _, _ in changes])
        names[0] += f" ({form_text(form)}, not {form_text(usual)})"
        yield f"{_subject(layers)} a {how} {listed(names)}."
    if varied:
        yield f"The shape of {listed(wording.names(varied))} changes from layer to layer."


def describe(stack: Stack, *, whole: bool) -> StackOverview:
    roles, numbers = roles_in_order(stack), list(stack.layers)
    said = list(_sentences(stack, roles)) if len(stack.alike) > 1 else []
    if len(said) > _MOST_SENTENCES:
        said[_MOST_SENTENCES:] = [f"There are {len(said) - _MOST_SENTENCES:,} more differences."]
    gaps = [(a + 1, b - 1) for a, b in zip([-1, *numbers], numbers, strict=False) if b - a > 1]
    if gaps:
        spans = [str(first) if first == last else f"{first}–{last}" for first, last in gaps]
        said.insert(0, f"No tensor belongs to layer{'s' * (gaps[0][0] != gaps[-1][1])} {listed(spans)}.")
    if len(stack.alike) == 1 and len(numbers) > 1:
        said.insert(0, f"All {plural(len(numbers), 'layer')} have the same structure.")
    if not whole:
        said.append("Part of the model is missing, so what seems absent may be there.")
    counts = Counter[str]()
    for layer in stack.layers.values():
        counts.update({role: len(slot.keys) for role, slot in layer.items()})
    return StackOverview(
        title=_TITLES.get(stack.tower) or f"{stack.tower.title()} tower",
        prefix=stack.prefix,
        layers=len(numbers),
        groups=[
            Alike(group, sum(len(slot.keys) for slot in stack.layers[group[0]].values()))
            for group in stack.alike[:_MOST_GROUPS]
        ],
        differences=said,
        roles={role: counts[role] for role in roles},
        more_roles=len(counts) - len(roles),
    )
