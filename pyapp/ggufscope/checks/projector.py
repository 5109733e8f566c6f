"""Rules about a multimodal projector: alone, and against the model that it goes with."""

from collections.abc import Iterator

from ggufscope.arch import keys as k
from ggufscope.arch.registry import hparams_of
from ggufscope.arch.shapes import ne_of
from ggufscope.checks.rule import Rules, Subject, error, gguf_base, info, key_faults
from ggufscope.model import Finding, Model
from ggufscope.text import spans_text

rules = Rules[Subject]()

_AGAIN = "Convert it again with convert_hf_to_gguf.py --mmproj."
_COUNTS = ("embedding_length", "feed_forward_length", "block_count", "projection_dim", "attention.head_count")
_EITHER = dict.fromkeys(_COUNTS, "uint32") | {"attention.layer_norm_epsilon": "float32"}
_KEYS = {
    "vision": _EITHER
    | {"image_size": "uint32", "patch_size": "uint32", "image_mean": "float32[]", "image_std": "float32[]"},
    "audio": _EITHER | {"num_mel_bins": "uint32"},
}
# Projector types: the last tensor, and which of its `ne` is the width that the language model gets.
_ENDS = {
    "mlp phi4 pixtral lightonocr lfm2 kimivl": ("mm.2.weight", 1),
    "qwen2vl_merger qwen2.5vl_merger qwen3vl_merger": ("mm.2.bias", 0),
    "gemma3": ("mm.input_projection.weight", 0),
    "gemma4v": ("mm.input_projection.weight", 1),
    "idefics3 llama4": ("mm.model.fc.weight", 1),
    "internvl": ("mm.model.mlp.3.weight", 1),
    "ultravox voxtral": ("mm.a.mlp.2.weight", 1),
}
_END_OF = {name: end for names, end in _ENDS.items() for name in names.split()}


def _encoders(model: Model) -> dict[str, object]:
    """The projector type of each encoder that the file says it has."""
    present = (sense for sense in _KEYS if model.get(f"clip.has_{sense}_encoder"))
    return {sense: model.get("clip.projector_type") or model.get(f"clip.{sense}.projector_type") for sense in present}


@rules.rule("projector-key", ("projector",))
def projector_has_its_keys(subject: Subject) -> Iterator[Finding]:
    model, refuses = subject.model, f"llama.cpp refuses the projector. {_AGAIN}"
    if model.has_metadata and not any(key.startswith("clip.has_") and model.get(key) for key in model.metadata):
        yield error(f"Neither clip.has_vision_encoder nor clip.has_audio_encoder is true, so {refuses}")
    for sense, kind in _encoders(model).items():
        types = {f"clip.{sense}.{key}": wanted for key, wanted in _KEYS[sense].items()}
        yield from key_faults(model, types | ({} if kind else {"clip.projector_type": "string"}), refuses)


@rules.rule("projector-layers", ("projector",))
def encoder_has_its_layers(subject: Subject) -> Iterator[Finding]:
    model = subject.model
    for sense, kind in _encoders(model).items() if model.is_whole else ():
        stack = next((stack for stack in subject.layout.stacks if stack.prefix == f"{sense[0]}.blk"), None)
        count = model.get(key := f"clip.{sense}.block_count")
        if stack and str(kind) in _END_OF and isinstance(count, int) and len(stack.layers) < count:
            held = f"{stack.prefix}.{spans_text(list(stack.layers))}"
            yield error(f"{key} is {count}, but the file has only {held}, so llama.cpp refuses it. {_AGAIN}", key=key)


@rules.rule("projector-base", ("projector",))
def projector_fits_the_model(subject: Subject) -> Iterator[Finding]:
    model, base = subject.model, gguf_base(subject)
    if not base or not isinstance(width := hparams_of(base).count(k.N_EMBD), int):
        return
    theirs = f"the hidden size of {base.name} is {width}"
    advice = "Use the projector that was published with this model."
    for sense, kind in _encoders(model).items():
        name, axis = _END_OF.get(str(kind), ("", 0))
        stated = model.get(key := f"clip.{sense}.projection_dim")
        if name and (last := model.tensors.get(name)):
            if (size := ne_of(last.shape)[axis]) != width:
                said = f"The projector puts out {size} values for each token but {theirs}"
                yield error(f"{said}, so llama.cpp refuses the pair. {advice}", tensor=name)
        elif isinstance(stated, int) and stated not in (0, width):
            yield info(f"{key} is {stated} but {theirs}, so llama.cpp may refuse the pair. {advice}", key=key)
