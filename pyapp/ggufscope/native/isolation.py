"""Rendering a template in a process of its own."""

import asyncio
import contextlib
import importlib.util
import sys
from asyncio.subprocess import PIPE
from pathlib import Path

from ggufscope import limits
from ggufscope.errors import Error
from ggufscope.text import from_utf8
from ggufscope.tokenizer.chat.rendering import CrashError

_CHILD = Path(__file__).with_name("isolated_child.py")


def _library_folders() -> list[str]:
    """The child starts with the standard library alone on its path, so that no file beside a model is imported."""
    specs = [importlib.util.find_spec(name) for name in ("jinja2", "markupsafe")]
    return [str(Path(spec.origin).parents[1]) for spec in specs if spec and spec.origin]


async def in_subprocess(request: str) -> str:
    seconds = limits.TEMPLATE_SECONDS.most
    command = [sys.executable, "-I", "-S", str(_CHILD), str(limits.TEMPLATE_MEMORY.most), str(seconds)]
    try:
        child = await asyncio.create_subprocess_exec(
            *command, *_library_folders(), stdin=PIPE, stdout=PIPE, stderr=PIPE
        )
    except OSError as error:
        raise Error(f"The template renderer could not start: {error.strerror}.") from None
    assert child.stdout
    try:
        if not await child.stdout.readline():
            _, complaint = await child.communicate()
            cause = from_utf8(complaint).strip().rpartition("\n")[2]
            raise Error(f"The template renderer could not start: {cause or 'it ended at once'}.")
        reply, _ = await asyncio.wait_for(child.communicate(request.encode()), seconds)
        if child.returncode:
            raise CrashError
        return reply.decode()
    finally:
        with contextlib.suppress(ProcessLookupError):
            child.kill()
        await child.communicate()
