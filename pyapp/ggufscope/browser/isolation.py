"""Rendering a template in a worker of its own (web/src/engine/isolation.ts)."""

from ggufscope import limits
from ggufscope.browser.host import Host
from ggufscope.errors import Error
from ggufscope.tokenizer.chat.rendering import CrashError


async def in_worker(host: Host, request: str) -> str:
    """With its host bound, this is a `rendering.Isolated`."""
    job = host.render(request, limits.TEMPLATE_SECONDS.most, limits.TEMPLATE_MEMORY.most)
    try:
        outcome = await job.outcome
    finally:
        job.abandon()
    if outcome.ending == "unstarted":
        raise Error(f"The template renderer could not start: {outcome.text}.")
    if outcome.ending == "late":
        raise TimeoutError
    if outcome.ending == "crashed":
        raise CrashError
    return str(outcome.text)
