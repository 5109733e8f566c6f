"""Whether models are faithful to their source, and what each quant cost."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from os import fspath

from ggufscope import jobs
from ggufscope.api.budget import Budget
from ggufscope.api.diff import require_imatrix, token_changes
from ggufscope.api.host import Hosted
from ggufscope.api.several import Member, Name, Names, Opener, distinct_names, files_of, members, names_of
from ggufscope.arch.kinds import kind_of
from ggufscope.compare.comparison import SAMPLE_BYTES
from ggufscope.edit.source_values import with_source_values
from ggufscope.errors import Error
from ggufscope.model import Model
from ggufscope.reports.verification import Verification, verification_of
from ggufscope.sources.base import Location
from ggufscope.verification import reading
from ggufscope.verification.judgement import Judgement
from ggufscope.verification.origin import are_of_a_kind
from ggufscope.verification.tokens import NAMES, TokenVerdict, have_one_tokenizer, judge_tokens
from ggufscope.verification.verdict import not_verified, result_of

_STOPPED = "Verifying was stopped before it came to this model."


async def token_verdict(model: Hosted, source: Hosted, others: Sequence[Judgement]) -> TokenVerdict:
    """`others` have the same source. Quants of one model have one tokenizer, which is then compared once."""
    if twin := next((each for each in others if have_one_tokenizer(each.model, model.model)), None):
        return twin.tokens
    found = await token_changes(model, source, NAMES)
    verdict = judge_tokens(found, model.model, source.model)
    both = model.model, source.model, model.tokenizer, source.tokenizer, found.pre_tokenizers
    verdict.findings = [await with_source_values(finding, *both) for finding in verdict.findings]
    return verdict


@dataclass
class _Entry:
    names: Names
    model: Hosted | None = None
    judgement: Judgement | None = None
    failure: str = _STOPPED


@dataclass
class _Listing:
    source: Model
    hosted: Callable[[Model], Hosted]
    entries: list[_Entry] = field(default_factory=list)
    imatrices: list[Model] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    opener: Opener = field(default_factory=Opener)

    def _why_skip(self, model: Model) -> str | None:
        """A folder of quants holds more than quants."""
        if model.format == "safetensors" and files_of(model) == files_of(self.source):
            return "is the source"
        if (model.format, self.source.format) == ("safetensors", "gguf"):
            return "is a checkpoint"
        is_other = model.has_metadata and not are_of_a_kind(model, self.source)
        return f"is of another kind ({kind_of(model)})" if is_other else None

    async def take(self, member: Member) -> None:
        if self.opener.has_seen(member):
            return
        await jobs.progress(f"Opening {member.names[0]}")
        try:
            opened = await self.opener.open(member)
        except Error as error:
            return self.entries.append(_Entry(member.names, failure=str(error)))
        if opened and kind_of(opened[0]) == "imatrix" and member.is_listed:
            self.imatrices.append(opened[0])
        elif opened and member.is_listed and (why := self._why_skip(opened[0])):
            self.skipped.append(f"{opened[1][0]} {why}.")
        elif opened:
            self.entries.append(_Entry(opened[1], self.hosted(opened[0])))


async def _judge(entries: list[_Entry], source: Hosted, imatrix: Model | None, budget: Budget) -> None:
    judgements: list[Judgement] = []
    for entry in entries:
        if model := entry.model:
            try:
                tokens = await token_verdict(model, source, judgements)
                entry.judgement = await Judgement.of(model.model, source.model, tokens, imatrix)
                judgements.append(entry.judgement)
            except Error as error:
                entry.failure = str(error)
            entry.model = None  # its vocabulary is large
    await reading.read_values(judgements, budget.within(reading.download(judgements), SAMPLE_BYTES))


async def verify(
    models: Sequence[Hosted | Name],
    source: Hosted,
    imatrix: Model | None,
    budget: Budget,
    locate: Callable[[Name], Awaitable[Location]],
    hosted: Callable[[Model], Hosted],
    text: str | None = None,
    most_chunks: int | None = None,
) -> Verification:
    """A folder or repo stands for all its models, and for its imatrix. If it is cancelled, it gives what it has."""
    require_imatrix(imatrix)
    if text is None and most_chunks is not None:
        raise Error("--chunks is for a text, which --text names.")
    scoring = None
    if text is not None:
        from ggufscope.api.predictions import Scoring  # most runs need no forward pass

        scoring = await Scoring.of(source, text, most_chunks)
    listing = _Listing(source.model, hosted)
    for given in models:
        if isinstance(given, Hosted):
            listing.entries.append(_Entry(names_of(given.model), given))
            continue
        try:
            listed = await members(given, locate)
        except Error as error:
            listing.entries.append(_Entry((fspath(given),), failure=str(error)))
            continue
        for member in listed:
            await listing.take(member)
    if not (entries := listing.entries):
        raise Error(" ".join(["There is no model to verify.", *listing.skipped]))
    if not imatrix and len(listing.imatrices) == 1:
        imatrix = listing.imatrices[0]
    unused = [f"{each.name} is an imatrix. --imatrix weights by it." for each in listing.imatrices if not imatrix]
    with suppress(asyncio.CancelledError):
        if scoring:
            await scoring.enter([entry.model.model for entry in entries if entry.model], budget)
        await _judge(entries, source, imatrix, budget)
        if scoring:
            await scoring.measure()
    if len(entries) == 1 and not entries[0].judgement:
        raise Error(entries[0].failure)
    named = zip(distinct_names([entry.names for entry in entries]), entries, strict=True)
    results = [result_of(e.judgement, name) if e.judgement else not_verified(name, e.failure) for name, e in named]
    if scoring:
        judged = zip(results, (entry.judgement for entry in entries), strict=True)
        results = [scoring.added_to(result, each.model) if each else result for result, each in judged]
    return verification_of(results, source.model, imatrix, listing.skipped + unused)
