"""What each pair's B·A is multiplied by, as the software that reads such a file works it out."""

from collections import defaultdict
from dataclasses import dataclass, replace
from math import sqrt

from ggufscope import jobs
from ggufscope.adapters.lora import LoraPair
from ggufscope.adapters.peft_config import (
    KEYS,
    Pattern,
    Targets,
    has_config,
    in_time,
    module_path,
    other_product,
    setting,
)
from ggufscope.errors import Error
from ggufscope.model import Model
from ggufscope.text import quoted
from ggufscope.weights.matrix import UnreadableError
from ggufscope.weights.parameters import matrix_of


@dataclass(frozen=True)
class Scaling:
    rank: int
    alpha: float | None = None
    scale: float | None = None  # None if it is not known, and then `caveat` says why
    caveat: str | None = None
    experts: int | None = 1  # that PEFT packed into the pair; None if not even an unscaled B·A would be right
    stated_rank: float | None = None  # where adapter_config.json contradicts the tensors


def is_rank_stabilized(model: Model) -> bool:
    return bool(setting(model, "use_rslora")) or model.get("adapter.lora.use_rslora") is True


def _by_alpha(model: Model, rank: int, alpha: float, experts: int = 1) -> Scaling:
    divisor = sqrt(rank) if is_rank_stabilized(model) else rank
    return Scaling(rank, alpha, alpha / (divisor or 1), experts=experts)


def _number(value: object, name: str) -> float:
    if not isinstance(value, int | float) or not abs(value) < 1e30:
        raise Error(f"{name} is not a usable number.")
    return float(value)


class _Patterned:
    """A setting with exceptions, each a regular expression for the end of a module's path. The first match counts."""

    def __init__(self, model: Model, name: str, patterns: str) -> None:
        prefix = f"{KEYS}{patterns}."
        self._usual, self._name = setting(model, name), f"{name} or {patterns} in adapter_config.json"
        self._exceptions = [
            (Pattern(key.removeprefix(prefix), r"\A(.*\.)?({})$"), model.get(key))
            for key in model.metadata
            if key.startswith(prefix)
        ]

    def of(self, path: str) -> float:
        return _number(next((value for key, value in self._exceptions if key.matches(path)), self._usual), self._name)


