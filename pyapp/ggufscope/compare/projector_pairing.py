"""Which tensors of a multimodal checkpoint go with those of a projector, by the record of its type's conversion."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ggufscope import jobs
from ggufscope.arch.projectors.conversions import steps
from ggufscope.arch.projectors.conversions.names import Targets, targets_of
from ggufscope.arch.projectors.conversions.record import HEADS, Conversion
from ggufscope.arch.projectors.conversions.registry import conversions_for, conversions_of, processor_of, settings_for
from ggufscope.arch.projectors.conversions.settings import UNUSABLE, Settings
from ggufscope.arch.projectors.record import Projector
from ggufscope.arch.registry import architecture_name, hparams_of
from ggufscope.arch.summary import token_embedding
from ggufscope.arch.tensor_names import tower_of
from ggufscope.compare.assembly import Assembler, merged, stacked
from ggufscope.compare.pair import Pair
from ggufscope.compare.pairing import Pairing, Unpaired
from ggufscope.errors import Error
from ggufscope.model import Model
from ggufscope.text import quoted
from ggufscope.tokenizer.checkpoint.files import read_files
from ggufscope.tokenizer.loading import tokenizer_of
from ggufscope.weights.matrix import Matrix, Unreadable
from ggufscope.weights.parameters import Parameter, named_parameters
from ggufscope.weights.views import PickedRows

_NAMES_PER_YIELD = 64
_PREFIXES = {"vision": r"v\.|mm\.(?!a\.)", "audio": r"(mm\.)?a\.(?!gen\.)", "gen.audio": r"a\.gen\."}
_FFN = re.compile(r"(v\.blk\.\d+\.ffn_)(up|down)(\.\w+)")
_UNKNOWN = "of an encoder whose conversion is not known"


@dataclass(frozen=True)
class _Tower:
    conversion: Conversion
    settings: Settings
    record: Projector | None

    def holds(self, source: str) -> bool:
        return "language_model." not in source and bool(re.search(self.conversion.towers, source))

    def targets(self, source: str, own: dict[str, Parameter], takes_swapped_ffn: bool) -> Targets:
        renumber = self.conversion.renumber
        found = targets_of(renumber(source, self.settings) if renumber else source, self.conversion.names)
        return found._replace(names=[_unswapped(name, own) for name in found.names]) if takes_swapped_ffn else found

    def reason_to_drop(self, source: str) -> str | None:
        for drop in self.conversion.all_drops:
            pattern = drop.pattern if isinstance(drop.pattern, str) else drop.pattern(self.settings)
            if pattern and re.search(pattern, source):
                return drop.why
        return None


def _unswapped(name: str, own: dict[str, Parameter]) -> str:
    """The other matrix's name, if ffn_down reads what the layer's norm gives and is not square."""
    if not (match := _FFN.fullmatch(name)):
        return name
    down, norm = own.get(f"{match[1]}down.weight"), own.get(f"{match[1].removesuffix('ffn_')}ln2.weight")
    is_swapped = down and norm and down.matrix.cols == norm.matrix.size != down.matrix.rows
    return f"{match[1]}{'up' if match[2] == 'down' else 'down'}{match[3]}" if is_swapped else name


def _folded(source: str, others: dict[str, Parameter], scale: Parameter | None) -> Parameter | None:
    """A batch norm's weight or bias, with its statistics folded in."""
    module, _, ending = source.rpartition(".")
    needed = ("weight", "running_var", "bias", "running_mean")[: 4 if ending == "bias" else 2]
    if not all(f"{module}.{each}" in others for each in needed):
        return None
    parts = [others[f"{module}.{each}"] for each in needed]
    stored = [scale.matrix] if ending == "bias" and scale and scale.matrix.shape == parts[0].matrix.shape else []
    matrix = steps.batch_norm([*(part.matrix for part in parts), *stored])
    return replace(merged(sorted(parts, key=lambda part: part.key != source), matrix, "batch norm folded"), rounds=True)


async def _token_id(checkpoint: Model, token: str) -> int:
    added = (await read_files(checkpoint)).config.child("added_tokens_decoder", optional=True)
    for number in added.values:
        if re.fullmatch("[0-9]{1,9}", number) and added.child(number).values.get("content") == token:
            return int(number)
    ids = await (await tokenizer_of(checkpoint)).encode(token, add_special=False)
    if len(ids) != 1:
        raise Error(f"{quoted(token)} is not one token.")
    return ids[0]


async def _token_rows(checkpoint: Model, embedding: Matrix, tokens: list[str]) -> Matrix:
    try:
        ids = [await _token_id(checkpoint, token) for token in tokens]
        if len(embedding.shape) != 2 or max(ids) >= embedding.rows:
            raise Error("It has no such rows.")
    except Error as error:
        return Unreadable((len(tokens), embedding.cols), f"Its tokens were not found in the embedding. {error}")
    return PickedRows(embedding, np.array(ids, np.int64))


