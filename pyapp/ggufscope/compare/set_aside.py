"""Why a GGUF does without a tensor of its checkpoint."""

import re
from contextlib import suppress
from functools import cached_property

from ggufscope.arch import conversion
from ggufscope.arch import keys as k
from ggufscope.arch.conversion import BUFFERS, FOR_PROJECTOR, Drop, Rename, Unchecked
from ggufscope.arch.converted_names import renamed, unwrapped
from ggufscope.arch.hparams import HParams
from ggufscope.arch.projectors.conversions.registry import conversions_for
from ggufscope.arch.record import Architecture
from ggufscope.arch.tensor_names import is_output, is_token_embedding, layer_number, split_layer, tower_of
from ggufscope.arch.transforms import Context
from ggufscope.weights.matrix import UnreadableError
from ggufscope.weights.parameters import Parameter

_LARGEST_READ = 2**20  # weights, of a tensor whose values decide
_TEXT_LAYER = re.compile(r"layers\.([0-9]{1,9})\.")
_MTP = re.compile(r"(mtp|mtp_\w+)\.")
_FINAL_NORM = re.compile(r"norm(_f)?\.weight")
# Beside what `tower_of` knows.
_ENCODERS = re.compile(
    r"(^|\.)(siglip2|conformer|resampler|sound_encoder|sound_projection|speech_embeddings|talker|token2wav|code2wav"
    r"|patch_merger|patch_merge_mlp|patch_embed\w*|vision_\w+|audio_\w+|pre_mm_projector_norm|image_newline"
    r"|view_seperator|\w+_vision|\w+_audio)(\.|$)|^(model\.)?mlp"
)


def why_unchecked(record: Architecture | None, name: str) -> str | None:
    return next((each.why for each in conversion.entries_of(record, Unchecked) if re.search(each.pattern, name)), None)


class SetAside:
    def __init__(self, hparams: tuple[HParams, HParams], record: Architecture | None) -> None:
        """Without a record, what any architecture drops is taken as meant."""
        self._hparams, (self._source, self._gguf) = hparams, hparams
        usual = [] if record else [conversion.PRETRAINING_HEADS]
        self._drops = [BUFFERS, conversion.CACHE_SCALES, *usual, *conversion.entries_of(record, Drop)]
        self._towers = [each.towers for each in conversions_for(self._source.model)]
        self._known: dict[str, str | None] = {}

    def by_name(self, name: str) -> str | None:
        key = re.sub(r"(?<=experts\.)[0-9]+", "0", name)
        if key not in self._known:
            self._known[key] = self._by_name(key)
        return self._known[key]

    async def why(self, param: Parameter) -> str | None:
        """Reads the few small tensors that may be dropped only if they hold certain values."""
        if why := self.by_name(param.key):
            return why
        matrix, context = param.matrix, Context(self._hparams, param.key, param.matrix.shape)
        for drop in self._drops:
            if drop.if_values and re.search(drop.pattern, param.key) and 0 < matrix.size <= _LARGEST_READ:
                with suppress(UnreadableError):
                    values = await matrix.values(range(matrix.rows), range(matrix.cols))
                    return drop.why if drop.if_values(values.reshape(-1), context) else None
        return None

    def _by_name(self, name: str) -> str | None:
        if self._gguf.name == "clip" and not self._is_for_projector(name):
            return "belongs in the language model's GGUF"
        for drop in self._drops:
            applies = not drop.if_values and re.search(drop.pattern, name)
            if applies and (not drop.when or drop.when(Context(self._hparams, name, ()))):
                return drop.why
        if self._gguf.name != "clip" and all(map(self._is_for_projector, (name, self._renamed(name)))):
            return FOR_PROJECTOR
        if self._predicts(name):
            return None if self._gguf.number(k.N_NEXTN) else "predicts further tokens"
        is_shared = is_token_embedding(name) or is_output(name) or _FINAL_NORM.fullmatch(unwrapped(name))
        return "belongs in the main model's GGUF" if self._has_only_mtp and not is_shared else None

    def _is_for_projector(self, name: str) -> bool:
        """By what stands before its layer, since a text layer may have parts for images."""
        start = f"{layer}." if (layer := split_layer(name)[0]) else name
        if tower_of(start) in ("vision", "audio", "projector") or _ENCODERS.search(start):
            return True
        is_text = "language_model." in name or _TEXT_LAYER.match(unwrapped(name))
        return not is_text and any(re.search(pattern, name) for pattern in self._towers)

    def _renamed(self, name: str) -> str:
        """Speech models keep their language model under an encoder's name."""
        return renamed(conversion.entries_of(self._gguf.architecture, Rename), name, self._source)

    def _predicts(self, name: str) -> bool:
        if not (layer := _TEXT_LAYER.match(unwrapped(name))):
            return bool(_MTP.match(unwrapped(name)))
        record = self._gguf.architecture
        may_have_them = self._source.number(k.N_NEXTN) or (record and record.nextn)
        return bool(may_have_them) and 0 < self._source.n_layer <= int(layer[1])

    @cached_property
    def _has_only_mtp(self) -> bool:
        """As the converter writes it with --mtp."""
        layers = {layer_number(name) for name in self._gguf.model.tensors if name.startswith("blk.")}
        first = self._source.n_layer
        return bool(self._gguf.number(k.N_NEXTN) and layers and first and all((each or 0) >= first for each in layers))
