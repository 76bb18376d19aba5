"""A function's code in a form that comments, layout, file paths and the Python version don't change."""

import ast
import dis
import linecache
import os
import time
import warnings
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any, TypeAlias

Function: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)

_IMPORTED_AT = time.time()
_WITHOUT_EFFECT = ("ctx", "kind", "type_comment", "type_params", "annotation", "returns", "simple")
# Of the outermost function, these are followed as objects, and may hold the guard's own options.
_FOLLOWED = ("name", "decorator_list", "defaults", "kw_defaults")
_PADDING = ("NOP", "EXTENDED_ARG", "PUSH_NULL", "RESUME", "NOT_TAKEN")
_JUMPS = frozenset([*dis.hasjrel, *dis.hasjabs])


@dataclass(frozen=True)
class Source:
    """A function's definition, and what encloses it from the inside out. The last is its module."""

    node: Function
    scopes: tuple[ast.AST, ...]


class _File:
    def __init__(self, text: str) -> None:
        with warnings.catch_warnings(action="ignore"):
            self.text, self.tree = text, ast.parse(text)
            compiled = compile(self.tree, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        self._codes, self._sources = defaultdict(list), defaultdict(list)
        for code in nested_codes(compiled):
            self._codes[code.co_name].append(code)
        pending: list[tuple[ast.AST, tuple[ast.AST, ...]]] = [(self.tree, ())]
        while pending:
            node, scopes = pending.pop()
            if isinstance(node, FUNCTIONS):
                first = [*getattr(node, "decorator_list", ()), node][0]
                self._sources[getattr(node, "name", "<lambda>"), first.lineno].append(Source(node, scopes))
            if isinstance(node, (*FUNCTIONS, ast.ClassDef, ast.Module)):
                scopes = (node, *scopes)
            pending += [(child, scopes) for child in ast.iter_child_nodes(node)]

    def compiling_to(self, code: CodeType) -> Source | None:
        wanted = instructions(code)
        nearest = sorted(self._codes[code.co_name], key=lambda c: abs(c.co_firstlineno - code.co_firstlineno))
        return next((self.at_place_of(each) for each in nearest if instructions(each) == wanted), None)

    def at_place_of(self, code: CodeType) -> Source | None:
        found = self._sources[code.co_name, code.co_firstlineno]
        if len(found) > 1:
            found = sorted((s for s in found if _spans(s.node, code)), key=lambda s: -len(s.scopes))
        return found[0] if found else None


# Every version that was read of each file, since a later one on disk may not be the one that runs.
_files: dict[str, list[_File]] = {}


def source_of(function: FunctionType) -> Source | None:
    """The source of the code that is loaded; None if there is none, or if its file now says otherwise."""
    code = function.__code__
    for file in _versions(code.co_filename, function.__globals__):
        if source := file.compiling_to(code):
            return source
    # An import hook, such as pytest's, changes the code but not the file.
    files = _files.get(code.co_filename)
    if files and os.path.isfile(code.co_filename) and os.path.getmtime(code.co_filename) < _IMPORTED_AT:
        return files[0].at_place_of(code)
    return None


def tree_of(namespace: Mapping[str, Any]) -> ast.Module | None:
    path = namespace.get("__file__")
    return next((file.tree for file in _versions(path, namespace)), None) if isinstance(path, str) else None


def _versions(path: str, namespace: Mapping[str, Any]) -> Iterator[_File]:
    """The newest first."""
    linecache.checkcache(path)
    text, files = "".join(linecache.getlines(path, dict(namespace))), _files.setdefault(path, [])
    if text and not any(file.text == text for file in files):
        try:
            files.insert(0, _File(text))
        except (SyntaxError, ValueError):
            return iter(files)
    return iter(sorted(files, key=lambda file: file.text != text))


def _spans(node: Any, code: CodeType) -> bool:
    """Whether this lambda, of several on a line, holds the code."""
    body = node.body
    places = [each.positions for each in dis.get_instructions(code) if each.opname.startswith("LOAD")]
    places += [each.positions for each in dis.get_instructions(code) if each.opname == "RETURN_CONST"]
    spans = [((p.lineno, p.col_offset), (p.end_lineno, p.end_col_offset)) for p in places if p and p[3]]
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    return any(start <= first and last <= end for first, last in spans[:1])


def nested_codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_codes(constant)


@lru_cache(maxsize=4096)
def global_names(code: CodeType) -> frozenset[str]:
    steps = [step for each in nested_codes(code) for step in dis.get_instructions(each)]
    return frozenset(step.argval for step in steps if step.opname.endswith(("_GLOBAL", "LOAD_NAME")))


@lru_cache(maxsize=4096)
def instructions(code: CodeType) -> list[Any]:
    """What the code does, without its place. Unlike ``normalised``, this differs between Python versions."""
    kept = [each for each in dis.get_instructions(code) if each.opname not in _PADDING]

    def argument(each: dis.Instruction) -> Any:
        if each.opcode in _JUMPS:
            return bisect_left(kept, each.argval, key=lambda other: other.offset)
        if isinstance(each.argval, CodeType):
            return instructions(each.argval)
        return sorted(map(ascii, each.argval)) if isinstance(each.argval, frozenset) else ascii(each.argval)

    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return [parameters, *((each.opname.replace("METHOD", "ATTR"), argument(each)) for each in kept)]


@lru_cache(maxsize=4096)
def normalised(node: ast.AST) -> str:
    """The syntax tree without docstrings and type hints. Unlike ``ast.dump``, it lists no empty field."""
    words: list[str] = []
    outermost = (node, node.args) if isinstance(node, FUNCTIONS) else ()
    pending: list[Any] = [node]
    while pending:
        match item := pending.pop():
            case ast.Constant():
                words.append(ascii(item.value))
            case ast.AnnAssign(value=ast.expr() as value):
                pending.append(ast.Assign([item.target], value, lineno=0))
            case ast.AST():
                ignored = (*_WITHOUT_EFFECT, *(_FOLLOWED if item in outermost else ()))
                words.append(f"{type(item).__name__}(")
                pending.append(")")
                for name in sorted(set(item._fields).difference(ignored)):
                    content = getattr(item, name, None)
                    content = _with_effect(item, content) if isinstance(content, list) else content
                    pending += [] if content in (None, []) else [content, f"{name}="]
            case list():
                pending += ["]", *reversed(item), "["]
            case _:
                words.append(str(item))
    return " ".join(words)


def _with_effect(parent: ast.AST, items: list[Any]) -> list[Any]:
    if not isinstance(parent, ast.JoinedStr):
        return [i for i in items if not isinstance(i, ast.Pass) and not _is_docstring(i)]
    # Python versions split an f-string's text in different places.
    merged: list[Any] = []
    for item in items:
        if isinstance(item, ast.Constant) and merged and isinstance(merged[-1], ast.Constant):
            merged[-1] = ast.Constant(f"{merged[-1].value!s}{item.value!s}")
        elif not isinstance(item, ast.Constant) or item.value:
            merged.append(item)
    return merged


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