class _Peft:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._ranks = _Patterned(model, "r", "rank_pattern")
        self._alphas = _Patterned(model, "lora_alpha", "alpha_pattern")
        parameters = setting(model, "target_parameters")
        self._parameters = [str(each).rpartition(".") for each in parameters] if isinstance(parameters, list) else []
        self._modules = Targets(model).modules

    def _parameter_paths(self, path: str) -> set[str]:
        """Those of `target_parameters` that may lie in this module."""
        named = {f"{path}.{name}" for module, _, name in self._parameters if f".{path}".endswith(f".{module}")}
        bare = {f"{path}.{name}" for module, _, name in self._parameters if not module}
        is_experts = path.endswith("experts")  # which the bare names are usually meant for
        return named | bare if is_experts else named or (bare if bare and path not in self._modules else set())

    def scalings(self, path: str, pairs: list[LoraPair]) -> list[Scaling]:
        """Of the pairs of one module."""
        if parameters := self._parameter_paths(path):
            return self._of_parameters(parameters, pairs)
        rank, alpha = self._ranks.of(path), self._alphas.of(path)
        differs = "adapter_config.json gives another rank than the tensors have, so PEFT cannot load them."
        return [
            _by_alpha(self._model, pair.rank, alpha)
            if pair.rank == rank
            else Scaling(pair.rank, caveat=differs, stated_rank=rank)
            for pair in pairs
        ]

    def _of_parameters(self, paths: set[str], pairs: list[LoraPair]) -> list[Scaling]:
        """The file does not say which pair is for which parameter. All have as many experts, so the ranks may."""
        stated = [(self._ranks.of(path), self._alphas.of(path)) for path in paths]
        mean_rank = sum(rank for rank, _ in stated) / len(stated)
        experts = round(sum(pair.rank for pair in pairs) / len(pairs) / mean_rank) if mean_rank >= 1 else 0

        ranks = sorted(rank * experts for rank, _ in stated)
        is_misfit = len(pairs) == len(stated) and ranks != sorted(pair.rank for pair in pairs)

        def scaling(pair: LoraPair) -> Scaling:
            fitting = {(rank, alpha) for rank, alpha in stated if experts and rank * experts == pair.rank}
            if is_misfit or not fitting or pair.rank % experts:
                caveat = "The ranks in adapter_config.json do not fit the tensors of its target_parameters."
                return Scaling(pair.rank, caveat=caveat, experts=None, stated_rank=mean_rank)
            if len(fitting) > 1:
                caveat = "Two target_parameters of a module differ in alpha, and only the base model tells them apart."
                return Scaling(pair.rank // experts, caveat=caveat, experts=experts)
            return _by_alpha(self._model, pair.rank // experts, fitting.pop()[1], experts)

        return list(map(scaling, pairs))


def _unknown(pair: LoraPair, caveat: str) -> Scaling:
    is_packed = pair.has_peft_names and module_path(pair.module).endswith("experts")
    return Scaling(pair.rank, caveat=caveat, experts=None if is_packed else 1)


def _of_adalora(model: Model, pair: LoraPair) -> Scaling:
    """Its divisor stays at the rank that training began with, however much was pruned."""
    alpha, rank = (_number(setting(model, key), f"{key} in adapter_config.json") for key in ("lora_alpha", "init_r"))
    return Scaling(pair.rank, alpha, (alpha if alpha > 0 else pair.rank) / (abs(rank) + 1e-5))


async def from_config(model: Model, pairs: list[LoraPair]) -> dict[str, Scaling]:
    """Raises an Error if adapter_config.json is absent or unusable."""
    if not has_config(model):
        raise Error("PEFT keeps alpha in adapter_config.json, which was not read.")
    if (kind := setting(model, "peft_type")) == "ADALORA":
        return {pair.name: _of_adalora(model, pair) for pair in pairs}
    if kind != "LORA":
        raise Error(f"adapter_config.json is for {quoted(str(kind))}, not LoRA.")
    if how := other_product(model):
        caveat = f"{how}, so B·A is not the change."
        return {pair.name: Scaling(pair.rank, caveat=caveat, experts=None) for pair in pairs}
    by_module, found = defaultdict(list), dict[str, Scaling]()
    for pair in pairs:
        by_module[module_path(pair.module)].append(pair)
    with in_time():
        peft = _Peft(model)
    for path, each in by_module.items():
        with in_time():
            found.update(zip((pair.name for pair in each), peft.scalings(path, each), strict=True))
        await jobs.progress("Reading adapter_config.json", len(found), len(pairs))
    return found


def has_own_alpha(model: Model, pair: LoraPair) -> bool:
    """Image models keep it in a tensor beside the pair."""
    return f"{pair.module}.alpha" in model.tensors


async def _from_file(model: Model, pair: LoraPair) -> Scaling:
    """llama.cpp and image runtimes take an alpha that is absent or 0 to mean no scaling."""
    name = "adapter.lora.alpha"
    alpha = model.get(name)
    if has_own_alpha(model, pair):
        name, own = "A tensor of alpha", matrix_of(model, model.tensors[f"{pair.module}.alpha"])
        try:
            alpha = float((await own.values(range(1), range(1)))[0, 0].real) if own.size == 1 else own
        except UnreadableError:
            return Scaling(pair.rank, caveat="A tensor of alpha cannot be read.")
    elif model.format == "safetensors" and pair.a.name.endswith(".lora_a"):
        return Scaling(pair.rank, caveat="MLX keeps the scale in its own configuration, which is not read.")
    elif alpha is None and not (model.has_metadata and model.is_whole):
        return Scaling(pair.rank, caveat="Alpha may be in the part of the file that is missing.")
    if alpha is None:
        return Scaling(pair.rank, scale=1.0)
    try:
        found = _by_alpha(model, pair.rank, _number(alpha, name))
    except Error as error:
        return Scaling(pair.rank, caveat=str(error))
    return found if alpha else replace(found, scale=1.0)


async def scalings_of(model: Model, pairs: list[LoraPair]) -> dict[str, Scaling]:
    """By each pair's name. Pass all the pairs of a module together."""
    configured = [pair for pair in pairs if pair.has_peft_names and not has_own_alpha(model, pair)]
    try:
        found = await from_config(model, configured) if configured else {}
    except Error as error:
        found = {pair.name: _unknown(pair, str(error)) for pair in configured}
    for pair in pairs:
        if pair.name not in found:
            found[pair.name] = await _from_file(model, pair)
            await jobs.progress("Reading each alpha", len(found), len(pairs))
    return found
