"""What a piece of code reads, and what it changes."""

import ast
import builtins
import dis
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import lru_cache
from types import CodeType

from uasef_guard.engine.fingerprint.source import FUNCTIONS, Function, nested_codes


class Kind(Enum):
    BINDS = auto()
    COUNTS = auto()
    SETS = auto()
    GROWS = auto()
    SHRINKS = auto()


_METHODS = {
    **dict.fromkeys(("update", "setdefault", "sort", "reverse", "__setitem__", "move_to_end"), Kind.SETS),
    **dict.fromkeys(("append", "appendleft", "add", "extend", "insert", "rotate", "subtract"), Kind.GROWS),
    **dict.fromkeys(("pop", "popleft", "popitem", "remove", "discard", "clear"), Kind.SHRINKS),
}
# These read an object's attributes without naming them.
_OPENING_FUNCTIONS = ("vars", "getattr", "asdict", "astuple", "dict", "str", "repr", "format", "dumps")
_OPENING_ATTRIBUTES = ("__dict__", "model_dump", "model_dump_json", "dict", "_asdict")
_LOG_LEVELS = ("debug", "info", "warning", "error", "exception", "critical", "log")
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


@dataclass(frozen=True)
class Change:
    """A name or an attribute is bound or counted up, or the container that it holds is changed.

    Attributes:
        path: A name, and the attributes that follow it.
        within: The function, class or module whose statement it is.
        is_local: The name belongs to a function or class within the code that was read.
        origin: The expression or the import that is bound.
    """

    path: tuple[str, ...]
    kind: Kind
    line: int = 0
    within: ast.AST | None = None
    is_local: bool = False
    origin: ast.AST | None = None


@dataclass
class Usage:
    """The names are sets, so whoever follows them sorts them.

    Attributes:
        members: A name or an attribute, with an attribute that is read of it.
        opened: The names and attributes of objects whose attributes may all be read.
        passed: A function's name and an argument's position or name, with what happens if it is changed.
        imports: The module, with a dot for each level up; what is taken from it; and the name that it gets.
    """

    parameters: list[str] = field(default_factory=list)
    names: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    members: set[tuple[str, str]] = field(default_factory=set)
    opened: set[str] = field(default_factory=set)
    changes: list[Change] = field(default_factory=list)
    passed: list[tuple[tuple[str, int | str], Change]] = field(default_factory=list)
    imports: list[tuple[str, str | None, str]] = field(default_factory=list)


@lru_cache(maxsize=4096)
def usage_of(root: ast.AST) -> Usage:
    """Of a module, a function or an expression, with all that is nested in it."""
    usage = Usage(_parameters(root) if isinstance(root, FUNCTIONS) else [])
    pending: list[tuple[ast.AST, frozenset[str]]] = [(root, frozenset())]
    while pending:
        scope, outer = pending.pop()
        nodes = list(_own_nodes(scope))
        shared = {name for n in nodes if isinstance(n, ast.Global | ast.Nonlocal) for name in n.names}
        changes = list(_changes(nodes))
        bound = Counter(
            c.path[0] for c in changes if len(c.path) == 1 and c.kind in (Kind.BINDS, Kind.COUNTS)
        )
        own = {*bound, *(_parameters(scope) if isinstance(scope, FUNCTIONS) else ())} - shared
        local = outer if scope is root else frozenset((outer | own) - (shared - outer))
        aliases = {
            c.path[0]: path
            for c in changes
            if c.path[0] in own and len(c.path) == bound[c.path[0]] == 1 and (path := path_of(c.origin))
        }
        for change in changes:
            paths, (name, *rest) = [change.path], change.path
            if name in aliases and (rest or change.kind not in (Kind.BINDS, Kind.COUNTS)):
                paths.append((*aliases[name], *rest))
            usage.changes += [replace(change, path=p, within=scope, is_local=p[0] in local) for p in paths]
        logged = {inner for node in nodes if _is_log_line(node) for inner in ast.walk(node)}
        nodes = [node for node in nodes if node not in logged]
        for node in nodes:
            _note_reads(node, usage, local)
        pending += [(n, local) for n in nodes if isinstance(n, (*FUNCTIONS, ast.ClassDef, *_COMPREHENSIONS))]
    usage.changes.sort(key=lambda change: change.line)
    return usage


def _is_log_line(node: ast.AST) -> bool:
    """What only such a line reads, such as the name of the deployment, shapes no draft."""
    match node:
        case ast.Expr(ast.Call(ast.Name("print"), keywords=keywords)):
            is_log = all(each.arg != "file" or path_of(each.value) == ("sys", "stderr") for each in keywords)
        case ast.Expr(ast.Call(ast.Attribute(logger, level))):
            is_log = level in _LOG_LEVELS and "log" in (path_of(logger) or ("",))[-1].lower()
        case _:
            return False
    # A call within it may be one that drafts.
    inner = [each for each in ast.walk(node) if isinstance(each, ast.Call | ast.NamedExpr)]
    return is_log and all(
        isinstance(each, ast.Call) and hasattr(builtins, getattr(each.func, "id", "")) for each in inner[1:]
    )


def _parameters(function: Function) -> list[str]:
    given = function.args
    every = [*given.posonlyargs, *given.args, *given.kwonlyargs, given.vararg, given.kwarg]
    return [each.arg for each in every if each]


