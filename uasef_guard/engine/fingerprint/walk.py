"""One pass over the user's functions, and over the names that they use."""

import ast
import builtins
import sys
from collections import deque
from collections.abc import Sequence
from types import FunctionType
from typing import Any

from uasef_guard.core.storage import digest
from uasef_guard.engine.fingerprint.facts import Facts
from uasef_guard.engine.fingerprint.objects import closure_of, innermost, is_a, owner_of_import, try_import
from uasef_guard.engine.fingerprint.source import (
    FUNCTIONS,
    Source,
    global_names,
    instructions,
    normalised,
    source_of,
)
from uasef_guard.engine.fingerprint.usage import Usage, usage_of, usage_without_source
from uasef_guard.engine.fingerprint.values import Values
from uasef_guard.engine.fingerprint.variables import Variable


class Walk(Values):
    """Functions wait in a queue, so that a long chain of calls needs no deep recursion."""

    def __init__(self, facts: Facts, may_import: bool) -> None:
        super().__init__(facts)
        self._may_import = may_import
        self._digests: dict[FunctionType, str] = {}
        self._queue: deque[tuple[FunctionType, Source | None]] = deque()

    @property
    def has_code(self) -> bool:
        return bool(self._digests)

    def over(self, roots: Sequence[Any]) -> list[Any]:
        """All that was found, as JSON-like data."""
        found: list[Any] = [self.code_in(root, "", is_given=True) for root in roots]
        found += [self._class_of(each) for each in map(innermost, roots) if is_a(each, FunctionType)]
        while self._queue:
            found.append(self._used_by(*self._queue.popleft()))
        return found

    def function(self, function: FunctionType) -> str:
        if function not in self._digests:
            source = source_of(function)
            text = digest(normalised(source.node) if source else instructions(function.__code__))
            self._digests[function] = text
            self.pieces.append((function.__code__.co_qualname.rpartition("<locals>.")[2], text))
            self._queue.append((function, source))
        return self._digests[function]

    def _class_of(self, method: FunctionType) -> Any:
        """A method is decorated before its class exists, and its instance comes only with each call."""
        *outer, _ = method.__qualname__.split(".")
        if method not in self._digests or not outer or outer[-1] == "<locals>":
            return None
        if "<locals>" in outer:
            source = source_of(method)
            return source and [normalised(each) for each in self._used_members(source.scopes[0], source.node)]
        owner = method.__globals__.get(outer[0])
        for name in outer[1:]:
            owner = getattr(owner, name, None)
        # While a class is being defined again, its name still holds the old one.
        self.is_settled = False
        return self.value(owner, "self", is_instance=True)

    def _used_members(self, definition: ast.AST, method: ast.AST) -> list[ast.AST]:
        """Of a class that is local to a function, only the source can be found."""
        used = []
        for member in getattr(definition, "body", ()):
            names = [member.name] if hasattr(member, "name") else usage_of(member).names
            if member is not method and any(n == "__init__" or self.facts.reads("self", n) for n in names):
                self.facts.attributes |= usage_of(member).attributes
                used.append(member)
        return used

    def _used_by(self, function: FunctionType, source: Source | None) -> dict[str, Any]:
        code, namespace, cells = function.__code__, function.__globals__, closure_of(function)
        usage = usage_of(source.node) if source else usage_without_source(code)
        shared = usage.names & global_names(code)
        outer = {name: (id(namespace), namespace[name]) for name in shared if name in namespace}
        outer |= {name: (id(cell), value) for name, (cell, value) in cells.items()}
        self.facts.learn(code.co_name, usage, outer)
        missing = (shared - outer.keys() - vars(builtins).keys()) | ({*code.co_freevars} - cells.keys())
        self.is_settled &= not missing
        found = {}
        for name, (holder, value) in sorted(outer.items()):
            if not name.startswith("__"):
                variable = Variable.of(name, _scope_of(name, source, name in cells), namespace)
                is_state = (holder, name) in self.facts.state.variables
                found[name] = self.variable(variable, name, value, is_state)
        names = code.co_varnames[: code.co_argcount]
        defaults = dict(zip(reversed(names), reversed(function.__defaults__ or ()), strict=False))
        found |= self.arguments(function, defaults | (function.__kwdefaults__ or {}))
        found |= self._imported(usage, namespace.get("__package__"))
        found["__doc__"] = function.__doc__ if "__doc__" in self.facts.attributes else None
        return {name: each for name, each in found.items() if each is not None}

    def _imported(self, usage: Usage, package: str | None) -> dict[str, Any]:
        """What a function takes from the user's modules only when it runs."""
        found = {}
        for module, member, alias in usage.imports:
            name, owner = owner_of_import(module, package) or ("", None)
            if owner is None or not self.is_users(owner):
                continue
            if self._may_import:
                try_import(name)
            if self._may_import and member and not hasattr(sys.modules.get(name), member):
                try_import(f"{name}.{member}")
            self.is_settled &= name in sys.modules
            loaded = sys.modules.get(name if member or alias else name.partition(".")[0])
            label = alias or name.partition(".")[0]
            if loaded is not None:
                found[label] = self.member(loaded, member, label) if member else self.value(loaded, label)
        return found


def _scope_of(name: str, source: Source | None, is_in_closure: bool) -> ast.AST | None:
    if source is None or not is_in_closure:
        return source.scopes[-1] if source else None
    for scope in (each for each in source.scopes if isinstance(each, FUNCTIONS)):
        usage = usage_of(scope)
        if name in usage.parameters or any(
            c.path == (name,) and c.origin for c in usage.changes if c.within is scope
        ):
            return scope
    return None
