"""How far models' predictions on a text lie from their source's, measured as llama-perplexity does."""

from dataclasses import replace

import numpy as np

from ggufscope import jobs, notes
from ggufscope.api.budget import Budget
from ggufscope.api.host import Hosted
from ggufscope.api.tokens import tokenize
from ggufscope.arch.layers import layout_of
from ggufscope.errors import Error
from ggufscope.forward import run
from ggufscope.forward.loading import settings_of
from ggufscope.forward.logits import Agreement, is_same_vocabulary
from ggufscope.forward.plan import Plan
from ggufscope.forward.planning import plan_of
from ggufscope.model import Model, by_severity
from ggufscope.quants.block import Array
from ggufscope.verification.verdict import VerifiedModel, gap

CHUNK = 512  # tokens; llama-perplexity's context
_USUAL_CHUNKS = 20


class _NotFiniteError(Error):
    pass


async def _chunks(source: Hosted, text: str, most: int | None) -> tuple[list[list[int]], int]:
    """Whole ones, each starting with BOS if the model has that; and how many of each one's last tokens are scored.

    The last token of a chunk predicts nothing that counts, and is left out.
    """
    text = text.removesuffix("\n")
    ids = (await tokenize(source, text, add_special=True, parse_special=False)).ids if text.strip() else []
    if len(ids) < 2:
        raise Error("The text needs at least 2 tokens.")
    if len(ids) < CHUNK:
        return [ids], len(ids)
    added = (await tokenize(source, "", add_special=True, parse_special=False)).ids[:1]
    bos, whole = added if added == ids[:1] else [], len(ids) // CHUNK
    if not most and whole > _USUAL_CHUNKS:
        notes.tell(f"running the first {_USUAL_CHUNKS} of the text's {whole:,} chunks. --chunks sets how many.")
    starts = range(0, min(whole, most or _USUAL_CHUNKS) * CHUNK, CHUNK)
    return [bos + ids[at + len(bos) : at + CHUNK - 1] for at in starts], CHUNK // 2 - 1


async def _plan(model: Model, ids: list[int]) -> Plan:
    return await plan_of(model, await layout_of(model.unpacked), ids, n_ctx=CHUNK)


class Scoring:
    """The second half of each chunk counts, or all of a text that is shorter than one."""

    def __init__(self, source: Model, chunks: list[list[int]], scored: int) -> None:
        self._source, self._chunks, self._scored = source, chunks, scored
        self._agreements: dict[Model, Agreement] = {}
        self._failures: dict[Model, str] = {}

    @classmethod
    async def of(cls, source: Hosted, text: str, most_chunks: int | None) -> "Scoring":
        settings_of(source.model)
        if most_chunks is not None and most_chunks < 1:
            raise Error("The number of chunks must be at least 1.")
        return cls(source.model, *await _chunks(source, text, most_chunks))

    async def enter(self, models: list[Model], budget: Budget) -> None:
        """It reads no weight."""
        download = run.download(source := await _plan(self._source, self._chunks[0]))
        for model in models:
            try:
                plan = await _plan(model, self._chunks[0])
                if not is_same_vocabulary(plan.n_vocab, source.n_vocab):
                    raise Error(f"It has {plan.n_vocab:,} tokens, and the source {source.n_vocab:,}.")
                download += run.download(plan)
                self._agreements[model] = Agreement()
            except Error as error:
                self._failures[model] = str(error)
        budget.require(download * len(self._chunks))

    async def _logits(self, model: Model, chunk: int) -> Array:
        plan = await _plan(model, self._chunks[chunk])
        async for _, values in run.run(plan, self._scored, rounds_as_ggml=model.format == "gguf"):
            logits = values
            await jobs.progress(f"Running {model.name} on the text", chunk, len(self._chunks))
        if not np.isfinite(logits).all():
            raise _NotFiniteError(f"{model.name} gives NaN or infinity. trace finds the first step that does.")
        return logits

    async def measure(self) -> None:
        """The source is run once for all the models. If it is cancelled, the tokens so far count."""
        for chunk in range(len(self._chunks)):
            if not self._agreements:
                return
            try:
                reference = await self._logits(self._source, chunk)
            except _NotFiniteError as error:
                self._failures |= dict.fromkeys(self._agreements, f"The source {error}")
                return self._agreements.clear()
            for model, agreement in list(self._agreements.items()):
                try:
                    await agreement.add(await self._logits(model, chunk), reference)
                except Error as error:
                    self._failures[model] = str(error)
                    del self._agreements[model]

    def added_to(self, result: VerifiedModel, model: Model) -> VerifiedModel:
        if (found := self._agreements.get(model)) and found.tokens:
            result = replace(result, kl_divergence=found.kl_divergence, kl_uncertainty=found.uncertainty)
            return replace(result, same_top=found.same_top, kl_tokens=found.tokens)
        why = self._failures.get(model, "Verifying was stopped before that.")
        if result.verdict == "faithful":
            result = replace(
                result, verdict="unverified", headline="Unverified: no fault was found, but it has no score."
            )
        return replace(result, findings=by_severity([*result.findings, gap(f"The text was not scored. {why}")]))
