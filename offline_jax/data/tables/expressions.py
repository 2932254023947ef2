"""A reward as arithmetic on columns. The text is parsed, and never run."""

import ast
import functools
import operator
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from offline_jax.errors import InputError

MOST_CHARACTERS = 1_000
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.Mod: np.mod,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Not: np.logical_not,
    ast.And: np.logical_and,
    ast.Or: np.logical_or,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
FUNCTIONS: dict[tuple[str, int], Callable[..., Any]] = {
    **{(name, 1): getattr(np, name) for name in ("abs", "sqrt", "exp", "log", "sin", "cos", "tanh", "sign")},
    ("min", 2): np.minimum,
    ("max", 2): np.maximum,
    ("clip", 3): np.clip,
    ("where", 3): np.where,
}


class Expression:
    """Backticks quote a column's name, and `next(x)` is x in the following row."""

    def __init__(self, text: str) -> None:
        self.text = text
        quoted = re.sub(r"`([^`]*)`", lambda match: repr(match[1]), text.strip())
        if len(text) > MOST_CHARACTERS:
            raise InputError(f"The reward's expression may have {MOST_CHARACTERS:,} characters.")
        try:
            self._tree = ast.parse(quoted, mode="eval").body
        except (SyntaxError, ValueError, RecursionError):
            raise InputError(
                f"The reward {text!r} is no column and no expression. Put `backticks` around odd names."
            ) from None
        self.names: list[str] = []
        self(lambda name: self.names.append(name) or np.ones(1), lambda values: values)  # type: ignore[func-returns-value]

    def __call__(
        self, column: Callable[[str], np.ndarray], following: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        def apply(function: Callable[..., Any], *operands: ast.AST) -> np.ndarray:
            values = [value(operand) for operand in operands]
            # A comparison would turn a missing value into a plain False.
            return np.where(functools.reduce(np.logical_or, map(np.isnan, values)), np.nan, function(*values))

        def value(node: ast.AST) -> np.ndarray:
            match node:
                case ast.Name(name) | ast.Constant(str(name)):
                    return column(name)
                case ast.Constant(int(number) | float(number)) if abs(number) < 1e300:
                    return np.asarray(number, np.float64)
                case ast.UnaryOp(sign, operand) if type(sign) in OPERATORS:
                    return apply(OPERATORS[type(sign)], operand)
                case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]) if type(sign) in OPERATORS:
                    return apply(OPERATORS[type(sign)], left, right)
                case ast.BoolOp(sign, operands):
                    return apply(lambda *values: functools.reduce(OPERATORS[type(sign)], values), *operands)
                case ast.Call(ast.Name("next"), [operand], []):
                    return following(own) if (own := value(operand)).ndim else own
                case ast.Call(ast.Name(name), operands, []) if (name, len(operands)) in FUNCTIONS:
                    return apply(FUNCTIONS[name, len(operands)], *operands)
            known = ", ".join(name for name, _ in FUNCTIONS)
            raise InputError(
                f"A reward cannot hold {ast.unparse(node)!r:.60}. Use columns, numbers, arithmetic, and {known}, next."
            )

        try:
            with np.errstate(all="ignore"):  # the reader names the row of a result that is not finite
                return value(self._tree)
        except RecursionError:
            raise InputError("The reward's expression is nested too deeply.") from None
