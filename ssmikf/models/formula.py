"""Formulas such as ``sales ~ lags(tv) + lags(price, 12) + C(holiday)``. They are parsed, and never run."""

import ast
import re
from collections.abc import Iterator
from typing import Any

import pandas as pd
import xarray as xr

from ..data.values.tables import as_mapping
from ..terms.specification import choice

# A quoted column, any other text in quotes, or a bare name that is neither a function nor a keyword argument.
_WORDS = re.compile(r"""`([^`]*)`|\bQ\(\s*(?:"([^"]*)"|'([^']*)')\s*\)|"[^"]*"|'[^']*'|\b([^\W\d][\w.]*+)(?!\s*[(=])""")
_TERMS = "a column, C(column) or lags(column, lags, kernel=name); make anything else a column of the data first"


def read_formula(formula: str, data: Any) -> dict[str, Any]:
    """Return the arguments of `FIR` that a formula stands for."""
    parser = _Parser(data)
    sides = _WORDS.sub(parser.hide, formula).split("~") if isinstance(formula, str) else []
    try:
        left, right = (ast.parse(" ".join(side.split()), mode="eval").body for side in sides)
    except (SyntaxError, ValueError, RecursionError):
        raise ValueError(f"cannot read the formula {formula!r}; it should be like 'y ~ lags(x, 12) + z'") from None
    out: dict[str, Any] = {"endog": {}, "inputs": {}, "exog": {}, "lags": {}, "kernel": {}}
    for role, side in ("endog", left), ("exog", right):
        for node, added in _terms(side):
            if role == "exog" and isinstance(node, ast.Constant) and node.value in (0, 1):
                out |= {"trend": "n"} if bool(node.value) != added else {}
            elif not added:
                raise ValueError("only the constant can be taken out of a formula, by '- 1'")
            elif role == "exog" and _calls(node, "lags"):
                name, lags, kernel = parser.lagged(node, out["inputs"])
                out["lags"][name] = lags
                out["kernel"][name] = kernel
            else:
                parser.add(node, out[role])
    if not out["inputs"]:
        raise ValueError(f"the formula {formula!r} has no lagged input; write one as lags(x)")
    # What the formula leaves open may be given beside it.
    for option in "lags", "kernel":
        out[option] = None if all(each == "auto" for each in out[option].values()) else out[option]
    return {name: value for name, value in out.items() if value}


def _terms(node: ast.expr) -> Iterator[tuple[ast.expr, bool]]:
    """Yield the terms of a sum, and whether each is added."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
        yield from _terms(node.left)
        yield node.right, isinstance(node.op, ast.Add)
    elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        yield node.operand, False
    else:
        yield node, True


def _calls(node: Any, function: str) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "id", None) == function and bool(node.args)


class _Parser:
    """Columns go by number while Python parses the rest, since it would refuse or respell some names."""

    def __init__(self, data: Any) -> None:
        data = as_mapping(data)
        if not hasattr(data, "items") or isinstance(data, pd.Series):
            raise TypeError(f"data must be a table, or a dict by column name, not {type(data).__name__}")
        self.columns = [(str(name), values) for name, values in data.items()]
        self.names: list[str] = []
        self.used: set[str] = set()

    def hide(self, match: re.Match) -> str:
        name = next((group for group in match.groups() if group is not None), None)
        if name is None:
            return match[0]
        self.names.append(name)
        return f"column{len(self.names) - 1}"

    def _refusal(self, node: ast.expr) -> ValueError:
        text = re.sub(r"\bcolumn(\d+)\b", lambda match: self.names[int(match[1])], ast.unparse(node))
        return ValueError(f"cannot read {text!r} in the formula: a term is {_TERMS}")

    def add(self, node: Any, table: dict[str, Any]) -> str:
        """Put the column that a term names into a table, and return its name."""
        categorical = _calls(node, "C") and len(node.args) == 1 and not node.keywords
        inner = node.args[0] if categorical else node
        if not isinstance(inner, ast.Name):
            raise self._refusal(node)
        name = choice(self.names[int(inner.id.removeprefix("column"))], dict(self.columns), "a formula's column")
        values, *twins = (values for label, values in self.columns if label == name)
        if twins or name in self.used:
            raise ValueError(f"the column {name!r} is in the {'data' if twins else 'formula'} twice")
        self.used.add(name)
        if categorical:
            values = pd.Series(values.to_series() if isinstance(values, xr.DataArray) else values, dtype="category")
        table[name] = values
        return name

    def lagged(self, node: Any, table: dict[str, Any]) -> tuple[str, Any, Any]:
        """Do the same for a lagged input, and return its lags and kernel too."""
        given = dict(zip(("lags", "kernel"), node.args[1:])) | {each.arg: each.value for each in node.keywords}
        try:
            values = {key: _literal(value) for key, value in given.items()}
        except (ValueError, TypeError):
            raise self._refusal(node) from None
        if values.keys() - {"lags", "kernel"} or len(values) != len(node.args) - 1 + len(node.keywords):
            raise self._refusal(node)
        return self.add(node.args[0], table), values.get("lags", "auto"), values.get("kernel", "auto")


def _literal(node: Any) -> Any:
    return range(*map(ast.literal_eval, node.args)) if _calls(node, "range") else ast.literal_eval(node)
