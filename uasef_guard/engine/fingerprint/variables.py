"""What the source says of a variable: whether its value is part of the code, run-time state, or a secret."""

import ast
import inspect
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import resolve_name
from pathlib import PurePath, PureWindowsPath
from typing import Any

from uasef_guard.engine.fingerprint.source import FUNCTIONS, tree_of
from uasef_guard.engine.fingerprint.usage import Change, Kind, usage_of

_DIFFERS_BY_PROCESS = re.compile(
    r"(time|monotonic|perf_counter)(_ns)?|now|utcnow|today|uuid\d|getp?pid|gethostname|getfqdn|getsockname"
    r"|server_(address|port)|getuser|getcwd|cpu_count|urandom|token_(hex|bytes|urlsafe)|mk[ds]temp"
)
_ACCESS = re.compile(
    r"(^|_)((api|access|secret|private|subscription)_?key|(api|access|auth|bearer|session|hf)_token|secret"
    r"|passw(or)?d|credentials?|authorization|url|uri|dsn|endpoint|api_base|host(name)?|port|proxy)$"
)
_OPERATIONAL = re.compile(
    r"(^|_)(time_?out(_(s|ms|secs?|seconds))?|(max|num)_retries|debug|log(_(level|file|path|dir))?)$"
)
_NAMES_CONTENT = re.compile(r"(^|_)(model|prompt|template|weights|adapter)(_(path|file|name))?$")
_MAYBE_ACCESS = re.compile(r"(^|_)(key|token|auth|pass|user(name)?|org(anization)?(_id)?|base)$")
_PATH = re.compile(r"(/|[A-Za-z]:\\)\S+[/\\]\S*")
_ADDRESS_OR_KEY = re.compile(rf"[\w+.-]{{2,30}}://\S*|{_PATH.pattern}|(Bearer |Basic |sk-)\S+")
_LONGEST_WORD = 16


def is_private(label: str, value: Any) -> bool:
    """Whether it is a key, an address or a path. Those differ between machines that run the same code."""
    if _ACCESS.search(words := _words(label)) and not isinstance(value, bool):
        return True
    if not isinstance(value, str):
        return False
    is_long_word = len(value) >= _LONGEST_WORD and value.split() == [value]
    return bool(_ADDRESS_OR_KEY.fullmatch(value)) or (
        is_long_word and (bool(_MAYBE_ACCESS.search(words)) or _is_private_in_environment(value))
    )


def is_operational(label: str) -> bool:
    """Whether it says how the program is run, which differs between deployments and shapes no draft."""
    return bool(_OPERATIONAL.search(_words(label)))


def file_named(label: str, value: Any) -> str | None:
    """The file name in the path of a model or a prompt. Only its folder differs between machines."""
    is_path = isinstance(value, PurePath) or (isinstance(value, str) and _PATH.fullmatch(value))
    return PureWindowsPath(value).name if is_path and _NAMES_CONTENT.search(_words(label)) else None


def _is_private_in_environment(value: str) -> bool:
    return any(held == value and _names_access(name) for name, held in os.environ.items())


def _names_access(name: str) -> bool:
    return bool(_ACCESS.search(words := _words(name)) or _MAYBE_ACCESS.search(words))


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[- ]", "_", name[-100:]).lower()


