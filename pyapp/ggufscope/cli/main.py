"""The commands and their options. Each imports its work when it runs, so that none waits for the others'."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ggufscope.api.host import Hosted
from ggufscope.cli import output
from ggufscope.cli.runner import run_on_model
from ggufscope.memory.cache import CacheType
from ggufscope.memory.offload import machine_of, parse_size
from ggufscope.version import __version__

app = typer.Typer(
    help="See inside GGUF and safetensors files, from the whole file down to the bits of one weight.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_MODEL = "A file, any one shard, a folder, an http(s) URL, a Hub link such as owner/repo:Q4_K_M, or ollama:NAME:TAG."
ModelName = Annotated[str, typer.Argument(metavar="MODEL", help=_MODEL)]
Models = Annotated[
    list[str], typer.Argument(metavar="MODEL...", help=f"{_MODEL} A folder or repo stands for all its models.")
]
Stored = Annotated[bool, typer.Option("--stored", help="The numbers in the file, not unpacked or scaled.")]
TensorName = Annotated[str, typer.Argument(metavar="TENSOR", help="A tensor's name, as `report` lists it.")]
Json = Annotated[bool, typer.Option("--json", help="Print one strict JSON value.")]


class ReportFormat(StrEnum):
    text = "text"
    md = "md"
    html = "html"
    xml = "xml"
    json = "json"


class StatsFormat(StrEnum):
    text = "text"
    csv = "csv"
    json = "json"


def _show_version(asked: bool) -> None:
    if asked:
        output.print_lines([f"ggufscope {__version__}"])
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    pass


@app.command("serve")
def _serve(
    models: Annotated[list[str] | None, typer.Argument(metavar="[MODEL]...", help=_MODEL)] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="This port, or the next free one.")] = 8080,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
) -> None:
    """Open the page, with these models in it. Without any, it offers those that `list` finds."""
    from ggufscope.cli.server import serve

    serve(models or [], port, open_browser=not no_browser)


@app.command("list")
def _list(as_json: Json = False) -> None:
    """List the models that Ollama, the Hugging Face cache, LM Studio and llama.cpp keep on this machine."""
    from ggufscope.cli import listing

    raise typer.Exit(listing.run(as_json=as_json))


@app.command("report")
def _report(
    model: ModelName,
    form: Annotated[ReportFormat, typer.Option("--format", case_sensitive=False)] = ReportFormat.text,
    as_json: Annotated[bool, typer.Option("--json", help="The same as --format json.")] = False,
    full: Annotated[bool, typer.Option("--full", help="Do not cut long arrays and strings.")] = False,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the report to this file.")] = None,
) -> None:
    """Describe a model from its header: overview, findings, metadata and tensors."""
    from ggufscope.api.report import report

    async def work(hosted: Hosted) -> list[str]:
        return output.send(await report(hosted, "json" if as_json else form.value, full=full), out, hosted.model)

    run_on_model(model, work)


@app.command("check")
def _check(
    models: Models,
    base: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="The model that this projector, adapter or control vector is for."),
    ] = None,
    deep: Annotated[bool, typer.Option("--deep", help="Read the weights too; of a remote model, a sample.")] = False,
    tensors: Annotated[
        str | None, typer.Option(metavar="PATTERN", help="Read only these: a shell pattern, or part of a name.")
    ] = None,
    budget: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Read a sample of at most this, as 200M or 2G; or all.")
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Read everything, for statistics and SHA-256 hashes.")] = False,
    source: Annotated[
        str | None, typer.Option(metavar="LINK", help="As --full, and compare each file's SHA-256 with the Hub's.")
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 for a warning too.")] = False,
    as_json: Json = False,
) -> None:
    """Say what is wrong with models, and where the quants of one disagree. The exit status is 1 for an error."""
    from ggufscope.api.check import scan_options
    from ggufscope.cli import check

    options = scan_options(deep=deep, pattern=tensors, budget=budget, full=full, source=source)
    raise typer.Exit(check.run(models, base, options, strict=strict, as_json=as_json))


@app.command("diff")
def _diff(
    a: Annotated[str, typer.Argument(metavar="A", help=_MODEL)],
    b: Annotated[str, typer.Argument(metavar="B", help="Another, in either format; or a .npy file with one tensor.")],
    headers_only: Annotated[bool, typer.Option("--headers-only", help="Read no weights.")] = False,
    tensors: Annotated[
        str | None, typer.Option(metavar="PATTERN", help="Compare only these: a shell pattern, or part of a name.")
    ] = None,
    pair: Annotated[
        list[str] | None, typer.Option(metavar="NAME=NAME", help="Pair these tensors; * stands for the same text.")
    ] = None,
    imatrix: Annotated[str | None, typer.Option(metavar="FILE", help="Also weight the error by this imatrix.")] = None,
    budget: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Read a sample of about this, as 200M or 2G; or all.")
    ] = None,
    form: Annotated[ReportFormat, typer.Option("--format", case_sensitive=False)] = ReportFormat.text,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the comparison to this file.")] = None,
    as_json: Json = False,
) -> None:
    """Compare two models, in either format. The exit status is 1 if they differ."""
    from ggufscope.api.diff import DiffOptions
    from ggufscope.cli import diff

    options = DiffOptions(headers_only, tensors, pair or [], budget)
    raise typer.Exit(diff.run(a, b, imatrix, options, "json" if as_json else form.value, out))


@app.command("verify")
def _verify(
    models: Models,
    source: Annotated[
        str, typer.Option("--source", metavar="SOURCE", help="What they were made from: a checkpoint or a finer GGUF.")
    ],
    imatrix: Annotated[str | None, typer.Option(metavar="FILE", help="Weight the error by this imatrix.")] = None,
    budget: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Read a sample of about this of each, as 200M or 2G; or all.")
    ] = None,
    text: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Run each on this text, for KL divergence and equal top tokens.")
    ] = None,
    chunks: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Run so many of the text's chunks of 512 tokens; by default 20."),
    ] = None,
    form: Annotated[ReportFormat, typer.Option("--format", case_sensitive=False)] = ReportFormat.text,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the result to this file.")] = None,
    as_json: Json = False,
) -> None:
    """Say whether conversions and quants are faithful, and what each cost. Exits 1 if wrong, 2 if unverified."""
    from ggufscope.api.budget import Budget
    from ggufscope.cli import verify

    most = Budget.of(budget)
    raise typer.Exit(verify.run(models, source, imatrix, most, text, chunks, "json" if as_json else form.value, out))


@app.command("trace")
def _trace(
    model: ModelName,
    text: Annotated[
        str | None, typer.Argument(metavar="[TEXT]", help="The prompt. Without it: the dump's own, or standard input.")
    ] = None,
    ids: Annotated[str | None, typer.Option(metavar="1,2,3", help="The prompt, as token ids.")] = None,
    against: Annotated[
        str | None, typer.Option(metavar="OTHER", help="A model, a dump of activations, or llama.cpp's log or logits.")
    ] = None,
    steps: Annotated[
        str | None, typer.Option(metavar="PATTERN", help="List and save these: a shell pattern, or part of a name.")
    ] = None,
    apply: Annotated[list[str] | None, typer.Option(metavar="FILE", help="A LoRA or control vector for MODEL.")] = None,
    ctx: Annotated[int | None, typer.Option(metavar="N", min=1, help="llama.cpp's context size, for LongRoPE.")] = None,
    budget: Annotated[
        str | None, typer.Option(metavar="SIZE", help="The most to download, as 5G; or all. By default 1G.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE.npz", help="Save the steps' values and the logits.")] = None,
    as_json: Json = False,
) -> None:
    """Run the model on a prompt, and find the first step that goes wrong. The exit status is 1 if one does."""
    from ggufscope.api.budget import Budget
    from ggufscope.cli import trace

    request = trace.Request(text, ids, against, steps, apply or [], ctx, Budget.of(budget), out)
    raise typer.Exit(trace.run(model, request, as_json=as_json))


@app.command("edit")
def _edit(
    models: Models,
    out: Annotated[str | None, typer.Option(metavar="PATH", help="The new file; for several, a folder.")] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY[:TYPE]=VALUE", help="Set or add a key; KEY[N] is an item.")
    ] = None,
    set_file: Annotated[list[str] | None, typer.Option(metavar="KEY=FILE", help="The same, to a file's text.")] = None,
    remove: Annotated[list[str] | None, typer.Option(metavar="KEY", help="Remove it; * stands for any text.")] = None,
    rename_tensor: Annotated[
        list[str] | None, typer.Option(metavar="OLD=NEW", help="Rename it; * stands for the same text.")
    ] = None,
    remove_tensor: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Leave this tensor out.")] = None,
    source: Annotated[
        str | None, typer.Option("--from", metavar="SOURCE", help="The GGUF or checkpoint that --take takes from.")
    ] = None,
    take: Annotated[
        list[str] | None, typer.Option(metavar="WHAT", help="template, stop-tokens, rope, a key or a tensor.")
    ] = None,
    fix: Annotated[bool, typer.Option("--fix", help="Also mend each finding whose remedy is certain.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the changes and check them; write nothing.")] = False,
    as_json: Json = False,
) -> None:
    """Save a copy of a GGUF with other keys or tensor names. The exit status is 1 if that adds an error."""
    from ggufscope.cli import edit

    edits = edit.edits_of(
        {"set": settings, "remove": remove, "rename-tensor": rename_tensor, "remove-tensor": remove_tensor},
        set_file or [],
    )
    raise typer.Exit(edit.run(models, out, edits, source, take or [], fix=fix, dry_run=dry_run, as_json=as_json))


@app.command("stats")
def _stats(
    model: ModelName,
    tensors: Annotated[
        str | None, typer.Option(metavar="PATTERN", help="Only these: a shell pattern, or part of a name.")
    ] = None,
    form: Annotated[StatsFormat, typer.Option("--format", case_sensitive=False)] = StatsFormat.text,
    stored: Stored = False,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the statistics to this file.")] = None,
    as_json: Json = False,
) -> None:
    """Measure every weight of each tensor, or each entry of an imatrix."""
    from ggufscope.cli import stats

    stats.run(model, tensors, "json" if as_json else form.value, out, stored=stored)


@app.command("values")
def _values(
    model: ModelName,
    tensor: TensorName,
    rows: Annotated[
        str | None, typer.Option(metavar="A:B", help="As a Python slice. Leading axes count as rows.")
    ] = None,
    cols: Annotated[str | None, typer.Option(metavar="A:B", help="As a Python slice. A vector is one row.")] = None,
    raw: Annotated[bool, typer.Option("--raw", help="The stored blocks, not their values.")] = False,
    stored: Stored = False,
    out: Annotated[Path | None, typer.Option(metavar="FILE.npy", help="Write the whole selection here.")] = None,
    as_json: Json = False,
) -> None:
    """Print a tensor's decoded values: a corner, unless rows or columns are chosen."""
    from ggufscope.cli import values

    request = values.Request(tensor, values.parse_span(rows, "--rows"), values.parse_span(cols, "--cols"), raw, stored)
    run_on_model(model, lambda opened: values.run(opened.model, request, as_json=as_json, out=out))