class _Pairer:
    def __init__(self, pairing: Pairing, others: dict[str, Parameter], towers: list[_Tower]) -> None:
        self.pairing, self.own, self.others, self.towers = pairing, pairing.assembler.own, others, towers
        self.checkpoint, self.gguf = pairing.assembler.models
        self.pairs: dict[str, Pair] = {}
        self.partly_lost: set[str] = set()  # sources of several tensors, of which the GGUF lacks some

    def add(self, tower: _Tower, name: str, other: Parameter) -> None:
        conversion, own = tower.conversion, self.own[name]
        try:
            n_head = tower.settings.count(HEADS)
        except UNUSABLE:
            stated = self.gguf.get(f"clip.{conversion.modality}.attention.head_count")
            n_head = stated if isinstance(stated, int) else 0
        hparams = self.pairing.assembler.hparams
        context = steps.EncoderContext(hparams, name, own.matrix.shape, (other,), own.matrix, n_head=n_head)
        wanted = (step for step in conversion.steps if re.search(step.name, name) and re.search(step.source, other.key))
        self.pairs[name] = Pair(own, other, context, "table", tuple(step.transform for step in wanted))

    async def by_name(self, tower: _Tower) -> None:
        claims: dict[str, list[Parameter]] = defaultdict(list)
        takes_swapped_ffn = bool(tower.record and tower.record.takes_swapped_ffn)
        for count, (source, param) in enumerate(self.others.items()):
            if count % _NAMES_PER_YIELD == 0:
                await jobs.progress("Pairing the tensors", count, len(self.others))
            if param.serves or not tower.holds(source):
                continue
            names, is_stacked = tower.targets(source, self.own, takes_swapped_ffn)
            for name in names:
                if name in self.own and name not in self.pairs and (is_stacked or name not in claims):
                    scale = self.own.get(name.replace(".bias", ".weight"))
                    folded = _folded(source, self.others, scale) if tower.conversion.folds_batch_norm else None
                    claims[name].append(folded or param)
                elif not tower.reason_to_drop(source):
                    self.partly_lost.add(source)
        for name, params in claims.items():
            self.add(tower, name, stacked(params))

    async def by_token(self, tower: _Tower) -> None:
        embedding = token_embedding(self.checkpoint)
        for name, tokens in tower.conversion.token_rows.items():
            if name in self.own and embedding and (param := self.others.get(embedding.name)):
                rows = await _token_rows(self.checkpoint, param.matrix, list(tokens))
                self.add(tower, name, merged([param], rows, f"embedding of {', '.join(map(quoted, tokens))}"))

    def why_not_converted(self, source: str, expected: list[Conversion], is_partly_unknown: bool) -> str | None:
        if self.others[source].serves:
            return "belongs to another tensor"
        if why := next(filter(None, (tower.reason_to_drop(source) for tower in self.towers)), None):
            return why
        if any(tower.holds(source) for tower in self.towers):
            return None
        is_encoder = tower_of(source) in ("vision", "audio", "projector")
        if "language_model." not in source and (is_encoder or any(re.search(c.towers, source) for c in expected)):
            return _UNKNOWN if is_partly_unknown else None
        return "belongs in the language model's GGUF"

    def why_made(self, name: str, unknown: list[str]) -> str | None:
        if self.own[name].serves:
            return "belongs to another tensor"
        if any(name in tower.conversion.made for tower in self.towers):
            return "made from the configuration"
        return _UNKNOWN if any(re.match(_PREFIXES[modality], name) for modality in unknown) else None

    async def run(self, unknown: list[str]) -> Pairing:
        """`unknown` has the modalities whose conversion is not known. The comparison of keys reports them."""
        for tower in self.towers:
            await self.by_name(tower)
            await self.by_token(tower)
        pairing, expected = self.pairing, conversions_for(self.checkpoint)
        pairing.pairs = [self.pairs[name] for name in self.own if name in self.pairs]
        used = {key for pair in pairing.pairs for key in pair.other.keys} - self.partly_lost
        pairing.unpaired = [Unpaired(n, True, self.why_made(n, unknown)) for n in self.own if n not in self.pairs]
        for count, source in enumerate(source for source in self.others if source not in used):
            pairing.unpaired.append(Unpaired(source, False, self.why_not_converted(source, expected, bool(unknown))))
            if count % _NAMES_PER_YIELD == 0:
                await jobs.progress("Pairing the tensors")
        return pairing


async def pair_projector(a: Model, b: Model) -> Pairing | None:
    """None unless they are a checkpoint and a projector whose conversion is known, with the settings that it needs."""
    gguf, checkpoint = (a, b) if a.format == "gguf" else (b, a)
    if (gguf.format, checkpoint.format) != ("gguf", "safetensors") or architecture_name(gguf) != "clip":
        return None
    found, processor = conversions_of(gguf), {}
    with suppress(Error):  # the comparison of keys says why
        processor = await processor_of(checkpoint)
    towers = [
        _Tower(each, settings_for(each, checkpoint, processor), encoder.record)
        for encoder, conversion in found
        for each in ((conversion, *conversion.carries) if conversion else ())
    ]
    if not towers:
        return None
    assembler = Assembler((hparams_of(checkpoint), hparams_of(gguf)), await named_parameters(gguf), {})
    pairer = _Pairer(Pairing(assembler, flipped=gguf is b), await named_parameters(checkpoint), towers)
    try:
        return await pairer.run([encoder.modality for encoder, conversion in found if not conversion])
    except UNUSABLE:
        return None
