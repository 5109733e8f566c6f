"""Rules that hold a PEFT adapter against its base model, and how far that can be done."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from ggufscope.adapters import lora, peft_config
from ggufscope.adapters.in_base import Base, Place, Wanted, wanted_by
from ggufscope.adapters.peft_config import Targets, setting, unwrapped
from ggufscope.arch import keys as k
from ggufscope.arch.kinds import kind_of
from ggufscope.arch.registry import hparams_of
from ggufscope.arch.summary import token_embedding
from ggufscope.arch.tensor_names import is_output, is_token_embedding, split_layer, tower_of
from ggufscope.checks.examined import State
from ggufscope.checks.peft_adapter import FORMATS, KINDS
from ggufscope.checks.rule import Rules, Subject, error, finding, info, warning
from ggufscope.errors import Error
from ggufscope.model import Finding, Model
from ggufscope.text import plural, quoted, shape_text, some

rules = Rules[Subject]()

_OTHER_BASE = "Use the model that it was made for."
_MOST_TRIED = 20_000  # modules of the base


@dataclass(frozen=True)
class _Held:
    adapter: Model
    base: Base
    places: list[tuple[Wanted, Place]]

    @property
    def name(self) -> str:
        return self.base.model.name

    @property
    def is_gguf(self) -> bool:
        return self.base.model.format == "gguf"

    @property
    def refusal(self) -> str:
        return "so llama.cpp refuses a conversion of it" if self.is_gguf else "so PEFT refuses it"


def _held(subject: Subject) -> _Held | None:
    if not (subject.base and kind_of(subject.base) == "model" and peft_config.is_lora(subject.model)):
        return None
    base = Base(subject.base, subject.model)
    places = [(wanted, base.place(wanted.name)) for wanted in wanted_by(subject.model)]
    if setting(subject.model, "layer_replication"):  # it numbers the layers anew
        places = [(wanted, Place("unknown") if place.how == "absent" else place) for wanted, place in places]
    return _Held(subject.model, base, places)


def held_against(subject: Subject) -> tuple[State, str]:
    """For `coverage`: the end of a sentence on what the header was held against."""
    model, held = subject.model, _held(subject)
    if not peft_config.is_lora(model):
        kind = peft_config.other_product(model) or f"it is for {quoted(str(setting(model, 'peft_type')))}"
        return "partial", f". Names and shapes were not, since the rules are for LoRA and {kind}."
    config = " and adapter_config.json" * peft_config.has_config(model)
    if not held:
        return "partial", f"{config}, but not against {'' if config else 'an adapter_config.json or '}its base model."
    said = f"{config}, and {'by role ' * held.is_gguf}against {held.name}."
    gaps = ["There is no adapter_config.json to hold them against."] * (not config)
    if unknown := [wanted.name for wanted, place in held.places if place.how == "unknown" and wanted.is_pair]:
        gaps.append(f"The place of {some(unknown, 1)} in that is not known.")
    return "partial" if gaps else "checked", " ".join([said, *gaps])


def _is_table(wanted: Wanted) -> bool:
    return is_output(wanted.name) or is_token_embedding(wanted.name)


def _shapes(held: _Held) -> Iterator[Finding]:
    odd = [(wanted, place) for wanted, place in held.places if place.tensors and not held.base.fits(wanted, place)]
    if not odd:
        return
    wanted, place = min(odd, key=lambda each: _is_table(each[0]))
    stored = place.tensors[0]
    if _is_table(wanted) and wanted.shape[1:] == stored.shape[1:]:
        yield error(
            f"The adapter's {wanted.name} is for a vocabulary of {wanted.shape[0]:,} tokens, but {held.name} has "
            f"{stored.shape[0]:,}, {held.refusal}. The vocabulary was resized for training: call "
            f"resize_token_embeddings({wanted.shape[0]}) on the model before loading it, and merge it for llama.cpp.",
            tensor=wanted.tensor.name,
        )
        return
    more = f" (one of {plural(len(odd), 'shape')} that do not fit)" if odd[1:] else ""
    yield error(
        f"The adapter is for a {wanted.name} of {shape_text(wanted.shape)}, but {stored.name} in {held.name} is "
        f"{shape_text(stored.shape)}{more}, {held.refusal}. {_OTHER_BASE}",
        tensor=wanted.tensor.name,
    )


def _trained_tokens(held: _Held) -> Iterator[Finding]:
    embedding, prefix = token_embedding(held.base.model), "adapter_config.trainable_token_indices"
    stated = (value.plain() for key, value in held.adapter.metadata.items() if key.startswith(prefix))
    last = max((each for ids in stated if isinstance(ids, list) for each in ids if isinstance(each, int)), default=-1)
    if embedding and len(embedding.shape) == 2 and embedding.cols > 1 and last >= embedding.rows:
        yield error(
            f"The adapter trains token {last:,}, but the vocabulary of {held.name} has {embedding.rows:,} tokens, "
            f"{held.refusal}. Call resize_token_embeddings on the model before loading it."
        )


def _has_a_target(held: _Held) -> bool:
    with suppress(Error), peft_config.in_time():
        targets = Targets(held.adapter)
        if targets.are_stated and not setting(held.adapter, "target_parameters"):
            return any(name.removesuffix(".weight") in targets for name in islice(held.base.tensors, _MOST_TRIED))
    return True


def _names(held: _Held) -> Iterator[Finding]:
    pairs = [place for wanted, place in held.places if wanted.is_pair]
    if lost := [(wanted, place) for wanted, place in held.places if place.how in ("absent", "misnamed")]:
        wanted, place = lost[0]
        said = f"The adapter changes {some([each.name for each, _ in lost], 2)}, which {held.name} lacks"
        if place.tensors:
            said += f" (its name there is {place.tensors[0].name})"
        applies_none = not any(each.is_found for each in pairs)
        is_refused = held.is_gguf or (applies_none and not _has_a_target(held))
        effect = (
            held.refusal if is_refused else f"so PEFT {'applies none of it' if applies_none else 'leaves that out'}"
        )
        advice = "Rename the tensors, or load the model as the class that it was trained as." if place.tensors else ""
        yield finding(
            "error" if is_refused else "warning",
            f"{said}, {effect}. {advice or _OTHER_BASE}",
            tensor=wanted.tensor.name,
        )
    elif renamed := [(wanted, place) for wanted, place in held.places if place.how == "role" and not held.is_gguf]:
        wanted, place = renamed[0]
        yield info(
            f"{wanted.name} was held against {place.tensors[0].name}, since transformers renames some models as it "
            "loads them. PEFT applies the adapter only if the loaded model has its names, and warns if it does not."
        )


def _modules_like_those_adapted(held: _Held) -> Iterator[str]:
    """Paths that the base may have, spelt as the adapter would spell them."""
    hparams, base = hparams_of(held.base.model), held.base
    found = [(wanted.name, place) for wanted, place in held.places if wanted.is_pair and place.is_found]
    tails = {split_layer(name)[1] for name, _ in found if split_layer(name)[0]}
    shared = hparams.config("num_kv_shared_layers")
    for stack in sorted({split_layer(name)[0].rstrip("0123456789") for name, _ in found} - {""}):
        is_text, count = tower_of(stack) == "text", hparams.number(k.N_LAYER)
        count -= hparams.number(k.N_NEXTN) if held.is_gguf else 0  # transformers loads no prediction layer
        for (tower, number), layer in base.layers.items():
            if tower in (tower_of(stack), "text" if held.is_gguf else None) and not (is_text and 0 < count <= number):
                borrows = isinstance(shared, int) and number >= count - shared  # though its file may hold K and V
                unused = ("k_proj.weight", "v_proj.weight") if borrows else ()
                for tail in sorted(tails if held.is_gguf else tails | layer.keys()):
                    if tail.endswith(".weight") and not tail.endswith(unused) and "experts." not in tail:
                        yield f"{stack}{number}.{tail.removesuffix('.weight')}"
    if not held.is_gguf and all(name == place.tensors[0].name for name, place in found if split_layer(name)[0]):
        yield from (
            name.removesuffix(".weight") for name in base.tensors if is_output(name) or is_token_embedding(name)
        )


def _unadapted(held: _Held) -> Iterator[Finding]:
    adapter, is_misnamed = held.adapter, any(place.how == "misnamed" for _, place in held.places)
    if not adapter.is_whole or setting(adapter, "layer_replication") or is_misnamed:
        return
    present = {unwrapped(name.rpartition(".lora_")[0]) for name in adapter.tensors if lora.is_half(name)}
    taken = {tensor.name for wanted, place in held.places if wanted.is_pair for tensor in place.tensors}
    paths = [path for path in islice(_modules_like_those_adapted(held), _MOST_TRIED) if path not in present]
    try:
        with peft_config.in_time():
            targets = Targets(adapter)
            paths = [path for path in paths if targets.are_stated and path in targets]
    except Error:
        return  # the rules on adapter_config.json report it

    def is_free(place: Place) -> bool:
        return place.is_found and any(len(each.shape) > 1 and each.name not in taken for each in place.tensors)

    if free := [path for path in paths if is_free(held.base.place(f"{path}.weight"))]:
        yield warning(
            f"adapter_config.json selects {some(free, 2)} in {held.name}, but the adapter has no tensors for that, "
            "so it stays unchanged. The adapter is incomplete, or is for another model."
        )


@rules.rule("adapter-base", KINDS, FORMATS)
def adapter_fits_its_base(subject: Subject) -> Iterator[Finding]:
    if held := _held(subject):
        yield from _shapes(held)
        yield from _trained_tokens(held)
        yield from _names(held)
        yield from _unadapted(held)
