"""Templates that are only the name of one of llama.cpp's own chat formats."""

from collections.abc import Mapping

from ggufscope.model import Format
from ggufscope.tokenizer.chat.markers import Remark
from ggufscope.tokenizer.chat.rendering import TemplateError

_NAMES = """
    bailing bailing-think bailing2 chatglm3 chatglm4 chatml command-r deepseek deepseek-ocr deepseek2 deepseek3
    exaone-moe exaone3 exaone4 falcon3 gemma gigachat glmedge gpt-oss granite granite-4.0 granite-4.1 grok-2
    hunyuan-dense hunyuan-moe hunyuan-vl kimi-k2 llama2 llama2-sys llama2-sys-bos llama2-sys-strip llama3 llama4
    megrez minicpm mistral-v1 mistral-v3 mistral-v3-tekken mistral-v7 mistral-v7-tekken monarch openchat orion
    pangu-embedded phi3 phi4 rwkv-world seed_oss smolvlm solar-open vicuna vicuna-orca yandex zephyr
"""
NAMES = frozenset(_NAMES.split())

# llama.cpp joins the text parts of a message with line ends before a template that wants a string sees them.
_CHATML = r"""{% for turn in messages %}
{% set parts = [turn.content] if turn.content is string else turn.content | map(attribute="text") | select %}
<|im_start|>{{ turn.role }}
{{ parts | join("\n") }}<|im_end|>
{% endfor %}
{{ "<|im_start|>assistant\n" if add_generation_prompt }}"""


def jinja_for(sources: Mapping[str, str], variant: str, model_format: Format) -> tuple[str, list[Remark]]:
    """The source that a runtime renders for a variant, and a note if that is not the variant's own."""
    source = sources[variant]
    if model_format == "gguf" and variant == "default" and source in ("", "chatml"):
        said = "is only the name chatml" if source else "is empty"
        if sources.get("tool_use"):
            note = f"The template {said}, so llama.cpp takes the tool_use variant, which is shown."
            return jinja_for(sources, "tool_use", model_format)[0], [Remark("info", note)]
        return _CHATML, [Remark("info", f"The template {said}, so llama.cpp takes its own ChatML, which is shown.")]
    if (name := source.strip().lower()) in NAMES:
        if model_format != "gguf":
            effect = "transformers knows no such names, and gives the model just that word"
        elif name != source:
            effect = f"llama.cpp gives the model just that word, as it is not exactly {name}, with no line end or space"
        else:
            effect = "llama.cpp gives the model just that word, unless it is run with --no-jinja"
        raise TemplateError("name", f"{source.strip()}. {effect}. Put the model's Jinja template in its place")
    return source, []
