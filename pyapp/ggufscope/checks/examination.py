"""Checking one model in stages. At any moment it has the findings so far, and what they cover."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from ggufscope import checks
from ggufscope.arch.layers import layout_of
from ggufscope.checks import coverage
from ggufscope.checks.disagreement import Traits, traits_of
from ggufscope.checks.examined import Coverage, Examined
from ggufscope.checks.rule import Subject
from ggufscope.checks.tokenized import WITH_TOKENS, Tokenized, tokenized
from ggufscope.checks.values.record import ScanRecord
from ggufscope.checks.values.verdict import findings_of
from ggufscope.errors import Error
from ggufscope.formats.opening import base_of
from ggufscope.model import Finding, Model, by_severity
from ggufscope.tokenizer.chat.rendering import Isolated
from ggufscope.tokenizer.vocabulary import Tokenizer

_STAGES = ("header", "tokenizer", "weights", "quants")


@dataclass(frozen=True)
class TokenizerVerdict:
    findings: list[Finding]
    tokenizer: Coverage
    template: Coverage


class Examination:
    def __init__(self, subject: Subject, load: Callable[[], Awaitable[Tokenizer]], isolated: Isolated) -> None:
        self.model, self.scans = subject.model, ScanRecord(subject.model)
        self.examined = Examined(weights=coverage.of_weights(self.scans), hash=coverage.of_hashes(self.scans))
        self.stages: dict[str, list[Finding]] = {}  # the findings of each that has ended
        self._subject, self._load, self._isolated = subject, load, isolated
        self._unpacked = None if self.model.packed else subject  # what the scans judge
        self._tokenized: Tokenized | None = None
        self._judging = asyncio.Lock()

    @property
    def findings(self) -> list[Finding]:
        staged = (finding for stage in _STAGES for finding in self.stages.get(stage, ()))
        return by_severity([*self.model.findings, *staged])

    async def check_header(self, base: Model | None = None) -> None:
        subject = replace(self._subject, base=base or await base_of(self.model))
        self.stages["header"] = await checks.check_header(subject)
        self.examined = replace(self.examined, header=coverage.of_header(subject))

    async def check_tokenizer(self) -> None:
        """With the chat template."""
        found: list[Finding] = []
        try:
            given = await self._tokens()
        except Error as error:
            given, found = None, [Finding("warning", "bad-tokenizer-file", f"{error} The tokenizer was not checked.")]
        if given:
            found = await checks.check_tokenizer(self._subject, given)
            tokenizer, template = await coverage.of_tokenizer(given), await coverage.of_template(given)
        elif found:
            tokenizer = template = Coverage("skipped", "A tokenizer file cannot be read.")
        elif self._subject.kind in WITH_TOKENS:
            tokenizer = template = Coverage("skipped", "The header that would hold it is missing or breaks off.")
        else:
            tokenizer = template = Coverage("absent", "None is expected in this kind of file.")
        self.adopt(TokenizerVerdict(found, tokenizer, template))

    @property
    def tokenizer_verdict(self) -> TokenizerVerdict:
        return TokenizerVerdict(self.stages["tokenizer"], self.examined.tokenizer, self.examined.template)

    def adopt(self, verdict: TokenizerVerdict) -> None:
        self.stages["tokenizer"] = verdict.findings
        self.examined = replace(self.examined, tokenizer=verdict.tokenizer, template=verdict.template)

    async def traits(self) -> Traits | None:
        """What its other quants should share."""
        try:
            given = await self._tokens()
        except Error:
            return None  # `check_tokenizer` reports it
        return await traits_of(given) if given and (given.tokenizer or given.templates.sources) else None

    async def judge_weights(self) -> None:
        """Bring the findings up to date with what the scans have read, also while one goes on."""
        async with self._judging:
            self.scans.catch_up()
            # Taken first, so that it claims no more than is judged.
            weights, hashes = coverage.of_weights(self.scans), coverage.of_hashes(self.scans)
            if not (self._unpacked or self.scans.is_empty):
                model = self.model.unpacked
                self._unpacked = replace(self._subject, model=model, layout=await layout_of(model))
            self.stages["weights"] = await findings_of(
                self.scans, weights, self._unpacked or self._subject, self._tokens
            )
            self.examined = replace(self.examined, weights=weights, hash=hashes)

    async def _tokens(self) -> Tokenized | None:
        self._tokenized = self._tokenized or await tokenized(self._subject, self._load, self._isolated)
        return self._tokenized
