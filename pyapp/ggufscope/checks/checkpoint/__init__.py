"""Rules that hold a checkpoint's tensors against its config.json, its tokenizer and each other."""

from ggufscope.checks.checkpoint import config, quantized, saves, tensors, tokens
from ggufscope.checks.checkpoint.comparison import held_against
from ggufscope.checks.checkpoint.tokens import tokenizer_rules

__all__ = ["held_against", "rules", "tokenizer_rules"]

rules = [*saves.rules, *config.rules, *tensors.rules, *quantized.rules, *tokens.rules]
