"""`ggufscope edit`."""

import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from ggufscope.api.edit import Edited, EditedModel, Request, edit
from ggufscope.cli.output import print_lines
from ggufscope.cli.runner import run_job
from ggufscope.edit import options
from ggufscope.edits import Action, Edit
from ggufscope.errors import Error
from ggufscope.native.host import hosted
from ggufscope.native.inputs import read_text
from ggufscope.native.opening import open_on
from ggufscope.native.saving import OnDisk
from ggufscope.native.scratch import scratch
from ggufscope.reports.strict_json import to_json
from ggufscope.sources.native import NativeHost
from ggufscope.text import plural, printable, quoted, size_text
from ggufscope.tokenizer.loading import TEMPLATE_KEY

_SWITCH_SECONDS = 5e-5  # or the thread that copies would wait 5 ms for the checks after every read and write


def _from_file(argument: str) -> Edit:
    target, _, path = argument.partition("=")
    if not path:
        raise Error(f"--set-file takes KEY=FILE, and {quoted(argument)} names no file.")
    file = Path(os.path.expanduser(path))  # noqa: PTH111
    edit = options.setting_of(target, read_text(file))
    if edit.name.startswith(TEMPLATE_KEY) and file.name.lower() in ("tokenizer_config.json", "chat_template.json"):
        raise Error(f"{path} holds a template inside JSON. Give its checkpoint instead: --from FOLDER --take template.")
    return edit


def edits_of(arguments: Mapping[Action, list[str] | None], files: list[str]) -> list[Edit]:
    given = [options.parse(action, each) for action, listed in arguments.items() for each in listed or ()]
    return options.in_order([*given, *map(_from_file, files)])


def run(
    models: list[str],
    out: str | None,
    edits: list[Edit],
    source: str | None,
    take: list[str],
    *,
    fix: bool,
    dry_run: bool,
    as_json: bool,
) -> int:
    """Returns the exit status."""
    sys.setswitchinterval(_SWITCH_SECONDS)
    with scratch() as held:
        to = OnDisk(out, held, dry_run)

        async def job(host: NativeHost) -> Edited:
            request = Request(await open_on(host, source) if source else None, take, edits, fix)
            return await edit(models, request, to, host.locate, hosted)

        result = run_job(job)
    print_lines([to_json(result)] if as_json else list(_lines(result)))
    for model in result.models:
        for problem in _problems(model):
            said = problem if problem.startswith(f"{model.name} ") else f"{model.name}: {problem}"
            print(f"ggufscope: {printable(said)}", file=sys.stderr)
    if any(model.error for model in result.models):
        return 2
    return int(any(model.added_errors for model in result.models))


def _problems(model: EditedModel) -> Iterator[str]:
    yield from filter(None, [model.error])
    yield from model.notes
    if added := model.added_errors:
        yield f"The edit adds {plural(len(added), 'error')}. {added[0].message}"


def _outcome(model: EditedModel) -> str:
    size, count = size_text(sum(file.bytes for file in model.files)), len(model.files)
    shards = f", in {count} shards, of which {sum(file.changed for file in model.files)} changed" * (count > 1)
    return f"{'Wrote' if model.written else 'Would write'} {model.out} ({size}{shards})."


def _lines(result: Edited) -> Iterator[str]:
    from ggufscope.reports import document, plain_text  # the copy starts sooner without the checks

    for model in result.models:
        yield printable(model.name)
        if model.error:
            yield from ("  Not written.", "")
            continue
        yield from (f"  {each.text}" + f" [fixes {each.fixes}]" * bool(each.fixes) for each in model.changes)
        yield from ["  No change."] * (not model.changes)
        yield from (printable(f"  {_outcome(model)}"), "")
        yield from plain_text.block_lines(document.Findings(model.findings))
        yield printable(f"  The result: {model.headline}")
        yield from [""] * (len(result.models) > 1)
    yield from (printable(f"Left out: {each}") for each in result.skipped)
    if len(result.models) > 1:
        failed = sum(bool(model.error) for model in result.models)
        done = f"{len(result.models) - failed} of {plural(len(result.models), 'model')}"
        is_written = any(model.written for model in result.models)
        yield f"{done} {'written' if is_written else 'can be written'}" + f"; {failed} failed" * bool(failed) + "."