@app.command("explain", context_settings={"ignore_unknown_options": True})  # so that -1,-1 is an index
def _explain(
    model: ModelName,
    tensor: TensorName,
    index: Annotated[str, typer.Argument(metavar="I,J[,...]", help="One index for each axis, or a row and a column.")],
    stored: Stored = False,
    as_json: Json = False,
) -> None:
    """Show how one weight is stored: its formula, its block's bytes, and the bits behind each term."""
    from ggufscope.cli import explain

    run_on_model(model, lambda opened: explain.run(opened.model, tensor, index, stored=stored, as_json=as_json))


@app.command("tokenize")
def _tokenize(
    model: ModelName,
    text: Annotated[
        str | None,
        typer.Argument(
            metavar="[TEXT]", help="Put -- before one that starts with a dash. Without it, standard input is read."
        ),
    ] = None,
    no_bos: Annotated[bool, typer.Option("--no-bos", help="Add no token at either end.")] = False,
    no_parse_special: Annotated[
        bool, typer.Option("--no-parse-special", help="Read special tokens such as <s> as ordinary text.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Turn text into token ids: for a GGUF as llama.cpp does, for a checkpoint by its tokenizer.json."""
    from ggufscope.cli import tokenize

    given = tokenize.read_text(text)
    switches = {"add_special": not no_bos, "parse_special": not no_parse_special, "as_json": as_json}
    run_on_model(model, lambda opened: tokenize.run(opened, given, **switches))


@app.command("chat")
def _chat(
    model: ModelName,
    messages: Annotated[
        Path, typer.Option(metavar="FILE.json", help="A list of messages, or an object with messages and tools.")
    ],
    template: Annotated[Path | None, typer.Option(metavar="FILE", help="Use this instead of the model's.")] = None,
    variant: Annotated[str | None, typer.Option(metavar="NAME", help="Use the model's template of this name.")] = None,
    as_json: Json = False,
) -> None:
    """Render a conversation with the chat template, as transformers does, and tokenize it."""
    from ggufscope.cli import chat

    run_on_model(model, lambda opened: chat.run(opened, messages, template, variant, as_json=as_json))


@app.command("fit")
def _fit(
    model: ModelName,
    ctx: Annotated[int | None, typer.Option(metavar="N", help="Tokens of context; by default up to 8,192.")] = None,
    cache_type: Annotated[CacheType, typer.Option(case_sensitive=False, help="Of both K and V.")] = "f16",
    vram: Annotated[str, typer.Option(metavar="SIZE", help="As 24G or 8192M. GB and a bare number mean GiB.")] = "",
    ram: Annotated[str, typer.Option(metavar="SIZE", help="Without it, RAM is taken to be enough.")] = "",
    as_json: Json = False,
) -> None:
    """Estimate the memory that llama.cpp needs, what to offload, and the commands that run the model."""
    from ggufscope.cli import fit

    machine = machine_of(parse_size(vram, "--vram"), parse_size(ram, "--ram"))
    run_on_model(model, lambda opened: fit.run(opened, ctx, cache_type, machine, as_json=as_json))


def main() -> None:
    output.prepare_streams()
    try:
        app(prog_name="ggufscope")
    except Exception as error:
        output.print_error(error)
        sys.exit(2)
