"""The names of columns, and the values in cells."""

import ast
import json
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from uasef_guard.answers.structure import parsed
from uasef_guard.core.errors import InvalidInput

_LONGEST_LITERAL = 1_000_000
# The closing quote is optional, so that an unclosed string is scanned only once.
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?""", re.DOTALL)
_NEXT_IS_QUOTED = re.compile(r"""\s+['"]""")
_FLAGS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), False),
}


@lru_cache(maxsize=1024)
def column_key(name: str) -> str:
    """One spelling for "Expected Escalate", "expected_escalate" and the like."""
    return re.sub(r"[\W_]+", "", name.casefold())


def by_key(row: Mapping[Any, Any]) -> dict[str, Any]:
    return {column_key(str(name)): value for name, value in row.items()}


def is_blank(value: Any) -> bool:
    if value is None or isinstance(value, str):
        return not value or value.isspace()
    # NaN differs from itself, and pandas' NA answers every comparison with itself.
    differs = value != value
    return bool(differs) if isinstance(differs, bool | np.bool_) else differs is value


def tidy(value: Any) -> Any:
    """Return None for a blank value. Turn NumPy's arrays and scalars into Python's, at any depth."""
    if isinstance(value, str):
        return value.strip() or None
    return None if is_blank(value := _native(value)) else value


def _native(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if type(value) is dict:
        return {name: _native(item) for name, item in value.items()}
    return list(map(_native, value)) if type(value) is list else value


def structure_in(cell: Any) -> Any:
    """Parse a cell that holds a list or a dict, in JSON or as pandas writes it. Leave others as they are."""
    if not isinstance(cell, str) or not (data := cell.strip()).startswith(("[", "{", "('", '("', "```")):
        return cell
    with suppress(ValueError, RecursionError):
        return parsed(data) if data.startswith("`") else json.loads(data, strict=False)
    if len(data) > _LONGEST_LITERAL:
        return data
    # NumPy prints no commas, and Python would join such strings into one.
    source = _QUOTED.sub(lambda text: text[0] + "," * bool(_NEXT_IS_QUOTED.match(data, text.end())), data)
    try:
        with warnings.catch_warnings(action="ignore"):
            value = ast.literal_eval(_WithoutNumPy().visit(ast.parse(source, mode="eval")))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return data
    return list(value) if isinstance(value, tuple) else value if isinstance(value, list | dict) else data


class _WithoutNumPy(ast.NodeTransformer):
    """Takes the value out of ``array([...], dtype=object)`` and ``np.str_("...")``. Nothing is run."""

    def visit_Call(self, node: ast.Call) -> Any:
        is_numpy = ast.unparse(node.func).startswith(("array", "np."))
        return self.visit(node.args[0]) if is_numpy and node.args else node

    def visit_Name(self, node: ast.Name) -> Any:
        return ast.Constant(None) if node.id == "nan" else node


def read_flag(value: Any, name: str) -> bool | None:
    if value is None:
        return None
    if (word := str(value).casefold()) not in _FLAGS:
        raise InvalidInput(f'"{name}" must be yes or no, true or false, 1 or 0, or empty')
    return _FLAGS[word]


def flag(name: str, source: str) -> str:
    """Spell out the flag and the argument that say where a value is, for use in a message."""
    quote = '"' if " " in name + source else ""
    in_python = f'"{source}"' if source else "None"
    return f'--column {quote}{name}={source}{quote} (in Python, columns={{"{name}": {in_python}}})'
