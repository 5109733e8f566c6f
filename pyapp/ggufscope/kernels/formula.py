"""Evaluating a type's or a scheme's formula. Most are scale × (code + offset) + addend, which is one kernel."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from math import prod
from types import CodeType
from typing import Any

import numpy as np

from ggufscope.kernels import kernels
from ggufscope.kernels.plain import Array


@cache
def compiled(formula: str) -> CodeType:
    return compile(formula, "formula", "eval")  # formulas come from our declarations, never from a file


@dataclass(frozen=True)
class _Parts:
    codes: CodeType
    signs: CodeType | None
    scale: CodeType
    offset: CodeType | None
    addend: CodeType | None


def _code(node: ast.expr) -> CodeType:
    return compiled(ast.unparse(node))


@cache
def _parts(formula: str, own: frozenset[str]) -> _Parts | None:
    """`own` are the terms that each weight has for itself. The order of the operations stays, and so every rounding."""

    def is_shared(node: ast.expr) -> bool:
        return own.isdisjoint(_code(node).co_names)

    def with_addend(node: ast.expr) -> tuple[ast.expr, CodeType | None]:
        match node:
            case ast.BinOp(left, ast.Add(), right) if is_shared(right):
                return left, _code(right)
            case ast.BinOp(left, ast.Sub(), right) if is_shared(right):
                return left, _code(ast.UnaryOp(ast.USub(), right))
        return node, None

    product, addend = with_addend(ast.parse(formula, mode="eval").body)
    match product:
        case ast.BinOp(scale, ast.Mult(), rest) if is_shared(scale):
            codes, offset = with_addend(rest)
        case ast.BinOp(rest, ast.Mult(), scale) if is_shared(scale):
            codes, offset = with_addend(rest)
        case _:
            return None
    match codes:
        case ast.BinOp(ast.Name() as points, ast.Mult(), ast.Name() as signs) if {points.id, signs.id} <= own:
            return _Parts(_code(points), _code(signs), _code(scale), offset, addend)
        case ast.Name(name) | ast.BinOp(ast.Constant(2), ast.Mult(), ast.Name(name)) if name in own:
            return _Parts(_code(codes), None, _code(scale), offset, addend)
    return None


def evaluate(formula: str, terms: Mapping[str, Array], shape: tuple[int, ...], out: Array | None = None) -> Array:
    """The terms have as many axes as `shape`, and broadcast to it. A shared one is taken as float32.

    The result is flat. Unless it is `out`, it may be a view of a term.
    """
    names = compiled(formula).co_names
    own = frozenset(name for name in names if terms[name].shape == shape)
    operands = {name: terms[name] if name in own else terms[name].astype(np.float32, copy=False) for name in names}

    def value(code: CodeType) -> Any:
        return eval(code, {"__builtins__": {}}, operands)

    if not ((parts := _parts(formula, own)) and prod(shape)):
        if len(names) > 1:
            operands = {name: term.astype(np.float32, copy=False) for name, term in operands.items()}
        values: Array = value(compiled(formula))
        values = (values if values.shape == shape else np.broadcast_to(values, shape)).reshape(-1)
        if out is not None:
            out[...] = values
        return values if out is None else out

    shared = [terms[name].shape for name in names if name not in own]
    axes = max((axis + 1 for each in shared for axis, length in enumerate(each) if length > 1), default=0)
    groups, size = prod(shape[:axes]), prod(shape[axes:])

    def by_group(code: CodeType) -> Array:
        numbers = np.asarray(value(code), np.float32)
        is_whole = numbers.size in (1, groups)
        return (numbers if is_whole else np.broadcast_to(numbers, shape[:axes] + numbers.shape[axes:])).reshape(-1)

    out = np.empty(groups * size, np.float32) if out is None else out
    kernels.scaled(
        value(parts.codes).reshape(groups, size),
        value(parts.signs).reshape(groups, size) if parts.signs else None,
        by_group(parts.scale),
        by_group(parts.offset) if parts.offset else None,
        by_group(parts.addend) if parts.addend else None,
        out.reshape(groups, size),
    )
    return out
