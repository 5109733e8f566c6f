"""Finding a model's record, and the little that we know of architectures without one."""

from ggufscope.arch.families import deepseek, dense, encoders, experts, gemma, glm, gpt, hybrids, llama, qwen, rwkv
from ggufscope.arch.hparams import HParams, config_key
from ggufscope.arch.record import Architecture
from ggufscope.model import Model

_FAMILIES = (deepseek, dense, encoders, experts, gemma, glm, gpt, hybrids, llama, qwen, rwkv)
ARCHITECTURES = {
    record.name: record for family in _FAMILIES for record in vars(family).values() if isinstance(record, Architecture)
}

_NEWER = """
    bailingmoe3 beam clef clover_moe cohere2moe deepseek32 deepseek4 deepseek41 dflash domynedge dots3note eagle3
    flint gemma-embedding2 gemma4-assistant glm5-next granite_swa graniteswitch hrm_text hy_v3 hy_v4 inkling2
    inkling2_loop k2-horizon kimi-k3 kimi-k31 kokoro kolibri1 laguna lfm3 limite maion-coder maple mellum metis16
    minimax-01 minimax-m3 mistral-large4 moshi muse-glimmer muse-spark nanbeige pockettts qwen3tts qwen4exp ricursive
    sensenova_u1 spark2_5 talkie tiny-voca vllm-decision2 xing4_0 zaya1 zonos3
"""
NEWER = frozenset(_NEWER.split())  # than the reference build
# Model types that normalise after each residual sum, under names that others use for a norm before the block.
POST_NORM = frozenset({"bart", "blenderbot-small", "fsmt", "led", "marian", "mvp", "openai-gpt", "plbart"})


def _plain(model_type: str) -> str:
    return model_type.removesuffix("_text").replace("-", "").replace("_", "")


_BY_MODEL_TYPE = {_plain(name): each for each in ARCHITECTURES.values() for name in (each.name, *each.model_types)}


def architecture_name(model: Model) -> str | None:
    name = model.get("general.architecture" if model.format == "gguf" else "config.model_type")
    return name if isinstance(name, str) else None


def for_model_type(model_type: object) -> Architecture | None:
    return _BY_MODEL_TYPE.get(_plain(str(model_type)))


def architecture_of(model: Model) -> Architecture | None:
    """Of a checkpoint with several towers, that of its text model."""
    if model.format == "gguf":
        return ARCHITECTURES.get(architecture_name(model) or "")
    return for_model_type(model.get(config_key(model, "model_type") or "")) or for_model_type(architecture_name(model))


def hparams_of(model: Model) -> HParams:
    return HParams(model, architecture_name(model), architecture_of(model))
