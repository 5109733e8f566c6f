"""Checking several models, one after the other, and holding the quants of each against one another."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from os import fspath

from ggufscope import jobs
from ggufscope.api.check import (
    STOPPED,
    Checker,
    ModelCheck,
    Outcome,
    ScanExtent,
    ScannedTensor,
    examination_of,
    result_of,
)
from ggufscope.api.host import Hosted
from ggufscope.api.several import Member, Name, Opener, distinct_names, members, names_of
from ggufscope.checks import quants
from ggufscope.checks.disagreement import Traits, digest_apart_from_quant, disagreements
from ggufscope.checks.examined import Examined, FileHash, combined, headline
from ggufscope.errors import Error, NotAModelError
from ggufscope.formats import ollama
from ggufscope.model import Finding, Model, by_severity
from ggufscope.sources.base import Location
from ggufscope.text import plural


@dataclass(frozen=True)
class ModelFinding(Finding):
    """A finding among those of several models."""

    model: str = ""


@dataclass(frozen=True)
class Check:
    """The optional fields are those of the model, if there is only one."""

    headline: str
    complete: bool
    findings: list[Finding]
    models: list[ModelCheck]
    examined: Examined | None = None
    scan: ScanExtent | None = None
    tensors: list[ScannedTensor] | None = None
    files: list[FileHash] | None = None


def together(models: list[ModelCheck]) -> Check:
    if len(models) == 1:
        (one,) = models
        return Check(one.headline, one.complete, one.findings, models, one.examined, one.scan, one.tensors, one.files)
    findings = by_severity(
        ModelFinding(*(getattr(finding, each.name) for each in fields(Finding)), model=model.name)  # type: ignore[misc]
        for model in models
        for finding in model.findings
    )
    faulty = sum(any(finding.severity != "info" for finding in model.findings) for model in models)
    count = plural(len(models), "model")
    said = headline(findings, combined([model.examined for model in models]))
    complete = all(model.complete for model in models)
    return Check(f"In {faulty:,} of {count}: {said}" if faulty else f"{count}. {said}", complete, findings, models)


@dataclass(frozen=True)
class _Entry:
    """All that stays of a model once it has been checked."""

    names: tuple[str, ...]  # the shortest first; a longer one tells it from a namesake
    outcome: Outcome
    identity: quants.Identity | None = None


def _not_checked(names: tuple[str, ...], why: Error) -> _Entry:
    if isinstance(why, NotAModelError):
        return _Entry(names, Outcome(result_of(names[0], [Finding("error", "not-a-model", str(why))], Examined())))
    check = result_of(names[0], [Finding("error", "not-checked", f"It was not checked. {why}")], Examined())
    return _Entry(names, Outcome(replace(check, unfinished=str(why))))


@dataclass
class _Run:
    checker: Checker
    locate: Callable[[Name], Awaitable[Location]]
    hosted: Callable[[Model], Hosted]
    is_several: bool
    entries: list[_Entry] = field(default_factory=list)
    opener: Opener = field(default_factory=Opener)
    stopped: bool = False

    async def attempt(self, names: tuple[str, ...], work: Callable[[], Awaitable[None]]) -> None:
        """A failure is a result, unless there is no other."""
        try:
            if not self.stopped:
                return await work()
        except asyncio.CancelledError:
            if not self.is_several:
                raise
            self.stopped = True
        except Error as error:
            if not self.is_several and not isinstance(error, NotAModelError):
                raise
            return self.entries.append(_not_checked(names, error))
        return self.entries.append(_not_checked(names, Error(STOPPED)))

    async def take(self, given: Name) -> None:
        listed = await members(given, self.locate)
        self.is_several |= len(listed) > 1
        for member in listed:
            if not self.opener.has_seen(member):
                await self.attempt(member.names, partial(self.open, member))

    async def open(self, member: Member) -> None:
        await jobs.progress(f"Checking {member.names[0]}")
        if opened := await self.opener.open(member):
            await self.check(self.hosted(opened[0]), opened[1])

    async def check(self, hosted: Hosted, names: tuple[str, ...]) -> None:
        """An Ollama model is followed by its projector and adapter."""
        folder, companions = hosted.model.location.folder, ollama.companion_paths(hosted.model)
        self.is_several |= bool(companions)
        identity = await quants.identity_of(hosted.model) if self.is_several else None
        outcome = await self.checker.check(hosted, is_one_of_several=self.is_several)
        self.stopped = outcome.stopped
        self.entries.append(_Entry(names, outcome, identity))
        for name, path in companions.items():
            if not self.opener.has_seen(member := Member(folder, path, (name,))):
                await self.attempt((name,), partial(self.open, member))


def _with_disagreements(entries: list[_Entry]) -> list[Outcome]:
    named = dict(zip(distinct_names([entry.names for entry in entries]), entries, strict=True))
    traits = {name: entry.outcome.traits for name, entry in named.items() if entry.outcome.traits}
    found = {name: list(entry.outcome.check.findings) for name, entry in named.items()}
    for family in quants.families({name: e.identity for name, e in named.items() if e.identity and name in traits}):
        for name, finding in disagreements({name: traits[name] for name in family}):
            found[name].append(finding)
    outcomes = []
    for name, entry in named.items():
        findings, check = by_severity(found[name]), entry.outcome.check
        check = replace(check, name=name, findings=findings, headline=headline(findings, check.examined))
        outcomes.append(replace(entry.outcome, check=check))
    return outcomes


async def against_other_quants(name: str, models: Mapping[str, Hosted]) -> list[Finding]:
    """For one of several models that stay open."""
    design = quants.design_of(models[name].model)
    alike = {key: each for key, each in models.items() if design and quants.design_of(each.model) == design}
    identities = {key: await quants.identity_of(each.model) for key, each in alike.items() if len(alike) > 1}
    families = quants.families({key: identity for key, identity in identities.items() if identity})
    traits, shared = {}, dict[object, Traits | None]()
    for key in next((family for family in families if name in family), []):
        if (digest := digest_apart_from_quant(models[key].model) or key) not in shared:
            shared[digest] = await (await examination_of(models[key])).traits()
        if found := shared[digest]:
            traits[key] = found
    return [finding for key, finding in disagreements(traits) if key == name]


async def check_all(
    models: Sequence[Hosted | Name],
    checker: Checker,
    locate: Callable[[Name], Awaitable[Location]],
    hosted: Callable[[Model], Hosted],
) -> list[Outcome]:
    """A folder or repo stands for all its models. One is held at a time."""
    if not models:
        raise Error("Name a model to check.")
    await checker.source()  # a wrong link is no fault of each model
    run = _Run(checker, locate, hosted, len(models) > 1)
    for given in models:
        if isinstance(given, Hosted):
            names = names_of(given.model)
            await run.attempt(names, partial(run.check, given, names))
        else:
            await run.attempt((fspath(given),), partial(run.take, given))
    return _with_disagreements(run.entries)
