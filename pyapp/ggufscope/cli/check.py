"""`ggufscope check`."""

import sys
from collections.abc import Iterator

from ggufscope.api.check import Checker, Outcome, ScanOptions
from ggufscope.api.check_all import Check, check_all, together
from ggufscope.cli.output import print_lines
from ggufscope.cli.runner import run_job
from ggufscope.native.host import hosted
from ggufscope.native.opening import open_on
from ggufscope.reports import document, plain_text
from ggufscope.reports.strict_json import to_json
from ggufscope.reports.table import table
from ggufscope.sources.native import NativeHost
from ggufscope.text import printable, share_text


def run(models: list[str], base: str | None, options: ScanOptions | None, *, strict: bool, as_json: bool) -> int:
    """Returns the exit status."""

    async def job(host: NativeHost) -> list[Outcome]:
        checker = Checker(await open_on(host, base) if base else None, options, host.client)
        return await check_all(models, checker, host.locate, hosted)

    outcomes = run_job(job)
    result = together([outcome.check for outcome in outcomes])
    print_lines([to_json(result)] if as_json else list(_lines(result, outcomes, options)))
    unfinished = [model for model in result.models if model.unfinished]
    for model in unfinished:
        which = f"{model.name}: " * (len(result.models) > 1)
        print(f"ggufscope: {printable(f'{which}{model.unfinished}')}", file=sys.stderr)
    failing = ("error", "warning") if strict else ("error",)
    if any(finding.severity in failing and finding.code != "not-checked" for finding in result.findings):
        return 1
    return 2 if unfinished else 0


def _lines(result: Check, outcomes: list[Outcome], options: ScanOptions | None) -> Iterator[str]:
    could_scan = not options and any(model.examined.weights.tensors for model in result.models)
    headline = printable(result.headline) + " --deep reads the weights." * could_scan
    if len(outcomes) > 1:
        for outcome in outcomes:
            yield printable(outcome.check.name)
            yield from _scan_lines(outcome)
            yield from plain_text.block_lines(document.Findings(outcome.check.findings))
            yield from (f"  {outcome.check.headline}", "")
        yield headline
        return
    (outcome,) = outcomes
    yield from _scan_lines(outcome)
    yield from plain_text.block_lines(document.Findings(result.findings), indent="")
    if not any(finding.code == "not-a-model" for finding in result.findings):
        yield from [*[""] * bool(result.findings), *table(outcome.check.examined.rows()), "", headline]


def _scan_lines(outcome: Outcome) -> list[str]:
    if not (outcome.measured or outcome.manifest):
        return []
    rows = [
        [each.key, f"{each.rms:.4g}", f"{each.largest:.4g}", share_text(each.zero_share, 2)]
        for each in outcome.measured
    ]
    files = [f"{file.sha256}  {printable(file.name)}" for file in outcome.check.examined.hash.files]
    return [
        *table([["Tensor", "RMS", "Max abs", "Zeros"], *rows], right=(1, 2, 3)),
        "",
        "Tensors, as llama-gguf-hash --sha256 prints them:",
        *outcome.manifest,
        "",
        *(["Whole files, as sha256sum prints them:", *files, ""] if files else []),
    ]
