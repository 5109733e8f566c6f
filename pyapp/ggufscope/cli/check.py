"""`ggufscope check`."""

import sys

from ggufscope.api.check import Outcome, ScanOptions, check, result_of
from ggufscope.checks.examined import Examined
from ggufscope.checks.values.record import ScanRecord
from ggufscope.cli.output import print_lines
from ggufscope.cli.runner import run_job
from ggufscope.errors import NotAModelError
from ggufscope.model import Finding
from ggufscope.native.host import hosted
from ggufscope.native.opening import open_on
from ggufscope.reports import document, plain_text
from ggufscope.reports.strict_json import to_json
from ggufscope.reports.table import table
from ggufscope.sources.native import NativeHost
from ggufscope.text import printable, share_text


def run(model: str, base: str | None, options: ScanOptions | None, *, as_json: bool) -> int:
    """Returns the exit status."""

    async def job(host: NativeHost) -> Outcome:
        try:
            opened = hosted(await open_on(host, model))
        except NotAModelError as error:
            return Outcome(result_of([Finding("error", "not-a-model", str(error))], Examined()))
        return await check(opened, await open_on(host, base) if base else None, options, host.client)

    outcome = run_job(job)
    print_lines([to_json(outcome.check)] if as_json else _lines(outcome, options))
    if outcome.unfinished:
        print(f"ggufscope: {printable(outcome.unfinished)}", file=sys.stderr)
    if any(finding.severity == "error" for finding in outcome.check.findings):
        return 1
    return 2 if outcome.unfinished else 0


def _lines(outcome: Outcome, options: ScanOptions | None) -> list[str]:
    result = outcome.check
    findings = list(plain_text.block_lines(document.Findings(result.findings), indent=""))
    if not outcome.scans:
        return findings
    could_scan = not options and result.examined.weights.tensors > 0
    return [
        *_scan_lines(outcome.scans),
        *findings,
        *[""] * bool(findings),
        *table(result.examined.rows()),
        "",
        result.headline + " --deep reads the weights." * could_scan,
    ]


def _scan_lines(record: ScanRecord) -> list[str]:
    if not record.measured():
        return []
    rows = [
        [each.key, f"{each.rms:.4g}", f"{each.largest:.4g}", share_text(each.zero_share, 2)]
        for each in record.measured()
    ]
    files = [f"{digest}  {printable(name)}" for name, digest in record.file_hashes.items()]
    return [
        *table([["Tensor", "RMS", "Max abs", "Zeros"], *rows], right=(1, 2, 3)),
        "",
        "Tensors, as llama-gguf-hash --sha256 prints them:",
        *record.manifest(),
        "",
        *(["Whole files, as sha256sum prints them:", *files, ""] if files else []),
    ]
