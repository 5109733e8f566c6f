"""Jinja, set up as transformers sets it up.

This runs in a disposable process or worker, which loads it without the package: import only jinja2 and the standard
library. Jinja's sandbox bounds neither time nor memory, so whoever starts it does.
"""

import json
import traceback
from collections.abc import Callable
from datetime import datetime
from functools import lru_cache
from typing import Any, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace

_LONGEST_CAUSE = 1000


class _RefusalError(Exception):
    pass


class _TooLongError(Exception):
    pass


class _GenerationBlocks(Extension):
    """They mark the assistant's text for training. Each is a call block, and so has a scope of its own."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.CallBlock(self.call_method("_contents"), [], [], body, lineno=line)

    def _contents(self, caller: Callable[[], str]) -> str:
        return caller()


class _PublicNamespace(Namespace):
    """Python would call what a template stored under a name such as `__html__`."""

    def __init__(self, /, *args: Any, **kwargs: Any) -> None:
        Namespace.__init__(self)
        for name, value in dict(*args, **kwargs).items():
            self[name] = value

    def __setitem__(self, name: str, value: Any) -> None:
        if str(name).startswith("_"):
            raise SecurityError(f"a namespace's attribute may not start with an underscore, as {name!r} does")
        Namespace.__setitem__(self, name, value)


class _DictMaker:
    """The type itself would offer `dict.update(message, …)`, which changes what the sandbox keeps immutable."""

    fromkeys = staticmethod(dict.fromkeys)

    def __call__(self, /, *args: Any, **kwargs: Any) -> dict[Any, Any]:
        return dict(*args, **kwargs)


def _raise_exception(message: object) -> NoReturn:
    raise _RefusalError(message)


def _strftime_now(format: str) -> str:
    return datetime.now().strftime(format)


def _tojson(
    value: Any, ensure_ascii: bool = False, indent: Any = None, separators: Any = None, sort_keys: bool = False
) -> str:
    """Jinja's own sorts keys and escapes HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


_JINJA = ImmutableSandboxedEnvironment(
    trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationBlocks, loopcontrols]
)
_JINJA.filters["tojson"] = _tojson
_JINJA.globals.update(
    raise_exception=_raise_exception, strftime_now=_strftime_now, namespace=_PublicNamespace, dict=_DictMaker()
)


@lru_cache(maxsize=1)  # typing a message does not change the template
def _compiled(source: str) -> jinja2.Template:
    try:
        return _JINJA.from_string(source)
    except SyntaxError as error:  # Jinja leaves some faults, such as a `break` outside a loop, for Python to find
        raise jinja2.TemplateSyntaxError(error.msg, _line_behind(source, error.lineno or 0)) from None


def _line_behind(source: str, python_line: int) -> int:
    """Jinja's generated code ends with its table of lines: `debug_info = 'template=python&…'`."""
    table = _JINJA.compile(source, raw=True).rpartition("debug_info = ")[2].strip("'\n")
    pairs = [pair.split("=") for pair in table.split("&") if pair]
    return next((int(ours) for ours, theirs in reversed(pairs) if int(theirs) <= python_line), 1)


def _render(source: str, variables: dict[str, Any], most_bytes: int) -> str:
    output = bytearray()
    for part in _compiled(source).generate(variables):
        output += part[: most_bytes + 1].encode("utf-8", "surrogateescape")
        if len(output) > most_bytes:
            raise _TooLongError
    return output.decode("utf-8", "surrogateescape")


def _line_of(error: Exception) -> int | None:
    if isinstance(error, jinja2.TemplateSyntaxError):
        return error.lineno
    frames = traceback.walk_tb(error.__traceback__)
    lines = [line for frame, line in frames if "__jinja_exception__" in frame.f_globals]
    return lines[-1] if lines else None


def _fault_of(error: Exception) -> tuple[str, str]:
    match error:
        case jinja2.TemplateSyntaxError():
            return "syntax", error.message or ""
        case _RefusalError():
            return "refusal", str(error)
        case SecurityError():
            return "unsafe", str(error)
        case _TooLongError():
            return "output", ""
        case MemoryError():
            return "memory", ""
        case RecursionError():
            return "depth", ""
        case OverflowError():
            return "size", str(error)
        case jinja2.TemplateError():
            return "error", str(error)
    return "error", f"{type(error).__name__}: {error}"


def _syntax(source: str) -> dict[str, list[Any]]:
    """The tokens inside tags, and the tree as a flat list, which can be read at any depth."""
    tree = list(_JINJA.parse(source).find_all(nodes.Node))
    places = {id(node): at for at, node in enumerate(tree)}

    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(plain, value))
        return {"at": places[id(value)]} if isinstance(value, nodes.Node) else value

    return {
        "tokens": [token for token in _JINJA.lex(source) if not token[1].startswith(("data", "whitespace", "comment"))],
        "nodes": [
            {name: plain(value) for name, value in node.iter_fields()}
            | {"type": type(node).__name__, "line": node.lineno}
            for node in tree
        ],
    }


def answer(request: str) -> str:
    """JSON in: `source`, `variables`, `most_bytes`, `with_syntax`.

    JSON out: `text`, or else `fault`, `cause` and `line`; and `syntax` if it was asked for and the template parses.
    """
    reply: dict[str, Any] = {}
    try:
        asked = json.loads(request)
        if asked.pop("with_syntax", False):
            reply["syntax"] = _syntax(asked["source"])
        return json.dumps(reply | {"text": _render(**asked)})
    except Exception as error:
        fault, cause = _fault_of(error)
        return json.dumps(reply | {"fault": fault, "cause": cause[:_LONGEST_CAUSE], "line": _line_of(error)})
