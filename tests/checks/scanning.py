"""Scanning as the hosts do."""

from functools import partial

from ggufscope.arch.kinds import kind_of
from ggufscope.arch.layers import layout_of
from ggufscope.checks.examination import Examination
from ggufscope.checks.rule import Subject
from ggufscope.checks.values.plan import plan_of
from ggufscope.checks.values.scan import Scan
from ggufscope.native.isolation import in_subprocess
from ggufscope.native.opening import open_on
from ggufscope.sources.native import NativeHost
from ggufscope.tokenizer.loading import tokenizer_of


async def examination_of(path):
    model = await open_on(NativeHost(), str(path))
    subject = Subject(model, await layout_of(model), kind_of(model))
    return Examination(subject, partial(tokenizer_of, model), in_subprocess)


async def scan(examination, pattern=None, budget=None, full=False, source=None):
    plan = await plan_of(examination.model, pattern, budget)
    try:
        await examination.scans.run(Scan(examination.model, plan, full=full, hash_files=full and not pattern), source)
    finally:
        await examination.judge_weights()
