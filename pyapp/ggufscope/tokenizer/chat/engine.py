"""Jinja that transformers runs and llama.cpp's own engine does not, found in a template's tokens and syntax tree.

So a gap is found in any branch. One that depends on a value's type is found only where the tree shows a string.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ggufscope.text import listed, printable, shorten

Node = dict[str, Any]  # Jinja's fields, with "type" and "line"
Token = tuple[int, str, str]  # line, kind, and the text in the source

_STATEMENTS = "set if elif else for break continue macro call filter generation"
_FILTERS = """abs capitalize count d default dictsort first float indent int items join last length list lower map
    max min reject rejectattr replace reverse safe select selectattr sort string sum title tojson trim unique upper"""
_TESTS = """boolean callable defined divisibleby eq equalto even false float ge greaterthan gt in integer iterable
    lessthan lower lt mapping ne none number odd sameas sequence string test true undefined upper"""
_METHODS = """append capitalize endswith format get items keys lower lstrip pop replace reverse rsplit rstrip sort
    split startswith strip title upper values"""
STATEMENTS, FILTERS, TESTS, METHODS = (frozenset(names.split()) for names in (_STATEMENTS, _FILTERS, _TESTS, _METHODS))

_PYTHONS_METHODS = frozenset([*dir(str), *dir(list), *dir(dict), *dir(int), *dir(float)])
# Jinja or transformers gives these to a template. llama.cpp leaves them undefined.
_UNSET = ("cycler", "joiner", "lipsum", "varargs", "kwargs", "unk_token", "sep_token", "pad_token", "mask_token")
_NOT_IN_LOOP = ("cycle", "changed", "depth", "depth0")
_TEST_AT = {"select": 0, "reject": 0, "selectattr": 1, "rejectattr": 1}  # the argument that names a test
_ONLY_BY_POSITION = ("replace", "split", "rsplit")
_NOT_FOR_STRINGS = (
    "first",
    "last",
    "list",
    "reverse",
    "sort",
    "unique",
    "join",
    "min",
    "max",
    "map",
    "select",
    "reject",
)
_GIVE_STRINGS = ("lower", "upper", "title", "trim", "strip", "lstrip", "rstrip", "replace", "join", "string", "tojson")
_STRING_FIELDS = ("role", "name", "description", "reasoning_content")  # of messages and tools
_OPERATORS = ("in", "not", "and", "or", "if", "else", "elif")  # after which a bracket starts no call
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_LONGEST_NAME = 40


@dataclass(frozen=True)
class Gap:
    what: str
    line: int
    stops_parsing: bool = False  # otherwise it matters only once a conversation reaches it


def gaps_text(gaps: list[Gap]) -> str:
    return listed([f"{printable(gap.what)} at line {gap.line}" for gap in gaps])


def gaps_in(tokens: list[Token], nodes: list[Node]) -> list[Gap]:
    """The first use of each, from what `sandbox` lists. A node names its children by their place in `nodes`."""
    for node in nodes:
        for name, value in node.items():
            if isinstance(value, dict | list):
                node[name] = nodes[value["at"]] if isinstance(value, dict) else [_linked(each, nodes) for each in value]
    own = {node["name"] for node in nodes if node["type"] == "Name" and node["ctx"] != "load"}
    macros = {node["name"]: node for node in nodes if node["type"] == "Macro"}
    gaps = [Gap(what, line, stops_parsing=True) for line, what in _unread(tokens)]
    unreached = _readers_of_json(nodes)
    for node in (node for node in nodes if id(node) not in unreached):
        gaps += [Gap(what, node["line"], stops_parsing=True) for what in _unparsed(node)]
        gaps += [Gap(what, node["line"]) for what in _not_run(node, own, macros)]
    first = {gap.what: gap for gap in sorted(gaps, key=lambda gap: -gap.line)}
    return sorted(first.values(), key=lambda gap: (not gap.stops_parsing, gap.line))


def _linked(item: Any, nodes: list[Node]) -> Any:
    return nodes[item["at"]] if isinstance(item, dict) else item


def _readers_of_json(nodes: list[Node]) -> set[int]:
    """The `from_json` filters under `if … is string`. No engine has one, and each gives arguments as an object."""
    guarded = (node["body"] for node in nodes if node["type"] == "If" and node["test"].get("name") == "string")
    values = (each["node"] for body in guarded for each in body if each["type"] == "Assign")
    return {id(value) for value in values if value.get("name") in ("from_json", "fromjson")}


def _unread(tokens: list[Token]) -> Iterator[tuple[int, str]]:
    """What is spelt in a way that the syntax tree no longer shows."""
    is_call: list[bool] = []  # for each open bracket
    for at, (line, kind, text) in enumerate(tokens):
        before = [each[2] for each in tokens[max(at - 3, 0) : at]]
        after_kind = tokens[at - 1][1] if at else ""
        if kind == "raw_begin" or (after_kind == "block_begin" and text.removeprefix("end") not in STATEMENTS):
            if not text.startswith("end"):
                yield line, f"the statement {'raw' if kind == 'raw_begin' else text}"
        elif kind in ("block_begin", "block_end") and "+" in text:
            yield line, text.strip()
        elif kind == "string":
            unknown = (letter for letter in _ESCAPE.findall(text) if letter not in "nrtbfvx\\'\"")
            yield from ((line, f"the escape \\{letter} in a string") for letter in unknown)
        elif kind in ("integer", "float") and not re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
            yield line, f"the number {shorten(text, _LONGEST_NAME)}"
        elif kind == "name" and not text.isascii():
            yield line, f"the name {shorten(text, _LONGEST_NAME)}"
        elif text == "|" and (before[-2:-1] == ["is"] or before[:-1] == ["is", "not"]):
            yield line, "a filter straight after a test"
        elif text == "(":
            is_call.append((after_kind == "name" and before[-1] not in _OPERATORS) or before[-1] in (")", "]"))
        elif text == ")" and not is_call.pop() and before[-1] in ("(", ","):
            yield line, "a tuple that is empty or ends in a comma"


def _unparsed(node: Node) -> Iterator[str]:
    match node:
        case {"type": "Pow"}:
            yield "the operator **"
        case {"type": "For", "recursive": True}:
            yield "a recursive loop"
        case {"type": "FilterBlock", "filter": {"node": {"type": "Filter"}}}:
            yield "a filter block with several filters"


def _not_run(node: Node, own: set[str], macros: dict[str, Node]) -> Iterator[str]:
    match node:
        case {"type": "Filter", "name": name, "node": given} if name in _NOT_FOR_STRINGS and _is_string(given):
            yield f"the filter {name} for a string"
        case {"type": "Filter", "name": name}:
            yield from _filter(name, node["args"], node["kwargs"])
        case {"type": "Test", "name": name} if name not in TESTS:
            yield f"the test {name}"
        case {"type": "Call", "node": {"type": "Getattr", "attr": name, "node": owner}} if name in _PYTHONS_METHODS:
            yield from _method(name, owner, node["args"], node["kwargs"])
        case {"type": "Call", "node": {"type": "Name", "name": name}, "dyn_args": None, "dyn_kwargs": None}:
            yield from _macro_call(macros[name], node) if name in macros else ()
        case {"type": "Getattr", "node": {"type": "Name", "name": "loop"}, "attr": name} if name in _NOT_IN_LOOP:
            yield f"loop.{name}"
        case {"type": "Name", "name": name} if name in _UNSET and name not in own and name not in macros:
            yield name
        case {"type": "Mod", "left": given} if _is_string(given):
            yield "formatting with %"
        case {"type": "Mul", "left": left, "right": right} if {left["type"], right["type"]} & {"List", "Tuple"}:
            yield "a list that is repeated with *"
        case {"type": "AssignBlock", "filter": {"type": "Filter"}}:
            yield "a set block with a filter"
        case {"type": "For", "iter": given} if _is_string(given):
            yield "a loop over a string"
        case {"type": "For", "target": {"items": items}} if any(item["type"] == "Tuple" for item in items):
            yield "a loop that unpacks nested tuples"


def _is_string(node: Node | None) -> bool:
    match node:
        case {"type": "Const", "value": str()} | {"type": "Concat"}:
            return True
        case {"type": "Filter", "name": name} | {"type": "Call", "node": {"type": "Getattr", "attr": name}}:
            return name in _GIVE_STRINGS
        case {"type": "Getattr", "attr": name} | {"type": "Getitem", "arg": {"type": "Const", "value": name}}:
            return name in _STRING_FIELDS
    return False


def _text(arguments: list[Node], at: int) -> str | None:
    """The argument, if it is a string as it stands."""
    value = arguments[at].get("value") if at < len(arguments) else None
    return shorten(value, _LONGEST_NAME) if isinstance(value, str) else None


def _filter(name: str, arguments: list[Node], keywords: list[Node]) -> Iterator[str]:
    if name == "map" and (inner := _text(arguments, 0)):
        name, arguments = inner, arguments[1:]
    if name not in FILTERS:
        yield f"the filter {name}"
    if name in _TEST_AT and (test := _text(arguments, _TEST_AT[name])) and test not in TESTS:
        yield f"the test {test}"
    named = [keyword["value"] for keyword in keywords if keyword["key"] == "attribute"]
    if "." in (_text(arguments if _TEST_AT.get(name) else named, 0) or ""):
        yield f"{name} with a dotted attribute"
    if name in ("default", "d") and not arguments:
        yield "default without a value by position"
    yield from _arguments(name, arguments, keywords)


def _method(name: str, owner: Node, arguments: list[Node], keywords: list[Node]) -> Iterator[str]:
    if name not in METHODS:
        yield f"the method {name}()"
    elif name == "format" and (keywords or re.search(r"\{(?!\})", str(owner.get("value", "")))):
        yield "format() with other fields than {}"
    elif name in ("startswith", "endswith") and (arguments[1:] or any(each["type"] == "Tuple" for each in arguments)):
        yield f"{name}() with a tuple or a position"
    elif name in ("split", "rsplit") and arguments and arguments[0].get("value", "") is None:
        yield f"{name}() with none"
    yield from _arguments(name, arguments, keywords)


def _arguments(name: str, arguments: list[Node], keywords: list[Node]) -> Iterator[str]:
    if name == "replace" and arguments[2:] and arguments[2]["type"] != "Neg":
        yield "replace() with a count"
    elif name in _ONLY_BY_POSITION and keywords:
        yield f"{name}() with the keyword {keywords[0]['key']}"


def _macro_call(macro: Node, call: Node) -> Iterator[str]:
    """llama.cpp binds as many parameters as there are arguments, and gives each of the others its default."""
    given = len(call["args"]) + len(call["kwargs"])
    bound = {parameter["name"] for parameter in macro["args"][:given]}
    if given < len(macro["args"]) - len(macro["defaults"]):
        yield f"a call of {macro['name']}() with too few arguments"
    elif any(keyword["key"] not in bound for keyword in call["kwargs"]):
        yield f"a call of {macro['name']}() whose keywords skip a parameter"
