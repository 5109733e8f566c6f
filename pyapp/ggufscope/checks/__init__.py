"""Finding what is wrong with a model. Faults of the container itself are found by the readers in `formats`."""

from collections.abc import AsyncIterator, Iterable
from dataclasses import replace
from typing import TypeVar

from ggufscope import jobs
from ggufscope.checks import (
    add_ons,
    checkpoint,
    folder,
    hparams,
    model_parts,
    odd_layers,
    ollama,
    peft_adapter,
    peft_base,
    projector,
    rope,
    template,
    tensors,
    turns,
    vocabulary,
)
from ggufscope.checks.rule import Rule, Subject
from ggufscope.checks.tokenized import Tokenized
from ggufscope.model import Finding

S = TypeVar("S")

HEADER_RULES: list[Rule[Subject]] = [
    *hparams.rules,
    *tensors.rules,
    *model_parts.rules,
    *rope.rules,
    *odd_layers.rules,
    *vocabulary.header_rules,
    *checkpoint.rules,
    *folder.rules,
    *add_ons.rules,
    *peft_adapter.rules,
    *peft_base.rules,
    *projector.rules,
    *ollama.rules,
]
TOKENIZER_RULES: list[Rule[Tokenized]] = [*vocabulary.rules, *template.rules, *turns.rules, *checkpoint.tokenizer_rules]


async def _run(rules: Iterable[Rule[S]], subject: Subject, given: S) -> list[Finding]:
    findings = []
    for rule in rules:
        if subject.kind in rule.kinds and subject.model.format in rule.formats:
            made = rule.check(given)
            found = [each async for each in made] if isinstance(made, AsyncIterator) else list(made)
            findings += [replace(each, code=rule.code) for each in found]
            await jobs.progress("Checking")
    return findings


async def check_header(subject: Subject) -> list[Finding]:
    """Keys, names and shapes. It is quick, and reads nothing."""
    return await _run(HEADER_RULES, subject, subject)


async def check_tokenizer(subject: Subject, tokenized: Tokenized) -> list[Finding]:
    """The vocabulary and the chat template, which take seconds for a large one."""
    return await _run(TOKENIZER_RULES, subject, tokenized)
