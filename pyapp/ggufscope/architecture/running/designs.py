"""What llama.cpp's code, rather than the file, says about each architecture's cache. As of build 9222."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Window:
    """Which layers see only the latest tokens. The file may override the period and the size."""

    period: int | None  # one layer in so many sees everything; 0 for none; None if the file must list them
    size: int = 0
    forced_size: int | None = None  # the file can then switch the window off, but not resize it
    full_first: bool = False
    only_with_layers: int | None = None


@dataclass(frozen=True)
class Design:
    # Which layers keep a state of fixed size instead of K and V. In "beside", each layer keeps both.
    state: Literal["none", "all", "beside", "without KV heads", "without KV heads or FFN", "interval"] = "none"
    window: Window | None = None
    cached: bool = True
    first_shared: int | None = None  # layers from here on use the K and V of earlier ones
    # The last layers may predict further tokens, which a plain run does not do.
    nextn: Literal["skipped", "loaded", "cached"] = "skipped"
    copies_embedding: bool = False  # a tied output is a tensor of its own even on the CPU


_FULL_ATTENTION = """
    apertus arcee arctic baichuan bailingmoe bailingmoe2 bitnet bloom chameleon chatglm codeshell cogvlm command-r dbrx
    deci deepseek deepseek2 deepseek2-ocr dots1 ernie4_5 ernie4_5-moe exaone falcon gemma glm-dsa glm4 glm4moe gpt2
    gptneox granite granitemoe grovemoe hunyuan-dense hunyuan-moe hunyuan_vl internlm2 jais jais2 llama maincoder
    minicpm minicpm3 minimax-m2 mistral3 mistral4 mpt nemotron olmo olmoe openelm orion paddleocr pangu-embedded phi2
    phi3 phimoe plamo plm qwen qwen2 qwen2moe qwen2vl qwen3 qwen3moe qwen3vl qwen3vlmoe refact seed_oss smollm3 stablelm
    starcoder starcoder2 xverse
"""  # some, such as phi3, state a window that llama.cpp ignores
_ENCODERS = "bert eurobert gemma-embedding jina-bert-v2 jina-bert-v3 modern-bert neo-bert nomic-bert nomic-bert-moe"
TEXT_DIFFUSION = "dream llada llada-moe rnd1"

_ROWS = {
    _FULL_ATTENTION: Design(),
    f"{_ENCODERS} {TEXT_DIFFUSION}": Design(cached=False),
    "gemma2": Design(window=Window(2, 4096)),
    "gemma3": Design(window=Window(6)),
    "gemma3n": Design(window=Window(5), first_shared=20, copies_embedding=True),
    "gemma4": Design(window=Window(None), copies_embedding=True),
    "mimo2 step35": Design(window=Window(None)),
    "gpt-oss": Design(window=Window(2)),
    "afmoe cohere2 olmo2": Design(window=Window(4)),
    "exaone4": Design(window=Window(4, 4096, only_with_layers=64)),
    "exaone-moe": Design(window=Window(4, 128), nextn="cached"),
    "llama4": Design(window=Window(4, 8192, forced_size=8192)),
    "plamo3": Design(window=Window(8)),
    "smallthinker": Design(window=Window(4, forced_size=4096, full_first=True)),
    "arwkv7 mamba mamba2 rwkv6 rwkv6qwen2 rwkv7": Design("all"),
    "falcon-h1": Design("beside"),
    "granitehybrid jamba kimi-linear lfm2moe plamo2": Design("without KV heads"),
    "lfm2": Design("without KV heads", Window(0)),
    "nemotron_h nemotron_h_moe": Design("without KV heads or FFN"),
    "qwen3next qwen35 qwen35moe": Design("interval", nextn="loaded"),
}
DESIGNS = {name: design for names, design in _ROWS.items() for name in names.split()}
