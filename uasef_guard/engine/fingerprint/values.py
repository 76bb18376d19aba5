"""Whatever the user's code refers to, as JSON-like data. None stands for all that doesn't count."""

import hashlib
import inspect
import re
from abc import ABC, abstractmethod
from argparse import Namespace
from collections import defaultdict
from collections.abc import Mapping
from configparser import RawConfigParser
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import partial
from operator import attrgetter, itemgetter
from pathlib import PurePath
from string import Template
from types import BuiltinFunctionType, FunctionType, MappingProxyType, MethodType, ModuleType, SimpleNamespace
from typing import Any, get_args

import numpy as np
from langchain_core.documents import Document
from langchain_core.messages import BaseMessage, SystemMessage
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from pydantic import BaseModel

from uasef_guard.calling.anatomy import describe
from uasef_guard.core.storage import digest
from uasef_guard.engine.fingerprint import objects
from uasef_guard.engine.fingerprint.facts import Facts
from uasef_guard.engine.fingerprint.objects import attributes_of, innermost, is_a
from uasef_guard.engine.fingerprint.owners import Owner
from uasef_guard.engine.fingerprint.source import nested_codes, tree_of
from uasef_guard.engine.fingerprint.variables import Variable, file_named, is_operational, is_private

MAX_ITEMS, MAX_DEPTH = 100_000, 40
_CONTAINERS = (dict, MappingProxyType, list, tuple, set, frozenset)
_SCALARS = (str, int, float, bytes, type(None))