def _own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """In the order of the source, without type hints and without the insides of nested scopes."""
    body = getattr(scope, "body", None) if isinstance(scope, (*FUNCTIONS, ast.Module, ast.ClassDef)) else None
    first = list(ast.iter_child_nodes(scope)) if isinstance(scope, _COMPREHENSIONS) else body
    pending = [first or scope] if not isinstance(first, list) else first[::-1]
    while pending:
        yield (node := pending.pop())
        if isinstance(node, FUNCTIONS):
            inner = [*getattr(node, "decorator_list", ()), *node.args.defaults, *node.args.kw_defaults]
        elif isinstance(node, ast.ClassDef):
            inner = [*node.decorator_list, *node.bases]
        else:
            inner = [] if isinstance(node, _COMPREHENSIONS) else list(ast.iter_child_nodes(node))
        pending += [n for n in reversed(inner) if n and n is not getattr(node, "annotation", None)]


def path_of(node: ast.AST | None) -> tuple[str, ...] | None:
    """``("self", "cache")`` for ``self.cache[key]``; None for what makes a new object."""
    match node:
        case ast.Name():
            return (node.id,)
        case ast.Attribute():
            return (*path, node.attr) if (path := path_of(node.value)) else None
        case ast.Subscript() if not isinstance(node.slice, ast.Slice):
            return path_of(node.value)
        case ast.Call(func=ast.Attribute(attr="get" | "setdefault", value=container)):
            return path_of(container)
    return None


def _changes(nodes: list[ast.AST]) -> Iterator[Change]:
    origins: dict[ast.AST, ast.AST | None] = {}
    counted = {node.target for node in nodes if isinstance(node, ast.AugAssign)}
    for node in nodes:
        line = getattr(node, "lineno", 0)
        match node:
            case ast.Assign():
                for target in node.targets:
                    origins[target] = node.value
            case ast.AnnAssign() | ast.NamedExpr() | ast.AugAssign():
                origins[node.target] = node.value
            case ast.withitem(optional_vars=ast.expr() as target):
                origins[target] = node.context_expr
            case ast.Tuple(ctx=ast.Store()):
                whole = origins.get(node)
                parts = whole.elts if isinstance(whole, ast.Tuple) else [whole] * len(node.elts)
                origins.update(zip(node.elts, parts, strict=False))
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                yield Change((node.name,), Kind.BINDS, line)
            case ast.Import() | ast.ImportFrom():
                for alias in node.names:
                    yield Change(
                        (alias.asname or alias.name.partition(".")[0],), Kind.BINDS, line, origin=node
                    )
            case ast.Attribute(ctx=ast.Load()) if node.attr in _METHODS and (path := path_of(node.value)):
                yield Change(path, _METHODS[node.attr], line)
            case ast.Subscript(ctx=ast.Store() | ast.Del()) if path := path_of(node.value):
                kind = Kind.SHRINKS if isinstance(node.ctx, ast.Del) else Kind.SETS
                yield Change(path, Kind.GROWS if node in counted else kind, line)
            case ast.Name(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()) if path := path_of(node):
                yield Change(
                    path, Kind.COUNTS if node in counted else Kind.BINDS, line, origin=origins.get(node)
                )


def _note_reads(node: ast.AST, usage: Usage, local: frozenset[str]) -> None:
    match node:
        case ast.Name():
            usage.names.add(node.id)
        case ast.Attribute(ctx=ast.Load()):
            usage.attributes.add(node.attr)
            if path := path_of(node.value):
                usage.members.add((path[-1], node.attr))
                usage.opened.update(path[-1:] if node.attr in _OPENING_ATTRIBUTES else ())
        case ast.FormattedValue() if path := path_of(node.value):
            usage.opened.add(path[-1])
        case ast.Import():
            usage.imports += [(a.name, None, a.asname or "") for a in node.names]
        case ast.ImportFrom():
            module = "." * node.level + (node.module or "")
            usage.imports += [(module, a.name, a.asname or a.name) for a in node.names]
        case ast.Call():
            taker = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
            given: list[tuple[int | str, ast.expr]] = [*enumerate(node.args)]
            for place, argument in given + [(each.arg or "", each.value) for each in node.keywords]:
                if path := path_of(argument):
                    usage.opened.update(path[-1:] if taker in _OPENING_FUNCTIONS else ())
                    usage.passed.append(((taker, place), Change(path, Kind.SETS, is_local=path[0] in local)))


def usage_without_source(code: CodeType) -> Usage:
    """A coarser reading of compiled code, which takes what is loaded last before a change as changed."""
    usage = Usage(list(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]))
    for each in nested_codes(code):
        line: list[tuple[str, ...]] = []
        for step in dis.get_instructions(each):
            name, operation = step.argval, step.opname
            if operation in ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR") and line:
                usage.attributes.add(name)
                usage.members.add((line[-1][-1], name))
                usage.changes += [Change(line[-1], _METHODS[name])] if name in _METHODS else []
                line[-1] = (*line[-1], name)
                usage.changes += [Change(line[-1], Kind.BINDS)] if operation == "STORE_ATTR" else []
            elif operation.startswith(("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_FAST")):
                names = name if isinstance(name, tuple) else (name,)
                usage.names.update(names)
                line += [(loaded,) for loaded in names]
            elif operation in ("STORE_GLOBAL", "STORE_DEREF"):
                usage.changes.append(Change((name,), Kind.BINDS))
            elif operation in ("STORE_SUBSCR", "DELETE_SUBSCR"):
                usage.changes += [Change(path, Kind.SETS) for path in line[-3:]]
            if operation.startswith(("STORE", "POP_TOP", "POP_JUMP")):
                line = []
    return usage
