"""All that a model's header says, in any format."""

from ggufscope.api.check import examination_of
from ggufscope.api.host import Hosted
from ggufscope.checks.examination import Examination
from ggufscope.reports import formats
from ggufscope.reports.structure import Report


async def report(hosted: Hosted, form: formats.Format, *, full: bool = False, exam: Examination | None = None) -> str:
    """With an `exam` that is under way, the report includes what its scans have found."""
    exam = exam or await examination_of(hosted)
    if "header" not in exam.stages:
        await exam.check_header()
    if "tokenizer" not in exam.stages:
        await exam.check_tokenizer()
    if not exam.scans.is_empty:
        await exam.judge_weights()
    return formats.render(Report(hosted.model, await hosted.overview(), exam.findings, exam.examined, full), form)
