"""A checkpoint's tensors, matched a layer at a time with those that its config.json calls for."""

from dataclasses import dataclass, field, replace

from ggufscope.arch.checkpoint.config import ConfigWords
from ggufscope.arch.checkpoint.tensors import Shape, Tensors, Wanted
from ggufscope.checks.checkpoint.stored import FLOATS, Stored, is_for_mlx
from ggufscope.model import Packing, Tensor
from ggufscope.weights.schemes.scheme import Scheme, fits, member_of

Place = tuple[str | None, int]  # one of the record's stacks and a layer of it; None outside the layers
OUTSIDE: Place = (None, 0)


@dataclass(frozen=True)
class Absent:
    name: str
    role: str


@dataclass(frozen=True)
class Misfit:
    tensor: Tensor
    shape: Shape  # that it should have
    role: str
    place: Place


@dataclass(frozen=True)
class PackedMisfit:
    tensor: Tensor
    shape: Shape
    module: str
    matrix: Shape  # before packing
    scheme: Scheme
    settings: Packing


@dataclass(frozen=True)
class Miscount:
    """Of a tensor that is stored once for each expert."""

    name: str  # with a * for the number
    stated: int
    numbers: list[int]


@dataclass
class Matching:
    tensors: Tensors
    stored: Stored
    root: str  # before the base model's names
    absent: list[Absent] = field(default_factory=list)
    misfits: list[Misfit] = field(default_factory=list)
    packed_misfits: list[PackedMisfit] = field(default_factory=list)
    miscounts: list[Miscount] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)  # modules that are packed in a way that we cannot follow
    taken: set[str] = field(default_factory=set)  # the names of the tensors that have a place

    def prefix(self, stack: str) -> str:
        return self.root + self.tensors.naming.stacks[stack]

    def match(self, place: Place) -> None:
        stack, layer = place
        start = f"{self.prefix(stack)}.{layer}." if stack else self.root
        # A wrapper's head may lie beside its text model.
        tops = dict.fromkeys(["", self.root.removesuffix("model.") if self.tensors.config.wrapper else ""])

        def full(*names: str) -> list[str]:
            return [n for own in names for n in ([t + own[1:] for t in tops] if own[0] == "/" else [start + own])]

        def has(*names: str) -> bool:
            return any(map(self._is_stored, full(*names)))

        wanted = list(self.tensors.wanted(ConfigWords(self.tensors.config, layer), stack, has))
        held = {each.role for each in wanted if has(*each.names)}
        for each in wanted:
            names = full(*each.names)
            for name in filter(self._is_stored, names):
                (self._match_each if "*" in name else self._match_one)(name, each, place)
            if each.role not in held and self._is_needed(each, held):
                name = next((name for name in names if "*" in name and self.stored.numbers), names[0])
                self.absent.append(Absent(name, each.role))

    def culprit(self, misfit: Misfit) -> tuple[str, int] | None:
        """A field of config.json that alone accounts for the misfits of that layer, and the value that would do."""
        config = self.tensors.config
        sizes = zip(misfit.shape, misfit.tensor.shape, strict=False)
        wanted, found = next(((a, b) for a, b in sizes if a and a != b), (1, 0))
        words = ConfigWords(config, misfit.place[1])
        for name, default in config.type.defaults.items():
            if isinstance(default, bool) or isinstance(config.field(name), list):
                continue
            now = words[name] or {"head_dim": words["n_embd_head_k"], "num_key_value_heads": words["n_head"]}.get(name)
            for guess in {now * found // wanted, now + found - wanted} - {now} if now and found else ():
                other = Matching(replace(self.tensors, config=config.suppose({name: guess})), self.stored, self.root)
                other.match(misfit.place)
                other.match(OUTSIDE)
                if not other.misfits and not other.miscounts and other.taken and set(other.absent) <= set(self.absent):
                    return name, guess
        return None

    def _is_stored(self, name: str) -> bool:
        return bool(self.stored.numbered(name) if "*" in name else self.stored.members(name))

    def _is_needed(self, wanted: Wanted, held: set[str]) -> bool:
        """Of two tied matrices, either may be the one that was saved. An optional module is whole or absent."""
        if self.tensors.config.is_tied and wanted.role in ("token_embd.weight", "output.weight"):
            return wanted.role == "token_embd.weight" and "output.weight" not in held
        module = wanted.role.rpartition(".")[0]
        return wanted.required or f"{module}.weight" in held or f"{module}.bias" in held

    def _match_each(self, name: str, wanted: Wanted, place: Place) -> None:
        numbers, stated = sorted(self.stored.numbered(name)), wanted.shape[0] or 0
        numbers = [number for number in numbers if self.stored.members(name.replace("*", str(number)))]
        if len(numbers) != stated or (numbers and numbers[-1] >= stated):
            self.miscounts.append(Miscount(name, stated, numbers))
        one = replace(wanted, shape=wanted.shape[1:], transposed=False)
        for number in numbers:
            self._match_one(name.replace("*", str(number)), one, place)

    def _match_one(self, name: str, wanted: Wanted, place: Place) -> None:
        members, (module, member) = self.stored.members(name), member_of(name)
        scheme = self.stored.schemes.get(module) if member == "weight" else None
        declared, tensor = self.stored.quantization, members.get(member)
        self.taken.update(each.name for each in members.values())
        if scheme and declared and declared.method in scheme.methods and len(wanted.shape) > 1:
            self._match_packed(module, wanted.shape, scheme, scheme.packing_for(declared.settings(module)))
        elif tensor and (tensor.type.startswith("F8") or not (scheme or (declared and tensor.type not in FLOATS))):
            self._match_plain(tensor, wanted, place)
        else:
            self.unchecked.append(module)

    def _match_plain(self, tensor: Tensor, wanted: Wanted, place: Place) -> None:
        config, shape = self.tensors.config, wanted.shape
        turned = (*shape[:-2], *shape[:-3:-1])
        shapes = [turned if wanted.transposed and "switch_mlp" not in tensor.name else shape]
        if len(shape) == 3 and (config.type.either_way or (shape[1] == 1 and is_for_mlx(config.model))):
            shapes.append(turned)  # MLX puts a convolution's channels last
        if not any(fits(tensor.shape, each) for each in shapes):
            self.misfits.append(Misfit(tensor, shapes[0], wanted.role, place))

    def _match_packed(self, module: str, matrix: Shape, scheme: Scheme, settings: Packing | None) -> None:
        members = self.stored.modules[module]
        self.taken.update(tensor.name for tensor in members.values())  # some quantizers add a bias of zeros
        if not settings:
            self.unchecked.append(module)
            return
        for member, shape in scheme.faults(members, matrix, settings):
            if shape:
                self.packed_misfits.append(PackedMisfit(members[member], shape, module, matrix, scheme, settings))
            else:
                self.absent.append(Absent(f"{module}.{member}", member))