class Values(ABC):
    """Describes constants, containers, classes and objects. Functions are left to a subclass.

    Attributes:
        pieces: The name and digest of each function and constant, by which a change can be named.
        is_settled: False once something is met that the program may have yet to define.
    """

    def __init__(self, facts: Facts) -> None:
        self.facts, self.is_settled = facts, True
        self.pieces: list[tuple[str, str]] = []
        # Each object is kept, so that no other gets its id.
        self._known: dict[tuple[int, str], tuple[Any, Any]] = {}
        self._starts: set[tuple[int, str]] = set()
        self._depth = 0

    @abstractmethod
    def function(self, function: FunctionType) -> str:
        """The digest of one of the user's functions, which is then followed."""

    def is_users(self, owner: Owner) -> bool:
        return owner.may_be_users and (not owner.is_installed or owner.package in self.facts.state.packages)

    def variable(self, variable: Variable, label: str, value: Any, is_state: bool) -> Any:
        """Run-time state counts only by what the source starts it with."""
        is_data = is_a(value, *_SCALARS, *_CONTAINERS)
        is_state |= is_a(value, *_CONTAINERS) and id(value) in self.facts.state.containers
        if is_a(value, *_SCALARS) and is_operational(variable.name):
            return None
        if is_state or (is_data and (variable.is_state(value) or variable.differs_by_process)):
            ingredients = [] if is_private(variable.name, None) else self._ingredients(variable)
            return self._piece(label, [*variable.literals, *ingredients] or None)
        if file := file_named(variable.name, value if is_a(value, str, PurePath) else None):
            return self._piece(label, file)
        if is_data and (variable.is_access_from_environment or is_private(variable.name, value)):
            return None
        self.is_settled &= not variable.may_yet_change
        if is_a(value, dict, list) and variable.has_items_set:
            kept = _without(int if variable.has_items_set_later else bool, value)
            return self._piece(label, [self.value(kept, label), variable.literals])
        found = self.value(value, label)
        return self._piece(label, found) if is_data or is_a(value, Runnable) else found

    def _ingredients(self, variable: Variable) -> list[Any]:
        """The constants and functions that state starts from, such as the prompt in a list of messages."""
        found, namespace, state = [], variable.namespace or {}, self.facts.state
        for name in variable.made_from:
            if (key := (id(namespace), name)) not in self._starts:
                self._starts.add(key)
                source = Variable.of(name, variable.scope, namespace)
                found.append(self.variable(source, name, namespace[name], key in state.variables))
        return [each for each in found if each is not None]

    def arguments(self, function: Any, values: Mapping[str, Any]) -> dict[str, Any]:
        """Defaults, or what a partial binds."""
        name, changed = getattr(innermost(function), "__name__", ""), self.facts.state.parameters
        kept = {
            n: v for n, v in sorted(values.items()) if (name, n) not in changed or not is_a(v, *_CONTAINERS)
        }
        return {n: self.variable(Variable(n), n, value, False) for n, value in kept.items()}

    def member(self, module: ModuleType, name: str, label: str) -> Any:
        namespace, state = vars(module), self.facts.state
        is_state = name in state.attributes or (id(namespace), name) in state.variables
        self.is_settled &= name in namespace
        variable = Variable.of(name, tree_of(namespace), namespace)
        return self.variable(variable, label, namespace.get(name), is_state)

    def code_in(self, value: Any, label: str, is_given: bool = False) -> list[Any]:
        """The user's code within a library's object. What a guard is given shows which package is theirs."""
        found, seen, pending = [], {}, [(label, value)]
        while pending:
            name, each = pending.pop()
            if is_a(each, *_SCALARS, ModuleType) or id(each) in seen:
                continue
            seen[id(each)] = each
            inner = innermost(each)
            owner = Owner.of(inner)
            if is_given and owner.may_be_users and (is_a(inner, FunctionType, Runnable) or each is value):
                self.facts.state.packages.add(owner.package)
            if self.is_users(Owner.of(each)) or (is_a(each, partial, MethodType) and self.is_users(owner)):
                found.append(self.value(each, name or label))
                continue
            if is_a(each, BaseTool):
                found.append(self._piece(each.name, [each.name, each.description]))
            if name == "system_message" and is_a(each, SystemMessage):
                found.append(self._piece("the system prompt", each.content))
            pending += reversed(list(objects.held_by_library(each)))
        return found

    def value(self, value: Any, label: str, is_instance: bool = False) -> Any:
        if is_a(value, *_SCALARS) and not is_a(value, Enum):
            is_left_out = value is None or is_private(label, value) or is_operational(label)
            return file_named(label, value) or (None if is_left_out else _scalar(value))
        key = id(value), label if is_a(value, ModuleType) or label in self.facts.opened else str(is_instance)
        if key not in self._known and self._depth < MAX_DEPTH:
            self._known[key] = value, None
            self._depth += 1
            found = (
                self._class(value, label, is_instance) if is_a(value, type) else self._object(value, label)
            )
            self._depth -= 1
            self._known[key] = value, None if found is None else digest(found)
        return self._known.get(key, (None, None))[1]

    def _piece(self, name: str, found: Any) -> Any:
        if found is not None:
            self.pieces.append((name, digest([name, found])))
        return found

    def _object(self, value: Any, label: str) -> Any:
        is_users = self.is_users(Owner.of(value))
        if is_a(value, FunctionType) and is_users:
            return self.function(value)
        if is_a(value, ModuleType):
            names = sorted(name for holder, name in self.facts.members if holder == label) if is_users else []
            return _present({name: self.member(value, name, name) for name in names if name[:2] != "__"})
        if is_a(value, MethodType):
            return [self.value(value.__func__, label), self.value(value.__self__, "self")]
        if is_a(value, partial):
            return [self.value(value.func, label), _present(self.arguments(value.func, _bound(value)))]
        if is_a(value, Enum):
            return [value.name, self.value(value.value, label), self.value(type(value), label)]
        if is_a(value, *_CONTAINERS):
            items = self._items(value, label)
            return [items, self.value(type(value), label, is_instance=True)] if is_users else items
        if is_users or is_a(value, SimpleNamespace, Namespace):
            return self._instance(value, label)
        return self._of_library(value, label)

    def _items(self, value: Any, label: str) -> Any:
        if id(value) in self.facts.state.containers:
            return None
        if len(value) > MAX_ITEMS:
            return len(value)
        if is_a(value, set, frozenset):
            return sorted(
                digest(self.value(each, "")) for each in list(value) if is_a(each, *_SCALARS, tuple)
            )
        if is_a(value, list, tuple):
            names = getattr(value, "_fields", None) or [""] * len(value)
            return [self.value(each, name) for name, each in zip(names, list(value), strict=False)]
        items = list(value.items())
        if is_a(value, defaultdict):
            # Merely reading one adds keys to it.
            items = [(key, each) for key, each in items if not is_a(each, *_SCALARS, *_CONTAINERS) or each]
        found = [
            (self.value(key, ""), self.value(each, key if is_a(key, str) else "")) for key, each in items
        ]
        # A dict that was built from a set or a folder has another order in every process.
        return sorted(digest(item) for item in found if item[1] is not None)

    def _instance(self, value: Any, label: str) -> Any:
        owners = [kind for kind in type(value).__mro__ if self.is_users(Owner.of(kind))]
        found = {"": self.value(type(value), label, is_instance=True)}
        for name, held in sorted(attributes_of(value).items()):
            if self.facts.reads(label, name) or name == "__wrapped__":
                found[name] = self._attribute(name, held, owners)
            elif is_a(held, Runnable) and is_a(value, Runnable):
                found[name] = self.code_in(held, name) or None
        return [_present(found), describe(value) if is_a(value, Runnable) else None]

    def _attribute(self, name: str, value: Any, owners: list[type]) -> Any:
        # A method such as ``add`` of the user's own object changes that object's attributes, not this one.
        is_own_object = self.is_users(Owner.of(value)) and not is_a(value, *_CONTAINERS)
        is_state = name in self.facts.state.attributes and not is_own_object
        return self.variable(Variable.of_attribute(name, owners), name, value, is_state)

    def _class(self, kind: type, label: str, is_instance: bool) -> Any:
        """Only the members that the code may use, so that an unrelated method can be edited."""
        owners = [each for each in kind.__mro__ if self.is_users(Owner.of(each))]
        if not owners:
            return kind.__name__
        bases, found = [each for each in kind.__mro__ if each not in owners], list[Any]()
        for owner in owners:
            members = {}
            for name, member in sorted(vars(owner).items()):
                functions = objects.functions_of(member)
                is_method = any(is_a(innermost(each), FunctionType) for each in functions)
                is_used = self.facts.reads(label, name) and not name.endswith("_") and name != "model_config"
                if is_method and (is_used or objects.is_called_unnamed(name, member, owner, bases)):
                    members[name] = [self.value(each, name) for each in functions]
                elif is_used and not issubclass(kind, Enum):
                    members[name] = self._attribute(name, member, owners)
            found.append(_present(members))
        if issubclass(kind, Enum):
            found.append([(name, self.value(each.value, "")) for name, each in kind.__members__.items()])
        elif not is_instance and not issubclass(kind, Runnable):
            fields = {n: self.value(each, n) for n, each in objects.fields_of(kind).items()}
            kept = [item for item in fields.items() if item[0] not in self.facts.state.attributes]
            # A model is shown a schema's docstring.
            shown = inspect.cleandoc(kind.__doc__ or "") if issubclass(kind, BaseModel) else ""
            found.append(self._piece(kind.__name__, [kept, shown]))
        return found

    def _of_library(self, value: Any, label: str) -> Any:
        if is_a(value, BaseMessage):
            return [value.type, self.value(value.content, "")]
        if is_a(value, Document, Template, re.Pattern):
            names = ("page_content", "template", "pattern", "flags")
            return [self.value(getattr(value, name, None), "") for name in names]
        if isinstance(render := attributes_of(value).get("root_render_func"), FunctionType):
            # A Jinja template keeps its words only in the code that it was compiled to.
            return [
                each for code in nested_codes(render.__code__) for each in code.co_consts if is_a(each, str)
            ]
        if is_a(value, RawConfigParser):
            return self.value({name: dict(value.items(name, raw=True)) for name in value}, "")
        if (label, "state") in self.facts.members and (held := objects.state_of_app(value)):
            read = sorted(name for name in held if ("state", name) in self.facts.members)
            return _present({name: self._attribute(name, held[name], []) for name in read})
        if is_a(value, Decimal, Fraction, range, itemgetter, attrgetter):
            return repr(value)
        if is_a(value, np.ndarray, np.generic):
            return None if value.dtype.hasobject else hashlib.blake2b(value.tobytes()).hexdigest()
        if is_a(value, BuiltinFunctionType):
            return self.value(value.__self__, label) if is_a(value.__self__, str, dict, re.Pattern) else None
        if type(value).__module__ in ("typing", "types") and (arguments := get_args(value)):
            return self.value(arguments, "")
        code = self.code_in(value, label)
        return [describe(value), code] if is_a(value, Runnable) else code or None


def _scalar(value: Any) -> str:
    if is_a(value, int) and not is_a(value, bool):
        return hex(value)
    if is_a(value, float):
        return float.__repr__(value)
    return str.__str__(value) if is_a(value, str) else repr(value)


def _present(found: Mapping[str, Any]) -> dict[str, Any] | None:
    return {name: each for name, each in found.items() if each is not None} or None


def _without(kind: type, value: Any) -> Any:
    """The switches in a container that other code sets are run-time state, as are a function's counters."""
    if is_a(value, dict):
        return {key: each for key, each in list(value.items()) if not is_a(each, kind)}
    return [each for each in list(value) if not is_a(each, kind)]


def _bound(function: "partial[Any]") -> dict[str, Any]:
    names = [str(at) for at in range(len(function.args))]
    with suppress(TypeError, ValueError):
        parameters = inspect.signature(function.func).parameters.values()
        named = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
        names[: len(named)] = named[: len(names)]
    return dict(zip(names, function.args, strict=True)) | function.keywords