@dataclass(frozen=True)
class Variable:
    """A name of a module or an enclosing function, or an attribute.

    Attributes:
        changes: Every statement that binds or changes it, in the order of the source.
        scope: Where the names in its origins are looked up.
    """

    name: str
    changes: Sequence[Change] = ()
    scope: ast.AST | None = None
    namespace: Mapping[str, Any] | None = None

    @classmethod
    def of(cls, name: str, scope: ast.AST | None, namespace: Mapping[str, Any]) -> "Variable":
        """An imported name is looked up where it comes from."""
        variable = cls(name, _changes_of(name, scope), scope, namespace)
        seen = {id(namespace)}
        while len(variable.changes) == 1 and isinstance(taken := variable.changes[0].origin, ast.ImportFrom):
            package = (variable.namespace or {}).get("__package__")
            if taken.level and not package:
                break
            module = sys.modules.get(resolve_name("." * taken.level + (taken.module or ""), package))
            if module is None or id(vars(module)) in seen:
                break
            seen.add(id(vars(module)))
            name = next(each.name for each in taken.names if (each.asname or each.name) == variable.name)
            scope = tree_of(vars(module))
            variable = cls(name, _changes_of(name, scope), scope, vars(module))
        return variable

    @classmethod
    def of_attribute(cls, name: str, owners: Sequence[type]) -> "Variable":
        """As the classes' own statements treat it."""
        trees = [
            (each, tree_of(getattr(sys.modules.get(each.__module__), "__dict__", {}))) for each in owners
        ]
        classes = [_classes_in(tree).get(each.__name__) for each, tree in trees if tree]
        paths = ((name,), ("self", name))
        return cls(
            name,
            [c for each in filter(None, classes) for path in paths for c in _by_path(each).get(path, ())],
        )

    @property
    def _later(self) -> list[Change]:
        """The changes that a function makes, whenever it may be called."""
        inner = [c for c in self.changes if c.within is not self.scope and isinstance(c.within, FUNCTIONS)]
        return [c for c in inner if getattr(c.within, "name", "") not in ("__init__", "__post_init__")]

    def is_state(self, value: Any) -> bool:
        """A counter, a log or a queue, though the guarded code may only read it."""
        kinds = {c.kind for c in self.changes}
        later = {c.kind for c in self._later if not _sets_up(c.within, self.scope)}
        if isinstance(value, int | float):
            is_switch = isinstance(value, bool) and self.is_changed and not self.name.isupper()
            return is_switch or Kind.COUNTS in kinds
        return Kind.SHRINKS in (later if isinstance(value, dict) else kinds) or Kind.GROWS in later

    @property
    def is_changed(self) -> bool:
        return len(self.changes) > 1 or bool(self._later)

    @property
    def has_items_set(self) -> bool:
        return any(change.kind is Kind.SETS for change in self.changes)

    @property
    def has_items_set_later(self) -> bool:
        return any(c.kind is Kind.SETS and not _sets_up(c.within, self.scope) for c in self._later)

    @property
    def may_yet_change(self) -> bool:
        """Whether a set-up function, or a statement that its scope has not reached, could still set it."""
        last = max((c.line for c in self.changes if c.within is self.scope), default=0)
        name, frame = getattr(self.scope, "name", "<module>"), inspect.currentframe()
        while frame and not (frame.f_globals is self.namespace and frame.f_code.co_name == name):
            frame = frame.f_back
        return bool(self._later) or (frame is not None and frame.f_lineno < last)

    def _origins(self) -> Iterator[ast.AST]:
        """Every node of the expressions that its value was worked out from."""
        pending, seen = [self.changes], {self.name}
        while pending:
            for origin in [c.origin for c in pending.pop() if isinstance(c.origin, ast.expr)]:
                yield from ast.walk(origin)
                names = usage_of(origin).names - seen
                seen |= names
                pending += [_changes_of(name, self.scope) for name in sorted(names)]

    @property
    def differs_by_process(self) -> bool:
        """Whether it was worked out from the time, a process id or the like."""
        nodes = list(self._origins())
        called = [node.func for node in nodes if isinstance(node, ast.Call)]
        called += [n.value for n in nodes if isinstance(n, ast.keyword) and n.arg == "default_factory"]
        return any(_DIFFERS_BY_PROCESS.fullmatch(_name_of(node)) for node in called)

    @property
    def is_access_from_environment(self) -> bool:
        first = self.changes[0].origin if self.changes else None
        nodes = list(ast.walk(first)) if isinstance(first, ast.expr) else []
        names = [n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)]
        is_read = any(_name_of(node) in ("environ", "getenv") for node in nodes)
        asked = [name for name in names if name.isupper()]
        return is_read and (_names_access(self.name) or (bool(asked) and all(map(_names_access, asked))))

    @property
    def made_from(self) -> list[str]:
        """The module's names that it starts from, for when its value can't be used."""
        own = [c.origin for c in self.changes if c.within is self.scope and isinstance(c.origin, ast.expr)]
        names = {name for origin in own[:1] for name in usage_of(origin).names}
        known = (self.namespace or {}) if isinstance(self.scope, ast.Module) else {}
        return sorted(name for name in names - {self.name} if name in known and not name.startswith("__"))

    @property
    def literals(self) -> list[Any]:
        """The words and amounts that it starts with, for when its value can't be used."""
        added = [c for c in self.changes[1:] if c.kind is Kind.COUNTS and c.within is self.scope]
        start = [*self.changes[:1], *(added if self.differs_by_process else ())]
        first = Variable(self.name, start, self.scope if self.differs_by_process else None)
        nodes = list(first._origins())
        keys = {key for node in nodes if isinstance(node, ast.Dict) for key in node.keys}
        found = [node.value for node in nodes if isinstance(node, ast.Constant) and node not in keys]
        return [ascii(v) for v in found if v and v is not True and not is_private(self.name, v)]


def _sets_up(function: ast.AST | None, scope: ast.AST | None) -> bool:
    """Whether it serves start-up: a decorator, a builder's step, a lifespan, or one that its module calls."""
    if not isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef):
        return False
    parameters = usage_of(function).parameters[:1]
    returned = [node.value for node in ast.walk(function) if isinstance(node, ast.Return)]
    called = [n.value.func for n in getattr(scope, "body", ()) if _is_bare_call(n)]
    return (
        any(isinstance(each, ast.Name) and each.id in parameters for each in returned)
        or any(_name_of(each).endswith("contextmanager") for each in function.decorator_list)
        or any(isinstance(each, ast.Name) and each.id == function.name for each in called)
    )


def _is_bare_call(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)


def _changes_of(name: str, scope: ast.AST | None) -> list[Change]:
    return _by_path(scope).get((name,), []) if scope else []


@lru_cache(maxsize=1024)
def _by_path(scope: ast.AST) -> dict[tuple[str, ...], list[Change]]:
    found: dict[tuple[str, ...], list[Change]] = {}
    for change in usage_of(scope).changes:
        if len(change.path) > 1 or not change.is_local:
            found.setdefault(change.path, []).append(change)
    return found


@lru_cache(maxsize=1024)
def _classes_in(tree: ast.AST) -> dict[str, ast.ClassDef]:
    return {node.name: node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)}


def _name_of(node: ast.AST) -> str:
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))
